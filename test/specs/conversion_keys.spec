# A writer that goes from one end of a foreign key to the other does not deadlock with a conversion.

setup
{
	CREATE TABLE parent (id int PRIMARY KEY);
	CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
	INSERT INTO parent VALUES (1), (2);
	INSERT INTO child VALUES (1), (2);
}

teardown { DROP TABLE child, parent; }

session writer
step w_hold_child { BEGIN; DELETE FROM child WHERE id = 1; }
step w_hold_parent { BEGIN; INSERT INTO parent VALUES (3); }
step w_insert { INSERT INTO child VALUES (2); }
step w_delete { DELETE FROM parent WHERE id = 2; }
step w_commit { COMMIT; }
step w_show { SELECT id FROM child ORDER BY id; }

session converter
step c_parent { DO $$ BEGIN PERFORM create_distributed_table('parent', 'id', shard_count => 2); END $$; }
step c_child { DO $$ BEGIN PERFORM create_distributed_table('child', 'id', shard_count => 2); END $$; }
step c_home { DO $$ BEGIN PERFORM undistribute_table('parent'); END $$; }

permutation w_hold_child c_parent w_insert w_commit w_show
permutation w_hold_parent c_child w_delete w_commit w_show
permutation c_parent w_hold_child c_home w_insert w_commit w_show
