#!/usr/bin/env bash
# Clients transfer money, add it up and draw serial numbers, while shards move, nodes crash or hang
# and their connections are cut or stalled. The seed fixes the transactions, the moves and the
# faults, but not their timing.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

seed=${SW_FAULT_SEED:-1} duration=${SW_FAULT_SECONDS:-10} clients=4 accounts=40
workers=(worker1 worker2)
declare -A proxy
echo "seed $seed, $duration seconds"

start_proxies() {
	local worker port=$((PGPORT + ${#workers[@]})) target
	"${CC:-cc}" -O1 -Wall -D_GNU_SOURCE "$root/test/lib/proxy.c" -o "$scratch/proxy"
	for worker in "${workers[@]}"; do
		target=SW_${worker^^}_PORT
		port=$((port + 1))
		"$scratch/proxy" "$port" "${!target}" &
		proxy[$worker]=$!
		wait_for_sql t "SELECT citus_add_node('$SW_WORKER_HOST', $port) > 0"
	done
}

create_bank() {
	sql >/dev/null <<-END
		CREATE TABLE account (k int PRIMARY KEY, balance int NOT NULL);
		CREATE TABLE vault (LIKE account INCLUDING ALL);
		CREATE TABLE fund (LIKE account INCLUDING ALL);
		-- Nothing here would refuse a serial number that is issued twice.
		CREATE TABLE ledger (id bigint PRIMARY KEY, serial bigserial, source int, target int, amount int);
		CREATE VIEW money AS TABLE account UNION ALL TABLE vault UNION ALL TABLE fund;
		INSERT INTO vault VALUES (0, 0);
		INSERT INTO fund VALUES (1, 0);
		INSERT INTO account SELECT generate_series(2, $accounts - 1), 0;
		SELECT create_distributed_table('account', 'k', shard_count => 4),
			create_distributed_table('ledger', 'id'), create_reference_table('fund');
	END
}

# client NUMBER: a script ends early if it loses the coordinator.
client() {
	local script=$1 count=200
	until [[ -e $scratch/stop ]]; do
		awk -v seed=$(((seed * 7919 + script) % 2147483647)) -v first=$((script * count)) \
			-v count=$count -v accounts=$accounts -f "$root/test/lib/bank.awk" >"$scratch/script$1"
		PGOPTIONS="-c statement_timeout=$((1000 * slowdown))" psql -XqAtw -v VERBOSITY=verbose \
			-f "$scratch/script$1" >>"$scratch/history$1" 2>>"$scratch/errors$1" || sleep 0.05
		script=$((script + clients))
	done
}

pause() {
	sleep "0.$((1 + RANDOM % $1))"
}

# The last turn comes after the faults, so it must succeed.
mover() {
	local tables=(account ledger) table command last=''
	RANDOM=$seed
	until [[ $last ]]; do
		[[ ! -e $scratch/calm ]] || last=yes
		table=${tables[RANDOM % 2]}
		command="SELECT citus_move_shard_placement(shard_id, p.host, p.port, w.host, w.port)
			FROM shardwright.placement p JOIN shardwright.workers() w ON w.port <> p.port
			WHERE shard_id = get_shard_id_for_distribution_column('$table', $RANDOM)"
		((RANDOM % 4 > 0)) || command="SELECT shardwright.alter_distributed_table_concurrently('account',
			shard_count => $((2 + RANDOM % 4)))"
		if sql "$command" >/dev/null 2>>"$scratch/errors-mover"; then
			echo "$table" >>"$scratch/moves"
		else
			[[ ! $last ]] || fail "could not move: $(tail -n 3 "$scratch/errors-mover")"
		fi
		pause 3
	done
}

# inject KIND WORKER
inject() {
	echo "$*"
	case $1 in
	crash_worker) cluster crash "$2" && pause 3 && cluster start "$2" ;;
	crash_coordinator) cluster crash coordinator && cluster start coordinator ;;
	crash_both)
		cluster crash "$2" && cluster crash coordinator
		cluster start coordinator && cluster start "$2"
		;;
	hang) hang "$2" && pause 9 && wake ;;
	cut) kill -USR1 "${proxy[$2]}" ;;
	lose_answer) kill -USR2 "${proxy[$2]}" ;;
	stall) kill -STOP "${proxy[$2]}" && pause 9 && kill -CONT "${proxy[$2]}" ;;
	stall_across_crash)
		kill -STOP "${proxy[$2]}" && pause 1
		cluster crash coordinator && cluster start coordinator && pause 3
		kill -CONT "${proxy[$2]}"
		;;
	esac
}

