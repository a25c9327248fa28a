-- A side of a join that the planner takes for 3 rows, and that fills several portions.
CREATE TABLE item (k int, v int);
SELECT create_distributed_table('item', 'k', shard_count => 4); -- @dist
INSERT INTO item SELECT g % 500, g FROM generate_series(1, 3000) g;
ANALYZE item;
CREATE FUNCTION many(OUT n int, OUT pad text) RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 3
    AS 'BEGIN RETURN QUERY SELECT g % 2000, repeat(g::text, 100) FROM generate_series(1, 5000) g; END';
SET work_mem = 64;
SET hash_mem_multiplier = 1;
\i test/lib/plans.sql
CALL explains('(ANALYZE) SELECT max(pad) FROM item JOIN many() ON n = v', 'Task Count: 8\n'); -- @dist

SELECT count(*), sum(k), md5(max(pad)), cardinality(array_agg(k)) FROM item JOIN many() ON n = v;
SELECT count(DISTINCT k), md5(max(pad)) FROM item JOIN many() ON n = v;
SELECT count(DISTINCT v % 7), md5(max(pad)) FROM item JOIN many() ON n = v;
SELECT k, count(*), md5(max(pad)) FROM item JOIN many() ON n = v GROUP BY k ORDER BY 2, 1 LIMIT 3;
SELECT v, length(pad) FROM item JOIN many() ON n = v ORDER BY v DESC, pad LIMIT 3;
SELECT count(*), md5(max(pad)) FROM item LEFT JOIN many() ON n = v;
SELECT count(*) FROM item WHERE EXISTS (SELECT FROM many() WHERE n = v AND pad > k::text);
SELECT count(*) FROM item WHERE NOT EXISTS (SELECT FROM many() WHERE n = v AND pad > k::text);
SELECT g, (SELECT count(pad) FROM item JOIN many() ON n = v WHERE k > g) FROM generate_series(1, 3) g;

-- Later portions do not see what the statement has written.
INSERT INTO item SELECT length(pad), v FROM item JOIN many() ON n = v;
BEGIN;
DELETE FROM item WHERE k = 1;
INSERT INTO item SELECT length(pad), v FROM item JOIN many() ON n = v;
COMMIT;
SELECT count(*), sum(k), sum(v) FROM item;

-- A side that would overflow the workers' hash tables is not sent for a small saving.
CREATE TABLE wanted AS SELECT generate_series(1, 6000) AS n;
CREATE TABLE stock AS SELECT generate_series(1, 12000) AS k;
SELECT create_distributed_table('stock', 'k', shard_count => 4); -- @dist
ANALYZE wanted, stock;
CALL sends('SELECT k FROM stock JOIN wanted ON n = k', '{2}', '{4}', '^(?!.*unnest)'); -- @dist
SET work_mem = 1024;
CALL sends('SELECT k FROM stock JOIN wanted ON n = k', '{2}', '{4}', 'unnest'); -- @dist
