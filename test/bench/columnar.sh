# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The columnar suites: "clicks", which is generated, and "lineitem" from the user's TPC-H files. Each
# runs on one server and then sharded. The table starts as heap, which on Shardwright's cluster gives
# the answers and the times reported as plain, and is then converted.

columnar_systems() {
	suite_systems | grep -v plain
}

create_clicks() {
	sql -v clicks="$CLICKS" -f "$bench/columnar/events.sql"
	[[ $1 == local ]] || shard clicks id
	sql -c 'INSERT INTO clicks TABLE generated_clicks' -c 'DROP VIEW generated_clicks'
}

create_lineitem() {
	sed -n '/^CREATE TABLE lineitem/,/^);/p' "$bench/tpch/schema.sql" | sql
	[[ $1 == local ]] || shard lineitem l_orderkey
	sed 's/|$//' "$TPCH/lineitem.tbl" | sql -c "COPY lineitem FROM STDIN (DELIMITER '|')"
}

# settle TABLE
settle() {
	sql -c "VACUUM ANALYZE $1"
	checkpoint
}

# note_size SUITE TABLE PLACEMENT
note_size() {
	local function=pg_table_size
	[[ $3 == local ]] || function=citus_table_size
	note_result "$1.storage" 'size, MB' ms "$(sql -c "SELECT $function('$2') / 1048576.0")"
}

# convert_to_columnar SUITE TABLE
convert_to_columnar() {
	local extension=shardwright_columnar
	[[ $system != citus ]] || extension=citus_columnar
	sql -c "CREATE EXTENSION IF NOT EXISTS $extension"
	note_result "$1.storage" 'conversion, ms' ms "$(sql -c '\timing on' \
		-c "SELECT alter_table_set_access_method('$2', 'columnar')" | awk '/^Time:/ { print $2 }')"
}

# measure_columnar_queries SUITE
measure_columnar_queries() {
	local file
	for file in "$scratch/$1-queries"/*.sql; do
		measure_query "$1" "$file"
	done
}

# run_columnar_suite TABLE local|sharded
run_columnar_suite() {
	local suite=$1_$2 name round
	if [[ $1 == clicks ]]; then
		copy_queries "$suite" "$bench"/columnar/queries/*.sql
	else
		copy_queries "$suite" "$TPCH"/q0[16].sql
	fi
	: >"$samples.$suite"
	: >"$samples.$suite.storage"
	for name in $(columnar_systems); do
		use_suite "$suite" "$name"
		sql -c "CREATE SCHEMA $suite" -c 'CREATE TABLE warm_up (key int)'
		shard warm_up key
		"create_$1" "$2"
		settle "$1"
		for ((round = 0; round < ROUNDS; round++)); do
			[[ $name != shardwright ]] || system=plain measure_columnar_queries "$suite"
		done
		[[ $name != shardwright ]] || system=plain note_size "$suite" "$1" "$2"
		convert_to_columnar "$suite" "$1"
		note_size "$suite" "$1" "$2"
		settle "$1"
	done
	for ((round = 0; round < ROUNDS; round++)); do
		for name in $(columnar_systems); do
			use_suite "$suite" "$name"
			measure_columnar_queries "$suite"
		done
	done
	unset PGOPTIONS
}

# run_columnar clicks|lineitem
run_columnar() {
	run_columnar_suite "$1" local
	run_columnar_suite "$1" sharded
}

report_columnar() {
	local placement
	for placement in local sharded; do
		echo
		echo "Columnar $1, $placement, milliseconds; plain is the same table as heap"
		awk -f "$bench/samples.awk" -f "$bench/analytics.awk" "$samples.$1_$placement"
		awk -f "$bench/samples.awk" -f "$bench/analytics.awk" "$samples.$1_$placement.storage" |
			grep -E '^(size|conversion)'
	done
}
