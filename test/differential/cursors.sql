-- A statement or an open cursor sees the transaction's earlier writes, and never its later ones.
CREATE TYPE mood AS ENUM ('low', 'hi''gh');
CREATE TABLE t (k int PRIMARY KEY, v int, m mood, f float8, s text);
CREATE TABLE big (k int, v int);
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
SELECT create_distributed_table('big', 'k', shard_count => 4); -- @dist
INSERT INTO t SELECT i, i, 'hi''gh', 0.1::float8 + 0.2, 'a$1''\' FROM generate_series(1, 8) i;
INSERT INTO big SELECT i, i FROM generate_series(1, 100000) i;

CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql STABLE AS
    'BEGIN RETURN (SELECT sum(v) FROM t); END';
CREATE FUNCTION bump() RETURNS int LANGUAGE plpgsql AS
    'BEGIN UPDATE t SET v = v + 1; RETURN 0; END';
CREATE FUNCTION open_with(mood, float8, text, int[], int) RETURNS refcursor LANGUAGE plpgsql AS $$
DECLARE
    c refcursor := 'with_parameters';
BEGIN
    OPEN c FOR SELECT k, v FROM t
        WHERE m = $1 AND f = $2 AND s = $3 AND s <> '$2' AND k = ANY ($4) AND v IS DISTINCT FROM $5
        ORDER BY k;
    RETURN c;
END
$$;
SET plan_cache_mode = force_generic_plan;

