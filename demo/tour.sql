-- A few queries on demo/shop.sql, each with its plan and its time.
\set ECHO all
-- Where the rows went.
SELECT nodeport, count(*) AS shards, pg_size_pretty(sum(shard_size)) AS size
FROM citus_shards WHERE citus_table_type = 'distributed' GROUP BY 1 ORDER BY 1;
\set ECHO none

\echo '-- One store: the whole statement runs on one worker.'
SELECT $$SELECT p.name, count(*) AS orders, sum(o.total) AS revenue
FROM orders o JOIN products p USING (store_id, product_id)
WHERE store_id = 42 GROUP BY p.name ORDER BY revenue DESC LIMIT 3$$ AS query \gset
\ir show.sql

\echo '-- All stores: each worker gets one statement and returns its own top three.'
SELECT $$SELECT store_id, order_id, total FROM orders ORDER BY total DESC LIMIT 3$$ AS query \gset
\ir show.sql

\echo '-- All stores: the workers join their shards to each other and to their copy of countries.'
SELECT $$SELECT count(*) AS orders, sum(o.total) AS revenue
FROM orders o JOIN stores s USING (store_id) JOIN countries c USING (country_code)
WHERE c.name = 'Kenya'$$ AS query \gset
\ir show.sql

\set ECHO all
-- A transaction commits on all of its workers or on none.
\timing on
BEGIN;
UPDATE products SET stock = stock - 1 WHERE store_id IN (1, 2, 3) AND product_id = 7;
INSERT INTO orders (store_id, product_id, total) VALUES (1, 7, 12), (2, 7, 19), (3, 7, 26)
RETURNING store_id, order_id;
COMMIT;
