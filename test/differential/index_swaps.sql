-- Replacing a key by an index that was built beforehand, as migrations without downtime do.
SET citus.shard_count = 4; -- @dist
CREATE TABLE t (k text, id int PRIMARY KEY, position int);
SELECT create_distributed_table('t', 'k'); -- @dist
INSERT INTO t SELECT n, n, n FROM generate_series(1, 9) n;

-- The new index takes the name of the old one.
CREATE UNIQUE INDEX CONCURRENTLY fresh ON t (id);
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX fresh;
INSERT INTO t VALUES ('x', 1);

-- The constraint is deferred, as its index was not.
CREATE UNIQUE INDEX fresh ON t (position);
ALTER TABLE t ADD CONSTRAINT one_place UNIQUE USING INDEX fresh DEFERRABLE INITIALLY DEFERRED;
BEGIN;
UPDATE t SET position = 1 WHERE k = '2';
UPDATE t SET position = 2 WHERE k = '1';
COMMIT;
BEGIN;
UPDATE t SET position = 1 WHERE k = '3';
COMMIT;
BEGIN;
SET CONSTRAINTS one_place IMMEDIATE;
UPDATE t SET position = 1 WHERE k = '3';
ROLLBACK;
SELECT * FROM t ORDER BY id;

CREATE TABLE r AS SELECT n AS id, n AS position FROM generate_series(1, 2) n;
SELECT create_reference_table('r'); -- @dist
CREATE UNIQUE INDEX r_place ON r (position);
ALTER TABLE r ADD UNIQUE USING INDEX r_place DEFERRABLE INITIALLY DEFERRED;
BEGIN;
UPDATE r SET position = 1 WHERE id = 2;
UPDATE r SET position = 2 WHERE id = 1;
COMMIT;
SELECT t.k, r.position FROM t JOIN r USING (id) ORDER BY 1;

-- An index may compare the distribution column in a way of its own.
CREATE UNIQUE INDEX bytewise ON t (k COLLATE "C");
INSERT INTO t VALUES ('1', 10, 10);
DROP INDEX bytewise;
CREATE UNIQUE INDEX CONCURRENTLY bytewise ON t (k COLLATE "C" text_pattern_ops);
INSERT INTO t VALUES ('1', 10, 10);
SELECT 1 / (count(*) = 0)::int FROM shardwright.verify(); -- @dist
