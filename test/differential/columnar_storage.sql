-- Columnar tables do what heap tables do: on the plain server, every table here is heap.
CREATE EXTENSION shardwright_columnar; -- @dist
SET default_table_access_method = columnar; -- @dist
SET timezone = 'UTC';

-- Every kind of type, as loose rows and in segments, with each compression.
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(9, 2);
CREATE TABLE types (k int, b bool, c "char", s smallint, l bigint, o oid, f real, d float8,
	n numeric, p price, t text, v varchar(9), x char(5), y bytea, m name, u uuid, i interval,
	dt date, ts timestamptz, j jsonb, a int[], e mood, r pair, pt point, rg int4range, ct tid,
	mac macaddr);
CREATE FUNCTION fill(low int, high int) RETURNS void LANGUAGE sql AS $$
	INSERT INTO types SELECT g, nullif(g % 3, 0) = 1, (g % 200 - 100)::"char", nullif(g % 700 - 350, 1),
		CASE g % 1000 WHEN 0 THEN -9223372036854775808 WHEN 1 THEN 9223372036854775807 ELSE g END,
		(4294967295 - g)::oid, (ARRAY['NaN', '-0', 'Infinity', g / 7.0]::real[])[g % 5], g / 3.0,
		CASE WHEN g < 300 THEN (ARRAY['NaN', '-Infinity', 1e40, 0.10, 0.1]::numeric[])[g % 6]
			ELSE (g - 9000) * 10.00001 END,
		nullif(g % 97 - 40, 3) / 7.0, nullif(repeat('é', g % 4), 'é'), 'v' || g, g % 11,
		decode(md5(g::text), 'hex'), 'n' || g % 5, md5(nullif(g % 9, 0)::text)::uuid,
		g * interval '1 mon -1 day 1 s', CASE g % 50 WHEN 0 THEN 'infinity' ELSE date '1990-01-01' + g END,
		timestamptz '2020-01-01' + g * interval '1 min', jsonb_build_object('g', g), ARRAY[g, NULL],
		(enum_range(NULL::mood))[g % 3], ROW(g, 'p')::pair, point(g, -g), int4range(g, g + g % 2),
		format('(%s,1)', g)::tid, '08:00:2b:01:02:03'
	FROM generate_series(low, high) g
$$;
CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT count(*) || '' '' || coalesce(sum(hashtext(q::text)), 0) FROM (%s) q', query)
		INTO result;
	RETURN result;
END $$;
SELECT fill(1, 500);
SET shardwright_columnar.compression = lz4; -- @dist
SELECT fill(501, 3000);
SET shardwright_columnar.compression = none; -- @dist
SELECT fill(3001, 4000);
RESET shardwright_columnar.compression; -- @dist
SELECT fill(4001, 21000);
SELECT digest('TABLE types');
COPY (SELECT * FROM types WHERE k IN (1, 64, 65, 299, 3000, 20000) ORDER BY k) TO STDOUT;
DELETE FROM types WHERE k % 7 = 0;
VACUUM types;
SELECT digest('TABLE types');
CREATE INDEX ON types (k);
SET enable_seqscan = off;
SELECT digest('SELECT * FROM types WHERE k BETWEEN 10 AND 5000');
RESET enable_seqscan;
ALTER TYPE pair ADD ATTRIBUTE c int, DROP ATTRIBUTE a;
SELECT digest('SELECT r, (r).b FROM types');

