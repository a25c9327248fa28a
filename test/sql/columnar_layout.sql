-- What the heap twins cannot show: plans, skipping, the layout, and memory. Each check is true.
\set ECHO none
\pset tuples_only on
\pset format unaligned
\i test/lib/expect.sql
CREATE EXTENSION shardwright_columnar;
SET default_table_access_method = columnar;
CREATE FUNCTION plan(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	line text;
	result text := '';
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (ANALYZE, COSTS OFF) ' || query LOOP
		result := result || line;
	END LOOP;
	RETURN result;
END $$;

CREATE TABLE t (k int PRIMARY KEY, n numeric(9, 2), w text, x text COLLATE "C", f float8, nothing int)
	WITH (autovacuum_enabled = off);
INSERT INTO t SELECT g, g / 100.0, 'w' || g % 5, lpad(g::text, 6, '0') || md5(g::text), g
FROM generate_series(1, 64 + 3 * 16384) g;
ANALYZE t;
SELECT 'encodings', array_agg(DISTINCT column_name || ' ' || encoding) =
	'{"f integer","k integer","n decimal","nothing null","w dictionary","x plain"}'
FROM columnar_chunks('t') WHERE column_name IS NOT NULL;
SET enable_indexscan = off;
SELECT 'skipping', bool_and(plan('SELECT w FROM t WHERE ' || condition) LIKE '%Segments Skipped: ' || skipped || '%')
FROM (VALUES ('k = 20000', 2), ('n > 400', 2), ('f < 20000', 1), ('x >= ''04''', 2), ('w = ''z''', 3),
	('k IN (100, 40000)', 1), ('k < 100 OR n IS NULL', 2), ('nothing = 1', 3), ('k <> 1', 0)) c (condition, skipped);
SELECT 'first rows', plan('SELECT w FROM t ORDER BY n LIMIT 100') LIKE '%Rows Wanted: 100%Segments Skipped: 2%';
RESET enable_indexscan;
SELECT 'index', plan('SELECT * FROM t WHERE k = 20000') LIKE 'Index Scan%';
SELECT 'aggregation', plan('SELECT w, sum(n) FROM t WHERE f > 0 GROUP BY w')
	LIKE '%Columnar Aggregate%Columnar Scan%Batch Filter%';
SELECT 'distinct', plan('SELECT count(DISTINCT w) FROM t') LIKE '%Columnar Aggregate%';

-- Frozen rows only can be merged, and a running transaction elsewhere would hold that back.
CREATE TEMP TABLE trickle (k int, w text);
SELECT format('INSERT INTO trickle VALUES (%s, ''w'')', g) FROM generate_series(1, 500) g \gexec
SELECT format('INSERT INTO trickle SELECT g, md5(g::text) FROM generate_series(1, %s) g', 1000)
FROM generate_series(1, 10) \gexec
VACUUM trickle;
SELECT 'merged', array_agg(row_count) = '{10500,10500}' FROM columnar_chunks('trickle');
DELETE FROM trickle WHERE k > 10;
VACUUM trickle;
SELECT 'dead rows gone', array_agg(row_count) = '{110,110}' FROM columnar_chunks('trickle');
DELETE FROM trickle;
BEGIN;
INSERT INTO trickle SELECT g, md5(g::text) FROM generate_series(1, 20000) g;
ROLLBACK;
SELECT pg_current_xact_id()::text::bigint AS before \gset
VACUUM trickle;
SELECT 'pages freed', pg_relation_size('trickle') = current_setting('block_size')::int;
SELECT 'frozen', relfrozenxid::text::bigint > :before FROM pg_class WHERE oid = 'trickle'::regclass;

CREATE TABLE wide AS SELECT k, repeat('w', 20000) FROM generate_series(1, 1000) k;
ALTER TABLE wide ALTER k SET STATISTICS 1000;
BEGIN;
SET LOCAL default_statistics_target = 1;
SET LOCAL maintenance_work_mem = '1MB';
ANALYZE wide;
SELECT 'small sample of wide rows', cardinality(histogram_bounds) BETWEEN 2 AND 200, reltuples = 1000
FROM pg_stats, pg_class WHERE tablename = 'wide' AND attname = 'k' AND oid = 'wide'::regclass;
COMMIT;

CREATE TABLE p (k int, w text) PARTITION BY HASH (k);
SELECT format('CREATE TABLE p%s PARTITION OF p FOR VALUES WITH (MODULUS 64, REMAINDER %1$s)', g)
FROM generate_series(0, 63) g \gexec
SET shardwright_columnar.write_buffer = '4MB';
BEGIN;
INSERT INTO p SELECT g, repeat(g::text, 40) FROM generate_series(1, 100000) g;
SELECT 'bounded memory', sum(total_bytes) BETWEEN 1 AND 6 * 1024 * 1024
FROM pg_backend_memory_contexts WHERE name = 'columnar segment builder';
COMMIT;
ANALYZE p;
SELECT 'partitions', plan('SELECT k % 10, count(*) FROM p GROUP BY 1')
	LIKE '%Columnar Aggregate%Append%Columnar Scan%', (SELECT count(*) = 100000 FROM p);
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT 'parallel', plan('SELECT sum(n) FROM t') LIKE '%Gather%Columnar Aggregate%Parallel%';

CALL expect('42809', $$SELECT columnar_chunks('pg_class')$$);
CREATE ROLE columnar_stranger;
SET ROLE columnar_stranger;
CALL expect('42501', $$SELECT columnar_chunks('t')$$);
