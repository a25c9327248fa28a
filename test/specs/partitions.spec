# Writes through a root beside changes to its partitions.

setup
{
	CREATE TABLE p (k int, day int, v int) PARTITION BY LIST (day);
	CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
	CREATE TABLE p3 AS SELECT 1 AS k, 3 AS day, 0 AS v;
	CREATE TABLE here AS SELECT 1 AS k;
	INSERT INTO p VALUES (1, 1, 0), (1, 2, 0);
	DO $$ BEGIN PERFORM create_distributed_table('p', 'k', shard_count => 2); END $$;
}

teardown { DROP TABLE IF EXISTS p, p3, here; }

session one
setup { BEGIN; }
step old_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM here; END'; }
step read { SELECT count(*) FROM p; }
step write { UPDATE p SET v = 1 FROM here WHERE p.k = here.k; }
step rebuild_leaf { CLUSTER p1 USING p1_k; }
step commit { COMMIT; }

session two
step create { CREATE TABLE p4 PARTITION OF p FOR VALUES IN (4); }
step attach { ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3); }
step index_leaf { CREATE INDEX p1_k ON p1 (k); }
step insert { INSERT INTO p VALUES (1, 2, 5); }
step show { SELECT day, v FROM p ORDER BY day, v; }

# An old snapshot is not troubled by an empty partition, but must not miss a table's rows.
permutation old_snapshot create read commit
permutation old_snapshot attach read commit

permutation write attach commit show

# Work on one partition does not hold up writes to another.
permutation index_leaf rebuild_leaf insert commit show
