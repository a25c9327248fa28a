# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The measurements. Each works on the current system, fails on a wrong answer, and records samples.

# record WORKLOAD METRIC EXPRESSION
record() {
	printf '%s\t%s\t%s\t%s\n' "$1" "$system" "$2" "$(awk "BEGIN { printf \"%f\", $3 }")" >>"$samples"
}

# notes FILE FIELD: the values of its "-- FIELD:" lines.
notes() {
	sed -n "s/^-- $2: //p" "$1"
}

# header WORKLOAD FIELD
header() {
	notes "$bench/workloads/$1.sql" "$2"
}

# finished_cpu NODE...: the microseconds of CPU that their finished processes have used. A backend
# counts only once the postmaster has reaped it, hence the pause.
finished_cpu() {
	local node
	sleep 0.3
	for node; do
		cat "/proc/$(head -n 1 "$SW_CLUSTER/$node/postmaster.pid")/stat"
	done | awk -v hertz="$(getconf CLK_TCK)" '
		{ ticks += $16 + $17 } END { printf "%.0f", ticks * 1e6 / hertz }'
}

coordinator_cpu() {
	finished_cpu coordinator
}

# drive WORKLOAD SCRIPT [OPTION]...
drive() {
	local protocol tries=1
	protocol=$(header "$1" protocol)
	# postgres_fdw writes at REPEATABLE READ, where two clients that meet on a row cannot both win.
	[[ $system != postgres_fdw ]] || tries=10
	pgbench -n --max-tries=$tries -M "${protocol:-prepared}" -D tenants="$tenants" -f "$2" "${@:3}"
}

measure_throughput() {
	local counters before cpu report count
	counters=$(header "$1" counter | sed 's/$/;/')
	before=$(sql <<<"$counters")
	cpu=$(coordinator_cpu)
	report=$(drive "$1" "$bench/workloads/$1.sql" -c "$CLIENTS" -T "$DURATION")
	cpu=$(($(coordinator_cpu) - cpu))
	count=$(sed -n 's/^number of transactions actually processed: //p' <<<"$report")
	grep -q '^number of failed transactions: 0 ' <<<"$report" || die "transactions failed"
	[[ $(sql <<<"$counters") == "$(awk -v n="$count" 'NF { print $1 + n }' <<<"$before")" ]] ||
		die "the tables do not show $count transactions"
	record "$1" rate "$(sed -n 's/^tps = \([0-9.]*\).*/\1/p' <<<"$report")"
	record "$1" cpu "$cpu / $count"
}

# One client warms up, then reads the counters before and after 200 transactions. The kernel's
# count of segments sent to workers serves for every system, without a proxy in the way.
measure_messages() {
	local probe=$scratch/probe.sql readings=$scratch/readings filter own='\set trips 0'
	[[ $system != plain ]] || return 0
	[[ $system != shardwright ]] || own='SELECT shardwright.round_trips() AS trips \gset'
	filter=$(worker_ports | sed "s/^/dst $PGHOST:/; 1!s/^/or /" | xargs)
	cat >"$scratch/read-counters" <<-END
		ss -Hti $filter | tr ' ' '\n' |
			awk -F : -v trips="\$1" '/^data_segs_out:/ { n += \$2 } END { print n + 0, trips }' \
			>>"$readings"
	END
	cat - "$bench/workloads/$1.sql" >"$probe" <<-END
		\set step :step + 1
		\if :step = 100 OR :step = 300
		$own
		\shell sh $scratch/read-counters :trips
		\endif
	END
	: >"$readings"
	drive "$1" "$probe" -D step=0 -t 300 >/dev/null
	local sent_before trips_before sent trips
	{ read -r sent_before trips_before && read -r sent trips; } <"$readings"
	record "$1" messages "($sent - $sent_before) / 200"
	[[ $system != shardwright ]] || record "$1" trips "($trips - $trips_before) / 200"
}

# time_copy WORKLOAD TABLE ROWS
time_copy() {
	local file=$scratch/shipments-$3.csv cpu started elapsed
	[[ -e $file ]] || sql -v rows="$3" -f "$bench/shipments.sql" >"$file"
	[[ -e $file.answer ]] ||
		awk -F , '{ sum += $2 } END { printf "%d|%.0f\n", NR, sum }' "$file" >"$file.answer"
	cpu=$(coordinator_cpu)
	started=$EPOCHREALTIME
	sql -c "COPY $2 FROM STDIN (FORMAT csv)" <"$file"
	elapsed="($EPOCHREALTIME - $started)"
	cpu=$(($(coordinator_cpu) - cpu))
	[[ $(sql -c "SELECT count(*), sum(part_id) FROM $2") == "$(<"$file.answer")" ]] ||
		die "the table does not match the file"
	record "$1" rate "$3 / $elapsed"
	record "$1" cpu "$cpu / $3"
	sql -c "TRUNCATE $2"
	checkpoint
}

measure_copy() {
	time_copy copy shipments "$COPY_ROWS"
}

# plan_time WORKLOAD SHARDS STATEMENT: the planner's own figure, 200 times in one session.
plan_time() {
	seq 200 | sed "s/.*/EXPLAIN (SUMMARY) $3;/" | sql |
		awk -v prefix="$1\t$system\t$2\t" '/^Planning Time/ { print prefix $3 * 1000 }' >>"$samples"
}

measure_planning() {
	local count table
	for count in 32 1024; do
		table=planned_$count
		sql -c "CREATE TABLE $table (key int, value int)"
		shard "$table" key "$count"
		plan_time plan-read "$count" "SELECT value FROM $table WHERE key = &"
		plan_time plan-update "$count" "UPDATE $table SET value = 1 WHERE key = &"
		plan_time plan-aggregate "$count" "SELECT count(*) FROM $table WHERE value = &"
		sql -c "DROP TABLE $table"
	done
}

# peak_memory NAME [PSQL ARGUMENT]...: samples the backend's private resident memory while psql
# runs, and prints the number of lines that psql printed.
peak_memory() {
	local pid_file=$scratch/backend.pid sampler
	rm -f "$pid_file"
	mkfifo "$pid_file"
	(
		read -r pid <"$pid_file"
		while grep -s RssAnon "/proc/$pid/status"; do sleep 0.02; done
	) >"$scratch/memory" &
	sampler=$!
	sql -o "$pid_file" -c 'SELECT pg_backend_pid()' -c '\o' "${@:2}" | wc -l
	wait "$sampler"
	record "$1" memory "$(awk '$2 > peak { peak = $2 } END { print peak }' "$scratch/memory") / 1024"
}

measure_memory() {
	local rows=$((STREAM_MB * 1000)) lines
	sql -c 'CREATE TABLE streamed (key bigint, filler text)'
	shard streamed key
	seq -f "%.0f,$(printf '%0990d' 0)" "$rows" |
		peak_memory stream-copy-from -c 'COPY streamed FROM STDIN (FORMAT csv)' >/dev/null
	lines=$(peak_memory stream-copy-to -c 'COPY streamed TO STDOUT')
	((lines == rows)) || die "COPY TO gave $lines rows of $rows"
	lines=$(peak_memory stream-select -v FETCH_COUNT=10000 -f - <<<'SELECT * FROM streamed')
	((lines == rows)) || die "SELECT gave $lines rows of $rows"
	sql -c 'DROP TABLE streamed'
}
