-- Every way that the mover has, with the values and settings that could lose something.
CREATE EXTENSION ltree;
CREATE EXTENSION seg;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE reading AS (at timestamptz, value float8, margin seg);
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 2 * n; END';
CREATE TABLE "Odd ""name" (
    "k'1" int,
    k2 varchar(9),
    k3 numeric,
    k4 positive,
    k5 int[],
    path ltree,
    here int GENERATED ALWAYS AS (twice("k'1")) STORED,
    there int GENERATED ALWAYS AS ("k'1" + 1) STORED
);
INSERT INTO "Odd ""name"
SELECT nullif(g % 50, 0), nullif('é' || g % 30, 'é0'), g / 4.0, g, ARRAY[g % 9, NULL], 'a.b'
FROM generate_series(1, 400) g;
ALTER TABLE "Odd ""name" RENAME TO odd;
CREATE VIEW summary AS SELECT count(*), sum(hashtext(odd::text)) AS hash, sum(here + there) FROM odd;
ALTER TABLE odd RENAME TO "Odd ""name";
SELECT create_distributed_table('"Odd ""name"', 'k''1', shard_count => 4); -- @dist
SELECT alter_distributed_table('"Odd ""name"', shard_count => 7); -- @dist
SELECT count(*) FROM "Odd ""name" WHERE "k'1" IS NULL;
ALTER TABLE "Odd ""name" RENAME TO odd;
SET client_encoding = latin1;
SELECT alter_distributed_table('odd', 'k2'); -- @dist
RESET client_encoding;
SELECT count(*) FROM odd WHERE k2 = 'é7';
SELECT alter_distributed_table('odd', 'k3', 15); -- @dist
SELECT count(*) FROM odd WHERE k3 = 2.000;
SELECT alter_distributed_table('odd', 'k4', 6); -- @dist
SELECT count(*) FROM odd WHERE k4 = 77;
SELECT alter_distributed_table('odd', 'k5', 1); -- @dist
SELECT alter_distributed_table('odd', shard_count => 2); -- @dist
SELECT count(*) FROM odd WHERE k5 = '{3,NULL}';
TABLE summary;
SELECT create_reference_table('odd'); -- @dist
TABLE summary;

-- A column that travels as text keeps all of its digits and its instant.
CREATE TABLE probe (k int, other int, r reading);
INSERT INTO probe SELECT g, -g, (timestamptz '2020-01-01 00:00+00' + g * interval '1 hour',
                                 1 / 3.0::float8 * g, '1 .. 2')::reading FROM generate_series(1, 99) g;
SELECT create_distributed_table('probe', 'k', shard_count => 3); -- @dist
SET extra_float_digits = -10;
SET datestyle = 'SQL, DMY';
SET timezone = 'Asia/Shanghai';
SELECT alter_distributed_table('probe', 'other', 9); -- @dist
SELECT undistribute_table('probe'); -- @dist
RESET ALL;
SELECT md5(string_agg(r::text, '' ORDER BY k)) FROM probe;

-- Shards of several slices, with holes, and rows that take more room on their way than at rest.
CREATE TABLE large (k int, other int, filler text) WITH (fillfactor = 10, toast.autovacuum_enabled = off);
INSERT INTO large SELECT g, g % 7, repeat('x', CASE WHEN g % 200 = 0 THEN 2500000 ELSE 700 END)
FROM generate_series(1, 5000) g;
CREATE INDEX large_k ON large (k);
ALTER TABLE large CLUSTER ON large_k;
SELECT create_distributed_table('large', 'k', shard_count => 2); -- @dist
DELETE FROM large WHERE k % 11 = 0;
SELECT alter_distributed_table('large', 'other', 9); -- @dist
SELECT count(*), sum(k), sum(octet_length(filler)) FROM large;
SELECT undistribute_table('large'); -- @dist
SELECT count(*), sum(k), sum(octet_length(filler)) FROM large;
SELECT c.reloptions, t.reloptions, indisclustered FROM pg_class c
JOIN pg_class t ON t.oid = c.reltoastrelid JOIN pg_index ON indrelid = c.oid WHERE c.relname = 'large';

