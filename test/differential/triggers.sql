-- Triggers and rules on distributed tables. Where the order of events shows, all rows have one key.
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % % % on % (%), depth %: % -> %', TG_NAME, TG_WHEN, TG_OP, TG_LEVEL,
        TG_RELID::regclass, TG_ARGV[0], pg_trigger_depth(), OLD, NEW;
    RETURN coalesce(NEW, OLD);
END $$;

CREATE TABLE t (k int, id int, gone int, v text, twice int GENERATED ALWAYS AS (id * 2) STORED,
                PRIMARY KEY (k, id));
ALTER TABLE t DROP COLUMN gone;
CREATE TRIGGER b_row BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell('b');
CREATE TRIGGER a_row AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tell('a');
SELECT create_distributed_table('t', 'k'); -- @dist
CREATE TRIGGER b_all BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION tell();
CREATE TRIGGER a_all AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION tell();
CREATE TRIGGER a_when AFTER UPDATE ON t FOR EACH ROW WHEN (OLD.v < NEW.v) EXECUTE FUNCTION tell();
CREATE TRIGGER a_twice AFTER UPDATE OF twice ON t FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER a_id AFTER UPDATE OF id ON t FOR EACH ROW EXECUTE FUNCTION tell();

INSERT INTO t VALUES (1, 1, 'a'), (1, 2, 'c') RETURNING *;
UPDATE t SET v = 'b';
UPDATE t SET v = 'b' WHERE false;
UPDATE t SET k = 3, id = 7 WHERE id = 2;
INSERT INTO t VALUES (1, 1, 'x'), (1, 3, 'y') ON CONFLICT (k, id) DO UPDATE SET v = excluded.v;
INSERT INTO t VALUES (1, 1, 'x'), (1, 4, 'y'), (1, 4, 'z') ON CONFLICT DO NOTHING;
MERGE INTO t USING (VALUES (1), (3), (5)) s (id) ON t.id = s.id AND t.k = 1
WHEN MATCHED AND s.id = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET v = 'z'
WHEN NOT MATCHED THEN INSERT VALUES (1, s.id, 'new');
WITH d AS (DELETE FROM t WHERE id = 4 RETURNING *) INSERT INTO t SELECT 2, max(id), max(v) FROM d;
COPY t FROM STDIN;
4	1	copied
5	2	too
\.
DELETE FROM t WHERE k = 4;
TRUNCATE t;

-- Switching them off and on, and changing them.
INSERT INTO t VALUES (1, 1, 'a');
ALTER TABLE t DISABLE TRIGGER ALL;
UPDATE t SET v = 'b';
ALTER TABLE t ENABLE TRIGGER a_twice, ENABLE REPLICA TRIGGER a_row, ENABLE ALWAYS TRIGGER a_all;
PREPARE touch AS UPDATE t SET id = id + 1;
EXECUTE touch;
SET session_replication_role = replica;
EXECUTE touch;
RESET session_replication_role;
DROP TRIGGER b_row ON t;
UPDATE t SET v = 'c';
ALTER TRIGGER a_twice ON t RENAME TO renamed;
CREATE OR REPLACE TRIGGER a_id AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tell('replaced');
EXECUTE touch;
DROP TRIGGER a_id ON t;
ALTER TABLE t ADD COLUMN extra int DEFAULT 5;
EXECUTE touch;
SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 't'::regclass AND NOT tgisinternal ORDER BY 1;
DROP TABLE t;

-- BEFORE triggers change rows, their keys too, and drop them.
CREATE TABLE s (k int, v int CHECK (v < 1000), note text);
SELECT create_distributed_table('s', 'k'); -- @dist
CREATE FUNCTION amend() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN RETURN CASE WHEN OLD.v % 2 = 0 THEN OLD END; END IF;
    IF NEW.v % 5 = 0 THEN RETURN NULL; END IF;
    IF NEW.v % 3 = 0 THEN NEW.k := NEW.k + 100; END IF;
    IF NEW.v % 4 = 0 THEN NEW.note := TG_OP; END IF;
    IF NEW.v = 999 THEN NEW.v := 1001; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER amend BEFORE INSERT OR UPDATE OR DELETE ON s FOR EACH ROW EXECUTE FUNCTION amend();
