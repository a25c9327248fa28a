#!/usr/bin/env bash
# A server's plain tables become the coordinator's, and it keeps them whatever goes wrong.
# shellcheck source=test/lib/import.sh
source "$(dirname "$0")/../lib/import.sh"

start_cluster --bare
sql 'CREATE EXTENSION shardwright'

shop() {
	cat <<'END'
CREATE SCHEMA shop;
CREATE TYPE shop.mood AS ENUM ('sad', 'it''s ok');
CREATE DOMAIN shop.price AS numeric(8, 2) DEFAULT 1 CHECK (VALUE >= 0);
CREATE TYPE shop.address AS (street text COLLATE "C", moods shop.mood[]);
CREATE TYPE shop.span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE SEQUENCE shop.down INCREMENT -2;
CREATE TABLE shop.customers (
	id serial PRIMARY KEY, gone int, email text COLLATE "C" NOT NULL UNIQUE, home shop.address, height shop.span,
	mood shop.mood DEFAULT 'sad', since date DEFAULT '2020-02-01' CHECK (since <= current_date)
) WITH (fillfactor = 80);
ALTER TABLE shop.customers DROP COLUMN gone, ALTER email SET STATISTICS 500, ALTER mood SET (n_distinct = 2),
	REPLICA IDENTITY USING INDEX customers_email_key, CLUSTER ON customers_pkey;
CREATE TABLE shop.orders (
	id bigint GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY,
	customer int NOT NULL REFERENCES shop.customers ON DELETE CASCADE,
	total shop.price, doubled numeric GENERATED ALWAYS AS (total * 2) STORED,
	rank bigint DEFAULT nextval('shop.down') UNIQUE DEFERRABLE
);
CREATE INDEX big_orders ON shop.orders (abs(total) DESC) INCLUDE (id) WHERE total > 100;
CREATE TABLE shop."odd ""name'; --" ("a b" serial, "x.y" text DEFAULT E'a\\b''; --');
CREATE TABLE shop.log (at date, customer int REFERENCES shop.customers, n serial CHECK (n > 0), PRIMARY KEY (at, n))
	PARTITION BY RANGE (at);
CREATE TABLE shop.log_old PARTITION OF shop.log FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
CREATE TABLE shop.log_new PARTITION OF shop.log DEFAULT;
CREATE INDEX log_customer ON shop.log (customer);
ALTER TABLE shop.log ALTER at SET STATISTICS 0, REPLICA IDENTITY USING INDEX log_pkey;
ALTER TABLE shop.log_old REPLICA IDENTITY FULL;
ALTER TABLE shop.orders REPLICA IDENTITY NOTHING;
ALTER INDEX shop.big_orders ALTER 1 SET STATISTICS 50;
INSERT INTO shop.customers (email) SELECT g || '@x' FROM generate_series(1, 5) g;
INSERT INTO shop.orders (customer, total) SELECT 1 + g % 4, g FROM generate_series(1, 20) g;
INSERT INTO shop."odd ""name'; --" DEFAULT VALUES;
INSERT INTO shop.log VALUES ('2020-01-01', 1), ('2022-01-01', 1);
END
}
shop | as_login worker1
shop | as_login worker2
add_server 1

before=$(dump_of worker1 -n shop)
files="SELECT string_agg(relfilenode::text, ' ' ORDER BY oid) FROM pg_class
	WHERE relnamespace = 'shop'::regnamespace AND relkind = 'r'"
files_before=$(sql_on worker1 "$files")
import='IMPORT FOREIGN SCHEMA shop FROM SERVER w1 INTO shop'
sql 'CREATE SCHEMA shop'

echo 'A rollback, and a crash before the decision, leave the server as it was.'
sql "BEGIN; $import; INSERT INTO shop.customers (email) VALUES ('lost'); ROLLBACK"
open_session importer
run importer "BEGIN; $import"
cluster crash coordinator
close_session importer
cluster start coordinator
assert_same "$before" "$(dump_of worker1 -n shop)"

echo 'The coordinator dumps what the server did, and no row has been copied.'
sql "$import"
assert_same "$before" "$(dump_of coordinator -n shop --no-security-labels)"
assert_sql "$files_before" "$files" worker1
assert_sql '' 'SELECT * FROM shardwright.verify()'
assert_contains 'part of the cluster already' "$(sql "$import" 2>&1)"

echo 'A cascade gives the server its tables back.'
assert_contains 'stays on its server' "$(sql 'DROP SCHEMA shop CASCADE' 2>&1)"
assert_same "$before" "$(dump_of worker1 -n shop)"
sql "CREATE SCHEMA shop; $import"

