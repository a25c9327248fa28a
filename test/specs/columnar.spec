# Concurrent use of columnar tables. The expected output is that of the same file on heap tables.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS shardwright_columnar;
	SET default_table_access_method = columnar;
	CREATE TABLE t (k int PRIMARY KEY, v int) WITH (autovacuum_enabled = off);
	INSERT INTO t SELECT g, 0 FROM generate_series(1, 200) g;
	CREATE TABLE child (k int REFERENCES t);
	CREATE TABLE booked (during int4range, EXCLUDE USING gist (during WITH &&));
}

teardown { DROP TABLE child, t, booked; }

session a
step a_begin { BEGIN; }
step a_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_sum { SELECT count(*), sum(v) FROM t; }
step a_update { UPDATE t SET v = v + 1 WHERE k = 100; }
step a_update_all { UPDATE t SET v = v + 1; }
step a_rekey { UPDATE t SET k = -k WHERE k = 100; }
step a_delete { DELETE FROM t WHERE k = 100; }
step a_load { INSERT INTO t SELECT g, 1 FROM generate_series(201, 400) g; }
step a_book { INSERT INTO booked SELECT int4range(g, g + 1) FROM generate_series(1, 200) g; }
step a_share { SELECT * FROM t WHERE k = 100 FOR SHARE; }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_declare { DECLARE c CURSOR FOR SELECT * FROM t; MOVE 10 IN c; }
step a_fetch { MOVE 187 IN c; FETCH ALL c; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_sum { SELECT count(*), sum(v) FROM t; }
step b_update { UPDATE t SET v = v + 10 WHERE k = 100 RETURNING *; }
step b_update_zero { UPDATE t SET v = v + 10 WHERE k + 0 IN (100, 101) AND v = 0 RETURNING *; }
step b_join { UPDATE t SET v = t.v + other.k FROM t other WHERE t.k = 100 AND other.k + 0 = t.k + 1 RETURNING t.*; }
step b_again
{
	CREATE FUNCTION pg_temp.again() RETURNS int LANGUAGE sql AS 'UPDATE t SET v = 7 WHERE k = 100 RETURNING 100';
	WITH first AS (UPDATE t SET v = 5 WHERE k = 100 RETURNING pg_temp.again() AS k)
	UPDATE t SET v = 6 FROM first WHERE t.k = first.k;
}
step b_insert { INSERT INTO t VALUES (390, 10); }
step b_upsert { INSERT INTO t VALUES (390, 10) ON CONFLICT (k) DO UPDATE SET v = t.v + 10 RETURNING *; }
step b_book { INSERT INTO booked VALUES ('[190,191)'); }
step b_refer { INSERT INTO child VALUES (100); }
step b_share { SELECT * FROM t WHERE k = 100 FOR SHARE; }
step b_nowait { SELECT * FROM t WHERE k = 100 FOR UPDATE NOWAIT; }
step b_skip { SELECT * FROM t WHERE k >= 100 ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED; }
step b_commit { COMMIT; }

session c
step c_delete { DELETE FROM t WHERE k = 100; }
step c_halve { DELETE FROM t WHERE k % 2 = 1; }
step c_vacuum { VACUUM t; }
step c_rewrite { VACUUM FULL t; }

# Writers of one row take turns, and the second rechecks its condition on the new version.
permutation a_begin a_update b_update a_update a_commit b_sum
permutation a_begin a_update_all b_update a_commit b_sum
permutation a_begin a_update b_update_zero a_commit
permutation a_begin a_update b_join a_commit
permutation a_begin a_update b_again a_commit
permutation a_begin a_update b_update a_rollback
permutation a_begin a_delete b_update a_commit
permutation a_begin a_savepoint a_update b_update a_undo a_commit
permutation a_repeatable a_sum b_update a_sum a_update a_rollback

# Row locks.
permutation a_begin a_share b_nowait b_skip b_begin b_share c_delete a_commit b_commit

# Rows that are still in their writer's memory count for constraints.
permutation a_begin a_load b_sum b_insert a_commit b_sum
permutation a_begin a_load b_insert a_rollback b_sum
permutation a_begin a_load b_upsert a_commit
permutation a_begin a_book b_book a_commit

# A foreign key's lock lets other columns change, and holds for the new version.
permutation b_begin b_refer a_update c_delete b_commit
permutation a_begin a_update b_begin b_refer a_commit c_delete b_commit
permutation a_begin a_rekey b_refer a_commit

# Write skew.
permutation a_serializable b_serializable a_sum b_sum a_update b_insert a_commit b_commit
permutation a_serializable b_serializable a_load b_update a_sum b_sum a_commit b_commit

# VACUUM merges rows under cursors, locks and updates, and leaves what snapshots need.
permutation a_begin a_declare c_halve c_vacuum c_vacuum a_fetch a_commit c_vacuum b_sum
permutation c_halve a_begin a_update c_vacuum b_update a_commit b_sum
permutation a_begin a_load c_vacuum a_commit c_vacuum b_sum
permutation a_repeatable a_book c_halve b_update c_rewrite a_sum a_update a_rollback b_sum
