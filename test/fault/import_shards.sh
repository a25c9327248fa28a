#!/usr/bin/env bash
# Hash partitions that were laid out by hand become a distributed table, server by server.
# shellcheck source=test/lib/import.sh
source "$(dirname "$0")/../lib/import.sh"

start_cluster --bare
sql 'CREATE EXTENSION shardwright; CREATE SCHEMA app'

# lay_out WORKER REMAINDER...: users 1 to 100, and three posts of each.
lay_out() {
	local remainder
	{
		echo "CREATE SCHEMA app;
			CREATE TYPE app.plan AS ENUM ('free', 'paid');
			CREATE TABLE app.users (id serial PRIMARY KEY, name text CHECK (name <> ''), plan app.plan DEFAULT 'free')
				PARTITION BY HASH (id);
			CREATE TABLE app.posts (author int REFERENCES app.users ON DELETE CASCADE, n int NOT NULL, body text)
				PARTITION BY HASH (author);
			CREATE INDEX users_name ON app.users (name);"
		for remainder in "${@:2}"; do
			echo "CREATE TABLE app.users_$remainder PARTITION OF app.users FOR VALUES WITH (MODULUS 4, REMAINDER $remainder);
				CREATE TABLE app.posts_$remainder (body text, n int NOT NULL, author int);
				ALTER TABLE app.posts ATTACH PARTITION app.posts_$remainder FOR VALUES WITH (MODULUS 4, REMAINDER $remainder);
				INSERT INTO app.users SELECT g, 'u' || g FROM generate_series(1, 100) g
					WHERE satisfies_hash_partition('app.users'::regclass, 4, $remainder, g);"
		done
		echo "INSERT INTO app.posts SELECT id, n, 'text' FROM app.users, generate_series(1, 3) n;"
	} | as_login "$1"
}
lay_out worker1 0 3
lay_out worker2 1 2
add_server 1
first=$(dump_of worker1 -n app)
second=$(dump_of worker2 -n app)
files="SELECT string_agg(relfilenode::text, ' ' ORDER BY oid) FROM pg_class WHERE relname ~ '^(users|posts)' AND relfilenode > 0"
files_before=$(sql_on worker2 "$files")

echo 'Until it is whole, the table names what it lacks, and its server is untouched.'
sql 'IMPORT FOREIGN SCHEMA app FROM SERVER w1 INTO app'
for statement in 'TABLE app.users' 'INSERT INTO app.users VALUES (1)' 'DELETE FROM app.users' 'TRUNCATE app.users' \
	'COPY app.users TO STDOUT' 'ALTER TABLE app.users ADD x int' "SELECT create_distributed_table('app.users', 'id')"; do
	assert_error 'table "users" lacks remainders 1, 2 of modulus 4' "$statement"
done
assert_contains 'lacks remainders 1, 2' "$(pg_dump 2>&1 || true)"
sql 'VACUUM ANALYZE'
sql 'DROP TABLE app.posts'
assert_same "$first" "$(dump_of worker1 -n app)"
sql 'IMPORT FOREIGN SCHEMA app FROM SERVER w1 INTO app; CREATE VIEW app.names AS SELECT name FROM app.users'

echo 'A mismatch is named, and changes nothing.'
add_server 2
import='IMPORT FOREIGN SCHEMA app FROM SERVER w2 INTO app'
while IFS='|' read -r change expected undo; do
	as_login worker2 "$change"
	assert_error "$expected" "$import"
	as_login worker2 "$undo"
done <<'END'
ALTER TABLE app.users ADD x int|Only server "w2" has column 4 x integer|ALTER TABLE app.users DROP x
ALTER TABLE app.posts ALTER n SET DEFAULT 1|has column 2 n integer NOT NULL DEFAULT 1|ALTER TABLE app.posts ALTER n DROP DEFAULT
ALTER INDEX app.users_name RENAME TO i|Only server "w2" has index i|ALTER INDEX app.i RENAME TO users_name
CREATE INDEX i ON app.users_1 (plan)|has index i that its parent lacks|DROP INDEX app.i
CREATE TABLE app.t PARTITION OF app.users FOR VALUES WITH (MODULUS 4, REMAINDER 3)|Both hold remainder 3|ALTER TABLE app.users DETACH PARTITION app.t; DROP TABLE app.t
CREATE TABLE app.t PARTITION OF app.users FOR VALUES WITH (MODULUS 8, REMAINDER 3)|cannot be shards|ALTER TABLE app.users DETACH PARTITION app.t; DROP TABLE app.t
ALTER TYPE app.plan RENAME VALUE 'paid' TO 'gold'|type app.plan differs|ALTER TYPE app.plan RENAME VALUE 'gold' TO 'paid'
END
assert_same "$first" "$(dump_of worker1 -n app)"
assert_same "$second" "$(dump_of worker2 -n app)"

echo 'With the last remainder it is a distributed table like any other.'
sql "$import"
assert_sql "$files_before" "$files" worker2
assert_sql '' 'SELECT * FROM shardwright.verify()'
assert_sql '2|1|4' 'SELECT count(*), count(DISTINCT colocation_id), min(shard_count) FROM citus_tables'
assert_sql 100 'SELECT count(*) FROM app.names'
assert_sql 100 "SELECT count(*) FROM generate_series(1, 100) g WHERE EXISTS (SELECT FROM app.users WHERE id = g OFFSET 0)"
assert_sql '(7,1,text)' 'SELECT p FROM app.posts p WHERE author = 7 AND n = 1'

echo 'A cascade gives the servers their partitions back.'
sql 'DROP SCHEMA app CASCADE'
assert_same "$(grep -v setval <<<"$first")" "$(dump_of worker1 -n app | grep -v setval)"
sql "CREATE SCHEMA app; $import; ${import/w2/w1}"

assert_sql '101|free' "INSERT INTO app.users (name) VALUES ('new') RETURNING id, plan"
assert_error '"users_pkey"' "INSERT INTO app.users VALUES (7, 'again')"
assert_error '"posts_author_fkey"' 'INSERT INTO app.posts VALUES (500, 1)'
sql <<'END'
INSERT INTO app.users VALUES (7, 'again') ON CONFLICT ON CONSTRAINT users_pkey DO UPDATE SET name = excluded.name;
COPY app.posts FROM STDIN;
101	1	copied
\.
UPDATE app.posts SET author = 101 WHERE author = 8;
DELETE FROM app.users WHERE id = 9;
DROP INDEX app.users_name;
ALTER TABLE app.posts ADD PRIMARY KEY (author, n, body);
ALTER TABLE app.users RENAME TO people;
SELECT alter_distributed_table('app.posts', shard_count => 3, cascade_to_colocated => true);
END
assert_sql '298|4|3' "SELECT count(*), count(*) FILTER (WHERE name = 'new'), count(*) FILTER (WHERE name = 'again')
	FROM app.posts JOIN app.people ON id = author"
assert_sql '' 'SELECT * FROM shardwright.verify()'