echo 'A second database, with the same names and types, goes beside the first.'
add_server 2
as_login worker2 "CREATE TABLE shop.receipts (code text DEFAULT 'R' || nextval('shop.orders_id_seq'));"
as_login worker2 "INSERT INTO shop.customers VALUES (500, 'beyond the sequence')"
sql 'CREATE SCHEMA east'
assert_contains 'stays on server "w2"' \
	"$(sql 'IMPORT FOREIGN SCHEMA shop LIMIT TO (orders, receipts) FROM SERVER w2 INTO east' 2>&1)"
assert_error 23503 'INSERT INTO east.orders (customer) VALUES (99)'
assert_error 'has foreign key "orders_customer_fkey" on its server' "SELECT undistribute_table('east.orders')"
sql 'IMPORT FOREIGN SCHEMA shop EXCEPT (log) FROM SERVER w2 INTO east'
assert_sql '|orders_customer_fkey' "SELECT to_regclass('east.log'), conname FROM pg_constraint
	WHERE confrelid = 'east.customers'::regclass"
assert_sql '501|sad' "INSERT INTO east.customers (email) VALUES ('new') RETURNING id, mood"
assert_sql '30|-41|2.00' 'INSERT INTO shop.orders (customer) VALUES (5) RETURNING id, rank, doubled'
assert_sql 5 'SELECT count(*) FROM shop.customers JOIN east.customers USING (email, mood)'
assert_error 'orders_customer_fkey' 'INSERT INTO shop.orders (customer) VALUES (99)'
assert_error 'customers_since_check' "UPDATE shop.customers SET since = '3000-01-01'"
assert_error 'orders_rank_key' 'UPDATE shop.orders SET rank = 1'
sql 'UPDATE shop.orders SET rank = rank - 2'
assert_sql 15 'DELETE FROM east.customers WHERE id = 2; SELECT count(*) FROM east.orders'
assert_error 'cannot drop a column of imported table' 'DROP SCHEMA shop CASCADE'

echo 'The server issues no number of its own, and keeps the other defaults until they change.'
assert_error 23502 "INSERT INTO shop.customers (email) VALUES ('direct')" worker1
assert_sql sad "INSERT INTO shop.customers (id, email) VALUES (70, 'direct') RETURNING mood" worker1
assert_sql '' "ALTER TABLE shop.customers ALTER mood DROP DEFAULT;
	INSERT INTO shop.customers (id, email) VALUES (71, 'bare') RETURNING mood"

echo 'A partition that a cascade leaves on the server is no longer part of its parent.'
sql 'CREATE SCHEMA attic; ALTER TABLE shop.log_new SET SCHEMA attic; DROP SCHEMA attic CASCADE'
assert_sql 1 'SELECT count(*) FROM shop.log'
assert_sql 1 'SELECT count(*) FROM attic.log_new' worker1

echo 'DDL and conversions work as on any table.'
as_login worker2 'DROP TABLE shop.log'
sql <<'END'
ALTER TABLE shop.customers DROP CONSTRAINT customers_since_check;
UPDATE shop.customers SET since = '3000-01-01';
ALTER TYPE shop.mood ADD VALUE 'glad';
DROP INDEX shop.log_customer;
ALTER TABLE shop.log DROP CONSTRAINT log_n_check;
INSERT INTO shop.log VALUES ('2020-01-01', 1, -1);
ALTER TABLE east.orders ADD note text DEFAULT 'n', ALTER id TYPE int;
ALTER TABLE east.orders RENAME TO sales;
CREATE INDEX ON east.sales (note);
ALTER SCHEMA east RENAME TO west;
ALTER SCHEMA shop RENAME TO store;
SELECT alter_distributed_table('store.log', 'n', 2);
SELECT alter_distributed_table('west.sales', 'customer', 4);
SELECT alter_distributed_table('store.customers', 'id', 2);
SELECT undistribute_table('store.orders');
END
assert_sql '15|6|21|2' 'SELECT (SELECT count(*) FROM west.sales), (SELECT count(*) FROM west.customers),
	(SELECT count(*) FROM store.orders), (SELECT count(*) FROM store.log)'
assert_sql '' 'SELECT * FROM shardwright.verify()'

echo 'What depends on a table there is never dropped with it.'
as_login worker1 'CREATE VIEW store.emails AS SELECT email FROM store.customers'
assert_error 2BP01 'DROP TABLE store.customers CASCADE'
as_login worker1 'DROP VIEW store.emails'
sql 'DROP TABLE store.customers CASCADE'
assert_sql '' "SELECT to_regclass('store.customers')" worker1

echo 'A table moves to a worker that has another of its old name.'
sql 'CREATE SCHEMA north; DROP TABLE store."odd ""name'\''; --"'
as_login worker1 'CREATE EXTENSION btree_gist;
	CREATE TABLE public.item (id serial PRIMARY KEY, EXCLUDE USING gist (id WITH =)); INSERT INTO public.item DEFAULT VALUES'
