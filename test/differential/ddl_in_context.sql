-- DDL among other work: in functions, transactions and event triggers, beside prepared statements.
CREATE TABLE t (k int PRIMARY KEY, v int);
INSERT INTO t SELECT g, g FROM generate_series(1, 20) g;
CREATE TABLE holder (whole t);
INSERT INTO holder SELECT t FROM t WHERE k = 1;
CREATE MATERIALIZED VIEW frozen AS SELECT sum(v) FROM t;
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
PREPARE one(int) AS SELECT v FROM t WHERE k = $1;
PREPARE put(int) AS INSERT INTO t (k, v) VALUES ($1, 0);
SET plan_cache_mode = force_generic_plan;
EXECUTE one(1);
EXECUTE put(21);
ALTER TABLE t ADD COLUMN w int DEFAULT 5;
ALTER TABLE t ADD COLUMN w int;
ALTER TABLE t ALTER w SET DEFAULT 6;
EXECUTE put(22);
EXECUTE one(2);
TABLE holder;
DROP TABLE holder;
REFRESH MATERIALIZED VIEW frozen;
TABLE frozen;

CREATE FUNCTION churn() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint;
BEGIN
    ALTER TABLE t ADD COLUMN x text DEFAULT 'ab';
    CREATE INDEX by_x ON t (x);
    UPDATE t SET x = 'abc' WHERE k = 1;
    SELECT sum(length(x)) INTO total FROM t;
    ALTER TABLE t DROP COLUMN x;
    RETURN total;
END
$$;
SELECT churn(), churn();

BEGIN;
INSERT INTO t VALUES (30, 30);
SAVEPOINT s;
ALTER TABLE t ADD COLUMN y int DEFAULT 1, ADD CHECK (v < 30);
ROLLBACK TO s;
ALTER TABLE t ADD COLUMN y int DEFAULT 2;
SAVEPOINT s;
DROP TABLE t CASCADE;
ROLLBACK TO s;
SELECT sum(y) FROM t;
COMMIT;

BEGIN;
DECLARE reading CURSOR FOR SELECT * FROM t;
ALTER TABLE t ADD COLUMN z int;
ROLLBACK;

BEGIN;
CREATE TABLE brief (k int PRIMARY KEY);
SELECT create_distributed_table('brief', 'k', shard_count => 2); -- @dist
INSERT INTO brief VALUES (1);
DROP TABLE brief;
CREATE TABLE brief ();
INSERT INTO brief DEFAULT VALUES;
SELECT create_distributed_table('brief', NULL); -- @dist
ALTER TABLE brief ADD COLUMN first int DEFAULT 1;
COMMIT;
TABLE brief;
ALTER TABLE IF EXISTS absent ADD COLUMN a int;

-- A default and an event trigger run while the table is being changed.
CREATE FUNCTION rows_of_t() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t';
CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%: % rows', (SELECT string_agg(object_identity, ', ') FROM pg_event_trigger_ddl_commands()),
        rows_of_t();
END
$$;
ALTER TABLE t ADD COLUMN counted bigint DEFAULT rows_of_t();
SELECT DISTINCT counted FROM t;
CREATE EVENT TRIGGER report ON ddl_command_end EXECUTE FUNCTION report();
ALTER TABLE t ADD COLUMN audited int;
CREATE INDEX ON t (audited);
DROP EVENT TRIGGER report;

-- An index that has been read changes kind and is dropped, with its counters still pending.
BEGIN;
CREATE TABLE counted (k int PRIMARY KEY, v int);
INSERT INTO counted VALUES (1, 1);
SELECT create_distributed_table('counted', 'k', shard_count => 2); -- @dist
SAVEPOINT s;
ALTER TABLE counted ADD CHECK (v > 0), ADD COLUMN w int DEFAULT (SELECT 1);
ROLLBACK TO s;
SELECT * FROM counted;
DROP TABLE counted;
COMMIT;

-- Of two definitions of a new column, the first gives the rows their values.
CREATE TABLE added_twice AS SELECT 1 AS k;
SELECT create_distributed_table('added_twice', 'k', shard_count => 2); -- @dist
ALTER TABLE added_twice ADD v int DEFAULT (random() * 0)::int + 7, ADD IF NOT EXISTS v int DEFAULT 8, ALTER v SET DEFAULT 9;
TABLE added_twice;
