#!/usr/bin/env bash
# Conversions under other sessions' feet, and cut short by an error, a cancel or a crash.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off -c wal_level=minimal -c max_wal_senders=0 -c wal_skip_threshold=0
sql "CREATE TABLE t (k int, j int, note text); CREATE INDEX ON t (j);
	INSERT INTO t SELECT g, -g, repeat(md5(g::text), g % 2 * 100) FROM generate_series(1, 2000) g;
	CREATE FUNCTION rows_of_t() RETURNS bigint LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN (SELECT count(*) FROM t); END';
	CREATE ROLE stranger"
distribute="SELECT create_distributed_table('t', 'k', shard_count => 4)"
rekey="SELECT alter_distributed_table('t', 'j', 3)"
reference="SELECT create_reference_table('t')"
undistribute="SELECT undistribute_table('t')"
sql "$distribute"
rows=2000

set_point() {
	sql "SELECT shardwright.set_point('$1', '$2')" >/dev/null
}

# stop_at POINT SQL: in session "converter".
stop_at() {
	set_point "$1" wait
	send converter "$2"
	wait_for_sql t "SELECT shardwright.point_arrivals('$1') > 0"
}

holdings() {
	local node
	for node in coordinator worker1 worker2; do
		sql_on $node "SELECT n.nspname, c.relname, c.relkind FROM pg_namespace n
			LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname ~ '^(public|shardwright_)'
			ORDER BY 1, 2"
	done
	sql 'SELECT count(*), sum(hashtext(t::text)) FROM t'
}

whole=$(holdings)
for conversion in "$rekey" "$reference"; do
	for point in moving_rows before_swap; do
		echo "$conversion, stopped at $point"
		set_point $point error
		assert_error 'error at point' "$conversion"
		open_session converter
		stop_at $point "$conversion"
		sql "SELECT pg_cancel_backend(pid) FROM shardwright.progress"
		assert_contains 57014 "$(answer converter)"
		assert_sql 0 'SELECT count(*) FROM shardwright.progress'
		close_session converter
		set_point $point off
		assert_equal "$whole" "$(holdings)"
	done
done

for crash in "moving_rows worker1 $rekey" "moving_rows coordinator $undistribute" \
	"before_swap worker2 $undistribute" "before_swap coordinator $reference" \
	"after_prepare coordinator $rekey"; do
	echo "crash at $crash"
	read -r point node conversion <<<"$crash"
	open_session converter
	stop_at "$point" "$conversion"
	cluster crash "$node"
	cluster start "$node"
	set_point "$point" off
	[[ $node == coordinator ]] || assert_contains 'ERROR:  08' "$(answer converter)"
	close_session converter
	sql 'SELECT FROM t LIMIT 0; SELECT count(*) FROM t' >/dev/null
	assert_equal "$whole" "$(holdings)"
done

open_session converter
open_session reader
open_session writer
open_session upgrader
open_session old
run reader 'SET plan_cache_mode = force_generic_plan; PREPARE counted AS SELECT count(*) FROM t'
for conversion in "$rekey" "$reference" "$distribute" "$undistribute" "$distribute"; do
	echo "$conversion, with others at work"
	run old "BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM pg_am; END'"
	stop_at before_swap "$conversion"
	assert_sql 't|t|t' "SELECT rows_moved >= $rows, bytes_moved > 0, table_name = 't'::regclass
		FROM shardwright.progress"
	assert_sql '' 'SET ROLE stranger; SELECT concat(table_name, phase) FROM shardwright.progress'
	send upgrader 'BEGIN; SELECT count(*) FROM t; DELETE FROM t'
	send writer "INSERT INTO t VALUES (0, 0)"
	wait_for_waiters 2 coordinator
	send reader 'BEGIN; EXECUTE counted'
	assert_equal $rows "$(answer reader)"

	# The one that read and then wrote gives way. The reader holds up the swap, and those behind it.
	set_point before_swap off
	assert_contains 40P01 "$(answer upgrader)"
	run upgrader ROLLBACK
	wait_for_sql 'waiting for readers' 'SELECT phase FROM shardwright.progress'
	run reader COMMIT
	assert_equal '' "$(answer converter)$(answer writer)"
	rows=$((rows + 1))
	send reader 'EXECUTE counted'
	assert_equal $rows "$(answer reader)"
	send old 'SELECT count(*) FROM t'
	assert_contains 40001 "$(answer old)"
	run old ROLLBACK
done

echo "statements whose snapshots are older than their locks"
for conversion in "$rekey" "$undistribute" "$distribute"; do
	sql 'SELECT rows_of_t()' >/dev/null
	run converter "BEGIN; DO \$\$BEGIN ${conversion/SELECT/PERFORM}; END\$\$"
	send reader 'EXECUTE counted'
	send old 'SELECT rows_of_t()'
	wait_for_waiters 2 coordinator
	run converter COMMIT
	assert_equal $rows "$(answer reader)"
	told=$(answer old)
	[[ $told == "$rows" ]] || assert_contains 40001 "$told"
done

echo "a conversion whose snapshot is older than its lock"
for conversion in "$rekey" "$undistribute"; do
	run converter "BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM t; END'"
	sql 'INSERT INTO t SELECT g, g FROM generate_series(1, 10) g; UPDATE t SET note = note || 1'
	wanted=$(sql 'SELECT count(*), sum(hashtext(t::text)) FROM t')
	send converter "$conversion; COMMIT"
	assert_equal '' "$(answer converter)"
	assert_sql "$wanted" 'SELECT count(*), sum(hashtext(t::text)) FROM t'
done

echo "rows that came home without WAL outlast a crash, and the workers keep nothing"
cluster crash coordinator
cluster start coordinator
assert_sql "$wanted" 'SELECT count(*), sum(hashtext(t::text)) FROM t'
assert_sql 1 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE j = -7'
for node in worker1 worker2; do
	assert_sql '0|0|0' "SELECT (SELECT count(*) FROM pg_class WHERE relname = 't'),
		(SELECT count(*) FROM pg_namespace WHERE nspname ~ '^shardwright_[0-9n]'),
		(SELECT count(*) FROM shardwright.manifest)" $node
done

echo "a table and an index lose new files that skip WAL, as a server with assertions checks"
sql "CREATE TABLE emptied (k int PRIMARY KEY, v int)"
sql "BEGIN; TRUNCATE emptied; INSERT INTO emptied VALUES (1); SAVEPOINT s;
	SELECT create_distributed_table('emptied', 'k', shard_count => 2); COMMIT"
sql "ALTER TABLE emptied ADD UNIQUE (k, v)"
assert_sql 1 "SELECT k FROM emptied"