# Every kind comes once, however short the run.
inject_faults() {
	local end=$((SECONDS + duration)) n=0
	local kinds=(lose_answer crash_worker cut crash_coordinator stall lose_answer hang
		stall_across_crash cut crash_both)
	RANDOM=$seed
	while ((n < ${#kinds[@]} || SECONDS < end)); do
		pause 5
		inject "${kinds[(n < ${#kinds[@]} ? n + seed : RANDOM) % ${#kinds[@]}]}" \
			"${workers[RANDOM % ${#workers[@]}]}"
		n=$((n + 1))
	done
}

# A write without a "done" line, or with 08007, may have gone either way.
load_outcomes() {
	sql 'CREATE TABLE outcome (id bigint, state text, serial bigint)'
	awk -v OFS=, '
		$1 == "try" { state[$2] = "08007" }
		$1 == "done" { state[$2] = $3; serial[$2] = $4 }
		END { for (id in state) print id, state[id], serial[id] }' "$scratch"/history* |
		sql 'COPY outcome FROM STDIN (FORMAT csv)'
	sql 'SELECT state, count(*) FROM outcome GROUP BY 1 ORDER BY 1'
}

check_history() {
	echo "$(cat "$scratch"/history* | grep -c '^sum') sums"
	assert_equal 'sum 0' "$(grep -h '^sum' "$scratch"/history* | sort -u)"
	assert_equal '' "$(grep -h '^seen' "$scratch"/history* | grep -v ' 1$')"
	# Lost connections, time-outs, deadlocks and shutdowns, and what follows them in a transaction.
	assert_equal '' "$(grep -h 'ERROR:' "$scratch"/errors* |
		grep -Ev 'ERROR:  (08...|57014|57P0.|40P01|25P02):' |
		grep -Ev '40001: could not serialize access due to concurrent distribution' |
		grep -v '40001: worker .* did not answer when the snapshot was taken' | head -n 5)"
}

check_ledger() {
	assert_sql '' "SELECT 'lost', o.* FROM outcome o LEFT JOIN ledger l USING (id)
		WHERE state = '00000' AND (l.id IS NULL OR l.serial <> o.serial)"
	assert_sql '' "SELECT 'refused but there', id, state FROM ledger LEFT JOIN outcome USING (id)
		WHERE state IS NULL OR state NOT IN ('00000', '08007')"
	assert_sql '' "SELECT 'issued twice', serial FROM ledger GROUP BY serial HAVING count(*) > 1"
	assert_sql '' "SELECT 'does not match the ledger', * FROM money WHERE balance <>
		(SELECT coalesce(sum(amount * ((target = k)::int - (source = k)::int)), 0) FROM ledger)"
	assert_sql 't|t' "SELECT count(*) FILTER (WHERE state = '00000') >= 50, bool_or(state <> '00000')
		FROM outcome"
}

start_cluster --upkeep --bare -c deadlock_timeout=200ms
sql 'CREATE EXTENSION shardwright'
start_proxies
create_bank

jobs=()
for ((number = 0; number < clients; number++)); do
	client "$number" &
	jobs+=($!)
done
mover &
moving=$!
inject_faults
back=$(milliseconds)
touch "$scratch/stop"
wait "${jobs[@]}"

for worker in "${workers[@]}"; do
	wait_for_sql 0 'SELECT count(*) FROM pg_prepared_xacts' "$worker"
done
assert_within 10000 "$back"

# An answer that a proxy still means to lose must not be one of the checks'.
for worker in "${workers[@]}"; do
	port=SW_${worker^^}_PORT
	psql -Xqw -p $((${!port} + ${#workers[@]})) -c COMMIT &>/dev/null || true
done
touch "$scratch/calm"
wait "$moving"
echo "$(wc -l <"$scratch/moves") moves"
load_outcomes
check_history
check_ledger
for worker in "${workers[@]}"; do
	replica=$(sql_on "$worker" "SELECT oid::regclass FROM pg_class WHERE relname = 'fund'")
	assert_sql "$(sql 'TABLE fund')" "TABLE $replica" "$worker"
done
wait_for_sql 0 'SELECT count(*) FROM shardwright.transfer'
assert_sql '' 'SELECT * FROM shardwright.verify()'
