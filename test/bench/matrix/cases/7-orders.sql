-- A mix in the manner of TPC-C, on 32 small warehouses. Its figures are not TPC-C results.
CREATE TABLE warehouses (w int PRIMARY KEY, tax numeric, paid numeric);
CREATE TABLE districts (w int, d int, tax numeric, paid numeric, sales int, PRIMARY KEY (w, d));
CREATE TABLE customers (w int, d int, c int, name text, owed numeric, deliveries int, PRIMARY KEY (w, d, c));
CREATE TABLE stock (w int, i int, quantity int, PRIMARY KEY (w, i));
CREATE TABLE sales (w int, d int, s int, c int, entered_at timestamptz, carrier int, PRIMARY KEY (w, d, s));
CREATE TABLE sale_lines (w int, d int, s int, i int, quantity int, PRIMARY KEY (w, d, s, i));
CREATE TABLE payments (w int, d int, c int, paid_at timestamptz, amount numeric);
CREATE TABLE items (i int PRIMARY KEY, name text, price numeric);
SELECT create_distributed_table(name::regclass, 'w')
FROM unnest('{warehouses, districts, customers, stock, sales, sale_lines, payments}'::text[]) name;
SELECT create_reference_table('items');
INSERT INTO items SELECT i, 'item ' || i, i / 10.0 FROM generate_series(1, 1000) i;
INSERT INTO warehouses SELECT w, 0.1, 0 FROM generate_series(1, 32) w;
INSERT INTO districts SELECT w, d, 0.05, 0, 0 FROM warehouses, generate_series(1, 10) d;
INSERT INTO customers SELECT w, d, c, 'customer ' || c, 0, 0 FROM districts, generate_series(1, 30) c;
INSERT INTO stock SELECT w, i, 100 FROM warehouses, generate_series(1, 1000) i;
INSERT INTO sales SELECT w, d, -c, c, now(), NULL FROM customers;
INSERT INTO sale_lines SELECT w, d, s, c * n, 1 FROM sales, generate_series(1, 3) n;
ANALYZE warehouses, districts, customers, stock, sales, sale_lines, items;

-- case: TPC-C-like mix
-- through: prepared simple extended plpgsql
-- under: 64-clients 8-workers 1-ms
-- check: SELECT (SELECT sum(paid) FROM warehouses), (SELECT sum(quantity) FROM stock), (SELECT count(*) FROM sale_lines)
-- weight: 45
-- A new order. Stock is locked in the order of the items, so that clients cannot deadlock.
BEGIN;
SELECT name, tax FROM customers JOIN warehouses USING (w) WHERE w = :warehouse AND d = :district AND c = :customer;
UPDATE districts SET sales = sales + 1 WHERE w = :warehouse AND d = :district RETURNING tax;
INSERT INTO sales VALUES (:warehouse, :district, :serial, :customer, now());
SELECT name, price FROM items WHERE i IN (:item, :item + 200, :item + 400);
UPDATE stock SET quantity = quantity - 1 WHERE w = :warehouse AND i = :item;
UPDATE stock SET quantity = quantity - 2 WHERE w = :warehouse AND i = :item + 200;
UPDATE stock SET quantity = quantity - 3 WHERE w = :supplier AND i = :item + 400;
INSERT INTO sale_lines VALUES (:warehouse, :district, :serial, :item, 1),
	(:warehouse, :district, :serial, :item + 200, 2), (:warehouse, :district, :serial, :item + 400, 3);
COMMIT;

-- case: TPC-C-like mix
-- weight: 43
-- A payment.
BEGIN;
UPDATE warehouses SET paid = paid + 10 WHERE w = :warehouse;
UPDATE districts SET paid = paid + 10 WHERE w = :warehouse AND d = :district;
UPDATE customers SET owed = owed - 10 WHERE w = :supplier AND d = :district AND c = :customer RETURNING name;
INSERT INTO payments VALUES (:warehouse, :district, :customer, now(), 10);
COMMIT;

-- case: TPC-C-like mix
-- weight: 4
-- The status of a customer's last order.
BEGIN;
SELECT name FROM customers WHERE w = :warehouse AND d = :district AND c = :customer;
SELECT i, quantity FROM sale_lines WHERE w = :warehouse AND d = :district
	AND s = (SELECT max(s) FROM sales WHERE w = :warehouse AND d = :district AND c = :customer);
COMMIT;

-- case: TPC-C-like mix
-- weight: 4
-- A delivery.
BEGIN;
UPDATE sales SET carrier = 1 WHERE w = :warehouse AND d = :district
	AND s = (SELECT min(s) FROM sales WHERE w = :warehouse AND d = :district AND c = :customer);
UPDATE customers SET deliveries = deliveries + 1 WHERE w = :warehouse AND d = :district AND c = :customer;
COMMIT;

-- case: TPC-C-like mix
-- weight: 4
-- The stock level.
SELECT count(DISTINCT i) FROM sale_lines JOIN stock USING (w, i)
WHERE w = :warehouse AND d = :district AND stock.quantity < 100;
