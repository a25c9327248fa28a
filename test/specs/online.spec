# A move waits for the transactions that use its tables, and meanwhile holds up nobody else.

setup
{
	CREATE TABLE t (k int PRIMARY KEY);
	CREATE TABLE child (k int REFERENCES t);
	INSERT INTO t SELECT generate_series(1, 10);
	DO $$ BEGIN PERFORM create_distributed_table('t', 'k', shard_count => 2); END $$;
	CREATE PROCEDURE move() LANGUAGE sql AS $$
		SELECT citus_move_shard_placement(shardid, nodename, nodeport, host, port)
		FROM citus_shards JOIN shardwright.workers() ON port <> nodeport
		WHERE shardid = get_shard_id_for_distribution_column('t', 1) $$;
	CREATE FUNCTION rows_later() RETURNS bigint LANGUAGE plpgsql STABLE AS
		'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN (SELECT count(*) FROM t); END';
	CREATE TABLE near AS SELECT generate_series(1, 7) k;
	CREATE FUNCTION near_later() RETURNS bigint LANGUAGE plpgsql STABLE AS
		'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN (SELECT count(*) FROM near); END';
}

teardown { DROP TABLE t, child, near; DROP ROUTINE move, rows_later, near_later; }

session mover
setup { RESET lock_timeout; }
step m_move { CALL move(); }
step m_reshard { DO $$ BEGIN PERFORM shardwright.alter_distributed_table_concurrently('t', shard_count => 3); END $$; }
step m_distribute { DO $$ BEGIN PERFORM create_distributed_table_concurrently('near', 'k', shard_count => 2); END $$; }
step m_impatient { SET lock_timeout = 200; }

session holder
step h_declare { BEGIN; DECLARE c CURSOR FOR SELECT k FROM t WHERE k <= 3 ORDER BY k; }
step h_fetch { FETCH ALL c; }
step h_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM pg_am; END'; }
step h_count { SELECT count(*) FROM t; }
step h_delete { BEGIN; DELETE FROM t WHERE k = 1; }
step h_refer { INSERT INTO child VALUES (1); }
step h_alter { ALTER TABLE t ADD extra int; }
step h_function { SELECT rows_later(); }
step h_near { SELECT near_later(); }
step h_begin { BEGIN; }
step h_commit { COMMIT; }

session other
setup { DEALLOCATE ALL; SET plan_cache_mode = force_generic_plan; PREPARE counted AS SELECT count(*) FROM t; }
step o_insert { INSERT INTO t SELECT generate_series(11, 20); }
step o_count { EXECUTE counted; }
step o_lock { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step o_unlock { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }

# A cursor, a writer, and a snapshot that has read the table.
permutation o_count h_declare m_move o_insert o_count h_fetch h_commit o_count
permutation o_count h_delete m_move o_insert h_commit o_count
permutation h_snapshot h_count m_reshard o_insert h_count h_commit o_count

# A snapshot that has not, whether it reads the rows or a foreign key does.
permutation h_snapshot m_move h_count h_commit
permutation h_snapshot m_move h_refer h_commit

# A stable function has its view before it locks the table.
permutation o_lock h_function m_move(h_function) o_unlock o_count

# DDL by a transaction that the move waits for, and a caller who will not wait.
permutation h_declare m_move(h_alter) h_alter(*) h_commit o_count
permutation h_declare m_impatient m_move(*) m_impatient h_fetch h_commit o_count

# A stable function whose table is still local.
permutation o_lock h_near m_distribute(h_near) o_unlock o_count

# That one is not in the way of a move. The mover's next step only waits for its end.
permutation h_begin h_near m_move(*) m_impatient h_commit o_count
