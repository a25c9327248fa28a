# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# Sets up the systems under test: shardwright, plain, postgres_fdw and citus. Each is a cluster of
# test/cluster, so all have the same settings, SCRAM logins, and TCP without TLS.

cluster() {
	"$root/test/cluster" -d "$scratch/$1" "${@:2}"
}

# Points psql and pgbench at a system's coordinator.
use_system() {
	system=$1
	eval "$(cluster "$system" env)"
}

sql() {
	psql -XqAtw -v ON_ERROR_STOP=1 "$@"
}

worker_ports() {
	[[ $system == plain ]] || seq $((PGPORT + 1)) $((PGPORT + WORKERS))
}

on_workers() {
	local port
	for port in $(worker_ports); do
		sql -p "$port" "$@" </dev/null
	done
}

# start_system NAME PORT [OPTION OF test/cluster]...
start_system() {
	local options=(-p "$2" -w "$WORKERS" -c "fsync=$FSYNC" -c shared_buffers=256MB
		-c max_wal_size=2GB -c checkpoint_timeout=1h -c jit=off -c client_min_messages=warning)
	case $1 in
	shardwright) ;;
	plain) options+=(--stock -w 0) ;;
	postgres_fdw)
		options+=(--stock -C enable_partitionwise_join=on -C enable_partitionwise_aggregate=on)
		;;
	citus)
		options+=(--stock -c shared_preload_libraries=citus -c citus.node_conninfo=sslmode=disable)
		;;
	*) die "no system named \"$1\"" ;;
	esac
	cluster "$1" start "${options[@]}" "${@:3}"
	use_system "$1"
	if [[ $1 == citus || $1 == postgres_fdw ]]; then
		on_workers -U postgres -c "ALTER ROLE $PGUSER SUPERUSER"
		"join_$1" >/dev/null
	fi
}

install_citus() {
	on_workers -c 'CREATE EXTENSION citus'
	sql -c 'CREATE EXTENSION citus' -c "SELECT citus_set_coordinator_host('$PGHOST', $PGPORT)"
}

# add_workers OFFSET: to their ports.
add_workers() {
	local port
	for port in $(worker_ports); do
		sql -c "SELECT citus_add_node('$PGHOST', $((port + $1)))"
	done
}

join_citus() {
	# Citus also connects as postgres.
	cat "$PGPASSFILE" >>"$SW_CLUSTER/server.pgpass"
	install_citus
	add_workers 0
}

join_postgres_fdw() {
	local port
	on_workers -f "$bench/schema.sql"
	sql -c 'CREATE EXTENSION postgres_fdw'
	for port in $(worker_ports); do
		sql -c "CREATE SERVER worker$port FOREIGN DATA WRAPPER postgres_fdw
				OPTIONS (host '$PGHOST', port '$port', dbname '$PGDATABASE', async_capable 'on',
					parallel_commit 'on', batch_size '1000', fetch_size '1000');
			CREATE USER MAPPING FOR PUBLIC SERVER worker$port OPTIONS (user '$PGUSER')"
	done
}

# partition_over_workers TABLE KEY SHARDS: the workers' own empty TABLE is the shards' pattern.
partition_over_workers() {
	local shard port
	sql -c "ALTER TABLE $1 RENAME TO $1_pattern;
		CREATE TABLE $1 (LIKE $1_pattern INCLUDING DEFAULTS) PARTITION BY HASH ($2)"
	for ((shard = 0; shard < $3; shard++)); do
		port=$((PGPORT + 1 + shard % WORKERS))
		sql -p "$port" -c "CREATE TABLE $1_$shard (LIKE $1 INCLUDING INDEXES)"
		sql -c "CREATE FOREIGN TABLE $1_$shard PARTITION OF $1
			FOR VALUES WITH (MODULUS $3, REMAINDER $shard) SERVER worker$port"
	done
}

# shard TABLE KEY [SHARDS]
shard() {
	local count=${3:-$SHARDS}
	case $system in
	plain) ;;
	postgres_fdw) partition_over_workers "$1" "$2" "$count" ;;
	*) sql -c "SET citus.shard_count = $count" -c "SELECT create_distributed_table('$1', '$2')" ;;
	esac >/dev/null
}

# postgres_fdw cannot replicate a table, so there it stays on the coordinator.
replicate() {
	[[ $system != shardwright && $system != citus ]] ||
		sql -c "SELECT create_reference_table('$1')" >/dev/null
}

# load_system [TABLE KEY]: one more to shard.
load_system() {
	sql -f "$bench/schema.sql"
	shard accounts tenant_id
	shard orders tenant_id
	shard events tenant_id
	(($# == 0)) || shard "$@"
	replicate products
	sql -v tenants="$tenants" -f "$bench/load.sql"
	on_workers -U postgres -c 'VACUUM ANALYZE'
	sql -c 'VACUUM ANALYZE products, local_accounts' -c 'ANALYZE accounts, orders'
	[[ $system != plain ]] || sql -c 'VACUUM accounts, orders'
	checkpoint
}

checkpoint() {
	on_workers -U postgres -c CHECKPOINT
	sql -c CHECKPOINT
}