-- Columns that come, go and change.
CREATE TABLE t (k int PRIMARY KEY, v text);
INSERT INTO t SELECT g, 'v' || g % 10 FROM generate_series(1, 20000) g;
ALTER TABLE t ADD a numeric DEFAULT 1.50, ADD b text DEFAULT 'old', ADD c int;
INSERT INTO t SELECT g, 'w', 2, 'new', g FROM generate_series(20001, 20100) g;
SELECT * FROM t WHERE k IN (1, 1000, 20001, 20100) ORDER BY k;
SELECT b, sum(a), count(c) FROM t GROUP BY b ORDER BY b;
ALTER TABLE t DROP v, ALTER b TYPE varchar, ALTER b SET DEFAULT 'newer';
VACUUM t;
SELECT digest('TABLE t');
BEGIN;
ALTER TABLE t ADD d text;
INSERT INTO t SELECT g, 1, 'x', 1, 'gone' FROM generate_series(30001, 30100) g;
ROLLBACK;
ALTER TABLE t ADD d int;
ALTER TABLE t ALTER c TYPE text USING c || '!', ALTER k TYPE bigint, ADD e int GENERATED ALWAYS AS (k * 2) STORED;
SELECT digest('TABLE t');
ALTER TABLE t ALTER c SET NOT NULL;
CREATE TABLE no_columns ();
INSERT INTO no_columns SELECT FROM generate_series(1, 100);
VACUUM no_columns;
SELECT count(*) FROM no_columns;

-- Large values, which come from a heap table's TOAST too.
CREATE TABLE toasted (k int, v text) USING heap;
INSERT INTO toasted SELECT g, (SELECT string_agg(md5((g + h)::text), '') FROM generate_series(1, g * 20) h)
	FROM generate_series(1, 80) g;
INSERT INTO toasted VALUES (0, repeat('x', 5000000));
CREATE TABLE large AS TABLE toasted;
INSERT INTO large TABLE toasted;
DROP TABLE toasted;
UPDATE large SET k = -k WHERE k < 3;
VACUUM large;
SELECT digest('TABLE large'), max(length(v)) FROM large;

-- Savepoints, with rows that are still in memory.
CREATE TABLE s (k int);
BEGIN;
INSERT INTO s SELECT generate_series(1, 1000);
SAVEPOINT a;
INSERT INTO s SELECT generate_series(1, 2000);
ROLLBACK TO a;
INSERT INTO s SELECT generate_series(1, 300);
SAVEPOINT b;
TRUNCATE s;
INSERT INTO s SELECT generate_series(1, 400);
ROLLBACK TO b;
RELEASE b;
INSERT INTO s SELECT generate_series(1, 500);
SAVEPOINT c;
DROP TABLE s;
ROLLBACK TO c;
INSERT INTO s SELECT generate_series(1, 600);
SAVEPOINT d;
DELETE FROM s WHERE k > 100;
SELECT count(*) FROM s;
ROLLBACK TO d;
INSERT INTO s SELECT k FROM s;
COMMIT;
SELECT count(*), sum(k) FROM s;
BEGIN;
INSERT INTO s SELECT generate_series(1, 700);
PREPARE TRANSACTION 'columnar';
SELECT count(*) FROM s;
COMMIT PREPARED 'columnar';
BEGIN;
INSERT INTO s SELECT generate_series(1, 800);
SET LOCAL parallel_setup_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SELECT count(*), sum(k) FROM s;
INSERT INTO s SELECT generate_series(1, 900);
CREATE INDEX ON s (k);
DECLARE before CURSOR FOR SELECT count(*) FROM s;
DELETE FROM s WHERE k < 50;
FETCH before;
COMMIT;
BEGIN;
CREATE TABLE fresh (k int);
INSERT INTO fresh SELECT generate_series(1, 100);
TRUNCATE fresh;
COPY fresh FROM STDIN (FREEZE);
1
2
\.
COMMIT;
TABLE fresh;
CREATE TEMP TABLE scratch (k int) ON COMMIT DELETE ROWS;
INSERT INTO scratch SELECT generate_series(1, 100);
SELECT count(*) FROM scratch;
CREATE UNLOGGED TABLE unlogged AS SELECT generate_series(1, 100) k;
ALTER TABLE unlogged SET LOGGED;
CREATE MATERIALIZED VIEW m AS TABLE unlogged;
CREATE UNIQUE INDEX ON m (k);
UPDATE unlogged SET k = k + 1000 WHERE k > 90;
REFRESH MATERIALIZED VIEW CONCURRENTLY m;
SELECT sum(k) FROM m;

