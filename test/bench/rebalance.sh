# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workload "rebalance": onto one more worker, while clients run "transaction" at a steady rate.

readonly rebalance_rate=1000 rebalance_row_bytes=270

# fill_accounts FIRST LAST: of the tenants.
fill_accounts() {
	sql -c "COPY (SELECT t, a, t * 100 + a, rpad('account ' || t, 150, md5(a::text))
		FROM generate_series($1, $2) t, generate_series(1, 20) a) TO STDOUT" |
		sql -c 'COPY accounts (tenant_id, account_id, card_number, name) FROM STDIN'
}

# time_rebalance WORKLOAD TENANTS: a transaction's time leaves out its wait for a free client.
time_rebalance() {
	local load started elapsed count
	rm -f "$scratch"/latency.*
	pgbench -n -M prepared -D tenants="$2" -f "$bench/workloads/transaction.sql" -c "$CLIENTS" \
		-R $rebalance_rate -T 3600 -l --log-prefix="$scratch/latency" >"$scratch/clients" &
	load=$!
	sleep 1
	started=$EPOCHREALTIME
	sql -c 'SELECT rebalance_table_shards()' >/dev/null || { kill "$load" && return 1; }
	elapsed="($EPOCHREALTIME - $started)"
	kill -ALRM "$load"
	wait "$load" || die "a client failed"
	count=$(sed -n 's/^number of transactions actually processed: //p' "$scratch/clients")
	[[ $(sql -c 'SELECT count(*), sum(balance) FROM accounts')\|$(sql -c 'SELECT count(*) FROM events') == \
		"$(($2 * 20))|$count|$count" ]] || die "the tables do not show $count transactions"
	record "$1" seconds "$elapsed"
	record "$1" pause "$(awk '$3 - $7 > most { most = $3 - $7 } END { print most }' "$scratch"/latency.*) / 1000"
	record "$1" moved "$(sql -c "SELECT count(*) FROM citus_shards
		WHERE table_name = 'accounts'::regclass AND nodeport = $((PGPORT + WORKERS + 1))")"
}

# measure_rebalance WORKLOAD TENANTS: on a cluster of its own. Citus moves by logical replication.
measure_rebalance() {
	local added options=()
	[[ $system != citus ]] || options=(-c wal_level=logical)
	scratch=$(mktemp -d "$scratch/rebalance-XXXXXX")
	chmod 711 "$scratch"
	trap 'remove_scratch "$scratch"' EXIT
	WORKERS=$((WORKERS + 1)) start_system "$system" "$port" "${options[@]}"
	added="'$PGHOST', $((PGPORT + WORKERS + 1))"
	sql -c "SELECT citus_remove_node($added)" -f "$bench/schema.sql" >/dev/null
	shard accounts tenant_id
	shard events tenant_id
	fill_accounts 1 "$2"
	on_workers -U postgres -c 'VACUUM ANALYZE'
	checkpoint
	sql -c "SELECT citus_add_node($added)" >/dev/null
	time_rebalance "$@"
}

run_rebalance() {
	local round
	describe rebalance-small "$ROWS rows" 2 citus
	describe rebalance-large "$REBALANCE_MB MB" 2 citus
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems 'shardwright|citus' measure_rebalance rebalance-small "$tenants"
		on_systems 'shardwright|citus' measure_rebalance rebalance-large \
			$((REBALANCE_MB * 1024 * 1024 / rebalance_row_bytes / 20))
	done
}
