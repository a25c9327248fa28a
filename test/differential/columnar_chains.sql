-- A row that one transaction updates many times, read by index under old snapshots and savepoints.
CREATE TABLE t (k int PRIMARY KEY, tag int, n int);
CREATE INDEX ON t (tag) INCLUDE (k);
CREATE INDEX by_place ON t USING gist (point(k, tag));
INSERT INTO t SELECT g, g, 0 FROM generate_series(1, 100) g;
SELECT alter_table_set_access_method('t', 'columnar'); -- @dist
SET enable_seqscan = off;
SET enable_bitmapscan = off;
CREATE FUNCTION bump(times int, key int DEFAULT 1) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..times LOOP
        UPDATE t SET n = n + 1 WHERE k = key;
    END LOOP;
    RETURN 0;
END
$$;
CREATE FUNCTION peek() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT n FROM t WHERE k = 1); END';
CREATE VIEW state AS SELECT k, tag, n, (SELECT count(*) FROM t x WHERE x.tag = t.tag) FROM t WHERE k < 4 ORDER BY k;

BEGIN;
SELECT bump(20);
DECLARE early CURSOR FOR TABLE state;
SELECT bump(700) + peek();
DO $$ DECLARE seen int; BEGIN seen := bump(30) + peek(); RAISE NOTICE '%', seen; END $$;
SAVEPOINT outside;
SELECT bump(10);
SAVEPOINT inside;
SELECT bump(500);
DELETE FROM t WHERE k = 1;
TABLE state;
ROLLBACK TO inside;
TABLE state;
INSERT INTO t VALUES (1, 0, 0);
ROLLBACK TO outside;
UPDATE t SET tag = 2 WHERE k = 1;
SELECT bump(10);
INSERT INTO t VALUES (1, 0, 0) ON CONFLICT (k) DO UPDATE SET n = t.n + 1000 RETURNING *;
SELECT * FROM t WHERE tag = 2 ORDER BY k FOR UPDATE;
FETCH ALL FROM early;
CLOSE early;
CREATE INDEX by_n ON t (n);
SELECT k FROM t WHERE n > 1000;
COMMIT;
TABLE state;
SELECT k FROM t WHERE n > 1000;
DROP INDEX by_n;

BEGIN;
SELECT bump(20);
DO $$ DECLARE seen int; BEGIN seen := bump(20) + peek(); RAISE NOTICE '%', seen; END $$;
CREATE FUNCTION reorder() RETURNS int LANGUAGE plpgsql AS
    'BEGIN PERFORM bump(20); PERFORM FROM t WHERE point(k, tag) <@ box(point(9, 9), point(0, 0));
    CLUSTER t USING by_place; RETURN bump(20); END';
SELECT reorder() + peek();
TABLE state;
TRUNCATE t;
INSERT INTO t VALUES (1, 1, 0), (2, 2, 0);
SELECT bump(20);
TRUNCATE t;
INSERT INTO t VALUES (2, 2, 0), (1, 1, 0);
SELECT bump(20), bump(3, 2);
TABLE state;
COMMIT;

-- The pages that an update touches do not grow with the updates before it.
CREATE PROCEDURE churn(times int) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..times LOOP
        BEGIN
            PERFORM bump(1), bump(1, 2), 1 / (i % 3 + bump(1));
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END
$$;
BEGIN;
CALL churn(1500);
SELECT pg_stat_get_xact_blocks_fetched('t'::regclass) AS pages \gset
CALL churn(30);
SELECT 1 / (pg_stat_get_xact_blocks_fetched('t'::regclass) - :pages < 90 * 200)::int; -- @dist
COMMIT;
VACUUM t;
TABLE state;
