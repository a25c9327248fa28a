-- Transactions and savepoints over several workers behave as on one server.
CREATE TABLE t (k int PRIMARY KEY, v int NOT NULL CHECK (v >= 0));
CREATE TABLE notes (note text);
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
INSERT INTO t SELECT i, 10 FROM generate_series(1, 20) i;
PREPARE state AS SELECT count(*), sum(v), (SELECT count(*) FROM notes) FROM t;

BEGIN;
UPDATE t SET v = v + 1;
INSERT INTO notes VALUES ('gone');
EXECUTE state;
ROLLBACK;
EXECUTE state;

-- An error on one worker undoes the other's work, and the coordinator's.
BEGIN;
INSERT INTO notes VALUES ('gone');
UPDATE t SET v = v + 1;
UPDATE t SET v = -1 WHERE k = 7;
COMMIT;
EXECUTE state;

-- Savepoints made before, between and after the first use of each worker.
BEGIN;
SAVEPOINT a;
SAVEPOINT b;
UPDATE t SET v = 100 WHERE k = 1;
RELEASE b;
SAVEPOINT c;
UPDATE t SET v = v + 1;
SAVEPOINT d;
INSERT INTO t VALUES (1, 1);
ROLLBACK TO d;
EXECUTE state;
DELETE FROM t WHERE k > 10;
ROLLBACK TO d;
EXECUTE state;
ROLLBACK TO c;
EXECUTE state;
ROLLBACK TO a;
EXECUTE state;
UPDATE t SET v = 11 WHERE k = 2;
SAVEPOINT e;
UPDATE t SET v = 12 WHERE k = 3;
SAVEPOINT f;
UPDATE t SET v = 13 WHERE k = 3;
RELEASE e;
SAVEPOINT g;
SELECT 1 / (v - 13) FROM t WHERE k = 3;
ROLLBACK TO g;
COMMIT;
EXECUTE state;

-- A seeded walk through nested exception blocks.
CREATE FUNCTION walk(depth int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    key int;
    choice float8;
BEGIN
    FOR step IN 1..4 LOOP
        key := 1 + floor(random() * 20);
        choice := random();
        BEGIN
            IF choice < 0.3 THEN
                UPDATE t SET v = (v * 3 + depth) % 1000 WHERE k = key;
            ELSIF choice < 0.35 THEN
                UPDATE t SET v = v + 1 WHERE k > key;
            ELSIF choice < 0.45 THEN
                INSERT INTO notes SELECT sum(v) FROM t;
            ELSIF depth < 5 THEN
                PERFORM walk(depth + 1);
            END IF;
            choice := random();
            IF choice < 0.15 THEN
                INSERT INTO t VALUES (key, 0);
            ELSIF choice < 0.3 THEN
                RAISE unique_violation;
            END IF;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END
$$;
SELECT setseed(0.25);
SELECT count(walk(1)) FROM generate_series(1, 8);
SELECT array_agg(v ORDER BY k) FROM t;
SELECT count(*), sum(note::int) FROM notes;

-- A write must not commit by itself when more of its transaction follows.
INSERT INTO t VALUES (21, 1) \; SELECT 1 / 0;
DO $$ BEGIN INSERT INTO t VALUES (22, 1); RAISE 'stop'; END $$;
CREATE FUNCTION add(int) RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES ($1, 0) RETURNING v';
SELECT 1 / add(23);
INSERT INTO t VALUES (24, 0) RETURNING 1 / v;
SELECT k FROM t WHERE k > 20;

-- Nor when the local commit then fails.
CREATE TABLE checked_late (k int UNIQUE DEFERRABLE INITIALLY DEFERRED);
BEGIN;
INSERT INTO t VALUES (25, 1);
INSERT INTO checked_late VALUES (1), (1);
COMMIT;
BEGIN;
INSERT INTO t VALUES (26, 1);
CREATE TEMP TABLE parent (k int PRIMARY KEY) ON COMMIT DELETE ROWS;
CREATE TEMP TABLE child (k int REFERENCES parent);
COMMIT;
SELECT k FROM t WHERE k > 20;

CREATE PROCEDURE in_steps() LANGUAGE plpgsql AS $$
DECLARE
    key int;
BEGIN
    FOR key IN SELECT k FROM t WHERE k <= 6 ORDER BY k LOOP
        UPDATE t SET v = key WHERE k IN (key, key + 10);
        IF key % 2 = 0 THEN COMMIT; ELSE ROLLBACK; END IF;
    END LOOP;
END
$$;
CALL in_steps();
SELECT array_agg(v ORDER BY k) FROM t;

BEGIN READ ONLY;
EXECUTE state;
UPDATE t SET v = 0 WHERE k = 1;
ROLLBACK;

-- A statement that fails to prepare, or is new, in a transaction that then fails.
BEGIN;
SELECT v FROM t WHERE k = 1 AND v / 0 = 1;
SELECT v + 1000 FROM t WHERE k = 1;
ROLLBACK;
SELECT v + 1000 FROM t WHERE k = 1;

-- Details show no values to a user who may not read them.
CREATE ROLE transactions_writer;
GRANT INSERT ON t TO transactions_writer;
SET ROLE transactions_writer;
INSERT INTO t VALUES (1, 1);
RESET ROLE;
DROP OWNED BY transactions_writer;
DROP ROLE transactions_writer;