-- No columns, no rows, no key; and a key afterwards.
CREATE TABLE bare ();
INSERT INTO bare SELECT FROM generate_series(1, 3);
CREATE TABLE one (k int PRIMARY KEY, during int4range, EXCLUDE USING gist (during WITH &&));
SELECT create_distributed_table('bare', NULL), create_distributed_table('one', NULL, colocate_with => 'none'); -- @dist
SELECT alter_distributed_table('bare', colocate_with => 'one'); -- @dist
SELECT undistribute_table('bare'), undistribute_table('one'); -- @dist
SELECT count(*) FROM bare;
INSERT INTO one VALUES (1, '[1,5)'), (2, '[7,9)');
SELECT create_distributed_table('one', NULL); -- @dist
SELECT create_reference_table('one'); -- @dist
INSERT INTO one VALUES (3, '[4,6)');
ALTER TABLE one DROP CONSTRAINT one_during_excl;
SELECT create_distributed_table('one', NULL); -- @dist
SELECT alter_distributed_table('one', 'k'); -- @dist
SELECT 1 / count(*) FROM citus_tables WHERE table_name = 'one'::regclass AND shard_count = 32; -- @dist
SELECT * FROM one WHERE k = 2;

-- Rollbacks, and the transaction's own writes.
BEGIN;
INSERT INTO one VALUES (10);
SAVEPOINT first;
SELECT alter_distributed_table('one', shard_count => 3); -- @dist
INSERT INTO one VALUES (11);
ROLLBACK TO first;
SELECT undistribute_table('one'); -- @dist
INSERT INTO one VALUES (12);
SAVEPOINT second;
SELECT create_reference_table('one'); -- @dist
SELECT create_distributed_table('one', 'k', shard_count => 2); -- @dist
INSERT INTO one VALUES (12);
ROLLBACK TO second;
SELECT k FROM one ORDER BY 1;
ROLLBACK;
SELECT k FROM one ORDER BY 1;

-- Policies hide nothing from the mover, and no trigger hears of it.
CREATE ROLE reshaper;
CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'fired'; END$$;
CREATE TRIGGER complain AFTER INSERT OR DELETE ON one FOR EACH ROW EXECUTE FUNCTION complain();
CREATE TRIGGER complain_once BEFORE TRUNCATE ON one EXECUTE FUNCTION complain();
ALTER TABLE one OWNER TO reshaper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE reshaper;
SELECT alter_distributed_table('one', shard_count => 5); -- @dist
SELECT undistribute_table('one'); -- @dist
RESET ROLE;
SELECT k FROM one ORDER BY 1;
DELETE FROM one;
DROP OWNED BY reshaper;
DROP ROLE reshaper;

-- ALTER TABLE's rewrites.
CREATE TABLE altered (k int PRIMARY KEY, v text CHECK (v <> '13'), n int NOT NULL,
                      g int GENERATED ALWAYS AS (twice(n)) STORED);
INSERT INTO altered SELECT g, g, g FROM generate_series(1, 12) g;
SELECT create_distributed_table('altered', 'k', shard_count => 4); -- @dist
ALTER TABLE altered ALTER v TYPE text USING (v::int + 1)::text;
ALTER TABLE altered ALTER k TYPE int USING nullif(k, 5);
ALTER TABLE altered ALTER k TYPE int USING k + 100, ADD COLUMN fixed text DEFAULT 'f';
SELECT * FROM altered WHERE k = 103;
ALTER TABLE altered ALTER k TYPE text USING 'k' || twice(k) || tableoid::regclass, DROP COLUMN v;
SELECT * FROM altered WHERE k = 'k206altered';

-- The access method outlasts every conversion.
CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler;
SELECT alter_table_set_access_method('probe', 'other_heap'); -- @dist
SELECT 1 / count(*) FROM pg_class JOIN pg_am a ON a.oid = relam WHERE relname = 'probe' AND amname = 'other_heap'; -- @dist
SELECT alter_table_set_access_method(t, 'columnar') FROM unnest('{probe,odd,altered}'::regclass[]) t; -- @dist
SELECT alter_distributed_table('altered', shard_count => 9), create_distributed_table('odd', 'k4', shard_count => 2); -- @dist
SELECT alter_distributed_table('odd', 'k2'), create_reference_table('altered'); -- @dist
SELECT 1 / (count(*) = 2)::int FROM citus_tables WHERE access_method = 'columnar'; -- @dist
SELECT undistribute_table('odd'); -- @dist
SELECT 1 / (count(*) = 3)::int FROM pg_class JOIN pg_am a ON a.oid = relam WHERE amname = 'columnar'; -- @dist
TABLE summary;
SELECT * FROM altered WHERE k = 'k206altered';
