-- Corners of the table access interface. On the plain server, every table here is heap.
CREATE EXTENSION shardwright_columnar; -- @dist
SET default_table_access_method = columnar; -- @dist

-- A view's file is replaced while its new rows are still in memory.
CREATE TABLE source AS SELECT generate_series(1, 10) k;
CREATE MATERIALIZED VIEW kept AS TABLE source;
CREATE UNIQUE INDEX ON kept (k);
BEGIN;
INSERT INTO source SELECT generate_series(11, 500);
REFRESH MATERIALIZED VIEW CONCURRENTLY kept;
SAVEPOINT s;
REFRESH MATERIALIZED VIEW kept WITH NO DATA;
ROLLBACK TO s;
INSERT INTO source SELECT generate_series(501, 1000);
REFRESH MATERIALIZED VIEW CONCURRENTLY kept;
REFRESH MATERIALIZED VIEW kept;
COMMIT;
SELECT count(*), sum(k) FROM kept;

-- A full index page asks for dead rows, and there are none yet.
CREATE TABLE one (k int UNIQUE);
DO $$BEGIN FOR i IN 1..1400 LOOP DELETE FROM one; INSERT INTO one VALUES (1); END LOOP; END$$;
TABLE one;

-- Triggers see who wrote a row.
CREATE FUNCTION check_writer() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	ASSERT old.xmin = pg_current_xact_id()::xid;
	RETURN new;
END $$;
CREATE TRIGGER early BEFORE UPDATE ON source FOR EACH ROW EXECUTE FUNCTION check_writer();
CREATE TRIGGER late AFTER UPDATE ON source FOR EACH ROW EXECUTE FUNCTION check_writer();
BEGIN;
INSERT INTO source SELECT generate_series(2001, 2100);
UPDATE source SET k = -k WHERE k IN (2001, 2100) RETURNING k;
COMMIT;

-- New segments go to the pages that VACUUM has freed.
CREATE TEMP TABLE reused AS SELECT k, md5(k::text) FROM generate_series(1, 20000) k;
DELETE FROM reused WHERE k < 17000;
VACUUM reused;
INSERT INTO reused SELECT k, md5(k::text) FROM generate_series(1, 5000) k;
SELECT count(*), sum(k), max(md5) FROM reused;

-- Back on heap, large values need a TOAST table: those that are there, and later ones.
CREATE VIEW noise AS SELECT string_agg(md5(g::text), '') FROM generate_series(1, 1000) g;
CREATE TABLE large AS SELECT k, string_agg AS t FROM noise, generate_series(1, 3) k;
CREATE TABLE grown (k int);
ALTER TABLE grown ADD t text;
CREATE TABLE spread AS TABLE large;
SELECT create_distributed_table('spread', 'k'); -- @dist
VACUUM FULL large;
ALTER TABLE large SET ACCESS METHOD heap;
ALTER TABLE grown SET ACCESS METHOD heap;
ALTER TABLE spread SET ACCESS METHOD heap;
INSERT INTO grown TABLE large;
INSERT INTO spread TABLE grown;
SELECT k, md5(t) FROM spread ORDER BY k;
