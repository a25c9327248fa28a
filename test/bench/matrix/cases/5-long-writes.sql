CREATE TABLE staged (tenant_id int, batch int, n int);
CREATE TABLE totals (tenant_id int PRIMARY KEY, total bigint);
SELECT create_distributed_table('staged', 'tenant_id'), create_distributed_table('totals', 'tenant_id');
INSERT INTO totals SELECT DISTINCT tenant_id, 0 FROM local_accounts;

-- case: INSERT of 10,000 rows of VALUES
-- through: simple extended prepared
-- under: 1-ms
-- check: SELECT count(*), sum(tenant_id) FROM staged
-- undo: TRUNCATE staged
INSERT INTO staged VALUES :many_rows;

-- case: INSERT from an array of 10,000
-- through: prepared plpgsql
-- check: SELECT count(*), sum(tenant_id) FROM staged
-- undo: TRUNCATE staged
INSERT INTO staged SELECT unnest(:tenant_array::int[]), 0, 0;

-- case: COPY of 50,000 rows, in
-- through: copy
-- under: 8-workers 1-ms
-- check: SELECT count(*), sum(tenant_id) FROM staged
-- undo: TRUNCATE staged
COPY staged FROM STDIN;
SELECT n, n, n FROM generate_series(1, 50000) n;

-- case: INSERT .. SELECT, co-located
-- through: simple
-- check: SELECT count(*), sum(n) FROM staged
-- undo: TRUNCATE staged
INSERT INTO staged SELECT tenant_id, order_id, product_id FROM orders;

-- case: INSERT .. SELECT, to another key
-- through: simple
-- under: 8-workers 1-ms
-- check: SELECT count(*), sum(n) FROM staged
-- undo: TRUNCATE staged
INSERT INTO staged SELECT product_id, order_id, tenant_id FROM orders;

-- case: rollup by upsert
-- through: simple
-- check: SELECT sum(total) FROM totals
INSERT INTO totals SELECT tenant_id, sum(amount) FROM orders GROUP BY tenant_id
ON CONFLICT (tenant_id) DO UPDATE SET total = totals.total + excluded.total;

-- case: UPDATE of every row
-- through: simple
-- under: 8-workers
-- check: SELECT sum(total) FROM totals
UPDATE totals SET total = total + 1;

-- case: UPDATE from a local table
-- through: simple
-- check: SELECT sum(total) FROM totals
UPDATE totals t SET total = total + l.card_number FROM local_accounts l WHERE l.tenant_id = t.tenant_id AND l.account_id = 1;

-- case: DELETE with 10,000 keys
-- through: simple
DELETE FROM totals WHERE tenant_id IN (:many_tenants) AND total < 0;
