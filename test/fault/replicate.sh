#!/usr/bin/env bash
# Replicas under concurrent writers and logical replication, and what guards them.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c wal_level=logical
sql <"$root/test/lib/replicas.sql" >/dev/null
sql >/dev/null <<'END'
CREATE TABLE keyed (id int PRIMARY KEY, n int);
CREATE TABLE churn (id int PRIMARY KEY, n int);
CREATE TABLE bag (n int);
INSERT INTO keyed SELECT i, 0 FROM generate_series(1, 3) i;
INSERT INTO bag SELECT i % 2 FROM generate_series(1, 6) i;
SELECT create_reference_table('keyed'), create_reference_table('churn'), create_reference_table('bag');
END

# On one server no script can fail, and no two writers of "bag" ever wait for each other.
cat >"$scratch/keyed.sql" <<'END'
\set id random(1, 3)
UPDATE keyed SET n = n + 1 WHERE id = :id;
END
cat >"$scratch/bag.sql" <<'END'
\set rows random(1, 3)
\set undo random(0, 3)
BEGIN;
UPDATE bag SET n = 1 - n WHERE ctid = ANY (ARRAY(SELECT ctid FROM bag ORDER BY random() LIMIT :rows FOR UPDATE SKIP LOCKED));
UPDATE bag SET n = 1 - n WHERE ctid = ANY (ARRAY(SELECT ctid FROM bag ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED));
\if :undo
COMMIT;
\else
ROLLBACK;
\endif
END
# A writer meets rows whose commit has not yet reached the replicas.
cat >"$scratch/churn.sql" <<'END'
\set id random(1, 3)
INSERT INTO churn VALUES (:id, 0) ON CONFLICT (id) DO UPDATE SET n = churn.n + 1;
DELETE FROM churn WHERE id = :id;
END
for script in keyed bag churn; do
	assert_contains "processed: 800/800" "$(pgbench -n -c 4 -t 200 --random-seed=1 -f "$scratch/$script.sql")"
	sql "SELECT check_replicas('$script')" >/dev/null
done
assert_sql 800 "SELECT sum(n) FROM keyed"

# An UPDATE stays one, so a row that refers to a replica's does not stand in its way.
sql "SELECT on_replicas('keyed', 'CREATE TABLE %1\$s_user (id int REFERENCES %1\$s); INSERT INTO %1\$s_user VALUES (1)')" >/dev/null
sql "UPDATE keyed SET n = -1"
sql "SELECT check_replicas('keyed')" >/dev/null

trigger=$(sql "SELECT min(tgname::text) FROM pg_trigger WHERE tgrelid = 'keyed'::regclass")
assert_error 2BP01 "DROP TRIGGER $trigger ON keyed"
sql "ALTER TABLE keyed DISABLE TRIGGER $trigger"
assert_sql A "SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgrelid = 'keyed'::regclass"
assert_error 39P01 "SELECT shardwright.capture_change('keyed'::regclass, '(0,1)', NULL)"
dump=$(pg_dump -s -t keyed)
assert_contains "CREATE TABLE" "$dump"
[[ $dump != *TRIGGER* ]] || fail "the dump has our triggers"

# A subscription's first copy and its later changes.
sql "CREATE DATABASE source"
on_source() {
	psql -XqAt -v ON_ERROR_STOP=1 -d source "$@" >/dev/null
}
on_source -c "CREATE TABLE fed (id int PRIMARY KEY, n int)" \
	-c "INSERT INTO fed SELECT i, 0 FROM generate_series(1, 100) i" \
	-c "CREATE PUBLICATION feed FOR TABLE fed" \
	-c "SELECT pg_create_logical_replication_slot('feed', 'pgoutput')"
sql >/dev/null <<END
CREATE TABLE fed (id int PRIMARY KEY, n int);
SELECT create_reference_table('fed');
CREATE SUBSCRIPTION feed
    CONNECTION 'host=$PGHOST port=$PGPORT dbname=source user=$SW_WORKER_USER password=$SW_WORKER_PASSWORD'
    PUBLICATION feed WITH (create_slot = false);
END
wait_for_sql 100 "SELECT count(*) FROM fed"
wait_for_sql "" "SELECT check_replicas('fed')"
on_source -c "TRUNCATE fed; INSERT INTO fed SELECT i, 0 FROM generate_series(1, 50) i" \
	-c "DELETE FROM fed WHERE id > 40" -c "UPDATE fed SET n = 1, id = -id"
wait_for_sql 40 "SELECT sum(n) FROM fed"
wait_for_sql "" "SELECT check_replicas('fed')"
sql "DROP SUBSCRIPTION feed" 2>/dev/null

# A replica that has lost a row stops the change, whichever way the row is looked for.
sql "SELECT on_replicas('fed', 'DELETE FROM %s WHERE id = -1')" >/dev/null
sql "SELECT on_replicas('bag', 'DELETE FROM %s')" >/dev/null
assert_error XX001 "UPDATE fed SET n = 2 WHERE id = -1"
assert_error XX001 "UPDATE fed SET n = 2"
assert_error XX001 "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag)"
assert_error XX001 "DELETE FROM bag"
assert_sql "40|6" "SELECT sum(n), (SELECT count(*) FROM bag) FROM fed"
