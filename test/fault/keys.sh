#!/usr/bin/env bash
# Writers of a key's two ends, and takers of one value, wait for each other as on one server. Then
# seeded clients at each isolation level race, and must leave no orphan and no duplicate.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c deadlock_timeout=100ms -c client_min_messages=warning
parents='beside apart hidden here everywhere'
sql "CREATE TABLE child (k int, id int UNIQUE);
	CREATE TABLE local_child (apart int);
	SELECT create_distributed_table('child', 'k', shard_count := 4)" >/dev/null
for parent in $parents; do
	sql "CREATE TABLE $parent (id int PRIMARY KEY, spot int DEFAULT 0)"
done
sql "SELECT create_distributed_table('beside', 'id', shard_count := 4),
		create_distributed_table('apart', 'id', shard_count := 3),
		create_distributed_table('hidden', 'spot', shard_count := 3),
		create_reference_table('everywhere');
	ALTER TABLE child ADD FOREIGN KEY (k) REFERENCES beside ON DELETE CASCADE,
		ADD apart int REFERENCES apart, ADD hidden int REFERENCES hidden ON DELETE CASCADE,
		ADD here int REFERENCES here ON DELETE SET NULL,
		ADD everywhere int REFERENCES everywhere ON DELETE CASCADE;
	ALTER TABLE local_child ADD FOREIGN KEY (apart) REFERENCES apart ON DELETE CASCADE" >/dev/null
open_session first
open_session second

refill() {
	local parent statements='DELETE FROM child;'
	for parent in $parents; do
		statements+="INSERT INTO $parent SELECT g, g FROM generate_series(1, 6) g ON CONFLICT DO NOTHING;"
	done
	run first "$statements"
}

# race HOLDER ENDING OTHER: OTHER must wait for HOLDER's transaction. Prints its SQLSTATE, if any.
race() {
	refill
	run first "BEGIN; $1"
	send second "$3"
	until someone_waits; do
		! has_answered second || fail "$3 did not wait for $1"
	done
	run first "$2"
	answer second | sed -n 's/^ERROR:  \([0-9A-Z]*\):.*/\1/p'
}

add_child='INSERT INTO child VALUES (1, 1, 1, 1, 1, 1)'
for parent in $parents; do
	assert_equal 23503 "$(race "DELETE FROM $parent WHERE id = 1" COMMIT "$add_child")"
	outcome=$(race "$add_child" COMMIT "DELETE FROM $parent WHERE id = 1")
	case $parent in
	apart) assert_equal 23503 "$outcome" ;;
	here) assert_sql '' 'SELECT here FROM child' ;;
	*) assert_sql 0 'SELECT count(*) FROM child' ;;
	esac
done
assert_equal 23505 "$(race "$add_child" COMMIT 'INSERT INTO child VALUES (2, 1)')"
assert_equal '' "$(race "$add_child" ROLLBACK 'INSERT INTO child VALUES (2, 1)')"
assert_equal '' "$(race "$add_child" COMMIT \
	'INSERT INTO child VALUES (2, 1) ON CONFLICT (id) DO UPDATE SET k = excluded.k')"
assert_sql '2|1' 'SELECT k, id FROM child'

# Keys that ride with a one-row write cost no round trip, and wait like any others.
sql "CREATE TABLE rider (k int, id int, everywhere int REFERENCES everywhere, PRIMARY KEY (k, id));
	CREATE TABLE heir (k int, id int, FOREIGN KEY (k, id) REFERENCES rider ON DELETE CASCADE);
	CREATE TABLE ward (k int, id int, FOREIGN KEY (k, id) REFERENCES rider);
	SELECT create_distributed_table(t, 'k', shard_count := 4) FROM unnest('{rider,heir,ward}'::regclass[]) t;
	INSERT INTO rider SELECT 1, g, 1 FROM generate_series(1, 9) g" >/dev/null
upsert='INSERT INTO rider VALUES (1, 1, 3) ON CONFLICT (k, id) DO UPDATE SET everywhere = excluded.everywhere'
for write in 'UPDATE rider SET everywhere = 2 WHERE k = 1 AND id = 1' "$upsert" \
	'DELETE FROM rider WHERE k = 1 AND id = 9'; do
	assert_equal 1 "$(sql <<<"$write; SELECT shardwright.round_trips() AS before \\gset
		$write; SELECT shardwright.round_trips() - :before")"
