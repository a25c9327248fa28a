-- Names can change under an open cursor or pending checks, and none is kept for the workers' use.
CREATE SCHEMA other;
CREATE TABLE kinds (kind int PRIMARY KEY, label text);
CREATE TABLE t (k int PRIMARY KEY, kind int REFERENCES kinds DEFERRABLE, v text CHECK (v <> ''));
CREATE TABLE log (k int, day int) PARTITION BY RANGE (day);
CREATE TABLE log_0 PARTITION OF log DEFAULT;
SELECT create_reference_table('kinds'); -- @dist
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
SELECT create_distributed_table('log', 'k', shard_count => 4); -- @dist
INSERT INTO kinds VALUES (0, 'even'), (1, 'odd');
INSERT INTO t SELECT g, g % 2, md5(g::text) FROM generate_series(1, 20000) g;
INSERT INTO log SELECT g, g FROM generate_series(1, 5) g;
SET work_mem = '64kB';

SELECT $script$
DECLARE fresh CURSOR FOR SELECT k, v FROM t WHERE k < 4 ORDER BY k;
DECLARE begun CURSOR FOR SELECT v, generate_series(1, 2) FROM (SELECT v FROM t ORDER BY v) s;
DECLARE scrolled SCROLL CURSOR FOR SELECT k, label FROM t JOIN kinds USING (kind) ORDER BY k;
DECLARE logged CURSOR FOR SELECT * FROM log ORDER BY k;
FETCH 3 FROM begun;
FETCH 2 FROM scrolled;
SAVEPOINT s;
ALTER TABLE t SET SCHEMA other;
ROLLBACK TO s;
FETCH 2 FROM begun;
ALTER TABLE t RENAME v TO w;
ALTER TABLE t RENAME CONSTRAINT t_v_check TO filled;
ALTER INDEX t_pkey RENAME TO t_key;
ALTER TABLE t RENAME TO u;
ALTER TABLE u SET SCHEMA other;
ALTER TABLE kinds RENAME TO sorts;
ALTER TABLE log_0 RENAME TO log_rest;
ALTER TABLE log RENAME day TO hour;
UPDATE other.u SET w = 'changed' WHERE k < 3;
FETCH ALL FROM fresh;
MOVE 39990 IN begun;
FETCH ALL FROM begun;
FETCH LAST FROM scrolled;
FETCH FIRST FROM scrolled;
FETCH ALL FROM logged;
SELECT * FROM other.u WHERE k < 4 ORDER BY k;
$script$ AS script \gset

BEGIN;
:script
ROLLBACK;
BEGIN;
UPDATE t SET v = v || '!' WHERE k < 10;
:script
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
:script
ROLLBACK;

BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO t VALUES (0, 2, 'no such kind');
ALTER TABLE t RENAME kind TO sort;
ALTER TABLE t RENAME TO u;
COMMIT;

BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT count(*) FROM t;
ALTER TABLE t RENAME TO u;
COMMIT;
FETCH held;

-- Since PostgreSQL 18, a worker has a name for each NOT NULL.
CREATE TABLE named (k int CONSTRAINT given NOT NULL, a int, b int);
SELECT create_distributed_table('named', 'k', shard_count => 2); -- @dist
ALTER TABLE named ADD c int CONSTRAINT also_given NOT NULL;
ALTER TABLE named ALTER a SET NOT NULL, ALTER b SET NOT NULL;
ALTER TABLE named ADD CONSTRAINT named_k_not_null CHECK (k > 0);
ALTER TABLE named ADD CONSTRAINT named_c_not_null UNIQUE (k, c);
ALTER TABLE named RENAME TO renamed;
SELECT alter_distributed_table('renamed', shard_count => 3); -- @dist
ALTER TABLE renamed ALTER b DROP NOT NULL;
ALTER TABLE renamed ADD CONSTRAINT renamed_a_not_null CHECK (a > 0);
INSERT INTO renamed VALUES (0, 1, 1, 1);
INSERT INTO renamed VALUES (1, 0, 1, 1);
INSERT INTO renamed VALUES (1, 1, NULL, 1);
UPDATE renamed SET a = NULL;
SELECT 1 / (count(*) = 0)::int FROM shardwright.verify(); -- @dist