INSERT INTO s SELECT i, i FROM generate_series(1, 20) i;
UPDATE s SET v = v + 1;
UPDATE s SET v = v + 10 FROM generate_series(1, 3) WHERE k < 10;
DELETE FROM s;
INSERT INTO s VALUES (1, 999);
COPY s (k, v) FROM STDIN;
30	30
33	33
\.
SELECT *, (SELECT count(*) FROM s i WHERE i.k = s.k) FROM s ORDER BY k;
DROP TRIGGER amend ON s;

-- A trigger sees the rows before its own, also from a block that is rolled back.
CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.v < 0 THEN RETURN NEW; END IF;
    BEGIN
        NEW.v := (SELECT count(*) FROM s WHERE note = NEW.note);
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
    END;
    RETURN NEW;
END $$;
TRUNCATE s;
CREATE TRIGGER number BEFORE INSERT OR UPDATE ON s FOR EACH ROW EXECUTE FUNCTION number();
INSERT INTO s SELECT i, i - 4, 'first' FROM generate_series(1, 8) i;
SELECT * FROM s ORDER BY k;
UPDATE s SET note = 'second', v = 0;
COPY s FROM STDIN;
11	0	second
12	0	second
\.
SELECT array_agg(v ORDER BY v) FROM s;
DROP TRIGGER number ON s;

-- It may not change the rows that its statement has yet to reach.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_trigger_depth() = 1 THEN UPDATE s SET note = 'meddled' WHERE k <> OLD.k; END IF;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER meddle BEFORE UPDATE OR DELETE ON s FOR EACH ROW EXECUTE FUNCTION meddle();
UPDATE s SET v = 1;
DELETE FROM s;
MERGE INTO s USING (SELECT) u ON true WHEN MATCHED THEN DELETE;
UPDATE s SET v = 100 WHERE k = 1;
SELECT note, count(*) FROM s GROUP BY 1 ORDER BY 1;
DROP TRIGGER meddle ON s;

-- Nor may a statement trigger. A stable one sees none of its statement's rows.
CREATE FUNCTION clear() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM s; RETURN NULL; END';
CREATE TRIGGER clear BEFORE UPDATE ON s EXECUTE FUNCTION clear();
UPDATE s SET v = 1 WHERE k = 1;
DROP TRIGGER clear ON s;
CREATE FUNCTION peek() RETURNS trigger STABLE LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE '% %', TG_WHEN, (SELECT count(*) FROM s); RETURN NEW; END $$;
CREATE TRIGGER peek BEFORE INSERT ON s FOR EACH ROW WHEN (NEW.k = 20000) EXECUTE FUNCTION peek();
CREATE TRIGGER peeked AFTER INSERT ON s EXECUTE FUNCTION peek();
INSERT INTO s SELECT i, 0, repeat('x', 200) FROM generate_series(1, 20000) i;
DROP FUNCTION peek CASCADE;

-- Transition tables, and more rows than work_mem holds.
CREATE TABLE seen (what text, n bigint, total bigint);
CREATE FUNCTION sum_old() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO seen SELECT TG_NAME, count(*), sum(v) FROM old_rows; RETURN NULL; END $$;
CREATE FUNCTION sum_new() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO seen SELECT TG_NAME, count(*), sum(v) FROM new_rows; RETURN NULL; END $$;
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO seen VALUES (TG_NAME, length(NEW.note), NEW.v - OLD.v); RETURN NULL; END $$;
TRUNCATE s;
CREATE TRIGGER inserted AFTER INSERT ON s REFERENCING NEW TABLE new_rows EXECUTE FUNCTION sum_new();
CREATE TRIGGER was AFTER UPDATE ON s REFERENCING OLD TABLE old_rows EXECUTE FUNCTION sum_old();
CREATE TRIGGER deleted AFTER DELETE ON s REFERENCING OLD TABLE old_rows EXECUTE FUNCTION sum_old();
CREATE TRIGGER now_is AFTER UPDATE ON s REFERENCING NEW TABLE new_rows
    FOR EACH ROW WHEN (OLD.k <= 2) EXECUTE FUNCTION sum_new();
CREATE TRIGGER each_row AFTER UPDATE ON s FOR EACH ROW EXECUTE FUNCTION note_row();
SET work_mem = '64kB';
INSERT INTO s SELECT i, i % 100, repeat('x', 500) FROM generate_series(1, 6000) i;
UPDATE s SET v = v + 1, k = k + 1;
MERGE INTO s USING generate_series(1, 10) i ON k = i
WHEN MATCHED AND k > 5 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 0
WHEN NOT MATCHED THEN INSERT VALUES (i, 7);
COPY s (k, v) FROM STDIN;
1	11
2	12
\.
RESET work_mem;
SELECT what, count(*), sum(n), sum(total) FROM seen GROUP BY 1 ORDER BY 1;
DROP TABLE s;

