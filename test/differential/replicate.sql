-- Every way of changing a reference table works as on one server, and reaches the replicas.
\i test/lib/replicas.sql \\ -- @dist
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE r (
    gone int,
    id int PRIMARY KEY,
    code text UNIQUE,
    n int DEFAULT 0,
    tags mood[],
    noise float8 DEFAULT random(),
    twice int GENERATED ALWAYS AS (n * 2) STORED
);
ALTER TABLE r DROP COLUMN gone;
INSERT INTO r (id, code) VALUES (0, 'before');
SELECT create_reference_table('r'); -- @dist

INSERT INTO r (id, code, tags) VALUES (1, 'one', '{low,NULL}');
INSERT INTO r (id, code) VALUES (2, 'two'), (3, NULL);
INSERT INTO r (id, code) SELECT i, 'c' || i FROM generate_series(10, 30000) i;
COPY r (id, n) FROM PROGRAM $$seq 40000 41000 | sed 's/$/,1/'$$ (FORMAT csv);
SELECT check_replicas('r'); -- @dist
UPDATE r SET n = n + 1 WHERE id = 1;
UPDATE r SET n = n + 1, noise = random() WHERE id > 2;
UPDATE r SET code = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 70) i) WHERE id = 2;
DELETE FROM r WHERE id = 3;
DELETE FROM r WHERE id > 500;
SELECT check_replicas('r'); -- @dist
INSERT INTO r (id) SELECT generate_series(400, 600) ON CONFLICT (id) DO UPDATE SET n = r.n + 10;
MERGE INTO r USING generate_series(550, 700) i ON id = i
    WHEN MATCHED AND i % 2 = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET n = -1
    WHEN NOT MATCHED THEN INSERT (id) VALUES (i);
WITH removed AS (DELETE FROM r WHERE id BETWEEN 10 AND 50 RETURNING *),
     changed AS (UPDATE r SET n = 7 WHERE id BETWEEN 51 AND 99)
INSERT INTO r (id, code) SELECT id, code FROM removed;
SELECT check_replicas('r'); -- @dist
SELECT count(*), sum(n) FROM r;

-- Unique values pass from row to row, in an order that the replicas must keep.
TRUNCATE r;
SELECT check_replicas('r'); -- @dist
INSERT INTO r (id, code) SELECT i, i FROM generate_series(100, 1, -1) i;
UPDATE r SET id = id + 1, code = id + 1;
CREATE FUNCTION swap_codes() RETURNS int LANGUAGE sql AS $$
    UPDATE r SET code = 'spare' WHERE id = 2;
    UPDATE r SET code = '2' WHERE id = 3;
    UPDATE r SET code = '3' WHERE id = 2 RETURNING 1
$$;
INSERT INTO r (id) VALUES (-1) RETURNING swap_codes();
SELECT check_replicas('r'); -- @dist
CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v text);
SELECT create_reference_table('deferred'); -- @dist
INSERT INTO deferred SELECT i, 'v' || i FROM generate_series(1, 40) i;
UPDATE deferred SET id = 41 - id;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO deferred VALUES (1, 'newer');
DELETE FROM deferred WHERE v = 'v40';
COMMIT;
SELECT check_replicas('deferred'); -- @dist

-- Triggers that write the same table, some of it in subtransactions that fail.
CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE r SET n = n + 1 WHERE id IN (NEW.id, NEW.id + 1, 2);
    BEGIN
        DELETE FROM r WHERE id = NEW.id;
        INSERT INTO r (id) VALUES (-NEW.id);
        PERFORM 1 / (NEW.id % 3);
    EXCEPTION WHEN division_by_zero THEN NULL;
    END;
    RETURN NEW;
END $$;
CREATE TRIGGER a_first AFTER INSERT ON r FOR EACH ROW WHEN (NEW.id BETWEEN 1000 AND 1999) EXECUTE FUNCTION rewrite();
CREATE TRIGGER z_last AFTER INSERT ON r FOR EACH ROW WHEN (NEW.id BETWEEN 2000 AND 2999) EXECUTE FUNCTION rewrite();
CREATE TRIGGER early BEFORE INSERT ON r FOR EACH ROW WHEN (NEW.id >= 3000) EXECUTE FUNCTION rewrite();
INSERT INTO r (id) SELECT generate_series(1000, 1050);
INSERT INTO r (id) SELECT generate_series(2000, 2050);
INSERT INTO r (id) SELECT generate_series(3050, 3000, -1);
SELECT check_replicas('r'); -- @dist
SELECT count(*), sum(n) FROM r;
CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO r (id) VALUES (1); RETURN NULL; END';
CREATE TRIGGER a_refill AFTER TRUNCATE ON r EXECUTE FUNCTION refill();
TRUNCATE r;
SELECT check_replicas('r'); -- @dist

-- Savepoints, and errors.
BEGIN;
INSERT INTO r (id) VALUES (2);
SAVEPOINT before_more;
INSERT INTO r (id) SELECT generate_series(3, 99);
INSERT INTO r (id) VALUES (100), (1);
ROLLBACK TO before_more;
UPDATE r SET n = 5;
COMMIT;
SELECT check_replicas('r'); -- @dist
SELECT id, n FROM r ORDER BY id;

