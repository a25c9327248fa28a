#!/usr/bin/env bash
# pg_upgrade carries a whole cluster over, from the version in SW_OLD_PG_CONFIG or else to its own.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

nodes=(coordinator worker1 worker2)
old=$scratch/old new=$scratch/new work=$scratch/work
export PGOPTIONS='-c client_min_messages=warning'

# The servers that pg_upgrade starts need the sanitizer's runtime too.
runtime=()
[[ ${SW_VARIANT:-} != sanitize ]] || runtime=(ASAN_OPTIONS=detect_leaks=0
	"LD_PRELOAD=$("${CC:-cc}" -print-file-name=libasan.so) $old/coordinator.first.so")

contents() {
	pg_dump --inserts | sed -E '/^(--|\\(un)?restrict)/d' | grep -E '^(INSERT|SECURITY|SELECT pg_catalog.setval)' | sort
}

as_owner() {
	as_owner_of "$work" env -u PGHOST -u PGPORT -u PGUSER -u PGDATABASE HOME="$work" PGPASSFILE="$work/pgpass" "$@"
}

# programs_of CLUSTER: pg_upgrade wants them all beside the server that finds this tree's build.
programs_of() (
	# shellcheck source=/dev/null
	source "$1/state"
	# shellcheck disable=SC2154 # the state sets them
	[[ $server != "$1"/* ]] || cp -n "$bindir"/* "${server%/*}" || true
	echo "${server%/*}"
)

stop_nodes() {
	local node
	for node in "${nodes[@]}"; do cluster stop "$node"; done
}

start_nodes() {
	local node
	for node in "${nodes[@]}"; do cluster start "$node"; done
}

# upgrade NODE [OPTION]...
upgrade() {
	local checksums=()
	[[ $(initdb --help) != *--no-data-checksums* ]] || checksums=(--no-data-checksums)
	[[ $old_checksums == off ]] || checksums=(--data-checksums)
	as_owner rm -rf "$1"
	as_owner initdb -D "$1" -U postgres --pwfile="$old/password" --auth=scram-sha-256 --encoding=UTF8 \
		--locale=C.UTF-8 --no-sync "${checksums[@]}" >/dev/null
	as_owner cp "$new/$1/postgresql.conf" "$1"
	as_owner env "${runtime[@]}" pg_upgrade -b "$old_programs" -B "$new_programs" -d "$old/$1" -D "$1" -U postgres \
		-p "$PGPORT" -P "$PGPORT" --no-sync "${@:2}"
}

SW_CLUSTER=$new start_cluster
versions_columns=$(sql "SELECT current_setting('composite_type_mismatch', true) IS NOT NULL")
SW_CLUSTER=$new stop_nodes
export SW_CLUSTER=$old
(PG_CONFIG=${SW_OLD_PG_CONFIG:-${PG_CONFIG:-pg_config}} cluster start -p "$(sed -n 's/^port=//p' "$new/state")")
eval "$(cluster env)"
sql <"$root/test/lib/application.sql" >/dev/null
# From 18 on, LOAD looks for a private build only if the name has no directory.
sql "UPDATE pg_proc SET probin = 'shardwright' WHERE probin LIKE '%/shardwright'"
before=$(contents) old_checksums=$(sql 'SHOW data_checksums')
old_programs=$(programs_of "$old") new_programs=$(programs_of "$new")
mkdir "$work"
cp "$PGPASSFILE" "$work/pgpass"
chown -R --reference="$old/coordinator" "$work"

cluster stop coordinator
if output=$(upgrade coordinator --check 2>&1); then
	fail 'pg_upgrade accepted a database that was not prepared'
fi
assert_contains 'has not been prepared for pg_upgrade' "$output"
cluster start coordinator

sql "SELECT citus_prepare_pg_upgrade()"
for statement in 'TABLE orders' 'TABLE totals' 'TRUNCATE orders' 'COPY accounts TO STDOUT' \
	"INSERT INTO plans VALUES (3)" "SELECT undistribute_table('single')"; do
	assert_error 55000 "$statement"
done
assert_sql 1 "SELECT count(*) FROM notes"

# Recent minor releases store a version with each column, which the pg_dump of earlier ones trips over.
for node in "${nodes[@]}"; do
	[[ $versions_columns == t ]] ||
		sql_on "$node" "UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text LIKE '%pg_attver%'"
done
stop_nodes
for node in "${nodes[@]}"; do
	upgrade "$node" || fail "$(tail -n 20 "$work/$node"/pg_upgrade_output.d/*/log/pg_upgrade_dump_1[0-9]*.log)"
	rm -r "${new:?}/$node"
	mv "$work/$node" "$new"
done
cp "$old/pgpass" "$old/server.pgpass" "$new"
SW_CLUSTER=$new
start_nodes

assert_error 55000 'TABLE orders'
sql "SELECT citus_finish_pg_upgrade()"
assert_equal "$before" "$(contents)"
sql "INSERT INTO plans VALUES (3, 'new'); UPDATE accounts SET plan = 3; INSERT INTO orders (account) VALUES (2)"
assert_sql 50 "SELECT count(*) FROM accounts a JOIN plans p ON p.id = a.plan WHERE p.name = 'new'"
assert_sql 2 "SELECT count(*) FROM notes"
assert_error 23505 "INSERT INTO accounts (name, plan) VALUES ('ACCOUNT 7', 1)"
assert_error 23503 "INSERT INTO notes VALUES ('orphan', 99)"
assert_error 23503 "DELETE FROM plans"
assert_sql '' 'SELECT * FROM shardwright.verify()'
sql "ALTER TABLE events ADD COLUMN kind text; SELECT alter_distributed_table('orders', shard_count => 5, colocate_with => 'none')"
assert_sql 302 "SELECT count(*) FROM orders"
