#!/usr/bin/env bash
# Columnar tables under crashes, concurrent VACUUM, replication and damage.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -w 1 --bare -c autovacuum=off -c wal_level=logical -c wal_consistency_checking=generic \
	-c max_standby_streaming_delay=0 -c shared_buffers=2MB
sql <<'END'
CREATE EXTENSION shardwright_columnar;
CREATE EXTENSION amcheck;
CREATE TABLE twin (k int PRIMARY KEY, v int, w text);
INSERT INTO twin SELECT g, 0, md5(g::text) FROM generate_series(1, 20000) g;
CREATE TABLE t (LIKE twin INCLUDING ALL) USING columnar;
INSERT INTO t TABLE twin;
CREATE UNLOGGED TABLE unlogged USING columnar AS TABLE twin;
CREATE VIEW differences AS SELECT (SELECT count(*) FROM t FULL JOIN twin USING (k, v, w)
	WHERE t.k IS NULL OR twin.k IS NULL) + abs((SELECT count(*) FROM t) - (SELECT count(*) FROM twin));
END

check_twins() {
	assert_sql 0 'TABLE differences'
	sql "SELECT bt_index_check('t_pkey', heapallindexed => true)" >/dev/null
}

# both SQL: runs it on the columnar table and its twin, for which it has an @.
both() {
	sql "${1//@/t}; ${1//@/twin}"
}

# The commit makes all that came before it durable.
crash() {
	sql 'CREATE TABLE flush (); DROP TABLE flush'
	cluster crash coordinator
	cluster start coordinator
	check_twins
}

# A crash in a load and in an update: each has written segments, and has more rows in memory.
open_session loader
open_session updater
run loader "BEGIN; INSERT INTO t SELECT g, 1, md5(g::text) FROM generate_series(30001, 50000) g"
run updater 'BEGIN; UPDATE t SET v = 1 WHERE k < 18000'
sql "BEGIN; INSERT INTO t SELECT g, 2, '' FROM generate_series(-200, -1) g;
	INSERT INTO twin SELECT g, 2, '' FROM generate_series(-200, -1) g; PREPARE TRANSACTION 'p'"
crash
close_session loader
close_session updater
assert_sql 0 'SELECT count(*) FROM unlogged'
sql "COMMIT PREPARED 'p'"

# A crash in VACUUM. It pauses after the pages that it dirties, so that it gets little further than
# some part of its WAL.
for part in 1 200 450; do
	both "UPDATE @ SET v = v + 1 WHERE k % 4 = 0; DELETE FROM @ WHERE k % 17 = $part % 17"
	start=$(sql 'SELECT pg_current_wal_insert_lsn()')
	open_session vacuum
	send vacuum 'SET vacuum_cost_page_hit = 0; SET vacuum_cost_page_miss = 0;
		SET vacuum_cost_delay = 2; SET vacuum_cost_limit = 1; VACUUM t'
	until has_answered vacuum ||
		[[ $(sql "SELECT pg_current_wal_insert_lsn() - '$start' > $part * 4096") == t ]]; do :; done
	! has_answered vacuum || echo "VACUUM ended before part $part"
	crash
	close_session vacuum
done
sql 'VACUUM t'
check_twins

# Writers, readers and VACUUM at once. A reader that sees the twins differ divides by zero.
cat >"$scratch/write.sql" <<'END'
\set k random(1, 30) * 500
\set n random(0, 1) * 150
BEGIN;
INSERT INTO t SELECT g, 1, 'new' FROM generate_series(:k, :k + :n) g ON CONFLICT (k) DO UPDATE SET v = t.v + 1;
INSERT INTO twin SELECT g, 1, 'new' FROM generate_series(:k, :k + :n) g ON CONFLICT (k) DO UPDATE SET v = twin.v + 1;
DELETE FROM t WHERE k BETWEEN :k + 1 AND :k + :n AND (k + v) % 3 = 0;
DELETE FROM twin WHERE k BETWEEN :k + 1 AND :k + :n AND (k + v) % 3 = 0;
COMMIT;
END
echo 'SELECT 1 / ((SELECT (count(*), sum(v)) FROM t) = (SELECT (count(*), sum(v)) FROM twin))::int' >"$scratch/read.sql"
echo 'VACUUM t' >"$scratch/vacuum.sql"
pgbench -n -c 4 -t 40 --random-seed 1 -f "$scratch/write.sql@4" -f "$scratch/read.sql@2" \
	-f "$scratch/vacuum.sql@1" >/dev/null
check_twins

# The worker becomes a standby. It replays to the same pages, and VACUUM cancels its old snapshots.
cluster stop worker1
standby=$SW_CLUSTER/worker1
pg_basebackup -D "$scratch/backup" -c fast --no-sync -R
cp "$standby/postgresql.conf" "$scratch/backup"
chown -R --reference="$standby" "$scratch/backup"
rm -r "$standby"
mv "$scratch/backup" "$standby"
echo "primary_conninfo = 'host=$PGHOST port=$PGPORT user=$PGUSER'" >"$standby/postgresql.auto.conf"
cluster start worker1
# WAL that is still to be flushed could arrive during a query, and cancel it.
catch_up() {
	sql 'CREATE TABLE flush (); DROP TABLE flush'
	wait_for_sql t "SELECT pg_last_wal_replay_lsn() >= '$(sql 'SELECT pg_current_wal_flush_lsn()')'" worker1
}
catch_up
open_session reader -p "$SW_WORKER1_PORT"
run reader 'BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE c CURSOR FOR SELECT 1'
both "INSERT INTO @ SELECT g, 0, 'late' FROM generate_series(60001, 61000) g"
sql 'VACUUM (TRUNCATE off) t'
catch_up
send reader 'SELECT count(*) FROM t'
assert_contains 'conflict with recovery' "$(answer reader)"
close_session reader
both 'DELETE FROM @ WHERE k % 2 = 0'
sql 'VACUUM t'
catch_up
assert_sql 0 'TABLE differences' worker1
cluster stop worker1

# A subscriber would miss the change.
sql 'CREATE PUBLICATION everything FOR ALL TABLES'
assert_error 0A000 'DELETE FROM t'
assert_error 0A000 'ALTER TABLE twin SET ACCESS METHOD columnar'
sql 'DROP PUBLICATION everything'

# Each table gets other bytes overwritten: in a chunk, its header, the directory and the metapage.
damages=('2 4000' '2 30' '1 8140' '0 24' '0 28')
for i in "${!damages[@]}"; do
	files[i]=$(sql "CREATE TABLE damaged$i AS SELECT md5(g::text) FROM generate_series(1, 5000) g;
		ALTER TABLE damaged$i SET ACCESS METHOD columnar; SELECT pg_relation_filepath('damaged$i')")
done
cluster stop coordinator
for i in "${!damages[@]}"; do
	read -r block offset <<<"${damages[i]}"
	printf 'bad!' | dd of="$SW_CLUSTER/coordinator/${files[i]}" bs=1 seek=$((block * 8192 + offset)) \
		conv=notrunc status=none
done
# Where pages have checksums, PostgreSQL would notice before we do.
export PGOPTIONS='-c ignore_checksum_failure=on'
cluster start coordinator
for i in 0 1 2 3; do
	assert_error "columnar table \"damaged$i\" is damaged" "SELECT max(md5) FROM damaged$i"
done
assert_error 'format version' 'TABLE damaged4'
sql 'DROP TABLE damaged0, damaged1, damaged2, damaged3, damaged4'
