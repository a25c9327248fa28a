# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workload "matrix": the cases in matrix/cases/, through each interface and under each condition.
# It has clusters of its own, with eight workers and a database for each layout.

# Plain PostgreSQL runs the same scripts, and leaves its tables as they are.
stub_sharding() {
	sql -c "CREATE FUNCTION create_distributed_table(regclass, text) RETURNS void LANGUAGE sql AS ''" \
		-c "CREATE FUNCTION create_reference_table(regclass) RETURNS void LANGUAGE sql AS ''"
}

fill_layout() {
	[[ $system != plain ]] || stub_sharding
	sql -c "ALTER DATABASE $PGDATABASE SET citus.shard_count = $SHARDS" \
		-c "ALTER DATABASE $PGDATABASE SET citus.enable_repartition_joins = on"
	load_system
}

# add_layout DATABASE SHARDS OFFSET: the coordinator reaches workers that many ports further on.
add_layout() {
	local -x PGDATABASE=$1
	local SHARDS=$2
	cluster "$system" createdb "$1" --no-workers
	[[ $system != citus ]] || install_citus >/dev/null
	add_workers "$3" >/dev/null
	fill_layout
}

# set_up_matrix SYSTEM PORT: takes 9 ports, and one more for each delayed worker.
set_up_matrix() {
	local worker pairs=()
	WORKERS=8 start_system "$1" "$2" -c max_connections=300 -c max_prepared_transactions=300
	if [[ $1 != plain ]]; then
		for worker in $(worker_ports); do
			pairs+=("$((worker + 8)):$worker")
		done
		"$bench/matrix/delay.py" 1 "${pairs[@]}" &
		echo $! >>"$scratch/relays"
	fi
	WORKERS=8 fill_layout
	add_layout base "$SHARDS" 0
	add_layout shards 1024 0
	add_layout delay "$SHARDS" 8
}

remove_matrix() {
	[[ ! -e $scratch/relays ]] || xargs kill <"$scratch/relays"
	remove_scratch "$scratch"
}

measure_matrix() {
	local name jobs=() clusters=()
	((WORKERS <= 8)) || die "the matrix has 8 workers at most"
	: >"$samples.matrix"
	scratch=$(scratch_directory)
	trap remove_matrix EXIT
	for name in $(suite_systems); do
		set_up_matrix "$name" "$port" &
		jobs+=($!)
		clusters+=("$scratch/$name")
		port=$((port + 9 + WORKERS))
	done
	for name in "${jobs[@]}"; do
		wait "$name"
	done
	use_system "${clusters[0]##*/}"
	"$bench/matrix/measure.py" --cases "$CASES" --tenants "$tenants" --workers "$WORKERS" \
		--milliseconds "$CELL_MS" --rounds "$ROUNDS" "${clusters[@]}" >"$samples.matrix"
}

report_matrix() {
	"$bench/matrix/report.py" "$samples.matrix" "${samples%/*}/matrix.svg"
}
