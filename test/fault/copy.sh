#!/usr/bin/env bash
# What plain PostgreSQL cannot be the measure of: which path a COPY takes, its shards, its progress
# and memory, and what is left when it is cut short.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
sql >/dev/null <<'END'
CREATE TABLE t (k int, v text, id bigserial, at timestamptz DEFAULT now(), u uuid DEFAULT gen_random_uuid());
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE checked (k positive);
CREATE TABLE nested (k int, n bigint);
CREATE FUNCTION guarded_count() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT count(*) FROM nested); EXCEPTION WHEN division_by_zero THEN RETURN 0; END';
ALTER TABLE nested ALTER n SET DEFAULT guarded_count();
CREATE SEQUENCE late;
SELECT create_distributed_table(name, 'k', shard_count => 4) FROM unnest('{t, checked, nested}'::regclass[]) name;
END

path_of() {
	sql "SET client_min_messages = debug1; $1" 2>&1
}
assert_contains "workers parse" "$(path_of "COPY t (k) FROM PROGRAM 'seq 50' (FORMAT csv, ENCODING 'LATIN1')")"
assert_contains "its WHERE condition" "$(path_of "COPY t (k) FROM PROGRAM 'seq 51 100' WHERE k > 0")"
assert_contains 'the type of column "k"' "$(path_of "COPY checked FROM PROGRAM 'seq 3'")"
assert_sql "100|100" "SELECT count(DISTINCT id), count(DISTINCT u) FROM t"
sql "COPY nested (k) FROM PROGRAM 'seq 3'"
assert_sql '{0,1,2}' 'SELECT array_agg(n ORDER BY k) FROM nested'
sql 'ALTER TABLE nested ALTER n SET DEFAULT CASE nextval($$late$$) WHEN 2 THEN guarded_count() END'
assert_error 0A000 "COPY nested (k) FROM PROGRAM 'seq 3'"

shards=$(sql "SELECT inhrelid::regclass FROM pg_inherits WHERE inhparent = 't'::regclass")
assert_equal "$(seq 100)" "$(for shard in $shards; do sql "COPY $shard (k) TO STDOUT"; done | sort -n)"
assert_error 0A000 "COPY ${shards%%$'\n'*} (k) FROM PROGRAM 'seq 3'"

# start_copy CLAUSE: a COPY that has read 150 MB from descriptor 3, and waits for more.
start_copy() {
	rm -f "$scratch/input"
	mkfifo "$scratch/input"
	sql "COPY t (k, v) FROM STDIN (FORMAT csv) $1" <"$scratch/input" 2>"$scratch/errors" &
	client=$!
	exec 3>"$scratch/input"
	seq -f "%.0f,$(printf '%0500d' 0)" 300000 >&3
	wait_for_sql t "SELECT tuples_processed > 299000 AND bytes_processed > 150e6
		FROM pg_stat_progress_copy WHERE relid = 't'::regclass"
	backend=$(sql "SELECT pid FROM pg_stat_progress_copy")
	local kilobytes
	kilobytes=$(awk '/^RssAnon/ { print $2 }' "/proc/$backend/status")
	((kilobytes < 50000)) || fail "the COPY has taken $kilobytes kB"
}

# assert_failed PART
assert_failed() {
	exec 3>&-
	! wait "$client" || fail "the COPY succeeded"
	assert_contains "$1" "$(<"$scratch/errors")"
}

start_copy ""
sql "SELECT pg_cancel_backend($backend)" >/dev/null
assert_failed 57014
assert_sql 100 "SELECT count(*) FROM t"

start_copy "WHERE k > 0"
cluster crash worker2
assert_failed "$SW_WORKER2_PORT"
cluster start worker2
assert_sql 100 "SELECT count(*) FROM t"
