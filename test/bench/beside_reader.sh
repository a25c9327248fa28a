# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workload beside-reader: what a client that reads across shards in a loop costs the writers.

# measure_writers alone|beside
measure_writers() {
	local nodes cpu report count
	mapfile -t nodes < <(echo coordinator && seq -f 'worker%.0f' "$WORKERS")
	cpu=$(finished_cpu "${nodes[@]}")
	report=$(drive transfer "$bench/workloads/transfer.sql" -c "$CLIENTS" -T "$DURATION")
	cpu=$(($(finished_cpu "${nodes[@]}") - cpu))
	count=$(sed -n 's/^number of transactions actually processed: //p' <<<"$report")
	grep -q '^number of failed transactions: 0 ' <<<"$report" || die "transactions failed"
	record "$1" 'writes a second' "$(sed -n 's/^tps = \([0-9.]*\).*/\1/p' <<<"$report")"
	record "$1" 'writes a CPU second' "$count * 1e6 / $cpu"
}

# The reader outlasts the writers, so that its backends are not among the finished ones.
measure_beside_reader() {
	local total reader
	measure_writers alone
	total=$(sql -c 'SELECT sum(balance) FROM accounts')
	echo "SELECT 1 / (sum(balance) = $total)::int FROM accounts" >"$scratch/reader.sql"
	drive transfer "$scratch/reader.sql" -T $((DURATION + 2)) >"$scratch/reader.out" &
	reader=$!
	measure_writers beside
	wait "$reader" || die "the reader saw a wrong sum"
	record beside 'reads a second' "$(sed -n 's/^tps = \([0-9.]*\).*/\1/p' "$scratch/reader.out")"
}

run_beside_reader() {
	local round
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems shardwright measure_beside_reader
	done
}
