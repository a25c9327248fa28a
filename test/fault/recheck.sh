#!/usr/bin/env bash
# Writers and lockers that go through the coordinator wait for a concurrent change, go by the row's
# new version, and lock no more rows than on one server. Each case runs on a local twin too.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
sql "CREATE TABLE twin (k int, v int);
	CREATE TABLE sharded (k int, v int);
	CREATE TABLE bonus (k int, amount int);
	CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN \$1; END';
	SELECT create_distributed_table('sharded', 'k', shard_count := 4)" >/dev/null
open_session first
open_session second

refill() {
	sql "DELETE FROM $1; INSERT INTO $1 SELECT g, g * 10 FROM generate_series(1, 6) g;
		DELETE FROM bonus; INSERT INTO bonus VALUES (1, 100), (2, 200), (2, 200)"
}

# outcome TABLE HOLDER OTHER: "@" is the table. Prints whether OTHER waited, its rows and the table.
outcome() {
	local waited=no
	refill "$1"
	send first "BEGIN; ${2//@/$1}"
	answer first >/dev/null
	send second "${3//@/$1}"
	until has_answered second || [[ $waited == yes ]]; do
		! someone_waits || waited=yes
	done
	run first COMMIT
	echo "waited: $waited"
	answer second | grep -v '^LOCATION' | sed "s/$1/@/" | sort
	sql "SELECT * FROM $1 ORDER BY 1, 2"
}

agree() {
	assert_equal "$(outcome twin "$@")" "$(outcome sharded "$@")"
}

agree 'UPDATE @ SET v = v + 1 WHERE k = 1' 'UPDATE @ SET v = same(v) * 2 RETURNING *'
agree 'UPDATE @ SET v = 1 WHERE k = 1; UPDATE @ SET v = 2 WHERE k = 1' \
	'UPDATE @ SET v = same(v) + 5 WHERE k = 1 RETURNING *'
agree 'UPDATE @ SET v = 0 WHERE k = 1' 'UPDATE @ SET v = same(7) WHERE v = 10 RETURNING *'
agree 'UPDATE @ SET v = 0 WHERE k = 1' 'DELETE FROM @ WHERE same(v) IN (10, 20) RETURNING *'
agree 'DELETE FROM @ WHERE k = 2' 'UPDATE @ SET v = same(v) + 1 RETURNING *'
agree 'UPDATE @ SET v = 1 WHERE k = 2' \
	'UPDATE @ t SET v = v + amount FROM bonus b WHERE b.k = t.k RETURNING *'
agree 'UPDATE bonus SET amount = 1 WHERE k = 1' \
	'UPDATE bonus b SET amount = amount + v FROM @ t WHERE b.k = t.k RETURNING *'
agree 'UPDATE @ SET v = 0 WHERE k = 6' 'UPDATE @ SET v = 1 WHERE same(k) < 3'

agree 'UPDATE @ SET v = 15 WHERE k = 1' 'SELECT * FROM @ WHERE v < 25 FOR UPDATE'
agree 'UPDATE @ SET v = 99 WHERE k = 1' 'SELECT * FROM @ WHERE v < 45 ORDER BY v LIMIT 2 FOR SHARE'
agree 'UPDATE @ SET v = 1 WHERE k = 2' 'SELECT * FROM @ JOIN bonus USING (k) FOR UPDATE'
agree 'SELECT FROM @ ORDER BY v LIMIT 2 FOR UPDATE' \
	'SELECT * FROM @ ORDER BY v LIMIT 2 FOR UPDATE SKIP LOCKED'
agree 'SELECT FROM @ WHERE same(k) = 3 FOR UPDATE' 'SELECT k FROM @ WHERE v <> 30 FOR UPDATE NOWAIT'
agree 'SELECT FROM @ WHERE v = 30 FOR SHARE' 'SELECT count(*) FROM (SELECT FROM @ FOR UPDATE NOWAIT) s'

# Rows that follow each other in a shard are locked together, as far as one that has changed.
agree 'UPDATE @ SET v = v + 1 WHERE k IN (2, 5); DELETE FROM @ WHERE k = 3' 'SELECT * FROM @ FOR UPDATE'
agree 'SELECT FROM @ WHERE k IN (1, 4) FOR UPDATE' 'SELECT * FROM @ FOR SHARE SKIP LOCKED'
agree 'UPDATE @ SET v = 1 WHERE k = 2' 'SELECT * FROM @ t JOIN bonus USING (k) FOR UPDATE OF t'
agree 'SELECT FROM @ WHERE v > 20 FOR UPDATE' 'SELECT * FROM @ FOR UPDATE SKIP LOCKED'

# Under a LIMIT, no row is locked that one server would leave alone.
for rest in 'LIMIT 3 FOR UPDATE' 'LIMIT 2 OFFSET 1 FOR UPDATE SKIP LOCKED' \
	'FETCH FIRST 2 ROWS WITH TIES FOR UPDATE NOWAIT'; do
	agree "SELECT FROM @ ORDER BY v $rest" 'SELECT k FROM @ ORDER BY v LIMIT 9 FOR SHARE SKIP LOCKED'
