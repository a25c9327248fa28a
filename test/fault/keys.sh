#!/usr/bin/env bash
# Writers of a key's two ends, and takers of one value, wait for each other as on one server.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c deadlock_timeout=100ms -c client_min_messages=warning
parents='beside apart hidden here everywhere'
sql <"$root/test/lib/key_kinds.sql" >/dev/null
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
