#!/usr/bin/env bash
# Recovery serves more databases than it has background workers, with no client's help. It leaves
# other prepared transactions alone, and keeps no database from being dropped.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off
databases=(sw d1 d2 d3)
prepared="SELECT count(*) FROM pg_prepared_xacts WHERE gid LIKE 'shardwright%'"

for name in "${databases[@]}"; do
	[[ $name == sw ]] || cluster createdb "$name"
	PGDATABASE=$name sql "CREATE TABLE t AS SELECT generate_series(1, 20) k, 0 n;
		SELECT create_distributed_table('t', 'k', shard_count => 4)"
done

# hold POINT DATABASE...: a commit in each waits there.
hold() {
	local name
	sql "SELECT shardwright.set_point('$1', 'wait')"
	for name in "${@:2}"; do
		open_session "$name" -d "$name"
		send "$name" 'UPDATE t SET n = 1'
	done
	wait_for_sql $(($# - 1)) "SELECT shardwright.point_arrivals('$1')"
}

hold after_decision sw d2
hold after_prepare d1 d3
assert_sql 4 "$prepared" worker1

# One that an application might have made, and one as another cluster would name it.
rival=$(sql_on worker1 "SELECT regexp_replace(gid, '_[^_]{4}', '_zzzz') FROM pg_prepared_xacts
	WHERE database = 'sw'")
for gid in application "$rival"; do
	psql -Xqw -p "$SW_WORKER1_PORT" -c "BEGIN; PREPARE TRANSACTION '$gid'"
done

cluster crash coordinator
cluster start coordinator
back=$(milliseconds)
wait_for_sql 1 "$prepared" worker1
wait_for_sql 0 "$prepared" worker2
assert_within 10000 "$back"
for expected in sw=20 d1=0 d2=20 d3=0; do
	PGDATABASE=${expected%=*} assert_sql "${expected#*=}" 'SELECT sum(n) FROM t'
done
assert_sql "application,$rival" "SELECT string_agg(gid, ',' ORDER BY gid) FROM pg_prepared_xacts" \
	worker1

# drop_in_use DATABASE [HUNG WORKER]: once its background worker runs.
drop_in_use() {
	open_session user -d "$1"
	run user 'UPDATE t SET n = 2'
	wait_for_sql t "SELECT count(*) > 0 FROM pg_stat_activity
		WHERE datname = '$1' AND backend_type = 'shardwright recovery'"
	[[ -z ${2:-} ]] || hang "$2"
	close_session user
	sql "DROP DATABASE $1"
	wake
	sql_on worker1 "DROP DATABASE $1"
}

drop_in_use d1
drop_in_use d2 worker2
assert_sql 20 'SELECT sum(n) FROM t'
