# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workload "keys": writes to a table with foreign keys and unique constraints.

load_keys() {
	sql -v tenants="$tenants" -f "$bench/keys.sql"
	shard shops shop_id
	shard sales shop_id
	shard buyers buyer_id
	replicate goods
	on_workers -U postgres -c 'VACUUM ANALYZE'
	sql -c 'VACUUM ANALYZE goods, clerks'
	[[ -e $scratch/sales.csv ]] || sql -c "COPY (SELECT 1 + n * 31 % $tenants, n, 1 + n % 1000,
		1 + n * 7919 % 100000, 1 + n % 500, n % 9000 / 100.0, timestamp '2020-01-01' + n * interval '1 s',
		md5(n::text) FROM generate_series(1::bigint, $WRITE_ROWS) n) TO STDOUT (FORMAT csv)" \
		>"$scratch/sales.csv"
}

# Prints the seconds that it took.
copy_sales() {
	local started elapsed
	checkpoint
	started=$EPOCHREALTIME
	sql -c 'COPY sales FROM STDIN (FORMAT csv)' <"$scratch/sales.csv"
	elapsed="($EPOCHREALTIME - $started)"
	[[ $(sql -c 'SELECT count(*) FROM sales') == "$WRITE_ROWS" ]] || die "the table lacks rows"
	sql -c 'TRUNCATE sales'
	echo "$elapsed"
}

measure_keyed_copy() {
	local elapsed
	elapsed=$(copy_sales)
	record keys/copy rate "$WRITE_ROWS / $elapsed"
}

# The round trips of a one-row INSERT before its commit, once the session is warm.
insert_trips() {
	local insert='INSERT INTO sales VALUES (1, DEFAULT, 1, 1, 1);' count='SELECT shardwright.round_trips();'
	sql <<<"BEGIN; $insert ROLLBACK; BEGIN; $count $insert $count ROLLBACK;" |
		awk '{ trips = $1 - trips } END { print trips }'
}

# measure_cost WORKLOAD CONSTRAINT: beside the same table without it.
measure_cost() {
	local without with trips
	without=$(copy_sales)
	trips=$(insert_trips)
	sql -c "ALTER TABLE sales ADD CONSTRAINT measured $2"
	with=$(copy_sales)
	record "$1" slowdown "$with / $without"
	record "$1" added "$(insert_trips) - $trips"
	sql -c 'ALTER TABLE sales DROP CONSTRAINT measured'
}

run_keys() {
	local round SYSTEMS=${SYSTEMS//postgres_fdw/}
	on_systems . load_keys
	describe keys/apart "Key to a table sharded otherwise" 2.5 shardwright
	describe keys/local "Key to a local table" 2.5 shardwright
	describe keys/unique "Unique without the shard key" 2.5 shardwright
	describe keys/copy "COPY of $WRITE_ROWS rows, two keys" 2 citus
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems shardwright measure_cost keys/apart 'FOREIGN KEY (buyer_id) REFERENCES buyers'
		on_systems shardwright measure_cost keys/local 'FOREIGN KEY (clerk_id) REFERENCES clerks'
		on_systems shardwright measure_cost keys/unique 'UNIQUE (sale_id)'
	done
	on_systems . sql -c 'ALTER TABLE sales ADD FOREIGN KEY (shop_id) REFERENCES shops' \
		-c 'ALTER TABLE sales ADD FOREIGN KEY (good_id) REFERENCES goods'
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems . measure_keyed_copy
	done
	run_script keys/insert
	run_script keys/transaction
}
