# Two transactions that need the same things on the workers take turns, and both succeed.

setup
{
	CREATE TYPE mood AS ENUM ('sad');
	CREATE TABLE a (k int, m mood);
	CREATE TABLE b (k int, m mood);
	CREATE TABLE d (k bigint);
	INSERT INTO b VALUES (1, 'sad');
	INSERT INTO d VALUES (1);
	DO $$ BEGIN PERFORM create_distributed_table('d', 'k', shard_count => 2); END $$;
}

teardown { DROP TABLE a, b, d; DROP TYPE mood; }

session one
setup { BEGIN; }
step distribute_a { DO $$ BEGIN PERFORM create_distributed_table('a', 'k', shard_count => 2); END $$; }
step index_one { CREATE INDEX one ON d (k); }
step old_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM d; END'; }
step read_master { SELECT k FROM b; }
step read_replica { SELECT b.k FROM b JOIN d ON d.k = b.k; }
step commit { COMMIT; }

session two
step distribute_b { DO $$ BEGIN PERFORM create_distributed_table('b', 'k', shard_count => 2); END $$; }
step replicate_b { DO $$ BEGIN PERFORM create_reference_table('b'); END $$; }
step add_label { ALTER TYPE mood ADD VALUE 'glad'; }
step use_label { INSERT INTO a VALUES (1, 'glad'); }
step index_two { CREATE INDEX two ON d (k); }
step read { SELECT k FROM d; }
step groups { SELECT count(DISTINCT colocation_id) FROM citus_tables WHERE table_name::text IN ('a', 'b'); }

permutation distribute_a distribute_b commit groups
permutation distribute_a add_label commit use_label
permutation index_one read index_two commit
permutation old_snapshot replicate_b read_master read_replica commit
