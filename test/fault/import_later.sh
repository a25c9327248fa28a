#!/usr/bin/env bash
# What is done after an import costs a server none of its data, and a takeover sees all of it.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster --bare
sql 'CREATE EXTENSION shardwright'
as_login worker1 <<'END'
CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA c; CREATE SCHEMA h; CREATE SCHEMA l;
CREATE TYPE a.pair AS (x int, y text);
CREATE TYPE a.span AS RANGE (subtype = float8, multirange_type_name = a.spans);
CREATE SEQUENCE b.ids;
CREATE TABLE a.t (id int DEFAULT nextval('b.ids'), p a.pair, s a.spans, note text DEFAULT 'shardwright_public.x');
CREATE TABLE b.t (id int DEFAULT nextval('b.ids'));
CREATE TABLE c.t (id int DEFAULT nextval('b.ids'));
CREATE TABLE a.own (pairs a.pair[]);
INSERT INTO a.own VALUES ('{"(1,kept)"}');
CREATE TABLE l.log (day int) PARTITION BY RANGE (day);
CREATE TABLE l.log_0 PARTITION OF l.log FOR VALUES FROM (0) TO (10);
CREATE TABLE l.plain (v int);
INSERT INTO l.log VALUES (1), (2);
INSERT INTO l.plain VALUES (1);
END
for n in 1 2; do
	as_login "worker$n" "CREATE SCHEMA IF NOT EXISTS h;
		CREATE TABLE h.u (k int, n int GENERATED ALWAYS AS IDENTITY (MINVALUE ${n}00 MAXVALUE ${n}99)) PARTITION BY HASH (k);
		CREATE TABLE h.u_$n PARTITION OF h.u FOR VALUES WITH (MODULUS 2, REMAINDER $((n - 1)));
		INSERT INTO h.u VALUES ($((n + 1)))"
	add_server $n
done

echo 'Tables go on sharing a sequence, and one that servers divided covers all of their ranges.'
sql 'CREATE SCHEMA a; CREATE SCHEMA bee; CREATE SCHEMA c; CREATE SCHEMA h; CREATE SCHEMA l;
	IMPORT FOREIGN SCHEMA a EXCEPT (own) FROM SERVER w1 INTO a;
	IMPORT FOREIGN SCHEMA b FROM SERVER w1 INTO bee; IMPORT FOREIGN SCHEMA c FROM SERVER w1 INTO c;
	IMPORT FOREIGN SCHEMA h FROM SERVER w1 INTO h; IMPORT FOREIGN SCHEMA h FROM SERVER w2 INTO h'
assert_sql $'1|shardwright_public.x\n2\n3\n4' "INSERT INTO a.t DEFAULT VALUES RETURNING id, note;
	INSERT INTO bee.t DEFAULT VALUES RETURNING id; INSERT INTO c.t DEFAULT VALUES RETURNING id; SELECT nextval('b.ids')"
assert_sql 201 'INSERT INTO h.u VALUES (9) RETURNING n'

echo 'A shard cannot have more constraints than its table.'
as_login worker1 'CREATE TABLE h.v (k int UNIQUE) PARTITION BY HASH (k);
	CREATE TABLE h.v_0 PARTITION OF h.v FOR VALUES WITH (MODULUS 1, REMAINDER 0); ALTER TABLE h.v_0 ALTER k SET NOT NULL'
assert_error 'has NOT NULL on column k that' 'IMPORT FOREIGN SCHEMA h FROM SERVER w1 INTO h'
as_login worker1 'ALTER TABLE h.v_0 ALTER k DROP NOT NULL; CREATE TABLE h.kid (k int REFERENCES h.v_0 (k))'
assert_error 'has a foreign key from h.kid that' 'IMPORT FOREIGN SCHEMA h FROM SERVER w1 INTO h'

echo "A server's own table keeps the fields of a type that it shares."
assert_error 'which table a.own on server "w1" uses' 'ALTER TYPE a.pair DROP ATTRIBUTE y'
assert_sql kept 'SELECT (pairs[1]).y FROM a.own' worker1
sql 'IMPORT FOREIGN SCHEMA a FROM SERVER w1 INTO a; ALTER TYPE a.pair DROP ATTRIBUTE y'

echo 'A cascade leaves later partitions on the server, and tables that DDL has rewritten.'
sql 'IMPORT FOREIGN SCHEMA l FROM SERVER w1 INTO l;
	CREATE TABLE l.log_1 PARTITION OF l.log DEFAULT PARTITION BY LIST (day);
	CREATE TABLE l.log_2 PARTITION OF l.log_1 DEFAULT;
	UPDATE l.log SET day = 12 WHERE day = 2;
	ALTER TABLE l.plain ADD n serial;
	DROP SCHEMA l CASCADE'
rows='SELECT sum(day), (SELECT n FROM l.plain) FROM l.log'
assert_sql '13|1' "$rows" worker1
assert_sql '13|1' "CREATE SCHEMA l; IMPORT FOREIGN SCHEMA l FROM SERVER w1 INTO l; $rows"
sql 'ALTER TABLE l.log ADD n serial; DROP SCHEMA l CASCADE'
assert_sql '13|1' "$rows" worker1
sql 'DROP TABLE a.t, a.own, bee.t, c.t, h.u; DROP SCHEMA a, b, bee, c, h CASCADE'

