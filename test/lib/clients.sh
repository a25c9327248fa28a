# shellcheck shell=bash
# What a test of a real client needs beyond fault.sh: the same program runs against plain PostgreSQL
# and against the coordinator, as the ordinary role "app", and must print the same.

# shellcheck source=test/lib/fault.sh
source "$(dirname "${BASH_SOURCE[0]}")/fault.sh"

export PYTHONDONTWRITEBYTECODE=1

# The plain database is on worker1, which is a stock server.
start_both() {
	start_cluster -c citus.shard_count=4
	sql_on worker1 <<-END
		CREATE ROLE app LOGIN PASSWORD '$SW_WORKER_PASSWORD';
		CREATE DATABASE plain OWNER app;
	END
	sql_on coordinator <<-END
		CREATE ROLE app LOGIN PASSWORD '$SW_WORKER_PASSWORD';
		ALTER DATABASE sw OWNER TO app;
	END
}

on_plain() {
	PGUSER=app PGPORT=$SW_WORKER1_PORT PGDATABASE=plain SHARDED='' "$@"
}

# The program shards its tables if SHARDED is not empty.
on_sharded() {
	PGUSER=app SHARDED=yes "$@"
}

# compare COMMAND...: it must succeed on both sides. Its output is left in $scratch/sharded.out.
compare() {
	local side
	for side in plain sharded; do
		# As a job, since inside a condition bash would ignore errexit.
		"on_$side" "$@" &>"$scratch/$side.out" &
		wait $! || fail "$* on the $side side: $(tail -n 40 "$scratch/$side.out")"
	done
	diff -au "$scratch/plain.out" "$scratch/sharded.out" || fail "the two sides differ: $*"
}

# assert_distributed TABLE...: these and no others are, in name order, and the cluster is sound.
assert_distributed() {
	assert_sql "$*" "SELECT string_agg(table_name::text, ' ' ORDER BY table_name::text)
		FROM citus_tables WHERE citus_table_type = 'distributed'"
	assert_sql '' 'SELECT * FROM shardwright.verify()'
}

create_accounts() {
	local options=(-Xq -v ON_ERROR_STOP=1 -o /dev/null -f "$root/test/lib/accounts.sql")
	on_plain psql "${options[@]}" -v sharded=no
	PGOPTIONS=--client_min_messages=warning on_sharded psql "${options[@]}" -v sharded=yes
}
