#!/usr/bin/env bash
# Commits on one worker: their cost in round trips, when BEGIN is skipped, cancels and sequences.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

# The WAL writer must not flush what the commit has to.
start_cluster -C wal_writer_delay=10s -C autovacuum=off
sql <<'END' >/dev/null
CREATE TABLE t (k int, id serial, v int);
SELECT create_distributed_table('t', 'k', shard_count => 2);
CREATE TABLE here (v int);
END
key_on() {
	sql "SELECT min(k) FROM generate_series(1, 40) k, citus_shards
		WHERE shardid = get_shard_id_for_distribution_column('t', k) AND nodeport = $1"
}
a=$(key_on "$SW_WORKER1_PORT")
b=$(key_on "$SW_WORKER2_PORT")
insert="INSERT INTO t (k) VALUES ($a);"

# assert_trips COUNT SQL: in a session that has its connections.
assert_trips() {
	assert_equal "$1" "$(sql <<-END | tail -n 1
		SELECT count(*) FROM t;
		SELECT shardwright.round_trips() AS before \\gset
		$2
		SELECT shardwright.round_trips() - :before;
	END
	)"
}
assert_trips 1 "SELECT v FROM t WHERE k = $a;"
assert_trips 1 "SELECT count(*) FROM t;"
assert_trips 1 "BEGIN; SAVEPOINT s; SELECT v FROM t WHERE k = $a; COMMIT;"
assert_trips 1 "UPDATE t SET v = 1 WHERE k = $a RETURNING v;"
assert_trips 2 "BEGIN; SAVEPOINT s; SET TimeZone = 'Asia/Tokyo'; $insert COMMIT;"
assert_trips 4 "BEGIN; $insert INSERT INTO t (k) VALUES ($b); COMMIT;"
assert_trips 3 "BEGIN; $insert INSERT INTO here VALUES (1); COMMIT;"
assert_trips 3 "BEGIN; $insert SELECT lo_create(0); COMMIT;"
assert_trips 3 "BEGIN; $insert NOTIFY somebody; COMMIT;"
assert_trips 3 "BEGIN; $insert SELECT pg_notify('somebody', ''); COMMIT;"
assert_trips 0 "INSERT INTO here VALUES (1);"

# A sequence takes a transaction id now and then, which does not make the coordinator a writer.
assert_trips 70 "$(for _ in {1..70}; do echo "$insert"; done)"
assert_trips 140 "$(for _ in {1..70}; do echo "BEGIN; $insert COMMIT;"; done)"

# With the extended protocol, all that comes before one Sync is one transaction.
sql "TRUNCATE t"
printf '%s\n' '\startpipeline' "$insert" 'SELECT 1 / 0;' '\endpipeline' >"$scratch/pipeline.sql"
! pgbench -n -M prepared -t 1 -f "$scratch/pipeline.sql" &>"$scratch/output" || fail "no error"
assert_contains 'division by zero' "$(<"$scratch/output")"
assert_sql 0 "SELECT count(*) FROM t"
cat >"$scratch/alone.sql" <<END
SELECT count(*) FROM t;
SELECT shardwright.round_trips() AS before \\gset
$insert
SELECT 1 / (shardwright.round_trips() - :before::int = 1)::int;
END
pgbench -n -M prepared -t 5 -f "$scratch/alone.sql" >/dev/null

assert_error 0A000 "BEGIN; $insert PREPARE TRANSACTION 'mine'"
sql "BEGIN; SELECT count(*) FROM t; INSERT INTO here VALUES (2); PREPARE TRANSACTION 'mine'" >/dev/null
sql "COMMIT PREPARED 'mine'"

# Whenever a time-out strikes, the client is told what became of its write.
sql "TRUNCATE t"
shard=$(sql "SELECT shard_name FROM citus_shards WHERE nodeport = $SW_WORKER1_PORT")
sql_on worker1 <<END
CREATE FUNCTION public.dawdle() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_sleep(NEW.v / 1000.0); RETURN NEW; END';
CREATE TRIGGER dawdle BEFORE INSERT ON $shard FOR EACH ROW WHEN (NEW.v > 0)
    EXECUTE FUNCTION public.dawdle();
END
{
	echo "SELECT count(*) FROM t; SET statement_timeout = 30;"
	for delay in {1..60} 5000; do
		printf '%s\n' "INSERT INTO t (k, v) VALUES ($a, $delay);" "\\echo $delay :SQLSTATE"
	done
} | psql -XqAt 2>/dev/null >"$scratch/outcomes"
assert_contains '5000 57014' "$(<"$scratch/outcomes")"
assert_equal "$(awk '$2 == "00000" { print $1 }' "$scratch/outcomes")" "$(sql "SELECT v FROM t ORDER BY v")"

# The worker's session ends in mid-write, so nobody knows.
sql "INSERT INTO t (k, v) VALUES ($a, 60000)" 2>"$scratch/output" &
wait_for_sql t "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" worker1
! wait $! || fail "no error"
assert_contains 08007 "$(<"$scratch/output")"

# Another session logs the sequence's advance and never commits. Then the coordinator crashes.
sql "CREATE TABLE s (k int, id serial); SELECT create_distributed_table('s', 'k')" >/dev/null
sql "SELECT nextval('s_id_seq'), pg_sleep(100)" &>/dev/null &
wait_for_sql t "SELECT is_called FROM s_id_seq"
sql "INSERT INTO s (k) VALUES (1)"
cluster crash coordinator
cluster start coordinator
assert_sql t "SELECT nextval('s_id_seq') > max(id) FROM s"
