#!/usr/bin/env bash
# Shards leave the coordinator's own server, and imported tables the server that they came from.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster --bare -C client_min_messages=warning
open_session mover
sql 'CREATE EXTENSION shardwright; CREATE SCHEMA app; CREATE TABLE t AS SELECT generate_series(1, 100) k'

# while_moving COMMAND SQL: runs the SQL between the command's copy and its switch.
while_moving() {
	stop_at after_catch_up "$1"
	sql "$2"
	set_point after_catch_up off
	assert_equal '' "$(answer mover)"
}

while_moving "SELECT create_distributed_table_concurrently('t', 'k', shard_count => 1)" 'DELETE FROM t WHERE k = 100'
assert_sql "$PGPORT" 'SELECT nodeport FROM citus_shards'
as_login worker1 "CREATE SCHEMA app; CREATE TABLE app.note (k int, body text); INSERT INTO app.note VALUES (1, 'a');
	CREATE TABLE app.post (k int, body text) PARTITION BY HASH (k);
	CREATE TABLE app.post_0 (body text, k int); ALTER TABLE app.post ATTACH PARTITION app.post_0 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	INSERT INTO app.post VALUES (1, '10'), (2, '20'); CREATE VIEW notes AS TABLE app.note"
add_server 1
add_server 2
sql 'CREATE SCHEMA shop; IMPORT FOREIGN SCHEMA app FROM SERVER w1 INTO shop'

echo "a dump in the middle of a move has every row once"
stop_at before_swap "$(move t 1 worker2)"
sql 'UPDATE t SET k = 0 WHERE k = 99'
assert_equal 99 "$(pg_dump --inserts | grep -c 'INSERT INTO public.t ')"
set_point before_swap off
assert_equal '' "$(answer mover)"
assert_sql "99|4851" 'SELECT count(*), sum(k) FROM t'
sql "SELECT citus_remove_node(host, port) FROM shardwright.workers() WHERE port = $PGPORT" >/dev/null

echo "columns in another order, and a view that would go with its table"
while_moving "$(move shop.post 1 worker2)" "UPDATE shop.post SET body = '30' WHERE k = 2"
assert_sql $'1|10\n2|30' 'SELECT * FROM shop.post ORDER BY k'
assert_error 2BP01 "$(move shop.note 1 worker2)"
as_login worker1 'DROP VIEW notes'
while_moving "$(move shop.note 1 worker2)" "INSERT INTO shop.note VALUES (2, 'b')"
assert_sql 2 'SELECT count(*) FROM shop.note' worker2
assert_sql '' "SELECT relname FROM pg_class WHERE relname ~ '^(post|note)'" worker1
assert_tidy worker1 worker2
