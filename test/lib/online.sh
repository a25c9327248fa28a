# shellcheck shell=bash
# What the tests of online moves share. The command under test runs in session "mover".
# shellcheck source=test/lib/import.sh
source "$(dirname "${BASH_SOURCE[0]}")/import.sh"

set_point() {
	sql "SELECT shardwright.set_point('$1', '$2')" >/dev/null
}

# await_point POINT: shows what the command has said if it ends instead.
await_point() {
	until [[ $(sql "SELECT shardwright.point_arrivals('$1') > 0") == t ]]; do
		! has_answered mover || fail "never came to $1: $(answer mover)"
		sleep 0.01
	done
}

# stop_at POINT SQL
stop_at() {
	set_point "$1" wait
	send mover "$2"
	await_point "$1"
}

# go_on FROM TO: from one point to another.
go_on() {
	set_point "$2" wait
	set_point "$1" off
	await_point "$2"
}

# move TABLE KEY WORKER [MODE]: the statement that moves the key's shard there.
move() {
	local port=SW_${3^^}_PORT
	echo "SELECT citus_move_shard_placement(shard_id, host, port, '$SW_WORKER_HOST', ${!port}, '${4:-auto}')
		FROM shardwright.placement WHERE shard_id = get_shard_id_for_distribution_column('$1', $2)"
}

# assert_tidy WORKER...: no transfer has left anything, and the shards are where they should be.
assert_tidy() {
	local worker
	wait_for_sql 0 'SELECT count(*) FROM shardwright.transfer'
	assert_sql '0|0|0|0' "SELECT (SELECT count(*) FROM shardwright.change),
		(SELECT count(*) FROM pg_trigger WHERE tgname ~ 'transfer'),
		(SELECT count(*) FROM pg_class WHERE relname ~ '^unique[0-9]+t[0-9]+$'),
		(SELECT count(*) FROM shardwright.colocation WHERE colocation_id NOT IN (SELECT colocation_id
			FROM shardwright.layout UNION SELECT colocation_id FROM shardwright.tenant))"
	for worker; do
		assert_sql '' "SELECT nspname FROM pg_namespace WHERE nspname ~ 'transfer'
			UNION SELECT relname FROM pg_class WHERE relname ~ 'transfer'
			UNION SELECT tgname FROM pg_trigger WHERE NOT tgisinternal" "$worker"
		assert_sql "$(sql "SELECT DISTINCT layout_id FROM shardwright.shard s, shardwright.workers() w
			WHERE s.node_id IN (w.node_id, 0) AND port = $(sql_on "$worker" 'SHOW port') ORDER BY 1")" \
			'SELECT layout_id FROM shardwright.manifest ORDER BY 1' "$worker"
	done
	assert_sql '' 'SELECT * FROM shardwright.verify()'
}
