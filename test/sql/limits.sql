-- What is past a stated limit is refused.
\set ECHO none
\i test/lib/expect.sql
\set ECHO all
CREATE TABLE t (k int);
CALL expect('22023', $$SELECT create_distributed_table('t', 'k', shard_count => 4097)$$);
CALL expect('22023', 'SET citus.shard_count = 4097');
SET citus.shard_count = 4096;
DO $$ BEGIN PERFORM create_distributed_table('t', 'k', shard_count => 2); END $$;
INSERT INTO t VALUES (1), (2), (3);
CREATE FUNCTION nested(depth int, innermost text) RETURNS text
RETURN repeat('SELECT DISTINCT k FROM (', depth - 1) || innermost || repeat(') s', depth - 1);
DO $$
DECLARE
    total int;
BEGIN
    EXECUTE format('SELECT sum(k) FROM (%s) s', nested(127, 'TABLE t')) INTO total;
    ASSERT total = 6;
    EXECUTE nested(200, 'SELECT k FROM t WHERE k = 2') INTO total;
    ASSERT total = 2;
    EXECUTE nested(200, 'SELECT 1 AS k');
END
$$;
CALL expect('54001', nested(129, 'TABLE t'));
-- Expressions nest as far as the server's stack allows.
CALL expect('54001', 'SELECT FROM t WHERE 0 < k' || repeat(' + k', 100000));
-- Stand-ins with no login fill the other places. The refusal comes before anything is connected to.
BEGIN;
SET LOCAL shardwright.allow_catalog_changes = on;
CREATE FOREIGN DATA WRAPPER stand_in;
DO $$
DECLARE
    worker record;
    address text;
BEGIN
    SELECT * INTO worker FROM citus_get_active_worker_nodes() LIMIT 1;
    address := format('OPTIONS (host %L, port %L)', worker.node_name, worker.node_port);
    FOR n IN 3..128 LOOP
        EXECUTE format('CREATE SERVER stand_in_%s FOREIGN DATA WRAPPER stand_in %s', n, address);
        INSERT INTO shardwright.node (server_name, database_id)
        SELECT 'stand_in_' || n, database_id FROM shardwright.node LIMIT 1;
    END LOOP;
    EXECUTE 'CREATE SERVER one_more FOREIGN DATA WRAPPER shardwright ' || address;
    CALL expect('54000', 'CREATE USER MAPPING FOR PUBLIC SERVER one_more');
END
$$;
ROLLBACK;