-- Constraints, upserts and triggers.
CREATE TABLE parent (k int PRIMARY KEY, v int);
CREATE TABLE child (k int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE,
	n int UNIQUE DEFERRABLE);
INSERT INTO parent SELECT g % 500, 0 FROM generate_series(1, 600) g;
INSERT INTO parent SELECT g, 0 FROM generate_series(1, 500) g;
INSERT INTO child SELECT g, g FROM generate_series(1, 501) g;
INSERT INTO child SELECT g, g FROM generate_series(1, 500) g;
UPDATE child SET n = n + 1;
UPDATE child SET n = 7 WHERE k > 100;
UPDATE parent SET k = -k WHERE k % 2 = 0;
DELETE FROM parent WHERE k % 5 = 0;
SELECT digest('TABLE child');
INSERT INTO parent VALUES (1, 5), (2, 5) ON CONFLICT (k) DO UPDATE SET v = parent.v + excluded.v
	RETURNING *, xmax = 0;
INSERT INTO parent VALUES (9000, 1), (9000, 2) ON CONFLICT (k) DO UPDATE SET v = 0;
INSERT INTO parent SELECT g / 2, 1 FROM generate_series(1, 2000) g ON CONFLICT DO NOTHING;
MERGE INTO parent p USING generate_series(900, 1100) g ON p.k = g
	WHEN MATCHED AND g % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = g
	WHEN NOT MATCHED THEN INSERT VALUES (g, -g);
UPDATE parent SET v = v + 1 FROM generate_series(1, 3);
SELECT digest('TABLE parent');
CREATE UNIQUE INDEX ON parent (v) WHERE k IN (11, 13);
CREATE INDEX CONCURRENTLY ON parent ((k + v)) INCLUDE (v) WHERE k > 0;
CREATE INDEX ON parent USING hash (v);
CREATE INDEX ON parent USING brin (v);
CREATE INDEX ON parent USING gin ((ARRAY[v]));
CREATE TABLE booked (during int4range, EXCLUDE USING gist (during WITH &&));
INSERT INTO booked SELECT int4range(g, g + 1) FROM generate_series(1, 200) g;
INSERT INTO booked VALUES ('[150,152)');
CLUSTER booked USING booked_during_excl;
CREATE TABLE counts (n bigint);
CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO counts SELECT count(*) + coalesce(OLD.k, 0) FROM fresh;
	RETURN NEW;
END $$;
CREATE TRIGGER a BEFORE INSERT OR UPDATE ON fresh FOR EACH ROW EXECUTE FUNCTION count_rows();
CREATE TRIGGER b AFTER INSERT OR UPDATE ON fresh FOR EACH ROW EXECUTE FUNCTION count_rows();
INSERT INTO fresh SELECT generate_series(1, 150);
UPDATE fresh SET k = k + 1;
SELECT digest('TABLE counts');

-- Rewrites, and rows that change partition.
BEGIN;
DELETE FROM parent WHERE k % 3 = 0;
CLUSTER parent USING parent_pkey;
COMMIT;
SELECT k FROM parent LIMIT 3;
VACUUM FULL parent;
VACUUM ANALYZE parent;
SELECT digest('TABLE parent'), reltuples FROM pg_class WHERE relname = 'parent';
SELECT null_frac, n_distinct, correlation FROM pg_stats WHERE tablename = 'parent' AND attname = 'k';
CREATE TABLE p (k int, v int) PARTITION BY HASH (k);
CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1) USING heap;
INSERT INTO p SELECT g, g FROM generate_series(1, 1000) g;
UPDATE p SET k = k + 1;
SELECT digest('SELECT tableoid::regclass, * FROM p');
SELECT alter_table_set_access_method('p', 'columnar'::name); -- @dist
SELECT 1 / count(*) FROM columnar_chunks('p1'); -- @dist
SELECT digest('SELECT tableoid::regclass, * FROM p');

