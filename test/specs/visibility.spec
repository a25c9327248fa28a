# What each isolation level sees of other transactions, across workers and the coordinator.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int);
	INSERT INTO t SELECT i, 1 FROM generate_series(1, 10) i;
	CREATE TABLE here AS SELECT 1 AS v;
	CREATE TABLE parted (v int) PARTITION BY LIST (v);
	CREATE TABLE part PARTITION OF parted DEFAULT;
	DO $$ BEGIN PERFORM create_distributed_table('t', 'k', shard_count => 2); END $$;
}

teardown { DROP TABLE t, here, parted; }

session reader
step committed { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read_here { SELECT v FROM here; }
step read_one { SELECT v FROM t WHERE k = 1; }
step read_all { SELECT sum(v) FROM t; }
step write_one { UPDATE t SET v = v + 100 WHERE k = 1; }
step write_new { INSERT INTO t SELECT i, 0 FROM generate_series(11, 20) i; }
step write_parted { INSERT INTO parted VALUES (1); }
step truncate_here { TRUNCATE here; }
step declare { DECLARE c CURSOR FOR SELECT sum(t.v) + min(here.v) AS sum FROM t, here; }
step declare_at_once { DECLARE c CURSOR FOR SELECT sum(v) FROM t; }
step declare_on_shard { DECLARE c CURSOR FOR SELECT v FROM t WHERE k = 1; }
step fetch { FETCH c; }
step commit { COMMIT; }

session writer
step add_one { UPDATE t SET v = v + 1; UPDATE here SET v = v + 1; }
step overwrite { BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET v = 5 WHERE k = 1; COMMIT; }

# Each statement sees what has committed; a cursor, what had at DECLARE.
permutation committed read_all add_one read_all commit
permutation committed declare add_one fetch commit
permutation committed write_new declare add_one fetch read_all commit
permutation committed declare_at_once add_one fetch commit
permutation committed declare_on_shard add_one fetch commit

# The first statement fixes the view of every node, whichever it reads.
permutation repeatable read_here add_one read_all read_here commit
permutation repeatable read_one add_one read_all read_here commit
permutation repeatable add_one read_all read_here commit
permutation repeatable read_here add_one write_one commit

# One worker is truly serializable, and a second node is refused.
permutation serializable read_one write_one commit read_one
permutation serializable read_one overwrite write_one commit
permutation serializable read_all commit
permutation serializable read_one read_here commit
permutation serializable read_here read_one commit
permutation serializable read_one write_parted commit
permutation serializable read_one truncate_here commit
