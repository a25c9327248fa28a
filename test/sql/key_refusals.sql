-- The search for children newer than the snapshot must not wait for its own transaction.
SET client_min_messages = warning;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (k int, id int REFERENCES parent) PARTITION BY RANGE (k);
CREATE TABLE child_rest PARTITION OF child DEFAULT;
DO $$ BEGIN PERFORM create_distributed_table('child', 'k', shard_count => 2); END $$;
INSERT INTO parent VALUES (1);
BEGIN ISOLATION LEVEL REPEATABLE READ;
TRUNCATE child_rest;
DELETE FROM parent;
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
DELETE FROM parent;
COMMIT;
