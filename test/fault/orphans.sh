#!/usr/bin/env bash
# Seeded clients race at each isolation level. They must commit new children and removals of parents,
# and leave no orphan and no duplicate.
#
# A SERIALIZABLE transaction may use one node. So that level has a database with one worker, where
# the writes that also need the coordinator's tables join the race at READ COMMITTED.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c deadlock_timeout=100ms -c client_min_messages=warning
parents='beside apart hidden here everywhere far'

create_tables() {
	cat "$root/test/lib/key_kinds.sql" - <<'SQL' | sql >/dev/null
CREATE TABLE far (LIKE beside INCLUDING ALL);
SELECT create_distributed_table('far', 'id', shard_count := 3);
CREATE TABLE local_child (far int REFERENCES far ON DELETE CASCADE);
CREATE TABLE rider (k int REFERENCES beside ON DELETE CASCADE, id int, PRIMARY KEY (k, id));
CREATE TABLE ward (k int, id int, FOREIGN KEY (k, id) REFERENCES rider ON DELETE CASCADE);
SELECT create_distributed_table(t, 'k', shard_count := 4) FROM unnest('{rider,ward}'::regclass[]) t;
CREATE VIEW faults AS
	SELECT id FROM child WHERE k NOT IN (SELECT id FROM beside)
		OR apart NOT IN (SELECT id FROM apart) AND apart IS NOT NULL
		OR hidden NOT IN (SELECT id FROM hidden) AND hidden IS NOT NULL
		OR here NOT IN (SELECT id FROM here) AND here IS NOT NULL
		OR everywhere NOT IN (SELECT id FROM everywhere) AND everywhere IS NOT NULL
	UNION ALL SELECT far FROM local_child WHERE far NOT IN (SELECT id FROM far)
	UNION ALL SELECT id FROM ward WHERE (k, id) NOT IN (SELECT k, id FROM rider)
	UNION ALL SELECT id + 0 FROM child GROUP BY 1 HAVING count(*) > 1;
CREATE SEQUENCE added;
CREATE SEQUENCE removed;
CREATE FUNCTION attempt(command text, OUT written int) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE command;
	GET DIAGNOSTICS written = ROW_COUNT;
EXCEPTION WHEN foreign_key_violation OR unique_violation OR serialization_failure OR deadlock_detected THEN
	written = 0;
END $$;
SQL
}

# add_script LEVEL TALLY STATEMENT [WEIGHT]: a transaction whose snapshot is already old. The tally
# counts it once it has committed rows.
add_script() {
	local file=$scratch/script${#scripts[@]}.sql
	cat >"$file" <<END
\set a random(1, 4)
\set b random(1, 4)
\set id random(1, 200)
BEGIN ISOLATION LEVEL $1;
SELECT 1;
SELECT attempt('$3') AS written \gset
COMMIT;
SELECT ${2:+CASE WHEN :written > 0 THEN nextval('$2') END,} 1 / (count(*) = 0)::int FROM faults;
END
	scripts+=(-f "$file@${4:-1}")
}

refill_sql() {
	echo "INSERT INTO $1 SELECT g, $2 FROM generate_series(1, 4) g ON CONFLICT DO NOTHING"
}

# race LEVEL LEVEL_ACROSS_NODES: only the first level's work is counted.
race() {
	local scripts=() parent level tally
	sql 'ALTER SEQUENCE added RESTART; ALTER SEQUENCE removed RESTART'
	for parent in $parents; do
		level=$1 tally=removed
		[[ $1 == "$2" || ! $parent =~ ^(here|everywhere|far)$ ]] || level=$2 tally=
		sql "$(refill_sql "$parent" 1)"
		add_script "$level" '' "$(refill_sql "$parent" :b)" 2
		add_script "$level" "$tally" "DELETE FROM $parent WHERE id = :a"
	done
	add_script "$1" '' 'INSERT INTO rider VALUES (:a, 1) ON CONFLICT DO NOTHING' 2
	add_script "$1" removed 'DELETE FROM rider WHERE k = :a AND id = 1' 2
	add_script "$1" added 'INSERT INTO child (k, id, apart) VALUES (:a, :id, :b)' 2
	add_script "$1" added 'INSERT INTO child (k, id, hidden, everywhere) VALUES (:a, :id, :b, :a)' 5
	add_script "$1" added 'INSERT INTO child VALUES (:a, :id % 9) ON CONFLICT (id) DO UPDATE SET k = :a'
	add_script "$1" added 'UPDATE child SET id = :id, apart = :b WHERE k = :a AND id % 4 + 1 = :b'
	add_script "$1" added 'INSERT INTO ward VALUES (:a, 1)' 2
	add_script "$2" '' 'UPDATE child SET here = :b WHERE k = :a' 2
	add_script "$2" '' 'INSERT INTO local_child VALUES (:a)' 2
	pgbench -n -c 4 -t "${SW_KEY_TRANSACTIONS:-80}" --random-seed="${SW_FAULT_SEED:-1}" "${scripts[@]}" \
		>"$scratch/pgbench.out"
	assert_sql 0 'SELECT count(*) FROM faults'
	sql "SELECT '$1', added.last_value, removed.last_value FROM added, removed"
	assert_sql t 'SELECT added.last_value >= 10 AND removed.last_value >= 5 FROM added, removed'

	# The hidden table has exactly the values in use.
	sql 'DELETE FROM child'
	sql "$(refill_sql beside 1); INSERT INTO child SELECT 1, generate_series(0, 200); DELETE FROM child"
}

create_tables
race 'READ COMMITTED' 'READ COMMITTED'
race 'REPEATABLE READ' 'REPEATABLE READ'
assert_error 0A000 'BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO local_child VALUES (1)'

cluster createdb solo --no-workers
export PGDATABASE=solo
sql "SELECT citus_add_node('$PGHOST', $SW_WORKER1_PORT)" >/dev/null
create_tables

# The remover's snapshot misses the child, and so does every query that it could run.
open_session remover
for parent in beside apart hidden; do
	sql "$(refill_sql "$parent" 1)"
done
for parent in beside apart hidden; do
	run remover "BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN PERFORM FROM beside; END'"
	sql 'BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO child VALUES (1, 1, 1, 1); COMMIT'
	send remover "DELETE FROM $parent WHERE id = 1; COMMIT"
	[[ $(answer remover) =~ ^ERROR:\ +(40001|23503) ]] || fail "$parent lost a row that has a child"
	sql 'DELETE FROM child'
done
race SERIALIZABLE 'READ COMMITTED'
