#!/usr/bin/env bash
# A new coordinator recovers a lost one's tables from its workers alone.
# shellcheck source=test/lib/import.sh
source "$(dirname "$0")/../lib/import.sh"

start_cluster
sql <<'END'
SET citus.shard_count = 4;
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TABLE country (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE CHECK (name <> ''),
	share float8, shout text GENERATED ALWAYS AS (upper(name)) STORED);
CREATE TABLE person (id bigserial PRIMARY KEY, gone int, email text UNIQUE, mood mood DEFAULT 'ok',
	country int REFERENCES country ON UPDATE CASCADE, born date CHECK (born < current_date)) WITH (fillfactor = 70);
ALTER TABLE person DROP gone;
CREATE INDEX ON person (lower(email)) WHERE mood = 'ok';
CREATE TABLE visit (person bigint REFERENCES person DEFERRABLE, day date, PRIMARY KEY (person, day)) PARTITION BY RANGE (day);
CREATE TABLE visit_old PARTITION OF visit FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE visit_new PARTITION OF visit DEFAULT;
CREATE INDEX ON visit (day);
CREATE TABLE lone (k int);
CREATE SCHEMA tenant;
CREATE TABLE tenant.note (id serial PRIMARY KEY, country int REFERENCES country, above int REFERENCES tenant.note);
SELECT create_reference_table('country'), create_distributed_table('person', 'id'), create_distributed_table('visit', 'person'),
	create_distributed_table('lone', 'k', colocate_with => 'none'), citus_schema_distribute('tenant');
INSERT INTO country (name, share) VALUES ('nl', 0.1), (E'a\t"b', 1 / 3.0), (NULL, NULL);
INSERT INTO person (email, country) SELECT g || '@x', 1 + g % 3 FROM generate_series(1, 50) g;
INSERT INTO visit SELECT id, date '2019-12-10' + id::int FROM person;
INSERT INTO tenant.note (country) VALUES (1), (2);
ALTER TABLE country RENAME id TO code;
ALTER TABLE country RENAME TO land;
END
before=$(dump_of coordinator)
sql <<'END'
CREATE SCHEMA rest;
CREATE TABLE rest.here (id int PRIMARY KEY);
CREATE FUNCTION rest.guess() RETURNS int LANGUAGE sql RETURN 4;
CREATE SEQUENCE rest.numbers;
CREATE TABLE rest.bill (k int DEFAULT rest.guess(), code text DEFAULT 'B' || nextval('rest.numbers'), here int REFERENCES rest.here);
SELECT create_distributed_table('rest.bill', 'k', shard_count => 2);
END
tenant_worker=$(sql "SELECT nodeport - $SW_WORKER1_PORT + 1 FROM citus_shards WHERE table_name = 'tenant.note'::regclass")

sql 'CREATE DATABASE heir'
export PGDATABASE=sw
on_heir() {
	PGDATABASE=heir "$@"
}
on_heir sql 'CREATE EXTENSION shardwright'

echo 'It takes the option, and no transaction in doubt.'
assert_contains "takeover 'true'" "$(on_heir add_server 1 2>&1 || true)"
as_login worker1 "BEGIN; PREPARE TRANSACTION 'shardwright_other_1'"
assert_contains 'They are shardwright_other_1' "$(on_heir add_server 1 "takeover 'true'" 2>&1 || true)"
as_login worker1 "ROLLBACK PREPARED 'shardwright_other_1'"
assert_sql 50 'SELECT count(*) FROM person'

echo 'The old coordinator waits for the outcome of a takeover.'
key=$(sql_on worker1 "SELECT min(id) FROM $(parent_on worker1 person)")
open_session heir -d heir
open_session old
send heir "BEGIN; $(server_sql 1 "takeover 'true'")"
assert_contains 'is taken over' "$(answer heir)"
send old "SELECT id FROM person WHERE id = $key"
wait_for_waiters 1 worker1
run heir ROLLBACK
assert_equal "$key" "$(answer old)"

