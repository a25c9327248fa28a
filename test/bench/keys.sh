# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workload "keys": writes to a table with foreign keys and unique constraints.

load_keys() {
	local table
	sql -v tenants="$tenants" -f "$bench/keys.sql"
	for table in shops sales pending_sales baskets items; do
		shard $table shop_id
	done
	shard buyers buyer_id
	replicate goods
	on_workers -U postgres -c 'VACUUM ANALYZE'
	sql -c 'VACUUM ANALYZE goods, clerks'
	[[ -e $scratch/sales.csv ]] || sql -c "COPY (SELECT 1 + n * 31 % $tenants, n, 1 + n % 1000,
		1 + n * 7919 % 100000, 1 + n % 500, n % 9000 / 100.0, timestamp '2020-01-01' + n * interval '1 s',
		md5(n::text) FROM generate_series(1::bigint, $WRITE_ROWS) n) TO STDOUT (FORMAT csv)" \
		>"$scratch/sales.csv"
	sql -c 'COPY pending_sales FROM STDIN (FORMAT csv)' <"$scratch/sales.csv"
}

add_keys() {
	sql <<-END
		ALTER TABLE sales ADD FOREIGN KEY (shop_id) REFERENCES shops;
		ALTER TABLE sales ADD FOREIGN KEY (good_id) REFERENCES goods;
		ALTER TABLE baskets ADD FOREIGN KEY (gift_id) REFERENCES goods;
		ALTER TABLE items ADD FOREIGN KEY (shop_id, basket_id) REFERENCES baskets ON DELETE CASCADE;
		ALTER TABLE items ADD FOREIGN KEY (good_id) REFERENCES goods;
	END
}

# time_keyed WORKLOAD ROWS STATEMENT: it must write that many.
time_keyed() {
	local started=$EPOCHREALTIME count
	count=$(sql -c "$3" -c '\echo :ROW_COUNT')
	record "$1" rate "$2 / ($EPOCHREALTIME - $started)"
	((count == $2)) || die "$count rows, not $2, from: $3"
}

measure_keyed_changes() {
	local baskets=$((WRITE_ROWS / 10))
	checkpoint
	time_keyed keys/insert-select "$WRITE_ROWS" 'INSERT INTO sales SELECT * FROM pending_sales'
	time_keyed keys/update-all "$WRITE_ROWS" 'UPDATE sales SET good_id = 1001 - good_id'
	sql -c "INSERT INTO baskets SELECT shop_id, sale_id FROM pending_sales WHERE sale_id <= $baskets" \
		-c 'INSERT INTO items SELECT shop_id, basket_id, good_id, 1 FROM baskets, goods
			WHERE basket_id > 0 AND good_id <= 2' -c 'TRUNCATE sales'
	on_workers -U postgres -c ANALYZE
	time_keyed keys/delete-all "$baskets" 'DELETE FROM baskets WHERE basket_id > 0'
	[[ $(sql -c 'SELECT count(*) FROM items') == 0 ]] || die "the cascade has left rows"
	sql -c 'TRUNCATE items'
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
	local round script SYSTEMS=${SYSTEMS//postgres_fdw/}
	on_systems . load_keys
	describe keys/apart "Key to a table sharded otherwise" 2.5 shardwright
	describe keys/local "Key to a local table" 2.5 shardwright
	describe keys/unique "Unique without the shard key" 2.5 shardwright
	describe keys/copy "COPY of $WRITE_ROWS rows, two keys" 2 citus
	describe keys/insert-select "INSERT .. SELECT, two keys" 2 citus
	describe keys/update-all "UPDATE of a key in every row" 2 citus
	describe keys/delete-all "DELETE of parents, with a cascade" 2 citus
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems shardwright measure_cost keys/apart 'FOREIGN KEY (buyer_id) REFERENCES buyers'
		on_systems shardwright measure_cost keys/local 'FOREIGN KEY (clerk_id) REFERENCES clerks'
		on_systems shardwright measure_cost keys/unique 'UNIQUE (sale_id)'
	done
	on_systems . add_keys
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems . measure_keyed_copy
		on_systems . measure_keyed_changes
	done
	for script in insert transaction upsert update delete; do
		run_script keys/$script
	done
}
