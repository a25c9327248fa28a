-- What is sent to the workers. A call prints nothing when the plan is as it says.
\set ECHO none
\i test/lib/shop.sql
\i test/lib/plans.sql
\o /dev/null
SELECT create_reference_table('region');
SELECT create_distributed_table('customer', 'id');
SELECT create_distributed_table('purchase', 'customer');
SELECT create_distributed_table('product', 'code');
\o
ANALYZE customer, purchase, product, note, region;
\set ECHO all
-- One shard: the whole statement, naming the shard
CALL sends('SELECT name FROM customer WHERE id = 3', '{1}', '{1}',
    '^SELECT t0.name FROM shardwright_\d+.customer t0 WHERE \(t0.id = \$1\)$');
CALL sends('SELECT rank() OVER (ORDER BY at) FROM customer c JOIN purchase p ON p.customer = c.id
    LEFT JOIN region r ON r.id = c.region WHERE c.id = 3 LIMIT 2', '{1}', '{1}', 'OVER.*region.*LIMIT');
CALL sends('UPDATE purchase SET at = now() WHERE customer = 3', '{1}', '{1}', '^UPDATE .* SET at = \$1 ');
CALL sends('INSERT INTO purchase (customer, at) VALUES (3, now())', '{1}', '{1}', '^INSERT INTO shardwright_\d');
CALL sends('SELECT count(*) FROM purchase WHERE customer = current_setting(''port'')::int', '{1}', '{1}', 'count');
-- Pruning
CALL sends('SELECT FROM customer WHERE id IN (3, 3, NULL)', '{1}', '{1}', 'ANY');
CALL sends('SELECT FROM purchase WHERE customer IS NULL', '{1}', '{1}', 'IS NULL');
CALL sends('SELECT FROM customer WHERE id = 3.0', '{2}', '{32}', 'numeric');
-- One statement a worker
CALL sends('SELECT id FROM purchase WHERE status = ''paid''', '{2}', '{32}', 'status = ');
CALL sends('SELECT id FROM purchase ORDER BY amount DESC LIMIT 5 OFFSET 2', '{2}', '{32}', 'DESC LIMIT ''7''');
CALL sends('SELECT avg(amount) FROM purchase', '{2}', '{32}', 'sum\(.*count\(');
CALL sends('SELECT customer FROM purchase GROUP BY 1 HAVING count(*) > 5', '{2}', '{32}', 'HAVING');
CALL sends('SELECT sum(id) FROM purchase GROUP BY CUBE (status, product)', '{2}', '{32}', 'sum.*GROUP BY t0.\w+, t0');
CALL sends('SELECT array_agg(id), jsonb_agg(at) FROM purchase', '{2}', '{32}', 'array_agg.*jsonb_agg');
CALL sends('SELECT DISTINCT status FROM purchase', '{2}', '{32}', 'GROUP BY');
CALL sends('SELECT r.name, sum(amount) FROM customer c JOIN purchase p ON p.customer = c.id
    JOIN region r ON r.id = c.region GROUP BY 1', '{2}', '{32}', 'JOIN.*JOIN.*GROUP BY');
CALL sends('SELECT id FROM customer c WHERE NOT EXISTS (SELECT FROM purchase WHERE customer = c.id)',
    '{2}', '{32}', 'NOT \(EXISTS');
CALL sends('SELECT max(n) FROM (SELECT count(*) AS n FROM purchase GROUP BY customer) s', '{2}', '{32}', 'max.*GROUP BY');
CALL sends('DELETE FROM purchase p USING customer c WHERE c.id = p.customer', '{2}', '{32}', '^DELETE');
CALL sends('INSERT INTO purchase (customer) SELECT id FROM customer', '{2}', '{32}', '^INSERT.*FROM');
CALL sends('SELECT count(*) FROM (SELECT customer, rank() OVER (PARTITION BY customer ORDER BY at) FROM purchase) s
    WHERE rank = 1', '{2}', '{32}', 'count.*OVER');
CALL sends('SELECT DISTINCT ON (customer) id FROM purchase ORDER BY customer, at LIMIT 3', '{2}', '{32}', 'DISTINCT ON.*LIMIT');
CALL sends('SELECT id FROM customer EXCEPT SELECT customer FROM purchase', '{2}', '{32}', 'EXCEPT');
CALL sends('SELECT (SELECT max(at) FROM purchase WHERE customer = c.id) FROM customer c', '{2}', '{32}', 'max.*customer t');
CALL sends('SELECT status, count(*) FROM purchase p WHERE id = (SELECT max(id) FROM purchase WHERE customer = p.customer)
    GROUP BY 1', '{2}', '{32}', 'count.*shardwright_\d+.purchase.*UNION ALL.*GROUP BY');
-- A small side goes to the workers, or its keys do
CALL sends('SELECT count(*) FROM purchase p JOIN note n ON n.customer = p.id', '{2}', '{32}', 'count.*unnest');
CALL sends('SELECT * FROM note n LEFT JOIN purchase p ON n.customer = p.id', '{2}', '{32}', 'EXISTS.*unnest');
CALL sends('SELECT c, count(p.id) FROM generate_series(1, 900) c LEFT JOIN purchase p ON length(p.product) = c
    GROUP BY 1', '{2}', '{32}', 'count.*GROUP BY');
-- Correlated lookups go in batches: 16, 64 and 20 rows, to two workers
CALL explains('(ANALYZE) SELECT (SELECT max(id) FROM purchase WHERE id < g) FROM generate_series(1, 100) g',
    'Lookahead.*Task Count: 6\n');
CALL explains('(ANALYZE) SELECT g FROM generate_series(1, 100) g
    WHERE g % 2 = 0 OR (SELECT max(id) FROM purchase WHERE id < g) = 4', 'Lookahead.*Task Count: 6\n');
-- Rows are locked a shard at a time
DO $$
DECLARE
    before bigint := shardwright.round_trips();
BEGIN
    PERFORM FROM purchase FOR UPDATE;
    ASSERT shardwright.round_trips() - before < 100, shardwright.round_trips() - before;
    before := shardwright.round_trips();
    PERFORM FROM purchase ORDER BY id LIMIT 200 FOR UPDATE SKIP LOCKED;
    ASSERT shardwright.round_trips() - before < 10, shardwright.round_trips() - before;
END
$$;
-- A loop over a query sends it as the cursor opens, and nothing else
DO $$
DECLARE
    before bigint;
    r record;
BEGIN
    COMMIT;
    before := shardwright.round_trips();
    FOR r IN SELECT * FROM customer WHERE id = 3 LOOP END LOOP;
    ASSERT shardwright.round_trips() - before = 1, shardwright.round_trips() - before;
END
$$;
-- EXPLAIN
CALL explains('(VERBOSE) SELECT id FROM customer WHERE id > random()',
    'Kept on Coordinator: filter: function random is not immutable');
CALL explains('SELECT * FROM customer WHERE id = 3', 'Node: host=\S+ port=\d+ dbname=sw\n +\w+ Scan .*customer');
CALL explains('(FORMAT JSON) SELECT * FROM customer', '"Task Count": 2,.*"Remote Plan": \[');
CALL explains('(ANALYZE) SELECT id FROM customer WHERE id = 3', 'Worker host=.*: rows=1 bytes=8 time=');
CALL explains('(ANALYZE) UPDATE product SET stock = stock + 100', 'Task Count: 2');
CALL explains('(ANALYZE) INSERT INTO product VALUES (''once'', NULL, 100)', 'Task Count: 1');
SELECT count(*) = 14 AND max(stock) = 102 AS each_ran_once FROM product;
