-- What the online functions refuse, and their edge cases. One call changes nothing, and says so.
\set ECHO none
\i test/lib/expect.sql
\o /dev/null
SET citus.shard_count = 2;
CREATE TABLE t (k int PRIMARY KEY);
CREATE TABLE kinds (k int);
CREATE TABLE plain (k int, name regclass);
CREATE SCHEMA vacant;
INSERT INTO kinds VALUES (1);
INSERT INTO t SELECT generate_series(1, 10);
SELECT create_distributed_table_concurrently('t', 'k');
SELECT create_reference_table('kinds'), citus_schema_distribute('vacant');
CREATE ROLE online_stranger;
SELECT shardid AS shard, format('%L, %s', nodename, nodeport) AS here, format('%L, %s', host, port) AS there
FROM citus_shards JOIN shardwright.workers() ON port <> nodeport WHERE table_name = 't'::regclass LIMIT 1 \gset
SELECT format('SELECT citus_move_shard_placement(%s, %s, %s)', :shard, :'here', :'there') AS move \gset

CALL expect('42704', format('SELECT citus_move_shard_placement(-1, %s, %s)', :'here', :'there'));
CALL expect('42704', format('SELECT citus_move_shard_placement(%s, %s, ''nowhere'', 1)', :shard, :'here'));
CALL expect('55000', format('SELECT citus_move_shard_placement(%s, %s, %s)', :shard, :'there', :'here'));
CALL expect('22023', format('SELECT citus_move_shard_placement(%s, %s, %2$s)', :shard, :'here'));
CALL expect('22023', replace(:'move', ')', ', ''fast'')'));
CALL expect('0A000', format('SELECT citus_move_shard_placement(shardid, %s, %s) FROM citus_shards
    WHERE table_name = ''kinds''::regclass', :'here', :'there'));
CALL expect('42809', format('SELECT citus_schema_move(''public'', %s)', :'there'));
CALL expect('42P16', $$SELECT create_distributed_table_concurrently('t', 'k')$$);
CALL expect('42703', $$SELECT create_distributed_table_concurrently('plain', 'missing')$$);
CALL expect('0A000', $$SELECT create_distributed_table_concurrently('plain', 'k')$$);
CALL expect('55006', $$SELECT create_distributed_table_concurrently('kinds', 'k') FROM kinds$$);
CALL expect('42809', $$SELECT shardwright.alter_distributed_table_concurrently('plain', 'k')$$);
SELECT shardwright.alter_distributed_table_concurrently('t', 'k');

SET ROLE online_stranger;
CALL expect('42501', :'move');
CALL expect('42501', format('SELECT citus_schema_move(''vacant'', %s)', :'there'));
CALL expect('42501', $$SELECT shardwright.alter_distributed_table_concurrently('t', shard_count => 3)$$);
RESET ROLE;

-- The caller's own transaction.
CALL expect('25001', 'INSERT INTO plain VALUES (1); ' || :'move');
CALL expect('25001', 'DELETE FROM t; ' || :'move');
CALL expect('25001', :'move' || ' FROM t LIMIT 1');
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL expect('25001', :'move');
ROLLBACK;
BEGIN READ ONLY;
CALL expect('25006', :'move');
ROLLBACK;

-- An owner may move, also after reading, and a rollback does not undo it.
ALTER TABLE t OWNER TO online_stranger;
BEGIN;
SET LOCAL ROLE online_stranger;
SELECT count(*) FROM t;
:move;
SELECT 1 / (count(*) = 10)::int FROM t;
ROLLBACK;
SELECT 1 / (count(DISTINCT nodeport) = 1)::int FROM citus_shards WHERE table_name = 't'::regclass;

-- A schema without tables, and a reference table that becomes one shard.
SELECT port AS wanted FROM shardwright.workers() w, shardwright.tenant t WHERE w.node_id <> t.node_id \gset
SELECT citus_schema_move('vacant', host, port) FROM shardwright.workers() WHERE port = :wanted;
CREATE TABLE vacant.first (k int);
SELECT 1 / count(*) FROM citus_shards WHERE table_name = 'vacant.first'::regclass AND nodeport = :wanted;
SELECT create_distributed_table_concurrently('kinds', NULL);
SELECT 1 / count(*) FROM kinds, citus_tables WHERE table_name = 'kinds'::regclass AND citus_table_type = 'distributed';
SELECT 1 / (count(*) = 0)::int FROM (SELECT FROM shardwright.verify() UNION ALL SELECT FROM shardwright.transfer) faults;
DROP OWNED BY online_stranger;
DROP ROLE online_stranger;
