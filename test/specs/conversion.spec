# A conversion loses no row to a concurrent writer, and never looks empty to an older snapshot.

setup
{
	CREATE TABLE t (k int);
	INSERT INTO t SELECT generate_series(1, 10);
}

teardown { DROP TABLE t; }

session converter
step c_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM pg_am; END'; }
step c_distribute { DO $$ BEGIN PERFORM create_distributed_table('t', 'k', shard_count => 2); END $$; }
step c_commit { COMMIT; }

session other
step o_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM pg_am; END'; }
step o_insert { INSERT INTO t VALUES (11); }
step o_count { SELECT count(*) FROM t; }
step o_end { ROLLBACK; }

permutation o_begin c_distribute o_count o_end o_count
permutation c_begin o_insert c_distribute c_commit o_count
permutation c_begin c_distribute o_insert c_commit o_count