done
agree 'SELECT FROM @ WHERE k = 2 FOR UPDATE' 'SELECT k FROM @ ORDER BY v LIMIT 3 FOR UPDATE SKIP LOCKED'
agree 'SELECT FROM @ WHERE k = 4 FOR UPDATE' 'SELECT k FROM @ ORDER BY v LIMIT 3 FOR UPDATE NOWAIT'
agree 'DO $$ DECLARE r record; BEGIN SELECT * INTO r FROM @ WHERE v > 0 FOR UPDATE; END $$' \
	'SELECT count(*) FROM (SELECT FROM @ FOR UPDATE SKIP LOCKED) s'
agree 'INSERT INTO @ VALUES (1, 11), (1, 12); COMMIT; BEGIN;
	DO $$ DECLARE r record; BEGIN SELECT * INTO r FROM @ WHERE k = 1 ORDER BY v FOR UPDATE; END $$' \
	'SELECT v FROM @ WHERE k = 1 FOR UPDATE SKIP LOCKED'

# Another session's update is not blamed on a function that writes to the table.
sql "CREATE FUNCTION touch(name text) RETURNS int LANGUAGE plpgsql
	AS \$\$BEGIN EXECUTE format('UPDATE %I SET v = 0 WHERE k = 6', name); RETURN 1; END\$\$"
agree 'UPDATE @ SET v = v + 5 WHERE k = 1' \
	"UPDATE @ SET v = v * 2 + 0 * touch('@') WHERE k = 1 RETURNING *"

merge='MERGE INTO @ t USING (VALUES (1), (2), (9)) s (k) ON t.k = s.k AND t.v < 50
	WHEN MATCHED AND t.v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v * 2
	WHEN NOT MATCHED THEN INSERT VALUES (s.k, -1)'

changes_agree() {
	agree 'UPDATE @ SET v = v + 1 WHERE k = 1' "$merge"
	agree 'UPDATE @ SET v = 0 WHERE k = 1' "$merge"
	agree 'UPDATE @ SET v = 99 WHERE k = 1' "$merge"
	agree 'DELETE FROM @ WHERE k = 2' "$merge"
	agree 'UPDATE @ SET v = v + 1 WHERE k = 1' 'UPDATE @ SET k = k + 10, v = v * 2 RETURNING *'
	agree 'UPDATE @ SET v = 200 WHERE k = 2' \
		'UPDATE @ t SET v = v + 1 FROM (VALUES (20), (200)) b (n) WHERE k = 2 AND v <= n RETURNING t.*'
	agree 'UPDATE @ SET v = 1 WHERE k = 2' \
		'WITH w AS (UPDATE @ SET v = v + 1 WHERE k < 4 RETURNING k) DELETE FROM @ WHERE k - 2 IN (TABLE w)'
}

changes_agree

# Triggers fire once, and for the row's latest version.
sql "CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
	AS \$\$BEGIN RAISE NOTICE '% % % %', TG_WHEN, TG_OP, OLD, NEW; RETURN coalesce(NEW, OLD); END\$\$"
for table in twin sharded; do
	sql "CREATE TRIGGER b BEFORE UPDATE OR DELETE ON $table FOR EACH ROW EXECUTE FUNCTION tell();
		CREATE TRIGGER a AFTER UPDATE OR DELETE ON $table FOR EACH ROW EXECUTE FUNCTION tell()"
done
changes_agree
agree 'UPDATE @ SET v = 0 WHERE k = 1' 'DELETE FROM @ WHERE v IN (10, 20)'

sql 'ALTER TABLE twin ADD PRIMARY KEY (k); ALTER TABLE sharded ADD PRIMARY KEY (k)'
upsert='INSERT INTO @ AS t VALUES (1, 5), (7, 5), (8, 5) ON CONFLICT (k) DO UPDATE SET v = t.v + 5'
agree 'INSERT INTO @ VALUES (7, 70)' "$upsert"
agree 'UPDATE @ SET v = 0 WHERE k = 1' "$upsert"
agree 'DELETE FROM @ WHERE k = 1' "$upsert"
agree 'UPDATE @ SET k = 7 WHERE k = 1' "$upsert"
sql 'DROP FUNCTION tell CASCADE'

# One server would follow a row that moves. Here it is an error, as between partitions, and never
# passed over. Key 1 and key 7 are in different shards.
for other in 'UPDATE @ SET v = v + 1' 'DELETE FROM @ WHERE v = 10' 'UPDATE @ SET k = 8 WHERE v = 10' \
	'SELECT FROM @ WHERE v = 10 FOR UPDATE' "$merge"; do
	assert_equal 1 "$(outcome sharded 'UPDATE @ SET k = 7 WHERE k = 1' "$other" | grep -c 40001)"
done
agree 'UPDATE @ SET k = 7 WHERE k = 1' 'UPDATE @ SET v = 0 WHERE k = 1'
agree 'UPDATE @ SET k = 7 WHERE k = 1' 'UPDATE @ SET v = 0 WHERE v = 20'
agree 'UPDATE @ SET k = 7 WHERE k = 1' 'UPDATE @ SET k = 8 WHERE k = 2'