sql_on worker2 'CREATE TABLE public.item (theirs text)'
sql 'IMPORT FOREIGN SCHEMA public FROM SERVER w1 INTO north'
sql "SELECT citus_move_shard_placement(shardid, nodename, nodeport, nodename, $SW_WORKER2_PORT)
	FROM citus_shards WHERE table_name = 'north.item'::regclass"
assert_sql $'2\n2' 'INSERT INTO north.item DEFAULT VALUES RETURNING id; SELECT count(*) FROM north.item'
assert_sql 0 'SELECT count(theirs) FROM public.item' worker2

echo 'What cannot come along is named, and nothing changes.'
sql "CREATE SCHEMA odd; CREATE ROLE mallory; GRANT ALL ON SCHEMA odd TO mallory;
	CREATE TYPE odd.size AS ENUM ('s');
	CREATE FUNCTION odd.hers(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE ''ran''; END';
	CREATE FUNCTION odd.apart(int, int) RETURNS float8 IMMUTABLE LANGUAGE sql AS 'SELECT 1';
	ALTER FUNCTION odd.hers OWNER TO mallory; ALTER FUNCTION odd.apart OWNER TO mallory"
as_login worker1 <<'END'
CREATE SCHEMA odd;
CREATE FUNCTION odd.touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION odd.mine() RETURNS int LANGUAGE sql RETURN 1;
CREATE FUNCTION odd.hers(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE ''ran''; END';
CREATE FUNCTION odd.apart(int, int) RETURNS float8 IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE TYPE odd.size AS ENUM ('s', 'm');
CREATE DOMAIN odd.nosy AS text CHECK (query_to_xml(VALUE, true, true, '') IS NOT NULL);
CREATE TABLE odd.triggered (a int);
CREATE TRIGGER touch BEFORE INSERT ON odd.triggered FOR EACH ROW EXECUTE FUNCTION odd.touch();
CREATE TABLE odd.guarded (a int);
ALTER TABLE odd.guarded ENABLE ROW LEVEL SECURITY;
CREATE TABLE odd.heir () INHERITS (odd.guarded);
CREATE TABLE odd.coded (a int DEFAULT odd.mine());
CREATE TABLE odd.sized (a odd.size);
CREATE TABLE odd.reads (a text DEFAULT pg_read_file('PG_VERSION'));
CREATE TABLE odd.sets (a text CHECK (set_config('role', a, false) <> ''));
CREATE TABLE odd.dumps (a xml DEFAULT table_to_xml('pg_authid', true, true, ''));
CREATE TABLE odd.queries (a odd.nosy);
CREATE TABLE odd.lures (a int DEFAULT odd.hers(1));
CREATE TYPE odd.gap AS RANGE (subtype = int, subtype_diff = odd.apart);
CREATE TABLE odd.measures (a odd.gap);
RESET ROLE;
SET ROLE NONE;
CREATE TABLE odd.theirs (a int);
END
while read -r table expected; do
	assert_error "$expected" "IMPORT FOREIGN SCHEMA odd LIMIT TO ($table) FROM SERVER w1 INTO odd"
done <<'END'
triggered has trigger touch
guarded inheritance
heir inheritance
theirs does not belong to the login
coded need function odd.mine()
sized type odd.size differs between server "w1" and the coordinator
reads cannot call pg_read_file
sets cannot call set_config
dumps cannot call table_to_xml
queries cannot call query_to_xml
lures cannot call odd.hers
measures cannot call odd.apart
END
assert_error 'cannot call odd.hers' "SELECT shardwright_import.define(
	'CREATE TABLE odd.t (a int GENERATED ALWAYS AS (odd.hers(1)) STORED)')"
for text in 'CREATE TABLE odd.t (a int); DROP ROLE mallory' 'CREATE TABLE odd.t (LIKE pg_authid)' \
	'ALTER TABLE store.orders ALTER total SET DEFAULT 1, OWNER TO mallory'; do
	assert_error 'more than the definition' "SELECT shardwright_import.define('$text')"
done
assert_sql 0 "SELECT count(*) FROM pg_class WHERE relnamespace = 'odd'::regnamespace"
assert_error 42501 'SET ROLE mallory; IMPORT FOREIGN SCHEMA odd FROM SERVER w1 INTO odd'
assert_error 42501 "SET ROLE mallory; SELECT shardwright_import.tell_worker(1, 'SELECT 1')"
assert_error HV00Q 'IMPORT FOREIGN SCHEMA nowhere FROM SERVER w1 INTO odd'
assert_error HV00D "IMPORT FOREIGN SCHEMA odd FROM SERVER w1 INTO odd OPTIONS (a 'b')"
assert_error 0A000 'BEGIN ISOLATION LEVEL REPEATABLE READ; IMPORT FOREIGN SCHEMA odd FROM SERVER w1 INTO odd'