-- Cursors, TIDs and samples.
CREATE TABLE c AS SELECT generate_series(1, 17000) k;
DELETE FROM c WHERE k IN (63, 66, 16448, 17000);
BEGIN;
DECLARE scroll SCROLL CURSOR FOR SELECT k, xmin = xmin FROM c;
FETCH LAST FROM scroll;
MOVE ABSOLUTE 16448 IN scroll;
FETCH BACKWARD 4 FROM scroll;
MOVE BACKWARD 16378 IN scroll;
FETCH BACKWARD 5 FROM scroll;
FETCH 5 FROM scroll;
MOVE BACKWARD ALL IN scroll;
FETCH scroll;
-- The same through the batch scan. Seeded moves cross the ends of batches in both directions.
DECLARE turning CURSOR FOR SELECT k FROM c WHERE (k < 70 OR k > 16440) AND k % 100 < 70 AND k::text !~ '7$';
SELECT setseed(0.1);
SELECT format('FETCH RELATIVE %s FROM turning', floor((random() - 0.5) * 300)) FROM generate_series(1, 60) \gexec
FETCH LAST FROM turning;
FETCH 2 FROM turning;
FETCH BACKWARD 2 FROM turning;
DECLARE updating CURSOR FOR SELECT k FROM c WHERE k > 100;
FETCH updating;
UPDATE c SET k = -k WHERE CURRENT OF updating;
UPDATE c SET k = k - 1 WHERE CURRENT OF updating RETURNING k;
COMMIT;
SELECT k FROM c WHERE ctid = (SELECT ctid FROM c WHERE k = 9000) OR ctid = '(999999,1)' OR ctid = '(1,999)';
SELECT count(*) FROM c WHERE ctid > (SELECT ctid FROM c WHERE k = 200)
	AND ctid <= (SELECT ctid FROM c WHERE k = 16800) AND k > 0;
SELECT count(*) FROM c TABLESAMPLE SYSTEM (100);
SELECT count(*) BETWEEN 8000 AND 9000 FROM c TABLESAMPLE BERNOULLI (50) REPEATABLE (1);

-- Seeded random writes, each in a subtransaction that may fail, with VACUUM between the rounds.
CREATE TABLE twin (k int PRIMARY KEY, n numeric(9, 2), t text);
CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$
DECLARE
	low int;
	high int;
BEGIN
	FOR i IN 1..60 LOOP
		low := random() * 30000;
		high := low + (ARRAY[0, 5, 100, 3000])[1 + floor(random() * 4)];
		BEGIN
			CASE floor(random() * 6)
			WHEN 0, 1 THEN
				INSERT INTO twin SELECT g, g / 7.0, nullif(g % 13, 0) FROM generate_series(low, high) g
				WHERE NOT EXISTS (SELECT FROM twin WHERE k = g);
			WHEN 2 THEN
				INSERT INTO twin SELECT g, 1, 'new' FROM generate_series(low, least(high, low + 200)) g
				ON CONFLICT (k) DO UPDATE SET n = twin.n + 1;
			WHEN 3 THEN
				UPDATE twin SET n = n + i, t = t || 'u' WHERE k BETWEEN low AND high AND k % 3 > 0;
			WHEN 4 THEN
				DELETE FROM twin WHERE k BETWEEN low AND high AND k % 4 > 0;
			ELSE
				PERFORM FROM twin WHERE k BETWEEN low AND high FOR UPDATE;
			END CASE;
			PERFORM 1 / floor(random() * 5);
		EXCEPTION WHEN division_by_zero THEN
		END;
		CASE floor(random() * 8) WHEN 0 THEN ROLLBACK; WHEN 1, 2, 3 THEN COMMIT; ELSE END CASE;
	END LOOP;
END $$;
SELECT setseed(0.25);
SELECT unnest(ARRAY['CALL churn()', 'SELECT digest(''TABLE twin'')', 'VACUUM twin',
	'SELECT digest(''SELECT t.* FROM generate_series(1, 30000, 17) g, LATERAL (SELECT * FROM twin WHERE k = g OFFSET 0) t'')'])
FROM generate_series(1, 4) \gexec