done
assert_equal '' "$(race 'INSERT INTO heir VALUES (1, 2)' COMMIT 'DELETE FROM rider WHERE k = 1 AND id = 2')"
assert_sql 0 'SELECT count(*) FROM heir'
assert_equal 23503 "$(race 'INSERT INTO ward VALUES (1, 3)' COMMIT 'DELETE FROM rider WHERE k = 1 AND id = 3')"
assert_equal '' "$(race 'DELETE FROM ward' COMMIT 'DELETE FROM rider WHERE k = 1 AND id = 3')"
assert_equal 23503 "$(race 'DELETE FROM everywhere WHERE id = 4' COMMIT \
	'UPDATE rider SET everywhere = 4 WHERE k = 1 AND id = 4')"

# The row had this key when the statement began, but lost it, and its parent, meanwhile.
assert_equal 23503 "$(race 'UPDATE rider SET everywhere = 1; DELETE FROM everywhere WHERE id = 3' COMMIT \
	'UPDATE rider SET everywhere = 3 WHERE k = 1 AND id = 1')"
sql 'DROP TABLE rider, heir, ward'

# Each write is a transaction whose snapshot is already old. Expected errors are swallowed.
sql "CREATE PROCEDURE attempt(command text) LANGUAGE plpgsql AS 'BEGIN EXECUTE command;
	EXCEPTION WHEN foreign_key_violation OR unique_violation OR serialization_failure OR
		deadlock_detected OR feature_not_supported THEN END'"
what=9
deletions=$(for parent in $parents; do
	printf '%s\n' "\\elif :what = $((what++))" "CALL attempt('DELETE FROM $parent WHERE id = :a');"
done)
rows='SELECT g, :b FROM generate_series(1, 6) g'
refills=$(for parent in $parents; do
	echo "CALL attempt('INSERT INTO $parent $rows ON CONFLICT DO NOTHING');"
done)
cat >"$scratch/client.sql" <<END
\set a random(1, 6)
\set b random(1, 6)
\set id random(1, 40)
\set what random(1, 15)
BEGIN ISOLATION LEVEL :level;
SELECT 1;
\if :what <= 5
	CALL attempt('INSERT INTO child VALUES (:a, :id, :b, :a, :b, :a)');
\elif :what = 6
	CALL attempt('INSERT INTO child VALUES (:a, :id) ON CONFLICT (id) DO UPDATE SET k = :a');
\elif :what = 7
	CALL attempt('UPDATE child SET id = :id, apart = :b WHERE k = :a AND id % 6 + 1 = :b');
\elif :what = 8
	CALL attempt('INSERT INTO local_child VALUES (:a)');
$deletions
\else
$refills
\endif
COMMIT;
SELECT 1 / (count(*) = 0)::int FROM faults;
END
sql "CREATE VIEW faults AS
	SELECT id FROM child WHERE k NOT IN (SELECT id FROM beside) OR apart NOT IN (SELECT id FROM apart)
		AND apart IS NOT NULL OR hidden NOT IN (SELECT id FROM hidden) AND hidden IS NOT NULL
		OR here NOT IN (SELECT id FROM here) AND here IS NOT NULL
		OR everywhere NOT IN (SELECT id FROM everywhere) AND everywhere IS NOT NULL
	UNION ALL SELECT apart FROM local_child WHERE apart NOT IN (SELECT id FROM apart)
	UNION ALL SELECT id + 0 FROM child GROUP BY 1 HAVING count(*) > 1"
for level in 'READ COMMITTED' 'REPEATABLE READ' SERIALIZABLE; do
	refill
	pgbench -n -c 4 -t "${SW_KEY_TRANSACTIONS:-60}" --random-seed="${SW_FAULT_SEED:-1}" \
		-D level="$level" -f "$scratch/client.sql" >"$scratch/pgbench.out"
	assert_sql 0 'SELECT count(*) FROM faults'
done

# The hidden table has exactly the values in use.
sql 'DELETE FROM child'
refill
sql 'INSERT INTO child SELECT 1, generate_series(1, 40)'