SELECT $script$
DECLARE before_writes SCROLL CURSOR FOR SELECT k, v FROM t ORDER BY k;
DECLARE second CURSOR FOR SELECT sum(v) FROM t;
DECLARE third CURSOR FOR SELECT sum(v) + 1 FROM t;
DECLARE one_row CURSOR FOR SELECT v FROM t WHERE k = 1;
UPDATE t SET v = v + 100;
DECLARE between_writes CURSOR FOR SELECT k, v FROM t ORDER BY k;
SET LOCAL extra_float_digits = -3;
SELECT open_with('hi''gh', 0.1::float8 + 0.2, 'a$1''\', '{1,2,3,NULL}', NULL);
SAVEPOINT s;
DELETE FROM t WHERE k > 4;
FETCH 2 FROM between_writes;
ROLLBACK TO s;
UPDATE t SET v = v + 1000;
FETCH ALL FROM before_writes;
FETCH FIRST FROM before_writes;
FETCH ALL FROM between_writes;
FETCH ALL FROM with_parameters;
FETCH second;
FETCH third;
FETCH one_row;
CLOSE ALL;
SELECT i, bump(), (SELECT sum(v) FROM t WHERE v > i), total() FROM generate_series(1, 3) i;
SELECT i, bump(), total() FROM generate_series(1, 3) i;
SELECT total();
INSERT INTO big SELECT k + 100000, v FROM big WHERE k <= 30000;
SELECT count(*) FROM big;
DECLARE long CURSOR FOR SELECT v FROM big;
MOVE 10 IN long;
SAVEPOINT s;
MOVE 10 IN long;
DELETE FROM big WHERE k < 50000;
ROLLBACK TO s;
MOVE ALL IN long;
$script$ AS script \gset

BEGIN;
:script
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
:script
ROLLBACK;

-- Rows that nobody fetches cannot fail the transaction, wherever the worker has got to.
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE t SET v = v + 1;
SELECT count(*) FROM (SELECT FROM big WHERE 1 / (k - 99999) < 5 AND random() < 2 LIMIT 1) s;
DECLARE risky CURSOR FOR SELECT 1 AS one FROM big WHERE 1 / (k - 99999) < 5;
FETCH risky;
UPDATE t SET v = v + 1;
FETCH risky;
CLOSE risky;
COMMIT;
SELECT total();

BEGIN;
UPDATE t SET v = v + 1;
DECLARE held CURSOR WITH HOLD FOR SELECT sum(v) FROM t;
UPDATE t SET v = v + 1;
COMMIT;
FETCH held;

-- Rows spill while a second scan needs their connection.
SET work_mem = '64kB';
DO $$
DECLARE
    r record;
    seen bigint := 0;
BEGIN
    UPDATE t SET v = 0;
    FOR r IN SELECT k, NULLIF(v % 3, 0) AS v FROM big LOOP
        seen := seen + coalesce(r.v, 7);
        IF r.k % 10000 = 1 THEN
            UPDATE t SET v = v + 1;
        END IF;
    END LOOP;
    RAISE NOTICE '% %', seen, total();
END
$$;

-- Nor do the stable functions that a cursor calls see later writes.
CREATE TABLE counted (k int);
SELECT create_distributed_table('counted', 'k', shard_count => 2); -- @dist
CREATE FUNCTION how_many() RETURNS bigint LANGUAGE sql STABLE RETURN (SELECT count(*) FROM counted);
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE counts CURSOR FOR SELECT how_many() FROM generate_series(1, 2);
SAVEPOINT before;
INSERT INTO counted SELECT generate_series(1, 9);
FETCH counts;
ROLLBACK TO before;
INSERT INTO counted SELECT generate_series(1, 9);
FETCH counts;
COMMIT;

-- A cursor that sends its query as it opens keeps an error for the fetch that would meet it.
BEGIN;
DECLARE one_shard CURSOR FOR SELECT 1 / (v - v) FROM big WHERE k = 77777 LIMIT 1;
DECLARE all_shards CURSOR FOR SELECT sum(1 / (v - v)) FROM big;
UPDATE t SET v = v + 1;
DECLARE after_write CURSOR FOR SELECT 1 / (v - v) FROM big WHERE k = 77777 LIMIT 1;
DECLARE never_fetched CURSOR FOR SELECT sum(1 / (v - v)) FROM big;
SAVEPOINT s;
FETCH one_shard;
ROLLBACK TO s;
FETCH all_shards;
ROLLBACK TO s;
FETCH after_write;
ROLLBACK TO s;
COMMIT;
SELECT total();

-- Lookups that are made ahead keep to the cursor's view, and leave its current row alone.
CREATE TABLE here AS SELECT i AS k FROM generate_series(1, 40) i;
BEGIN;
DECLARE ahead CURSOR FOR SELECT k, (SELECT max(b.k) FROM big b WHERE b.v = t.k + 1) FROM t ORDER BY k;
DECLARE both_ways SCROLL CURSOR FOR SELECT k, (SELECT count(*) FROM t o WHERE o.k < t.k) FROM t ORDER BY k;
DECLARE updatable CURSOR FOR SELECT k, (SELECT count(*) FROM t WHERE t.k < here.k) FROM here;
FETCH 2 FROM ahead;
FETCH 3 FROM updatable;
DELETE FROM here WHERE CURRENT OF updatable RETURNING *;
DELETE FROM big WHERE k < 7;
DELETE FROM t WHERE k = 2;
FETCH ALL FROM ahead;
FETCH LAST FROM both_ways;
FETCH BACKWARD 2 FROM both_ways;
FETCH BACKWARD 1 FROM updatable;
ROLLBACK;

-- Its rows wait while other statements use the workers.
BEGIN;
DECLARE waiting CURSOR FOR SELECT repeat('x', 200) || v FROM big;
MOVE 10 IN waiting;
SELECT count(*) FROM big;
DELETE FROM big WHERE k % 2 = 0;
MOVE 20000 IN waiting;
ALTER TABLE t ADD extra int;
MOVE ALL IN waiting;
ROLLBACK;

-- A query that locks rows passes over those that its transaction has changed since it began.
CREATE TABLE job (k int, id int, v int, PRIMARY KEY (k, id));
SELECT create_distributed_table('job', 'k', shard_count => 4); -- @dist
INSERT INTO job SELECT k, id, 0 FROM generate_series(1, 3) k, generate_series(1, 70) id;
BEGIN;
UPDATE job SET v = 1 WHERE id = 6;
DECLARE across CURSOR FOR SELECT * FROM job WHERE id < 7 ORDER BY id, k FOR UPDATE;
DECLARE few CURSOR FOR SELECT * FROM job WHERE k = 1 ORDER BY id LIMIT 3 FOR KEY SHARE;
DECLARE one CURSOR FOR SELECT * FROM job WHERE k = 1 AND id = 2 FOR SHARE SKIP LOCKED;
FETCH 2 FROM across;
FETCH 1 FROM few;
UPDATE job SET v = 2 WHERE id = 2;
DELETE FROM job WHERE id = 3 AND k < 3;
SAVEPOINT kept;
UPDATE job SET v = 3 WHERE id = 4 AND k = 2;
UPDATE job SET k = k + 10 WHERE id = 4 AND k = 3;
RELEASE kept;
SAVEPOINT undone;
UPDATE job SET v = 4 WHERE id = 5;
ROLLBACK TO undone;
FETCH ALL FROM across;
FETCH ALL FROM few;
FETCH ALL FROM one;
ROLLBACK;

CREATE FUNCTION work_off(most int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    r record;
    seen int[];
BEGIN
    FOR r IN SELECT * FROM job WHERE k = 1 ORDER BY id LIMIT most FOR UPDATE LOOP
        seen := seen || r.id;
        BEGIN
            UPDATE job SET v = v + 1 WHERE k = 1 AND id = r.id + 12;
            PERFORM 1 / (r.id % 3);
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
    END LOOP;
    RETURN seen;
END $$;
CREATE FUNCTION spoil(int) RETURNS int LANGUAGE sql AS
    'UPDATE job SET v = -1 WHERE k = 2 AND id = $1 + 1 RETURNING id';
CREATE FUNCTION locked_ids() RETURNS SETOF int LANGUAGE sql AS
    'SELECT id FROM job WHERE k = 2 AND id < 8 ORDER BY id FOR UPDATE';
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT work_off(10), work_off(15), work_off(NULL);
SELECT id, spoil(id) FROM (SELECT id FROM job WHERE k = 2 AND id < 8 ORDER BY id FOR UPDATE) s;
SELECT id, spoil(id) FROM (SELECT locked_ids() id) s;
ALTER TABLE job ADD extra int;
ROLLBACK;

-- It goes on after a fetch that is rolled back.
BEGIN;
DECLARE parts CURSOR FOR SELECT locked_ids();
FETCH 2 FROM parts;
SAVEPOINT undone;
FETCH 2 FROM parts;
ROLLBACK TO undone;
FETCH ALL FROM parts;
ROLLBACK;
DO $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM job WHERE k = 3 AND id < 6 ORDER BY id FOR UPDATE LOOP
        DELETE FROM job WHERE k = 3 AND id = r.id + 1;
        RAISE NOTICE '%', r;
        COMMIT;
    END LOOP;
    SELECT * INTO r FROM job WHERE k = 1 ORDER BY id FOR UPDATE;
    RAISE NOTICE '%', r;
    SELECT * INTO STRICT r FROM job WHERE k = 1 FOR UPDATE;
END $$;
