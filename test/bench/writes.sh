# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workloads that write many rows at once: triggers, copy-keyed and copy-reference.

# update_through WORKLOAD TIMING: a trigger that stamps each row, or only looks at it afterwards.
update_through() {
	local started
	sql -c 'CREATE TABLE stamped (key bigint PRIMARY KEY, value int, note text, changed_at timestamptz)' \
		-c "CREATE OR REPLACE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN NEW.changed_at := now(); RETURN NEW; END'"
	shard stamped key
	sql -c "INSERT INTO stamped SELECT n, 0, md5(n::text) FROM generate_series(1, $WRITE_ROWS) n" \
		-c "CREATE TRIGGER stamp $2 UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION stamp()" \
		-c 'VACUUM ANALYZE stamped'
	checkpoint
	started=$EPOCHREALTIME
	peak_memory "$1" -c 'UPDATE stamped SET value = value + 1' >/dev/null
	record "$1" rate "$WRITE_ROWS / ($EPOCHREALTIME - $started)"
	[[ $(sql -c "SELECT sum(value) FROM stamped
		WHERE (changed_at IS NULL) = ('$2' = 'AFTER')") == "$WRITE_ROWS" ]] || die "$1 missed rows"
	sql -c 'DROP TABLE stamped'
}

measure_triggers() {
	update_through trigger-before BEFORE
	update_through trigger-after AFTER
}

# copy_with_key WORKLOAD COMMAND...: the command distributes or replicates table keyed.
copy_with_key() {
	sql -c 'CREATE TABLE keyed (LIKE shipments, PRIMARY KEY (shipment_id, line_number))'
	"${@:2}"
	time_copy "$1" keyed "$WRITE_ROWS"
	sql -c 'DROP TABLE keyed'
}

measure_copy-keyed() {
	copy_with_key copy-keyed shard keyed shipment_id
}

measure_copy-reference() {
	copy_with_key copy-reference replicate keyed
}

run_writes() {
	local round pattern='shardwright|citus'
	case $1 in
	triggers)
		describe trigger-before "UPDATE through a BEFORE trigger" 0.333 plain
		describe trigger-after "UPDATE through an AFTER trigger" 0.333 plain
		pattern='shardwright|plain'
		;;
	copy-keyed) describe "$1" "COPY with a primary key" 2 citus ;;
	copy-reference) describe "$1" "COPY into a reference table" 1 citus ;;
	esac
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems "$pattern" "measure_$1"
	done
}