-- Foreign key actions.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (
    id int PRIMARY KEY,
    parent int REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE,
    previous int REFERENCES child ON DELETE SET NULL
);
SELECT create_reference_table('child'); -- @dist
INSERT INTO parent SELECT generate_series(0, 9);
INSERT INTO child SELECT i, i % 10, nullif(i - 1, 0) FROM generate_series(1, 300) i;
UPDATE parent SET id = id + 100 WHERE id < 5;
DELETE FROM parent WHERE id % 3 = 0;
SELECT check_replicas('child'); -- @dist
TRUNCATE parent CASCADE;
SELECT check_replicas('child'); -- @dist

-- No key: duplicates, NULLs, types with no equality, and values that are equal but not the same.
CREATE EXTENSION seg;
CREATE TABLE bag (r int, s numeric, j json, p point, f float8);
CREATE TABLE textual (r int, s numeric, no_binary_form seg, t text[]);
CREATE INDEX ON textual (r);
SELECT create_reference_table('bag'); -- @dist
SELECT create_reference_table('textual'); -- @dist
INSERT INTO bag SELECT nullif(i % 3, 0), round(1, i % 2), '{"a": 1}', '(1,2)', 0.1 + i % 5 * 1e-15 FROM generate_series(1, 300) i;
INSERT INTO textual SELECT r, s, '1 .. 2', ARRAY['"a\', '', NULL] FROM bag;
INSERT INTO textual VALUES (NULL, NULL, NULL, NULL), (7, 1, '3', '{}');
SET extra_float_digits = -5;
DELETE FROM bag WHERE ctid = '(0,2)';
UPDATE bag SET j = '[]' WHERE ctid = '(0,3)';
UPDATE bag SET r = r + 1 WHERE ctid < '(0,50)';
DELETE FROM bag WHERE ctid > '(1,40)' AND s::text = '1.0';
RESET extra_float_digits;
DELETE FROM textual WHERE s IS NULL OR ctid IN ('(0,1)', '(0,3)');
UPDATE textual SET s = 2 WHERE r = 7;
UPDATE textual SET r = r + 1 WHERE ctid < '(0,50)';
DELETE FROM textual WHERE ctid > '(1,10)' AND s::text = '1.0';
SELECT check_replicas('bag'), check_replicas('textual'); -- @dist
CREATE TABLE loose (n int);
CREATE UNIQUE INDEX ON loose (abs(n));
SELECT create_reference_table('loose'); -- @dist
INSERT INTO loose SELECT generate_series(1000, 1, -1);
UPDATE loose SET n = n + 1;
SELECT check_replicas('loose'); -- @dist
CREATE TABLE no_columns ();
SELECT create_reference_table('no_columns'); -- @dist
INSERT INTO no_columns DEFAULT VALUES;
INSERT INTO no_columns SELECT FROM generate_series(1, 30);
DELETE FROM no_columns WHERE ctid = '(0,1)';
DELETE FROM no_columns WHERE ctid < '(0,9)';
SELECT check_replicas('no_columns'); -- @dist

-- Switching triggers off does not stop replication, and needs no more rights than it did.
CREATE ROLE keeper;
ALTER TABLE loose OWNER TO keeper;
SET ROLE keeper;
ALTER TABLE loose DISABLE TRIGGER ALL;
DELETE FROM loose WHERE n > 500;
RESET ROLE;
ALTER TABLE child DISABLE TRIGGER ALL;
INSERT INTO child VALUES (1, 404, NULL);
ALTER TABLE child ENABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO child VALUES (2, 404, NULL);
DELETE FROM loose WHERE n > 400;
RESET session_replication_role;
SELECT check_replicas('loose'), check_replicas('child'); -- @dist
DROP TABLE loose;

-- A bulk load reaches the replicas before it ends, whatever its triggers do and undo meanwhile.
CREATE TABLE bulk (id int PRIMARY KEY, filler text);
SELECT create_reference_table('bulk'); -- @dist
CREATE FUNCTION interfere() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        INSERT INTO bulk SELECT -NEW.id - i, 'nested' FROM generate_series(1, 1500) i;
        IF NEW.id = 2000 THEN RAISE division_by_zero; END IF;
    EXCEPTION WHEN division_by_zero THEN
    END;
    IF NEW.id = 6000 THEN DELETE FROM bulk WHERE id % 3 = 0; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER interfere BEFORE INSERT ON bulk FOR EACH ROW WHEN (NEW.id IN (2000, 4000, 6000))
    EXECUTE FUNCTION interfere();
INSERT INTO bulk SELECT i, repeat('x', 600) FROM generate_series(1, 8000) i;
BEGIN;
SAVEPOINT s;
INSERT INTO bulk SELECT i, repeat('x', 600) FROM generate_series(12000, 8000, -1) i;
ROLLBACK TO s;
INSERT INTO bulk VALUES (12000);
COMMIT;
SELECT count(*), sum(id) FROM bulk;
SELECT check_replicas('bulk'); -- @dist
