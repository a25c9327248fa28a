# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The analytics suites: "analytics", which is generated, and "tpch", whose data and queries the user
# brings. Each has a schema of its own name. Plain PostgreSQL goes first and gives the answers.

suite_systems() {
	local name
	for name in plain shardwright citus; do
		[[ " $SYSTEMS " != *" $name "* ]] || echo "$name"
	done
}

# use_suite SUITE SYSTEM
use_suite() {
	use_system "$2"
	export PGOPTIONS="-c search_path=$1,public"
	[[ $2 != citus ]] || PGOPTIONS+=' -c citus.enable_repartition_joins=on'
}

fill_analytics() {
	sql -v trips="$TRIPS" -f "$bench/analytics/load.sql"
}

# Some builds of dbgen end each line with a delimiter.
fill_tpch() {
	local table
	for table in region nation supplier part partsupp customer orders lineitem; do
		sed 's/|$//' "$TPCH/$table.tbl" | sql -c "COPY $table FROM STDIN (DELIMITER '|')"
	done
}

load_suite() {
	local schema=$bench/$1/schema.sql table key
	sql -c "CREATE SCHEMA $1" -f "$schema" -c 'CREATE TABLE warm_up (key int)'
	shard warm_up key
	while read -r table key; do
		shard "$table" "$key"
	done < <(notes "$schema" shard)
	for table in $(notes "$schema" reference); do
		replicate "$table"
	done
	"fill_$1"
	sql -f "$bench/$1/indexes.sql"
	on_workers -U postgres -c 'VACUUM ANALYZE'
	sql -c 'VACUUM ANALYZE'
	checkpoint
}

# copy_queries SUITE FILE...: to the scratch directory. qgen leaves a row limit after the end of its
# statement, and an interval precision that PostgreSQL does not read.
copy_queries() {
	local file
	mkdir "$scratch/$1-queries"
	for file in "${@:2}"; do
		sed -zE 's/\r//g; s/;\s*limit -1;/;/; s/;\s*(limit [0-9]+;)/\n\1/; s/ day \(3\)/ day/' "$file" \
			>"$scratch/$1-queries/${file##*/}"
	done
}

# note_result SUITE QUERY METRIC VALUE
note_result() {
	printf '%s\t%s\t%s\t%s\n' "$2" "$system" "$3" "$4" >>"$samples.$1"
}

# run_query FILE [PSQL ARGUMENT]...: in a new session that has already reached its workers.
run_query() {
	sql -c '\o /dev/null' -c 'SELECT count(*) FROM warm_up' -c '\o' \
		-c "SET statement_timeout = '${QUERY_LIMIT}s'" "${@:2}" -f "$1"
}

# Prints why there is no time to report, or nothing. Ties leave the order of rows open.
time_query() {
	local file=$1 rows=$scratch/rows
	if ! run_query "$file" -c "\\o $rows" -c '\timing on' >"$scratch/times" 2>"$file.$system"; then
		if grep -q 'statement timeout' "$file.$system"; then echo timeout; else echo error; fi
		return
	fi
	notes "$file" check | sql >>"$rows"
	notes "$file" undo | sql
	sort -o "$rows" "$rows"
	[[ $system != plain ]] || cp "$rows" "$file.answer"
	[[ ! -e $file.answer ]] || cmp -s "$rows" "$file.answer" || echo WRONG
}

# measure_query SUITE FILE: a query that has failed on this system is not tried again.
measure_query() {
	local name failure
	name=$(basename "$2" .sql)
	[[ ! -e $2.$system.failed ]] || return 0
	failure=$(time_query "$2")
	if [[ -z $failure ]]; then
		note_result "$1" "$name" ms "$(awk '/^Time:/ { sum += $2 } END { print sum }' "$scratch/times")"
		return
	fi
	touch "$2.$system.failed"
	note_result "$1" "$name" failure "$failure"
	echo "$name on $system: $failure $(grep -m 1 -o 'ERROR:.*' "$2.$system")" >&2
	[[ $system == citus ]] || failures+=("$1 $name on $system")
}

measure_bytes() {
	[[ ! -e $2.$system.failed ]] || return 0
	sed -E '0,/^(select|with|insert)\b/Is//EXPLAIN (ANALYZE, TIMING OFF) &/' "$2" >"$scratch/explain.sql"
	run_query "$scratch/explain.sql" >"$scratch/plan" || return 0
	notes "$2" undo | sql
	note_result "$1" "$(basename "$2" .sql)" bytes \
		"$(grep -o ' bytes=[0-9]*' "$scratch/plan" | awk -F = '{ sum += $2 } END { printf "%.0f", sum }')"
}

run_suite() {
	local name file round source=$bench/analytics/queries
	[[ $1 != tpch ]] || source=$TPCH
	copy_queries "$1" "$source"/*.sql
	: >"$samples.$1"
	for name in $(suite_systems); do
		use_suite "$1" "$name"
		load_suite "$1"
	done
	for file in "$scratch/$1-queries"/*.sql; do
		for ((round = 0; round < ROUNDS; round++)); do
			for name in $(suite_systems); do
				use_suite "$1" "$name"
				measure_query "$1" "$file"
				[[ $name$round != shardwright0 ]] || measure_bytes "$1" "$file"
			done
		done
	done
	unset PGOPTIONS
}

report_suite() {
	echo
	case $1 in
	analytics) echo "Analytics over $TRIPS trips, milliseconds" ;;
	tpch) echo "TPC-H queries over $(wc -l <"$TPCH/orders.tbl") orders, milliseconds" ;;
	esac
	awk -f "$bench/samples.awk" -f "$bench/analytics.awk" "$samples.$1"
}