echo 'Its open transaction is ended, and it is turned away from then on.'
run old "BEGIN; DELETE FROM visit WHERE person = $key"
said=$(on_heir add_server 1 "takeover 'true'" 2>&1)
assert_contains 'Lost are local tables' "$said"
assert_contains 'for each of: public, rest' "$said"
send old COMMIT
assert_contains ERROR "$(answer old)"
gone="08004: worker $SW_WORKER_HOST:$SW_WORKER1_PORT no longer belongs to this coordinator"
send old "DELETE FROM visit WHERE person = $key"
assert_contains "$gone" "$(answer old)"
for statement in 'SELECT count(*) FROM person' 'ALTER TABLE lone ADD late int' 'UPDATE land SET share = 0' \
	'BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s; SELECT count(*) FROM person'; do
	assert_error "$gone" "$statement"
done
assert_contains 'no longer belongs' "$(sql "SELECT result FROM run_command_on_workers('SELECT 1')")"

echo 'Its recovery leaves alone even a name like its own.'
gid=$(sql "SELECT format('shardwright_%s_%s_1_1_1', cluster_id, oid) FROM shardwright.cluster, pg_database WHERE datname = 'sw'")
as_login worker1 "BEGIN; PREPARE TRANSACTION '$gid'"
cluster restart coordinator
assert_error "$gone" 'SELECT count(*) FROM person'
as_login worker1 "COMMIT PREPARED '$gid'"

echo 'A table needs all of its workers, and replicas that agree.'
import='IMPORT FOREIGN SCHEMA public FROM SERVER w1 INTO public'
on_heir assert_error 'lacks remainders 1, 3 of modulus 4' "$import"
on_heir add_server 2 "takeover 'true'"
replica=$(sql_on worker2 "SELECT oid::regclass FROM pg_class WHERE relname = 'land'")
sql_on worker2 "UPDATE $replica SET share = 7 WHERE code = 3"
on_heir assert_error 'Its replicas have different rows' "$import"
sql_on worker2 "UPDATE $replica SET share = NULL WHERE code = 3"

echo 'In any order of schemas, the dump is the same as before.'
on_heir sql "CREATE SCHEMA tenant; IMPORT FOREIGN SCHEMA tenant FROM SERVER w$tenant_worker INTO tenant; $import; ${import/w1/w2}"
assert_same "$before" "$(on_heir dump_of coordinator)"
on_heir assert_sql '' 'SELECT * FROM shardwright.verify()'
on_heir assert_sql '51|ok' "INSERT INTO person (email) VALUES ('new') RETURNING id, mood"
on_heir assert_error person_email_key "INSERT INTO person (email) VALUES ('7@x')"
on_heir assert_error note_country_fkey 'INSERT INTO tenant.note (country) VALUES (9)'
on_heir assert_sql schema "CREATE TABLE tenant.more (a int);
	SELECT citus_table_type FROM citus_tables WHERE table_name = 'tenant.more'::regclass"

echo 'What depended on the lost coordinator is named.'
said=$(on_heir sql 'CREATE SCHEMA rest; IMPORT FOREIGN SCHEMA rest FROM SERVER w2 INTO rest' 2>&1)
assert_contains 'cannot recover the default of column k' "$said"
assert_contains 'cannot recover the position of sequence rest.numbers' "$said"
assert_contains 'bill_here_fkey of table rest.bill is not recovered' "$said"
for worker in worker1 worker2; do
	assert_sql 0 "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^shardwright_lost_'" $worker
done

echo 'Removing a worker that has been taken over leaves it to its new coordinator.'
cluster createdb spare
sql 'CREATE DATABASE other'
PGDATABASE=other sql "CREATE EXTENSION shardwright; $(server_sql 1 "takeover 'true'" | sed "s/dbname 'sw'/dbname 'spare'/")"
assert_contains 'left as it is' "$(PGDATABASE=spare sql "SELECT citus_remove_node('$SW_WORKER_HOST', $SW_WORKER1_PORT)" 2>&1)"
PGDATABASE=other assert_sql 1 "SELECT result FROM run_command_on_workers('SELECT count(*) FROM shardwright.membership')"
