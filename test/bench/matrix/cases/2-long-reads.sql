-- case: count of a table
-- through: prepared simple
-- under: 1024-shards 8-workers 1-ms
SELECT count(*) FROM orders;

-- case: GROUP BY off the key
-- through: prepared simple cursor
-- under: 1024-shards 8-workers
SELECT product_id, count(*), sum(amount) FROM orders GROUP BY product_id;

-- case: count(DISTINCT) off the key
-- through: simple
SELECT count(DISTINCT product_id) FROM orders;

-- case: co-located join
-- through: prepared simple
-- under: 1024-shards 8-workers
SELECT count(*), max(a.name) FROM orders o JOIN accounts a USING (tenant_id, account_id) WHERE o.product_id < 500;

-- case: co-located join of five tables
-- through: prepared simple
SELECT a.name, d.amount FROM accounts a
JOIN orders b ON b.tenant_id = a.tenant_id AND b.order_id = a.account_id
JOIN orders c ON c.tenant_id = b.tenant_id AND c.order_id = b.account_id
JOIN orders d ON d.tenant_id = c.tenant_id AND d.order_id = c.account_id
JOIN accounts e ON e.tenant_id = d.tenant_id AND e.account_id = d.account_id
WHERE a.card_number = :card;

-- case: join off the key
-- through: simple
SELECT count(*), max(a.name) FROM orders o JOIN accounts a ON a.card_number = o.amount WHERE o.product_id < 100;

-- case: window by the key
-- through: simple
-- under: 1024-shards
SELECT sum(place) FROM (SELECT rank() OVER (PARTITION BY tenant_id ORDER BY amount) AS place FROM orders) ranked;

-- case: correlated on the key
-- through: simple cursor
SELECT a.card_number FROM accounts a
WHERE a.account_id = 1 AND 900 < (SELECT max(o.product_id) FROM orders o WHERE o.tenant_id = a.tenant_id);

-- case: correlated off the key
-- through: simple cursor
SELECT o.amount, (SELECT max(a.name) FROM accounts a WHERE a.card_number = o.amount) FROM orders o WHERE o.amount <= 200;

-- case: correlated to a local table
-- through: simple plpgsql cursor
-- under: 1-ms
SELECT l.name, (SELECT max(o.amount) FROM orders o WHERE o.tenant_id = l.tenant_id)
FROM local_accounts l WHERE l.tenant_id <= 200 AND l.account_id = 1;

-- case: 100 rows across shards, FOR UPDATE
-- through: prepared simple
-- under: 1-ms
SELECT tenant_id, order_id FROM orders ORDER BY amount LIMIT 100 FOR UPDATE;

-- case: 100 rows across shards, SKIP LOCKED
-- through: prepared
-- under: 1-ms
SELECT tenant_id, order_id FROM orders ORDER BY amount LIMIT 100 FOR UPDATE SKIP LOCKED;

-- case: all rows
-- through: prepared simple plpgsql cursor copy
-- under: 1024-shards 1-ms
SELECT * FROM orders;

-- case: all rows, sorted
-- through: simple cursor
SELECT * FROM accounts ORDER BY name;

-- case: COPY of a table, out
-- through: copy
-- under: 1024-shards 1-ms
COPY orders TO STDOUT;

-- case: IN list of 10,000 keys
-- through: simple extended prepared
-- under: 1024-shards
SELECT count(*), sum(amount) FROM orders WHERE tenant_id IN (:many_tenants);

-- case: IN list of 10,000 other values
-- through: simple extended prepared
SELECT count(*), max(name) FROM accounts WHERE card_number IN (:many_cards);

-- case: array of 10,000 keys
-- through: prepared simple extended plpgsql
SELECT count(*), sum(amount) FROM orders WHERE tenant_id = ANY (:tenant_array);

-- case: join with 10,000 rows of VALUES
-- through: simple
SELECT count(*), sum(amount) FROM orders JOIN (VALUES :many_rows) v (tenant_id, serial, n) USING (tenant_id);
