-- Functions and commands that use a table while a statement on it is still running.
CREATE TABLE t (k int PRIMARY KEY, v int);
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
INSERT INTO t SELECT g, 0 FROM generate_series(1, 9) g;

CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(v) FROM t';
UPDATE t SET v = v + 1 WHERE k <= 4 RETURNING total();
DELETE FROM t WHERE k IN (3, 4) RETURNING total();

CREATE FUNCTION touch(key int) RETURNS int LANGUAGE sql AS 'UPDATE t SET v = 9 WHERE k = key RETURNING 5';
CREATE FUNCTION remove(key int) RETURNS int LANGUAGE sql AS 'DELETE FROM t WHERE k = key RETURNING 5';
UPDATE t SET v = touch(k) WHERE k = 1;
UPDATE t SET v = remove(k) WHERE k = 1;
DELETE FROM t WHERE k = 1 AND touch(k) = 5;
UPDATE t SET v = touch(k + 1) WHERE k = 1;
SELECT * FROM t ORDER BY k;

BEGIN;
DECLARE one CURSOR FOR SELECT k FROM t WHERE k = 1;
SAVEPOINT s;
ALTER TABLE t ADD COLUMN w int;
ROLLBACK TO s;
CLOSE one;
DECLARE several CURSOR FOR SELECT a.k FROM t a JOIN t b USING (k) ORDER BY 1;
FETCH several;
SAVEPOINT s;
TRUNCATE t;
ROLLBACK TO s;
FETCH ALL several;
CLOSE several;
TRUNCATE t;
COMMIT;
