-- Converting a table changes nothing about it but where its rows are.
CREATE TABLE orders (
    gone text,
    tenant int,
    id bigint GENERATED ALWAYS AS IDENTITY,
    ticket serial,
    price numeric(8, 2) NOT NULL DEFAULT 1 CHECK (price >= 0),
    doubled numeric GENERATED ALWAYS AS (price * 2) STORED,
    note text COLLATE "C",
    UNIQUE (tenant, id)
) WITH (fillfactor = 80);
ALTER TABLE orders DROP COLUMN gone;
INSERT INTO orders (tenant, price, note)
SELECT nullif(g % 20, 0), g, repeat(md5(g::text), g % 3 * 200) FROM generate_series(1, 300) g;
ALTER TABLE orders ADD COLUMN later int DEFAULT 7;
ALTER TABLE orders ADD CONSTRAINT cheap CHECK (price < 100) NOT VALID;
CREATE INDEX orders_by_note ON orders (left(note, 4) DESC) INCLUDE (price) WHERE price > 10;
ALTER TABLE orders ADD CONSTRAINT orders_later_not_null CHECK (later IS NOT NULL);
ALTER TABLE orders ALTER later SET NOT NULL, CLUSTER ON orders_tenant_id_key;
CREATE VIEW totals AS SELECT tenant, sum(doubled) FROM orders GROUP BY 1;
PREPARE of_tenant(int) AS SELECT count(*), sum(id), sum(later) FROM orders WHERE tenant = $1;
EXECUTE of_tenant(3);
BEGIN;
SELECT create_distributed_table('orders', 'tenant'); -- @dist
ROLLBACK;
SELECT count(*), count(tenant), sum(length(note)) FROM orders;
BEGIN;
SAVEPOINT before;
SELECT create_distributed_table('orders', 'tenant', shard_count => 3); -- @dist
ROLLBACK TO before;
INSERT INTO orders (tenant) VALUES (3);
SELECT create_distributed_table('orders', 'tenant', shard_count => 5); -- @dist
COMMIT;
SELECT count(*), count(tenant), sum(length(note)) FROM orders;
EXECUTE of_tenant(3);
SELECT * FROM totals ORDER BY 1;
INSERT INTO orders (tenant) VALUES (NULL), (4) RETURNING *;
INSERT INTO orders (tenant, price) VALUES (4, 500);
INSERT INTO orders (tenant, id) OVERRIDING SYSTEM VALUE VALUES (1, 1);
SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid = 'orders'::regclass ORDER BY 1;
TRUNCATE ONLY orders RESTART IDENTITY;
INSERT INTO orders (tenant) VALUES (1) RETURNING id, ticket;
BEGIN;
TRUNCATE orders;
ROLLBACK;
VACUUM;
CLUSTER;
ANALYZE;
VACUUM ANALYZE orders;
SELECT count(*) FROM orders;

-- Odd names stay names.
CREATE SCHEMA "odd ""schema'";
CREATE TABLE "odd ""schema'"."a;b\c" ("k'ey $$" text, "select" int, PRIMARY KEY ("k'ey $$"));
INSERT INTO "odd ""schema'"."a;b\c" VALUES ('it''s', 1), ('\', 2);
SELECT create_distributed_table('"odd ""schema''"."a;b\c"', 'k''ey $$', shard_count => 2); -- @dist
ALTER TABLE "odd ""schema'"."a;b\c" ADD COLUMN "$x$" text DEFAULT '\''; --';
SELECT * FROM "odd ""schema'"."a;b\c" ORDER BY 2;
DROP SCHEMA "odd ""schema'" CASCADE;

-- No key: one shard, which can enforce any uniqueness.
CREATE TABLE single (a int PRIMARY KEY, b int, during int4range);
INSERT INTO single VALUES (1, 1, '[1,5)'), (2, 2, '[5,9)');
SELECT create_distributed_table('single', NULL); -- @dist
CREATE UNIQUE INDEX ON single (b);
ALTER TABLE single ADD EXCLUDE USING gist (during WITH &&);
INSERT INTO single VALUES (3, 2, NULL);
INSERT INTO single VALUES (3, 3, '[2,3)');
SELECT * FROM single ORDER BY 1;

-- Keys of many types find their rows again.
CREATE DOMAIN code AS varchar(8);
CREATE TYPE pair AS (a int, b text);
CREATE TABLE source AS
SELECT g::smallint AS i, g * 1.50 AS n, g / 3.0::float8 AS f, md5(g::text)::uuid AS u,
       timestamptz '2020-01-01 00:00+00' + g * interval '1 hour' AS t, ARRAY[g, 1] AS a,
       g::text::code AS d, (g, 'x')::pair AS p, int4range(0, g) AS r, g::char(5) AS c,
       jsonb_build_object('g', g) AS j
FROM generate_series(1, 40) g;
SELECT format('CREATE TABLE by_%s AS TABLE source', k) FROM unnest('{i,n,f,u,t,a,d,p,r,c,j}'::text[]) k \gexec
SELECT create_distributed_table('by_' || k, k, shard_count => 3) FROM unnest('{i,n,f,u,t,a,d,p,r,c,j}'::text[]) k; -- @dist
SELECT format('SELECT sum((SELECT count(*) FROM by_%1$s b WHERE b.%1$s = s.%1$s)) FROM source s', k)
FROM unnest('{i,n,f,u,t,a,d,p,r,c,j}'::text[]) k \gexec
