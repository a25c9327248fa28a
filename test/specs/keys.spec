# A transaction whose snapshot is old must not remove a parent that has gained a child since, nor
# add a child to a parent that has gone, nor take a value that has been taken.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE apart (id int PRIMARY KEY);
	CREATE TABLE here (id int PRIMARY KEY);
	CREATE TABLE everywhere (id int PRIMARY KEY);
	CREATE TABLE child (
		k int, id int UNIQUE, apart int REFERENCES apart, here int REFERENCES here ON DELETE CASCADE,
		everywhere int REFERENCES everywhere ON DELETE SET NULL);
	CREATE TABLE local_child (apart int REFERENCES apart ON DELETE CASCADE);
	CREATE TABLE root (k int, here int REFERENCES here) PARTITION BY RANGE (k);
	CREATE TABLE leaf PARTITION OF root DEFAULT;
	INSERT INTO apart VALUES (1), (2);
	INSERT INTO here VALUES (1), (2);
	INSERT INTO everywhere VALUES (1), (2);
	INSERT INTO child VALUES (2, 2, 2, 2, 2);
	DO $$ BEGIN
		PERFORM create_distributed_table('apart', 'id', shard_count => 2),
			create_reference_table('everywhere'), create_distributed_table('child', 'k', shard_count => 2);
		PERFORM create_distributed_table('root', 'k', shard_count => 2);
	END $$;
}

teardown { DROP TABLE child, root, local_child, apart, here, everywhere; }

session old
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM here; END'; }
step delete_apart { DELETE FROM apart WHERE id = 1; }
step delete_here { DELETE FROM here WHERE id = 1; }
step delete_everywhere { DELETE FROM everywhere WHERE id = 1; }
step delete_seen { DELETE FROM everywhere WHERE id = 2; DELETE FROM here WHERE id = 2; DELETE FROM apart WHERE id = 2; }
step refer_apart { INSERT INTO child (k, apart) VALUES (3, 1); }
step refer_here { INSERT INTO child (k, here) VALUES (3, 1); }
step refer_everywhere { INSERT INTO child (k, everywhere) VALUES (3, 1); }
step take { INSERT INTO child (k, id) VALUES (3, 1); }
step take_or_skip { INSERT INTO child (k, id) VALUES (3, 1) ON CONFLICT DO NOTHING; }
step commit { COMMIT; }

session new
step add_child { BEGIN; SAVEPOINT s; INSERT INTO child VALUES (1, 1, 1, 1, 1); COMMIT; }
step add_local_child { INSERT INTO local_child VALUES (1); }
step add_to_root { INSERT INTO root VALUES (1, 1); }
step remove_parents { DELETE FROM apart WHERE id = 1; DELETE FROM here WHERE id = 1; DELETE FROM everywhere WHERE id = 1; }

permutation add_child delete_apart commit
permutation add_child delete_here commit
permutation add_child delete_everywhere commit
permutation add_local_child delete_apart commit
permutation add_child delete_seen commit
permutation remove_parents refer_apart commit
permutation remove_parents refer_here commit
permutation remove_parents refer_everywhere commit
permutation add_child take commit
permutation add_child take_or_skip commit
permutation add_to_root delete_here commit
