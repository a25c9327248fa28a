# An ANALYZE that waits for a table's conversion then finds partitions. It leaves no statistics on
# them, where no policy would guard them.

setup { CREATE TABLE t AS SELECT generate_series(1, 10) AS k; }
teardown { DROP TABLE t; }

session converter
step convert { BEGIN; DO $$ BEGIN PERFORM create_distributed_table('t', 'k', shard_count => 2); END $$; }
step commit { COMMIT; }

session analyzer
setup { SET client_min_messages = error; }
step analyze { ANALYZE t; }
step look { SELECT DISTINCT tablename FROM pg_stats WHERE schemaname IN ('public', 'shardwright_shards'); }

permutation convert analyze commit look