echo 'An imported table makes way for one that arrives online or is renamed, or takes its own name when it moves.'
sql "CREATE SCHEMA m; CREATE SCHEMA far; CREATE SCHEMA farther; SET citus.shard_count = 1;
	CREATE TABLE m.keyed AS SELECT 1 k; CREATE TABLE m.single AS SELECT 2 k; CREATE TABLE m.near AS SELECT 3 k;
	CREATE TABLE m.hashed AS SELECT 4 k;
	SELECT citus_set_node_property('$SW_WORKER_HOST', $SW_WORKER2_PORT, 'shouldhaveshards', false);
	SELECT create_distributed_table('m.keyed', 'k'), create_distributed_table('m.single', NULL),
		create_distributed_table('m.hashed', 'k', colocate_with => 'none');
	SELECT citus_set_node_property('$SW_WORKER_HOST', $SW_WORKER2_PORT, 'shouldhaveshards', true)" >/dev/null
as_login worker2 'CREATE TABLE m.keyed AS SELECT 10 k; CREATE TABLE m.single AS SELECT 20 k; CREATE TABLE m.near AS SELECT 30 k;
	CREATE TABLE m.hashed (k int) PARTITION BY HASH (k);
	CREATE TABLE m.hashed_0 PARTITION OF m.hashed FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO m.hashed VALUES (40);
	CREATE SCHEMA IF NOT EXISTS far; CREATE TABLE far.keyed AS SELECT 50 k; CREATE TABLE m.later AS SELECT 60 k'
sql 'IMPORT FOREIGN SCHEMA far FROM SERVER w2 INTO farther; IMPORT FOREIGN SCHEMA m FROM SERVER w2 INTO far'
sql "$(move m.keyed 1 worker2)"
sql "$(move m.single 1 worker2)"
sql "$(move far.hashed 1 worker1)"
sql "SELECT create_distributed_table_concurrently('m.near', 'k', shard_count => 2)"
sql 'ALTER TABLE m.keyed RENAME TO later'
assert_sql '1|2|3|4|10|20|30|40|50|60' 'SELECT * FROM m.later a, m.single b, m.near c, m.hashed d,
	far.keyed e, far.single f, far.near g, far.hashed h, farther.keyed i, far.later j'
assert_tidy worker1 worker2
sql 'DROP TABLE far.keyed, far.single, far.near, far.hashed, far.later, farther.keyed; DROP SCHEMA m, far, farther CASCADE'

echo 'A takeover finds types, labels, collations, functions and sequences as they are now.'
sql <<'END'
SET citus.shard_count = 2;
CREATE SCHEMA app; CREATE SCHEMA lib; CREATE SCHEMA tenant;
CREATE TYPE lib.mood AS ENUM ('x', 'y');
CREATE COLLATION app.bytes (locale = 'C');
CREATE FUNCTION app.guess() RETURNS int LANGUAGE sql RETURN 4;
CREATE SEQUENCE app.free;
CREATE TABLE app.by_label (k int, m lib.mood DEFAULT 'x' CHECK (m <> 'y'));
CREATE TABLE app.by_collation (k int, t text CHECK (t COLLATE app.bytes > 'a'));
CREATE TABLE app.by_function (k int DEFAULT app.guess());
CREATE TABLE app.by_sequence (k int DEFAULT nextval('app.free'));
CREATE TABLE app.by_identity (k int GENERATED ALWAYS AS IDENTITY);
SELECT create_distributed_table(oid, 'k') FROM pg_class WHERE relname ~ '^by_' AND relkind = 'r';
CREATE TABLE tenant.t (k int);
SELECT citus_schema_distribute('tenant');
ALTER TYPE lib.mood RENAME TO feeling;
ALTER SCHEMA lib RENAME TO types;
ALTER COLLATION app.bytes RENAME TO octets;
ALTER FUNCTION app.guess SET SCHEMA public;
ALTER SEQUENCE app.free RENAME TO loose;
ALTER SEQUENCE app.loose INCREMENT 5;
ALTER TABLE app.by_identity_k_seq RENAME TO numbers;
ALTER TYPE types.feeling RENAME VALUE 'y' TO 'z';
ALTER TYPE types.feeling RENAME VALUE 'x' TO 'y';
END
before=$(dump_of coordinator)
sql 'CREATE SCHEMA east; IMPORT FOREIGN SCHEMA l FROM SERVER w1 INTO east'
sql 'CREATE DATABASE heir'
export PGDATABASE=heir
sql 'CREATE EXTENSION shardwright; CREATE SCHEMA app; CREATE SCHEMA tenant;
	CREATE FUNCTION guess() RETURNS int LANGUAGE sql RETURN 4'
add_server 1 "takeover 'true'"
add_server 2 "takeover 'true'"

# An import that finds nothing must leave the distributed schema as it is.
for server in w1 w2 w1; do
	sql "IMPORT FOREIGN SCHEMA app FROM SERVER $server INTO app; IMPORT FOREIGN SCHEMA tenant FROM SERVER $server INTO tenant"
done
assert_same "$before" "$(dump_of coordinator)"
assert_sql '' 'SELECT * FROM shardwright.verify()'

echo 'An imported table is one still, in its own schema on the server.'
assert_sql 1 'CREATE SCHEMA east; IMPORT FOREIGN SCHEMA east FROM SERVER w1 INTO east; SELECT v FROM east.plain'
sql 'DROP SCHEMA east CASCADE'
PGDATABASE=sw assert_sql '13|1' "$rows" worker1