-- Deferred triggers keep their place among those of other tables, and follow savepoints.
CREATE TABLE d (k int, v int);
CREATE TABLE l (k int);
CREATE CONSTRAINT TRIGGER late AFTER INSERT OR DELETE ON d INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION tell();
SELECT create_distributed_table('d', 'k'); -- @dist
CREATE CONSTRAINT TRIGGER maybe AFTER INSERT ON d DEFERRABLE FOR EACH ROW EXECUTE FUNCTION tell();
CREATE CONSTRAINT TRIGGER local AFTER INSERT ON l INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION tell();
BEGIN;
INSERT INTO d VALUES (1, 1), (2, 2);
INSERT INTO l VALUES (1);
SET CONSTRAINTS maybe DEFERRED;
INSERT INTO d VALUES (3, 3), (4, 4);
SAVEPOINT a;
INSERT INTO d VALUES (5, 5);
SET CONSTRAINTS late IMMEDIATE;
INSERT INTO d VALUES (6, 6);
ROLLBACK TO a;
TRUNCATE d;
ROLLBACK TO a;
ALTER TABLE d ADD COLUMN w int;
ROLLBACK TO a;
DELETE FROM d WHERE k = 1;
COMMIT;

CREATE FUNCTION must_be_small() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT sum(v) FROM d) > 100 THEN RAISE 'too much at %', NEW; END IF;
    RETURN NULL;
END $$;
DROP TRIGGER late ON d;
DROP TRIGGER maybe ON d;
CREATE CONSTRAINT TRIGGER small AFTER INSERT ON d INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION must_be_small();
INSERT INTO d VALUES (7, 200);
BEGIN;
INSERT INTO d VALUES (7, 200), (8, 1);
SAVEPOINT a;
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO a;
UPDATE d SET v = 7 WHERE k = 7;
COMMIT;
SELECT * FROM d ORDER BY k;

-- TRIGGER is the only privilege needed.
CREATE ROLE trigger_maker;
SET ROLE trigger_maker;
CREATE TRIGGER theirs AFTER UPDATE ON d FOR EACH ROW EXECUTE FUNCTION tell();
RESET ROLE;
GRANT TRIGGER ON d TO trigger_maker;
SET ROLE trigger_maker;
CREATE TRIGGER theirs AFTER UPDATE ON d FOR EACH ROW EXECUTE FUNCTION tell();
RESET ROLE;
UPDATE d SET v = 0 WHERE k = 8;
DROP TABLE d, l;
DROP ROLE trigger_maker;

-- Rules.
CREATE TABLE r (k int, v int, hidden bool DEFAULT false);
CREATE TABLE history (k int, v int);
CREATE RULE keep AS ON UPDATE TO r DO ALSO INSERT INTO history VALUES (OLD.k, OLD.v);
SELECT create_distributed_table('r', 'k'); -- @dist
SELECT create_distributed_table('history', 'k'); -- @dist
CREATE RULE soft AS ON DELETE TO r DO INSTEAD UPDATE r SET hidden = true WHERE k = OLD.k;
CREATE RULE odd AS ON INSERT TO r WHERE NEW.v < 0 DO INSTEAD INSERT INTO history VALUES (NEW.k, 0);
INSERT INTO r SELECT i, i - 2 FROM generate_series(1, 5) i;
INSERT INTO r VALUES (6, 6);
UPDATE r SET v = v * 10 WHERE k > 3;
DELETE FROM r WHERE k = 2;
ALTER TABLE r DISABLE RULE soft;
DELETE FROM r WHERE k = 3;
SELECT * FROM r ORDER BY k;
SELECT * FROM history ORDER BY k, v;

-- A reference table's triggers fire once, and its replicas get what they made of the rows.
CREATE TABLE ref (k int PRIMARY KEY, v int, note text);
SELECT create_reference_table('ref'); -- @dist
CREATE TRIGGER amend BEFORE INSERT OR UPDATE ON ref FOR EACH ROW EXECUTE FUNCTION amend();
CREATE TRIGGER told AFTER INSERT OR UPDATE ON ref FOR EACH ROW EXECUTE FUNCTION tell();
INSERT INTO ref VALUES (4, 4), (5, 5), (6, 7);
UPDATE ref SET v = 8 WHERE k = 6;
SELECT * FROM r JOIN ref USING (k) ORDER BY k;
