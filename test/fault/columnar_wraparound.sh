#!/usr/bin/env bash
# A columnar table while transaction ids go all the way round, and come back to those that it held.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -w 0 --bare -c autovacuum=off -c autovacuum_naptime=1
data=$SW_CLUSTER/coordinator
sql <<'SQL'
ALTER DATABASE template0 ALLOW_CONNECTIONS true;
CREATE EXTENSION shardwright_columnar;
CREATE TABLE twin (k serial PRIMARY KEY, v int);
CREATE TABLE t (k serial PRIMARY KEY, v int) USING columnar;

-- Leaves segments, loose rows, locks and removals, of transactions that commit and that abort.
CREATE PROCEDURE churn(rounds int) LANGUAGE plpgsql AS $$
DECLARE
	name text;
BEGIN
	FOR i IN 1..rounds LOOP
		FOREACH name IN ARRAY '{t,twin}'::text[] LOOP
			EXECUTE format('INSERT INTO %1$s (v) SELECT generate_series(1, $1 %% 4 * 30);
				UPDATE %1$s SET v = v + 1 WHERE k %% 101 = $1;
				DELETE FROM %1$s WHERE k %% 103 = $1;
				SELECT FROM %1$s WHERE k %% 107 = $1 FOR SHARE', name) USING i;
		END LOOP;
		IF i % 3 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
	END LOOP;
END $$;
CALL churn(30);
SQL
first_xid=$(sql 'SELECT min(xmin::text::bigint) FROM t')

check_twins() {
	assert_sql 't|t' "SET enable_hashjoin = off; SET enable_mergejoin = off;
		SELECT ARRAY(SELECT (k, v)::text FROM t ORDER BY k + 0) = ARRAY(SELECT (k, v)::text FROM twin ORDER BY k),
			count(*) = (SELECT count(*) FROM t) FROM twin JOIN t USING (k, v)"
}

# jump XID OLDEST
jump() {
	cluster stop coordinator
	as_owner_of "$data" pg_resetwal -x "$1" -u "$2" "$data" >/dev/null
	as_owner_of "$data" truncate -s 256K "pg_xact/$(printf %04X $(($1 / 1048576)))"
	cluster start coordinator
	check_twins
}

echo "autovacuum freezes the table, though it is turned off"
jump 1500000000 "$(sql 'SELECT min(datfrozenxid::text::bigint) FROM pg_database')"
wait_for_sql t "SELECT age(relfrozenxid) < 1000 FROM pg_class WHERE relname = 't'"
assert_sql 2 'SELECT DISTINCT xmin::text FROM t'

# Each VACUUM also drops the status of the transactions before it.
for xids in '3000000000 1500000000' '4294967280 3000000000'; do
	sql 'CALL churn(10)'
	vacuumdb -aq --freeze -U postgres
	jump "${xids% *}" "${xids#* }"
done

echo "rows from both sides of the wrap, unfrozen"
vacuumdb -aq --freeze -U postgres
open_session old
run old "BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN PERFORM FROM t; END'"
before=$(sql 'SELECT count(*), sum(v) FROM twin')
sql 'CALL churn(40)'
assert_sql t "SELECT pg_current_xact_id() > '4294967296'"
sql 'VACUUM t'
check_twins
send old 'SELECT count(*), sum(v) FROM t; COMMIT'
assert_equal "$before" "$(answer old)"
close_session old

echo "the ids that first wrote the table are used again"
sql "DO 'BEGIN WHILE pg_current_xact_id()::text::bigint % 4294967296 < $first_xid + 40 LOOP ROLLBACK; END LOOP; END'"
check_twins
sql 'CALL churn(10)'
sql 'VACUUM FULL t'
check_twins
