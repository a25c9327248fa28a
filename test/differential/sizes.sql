-- pg_table_size() and its kin count the shards. With one shard, the sizes are those of one server.
CREATE TABLE whole (k int PRIMARY KEY, v text) WITH (autovacuum_enabled = off);
CREATE TABLE "it's spread" (k int, v int) WITH (autovacuum_enabled = off);
CREATE INDEX "it's v" ON "it's spread" (v);
CREATE TABLE root (k int) PARTITION BY RANGE (k);
CREATE TABLE leaf PARTITION OF root DEFAULT WITH (autovacuum_enabled = off);
CREATE TABLE copied (k int);
SELECT create_distributed_table('whole', 'k', shard_count => 1), create_reference_table('copied'); -- @dist
SELECT create_distributed_table('"it''s spread"', 'k', shard_count => 4); -- @dist
SELECT create_distributed_table('root', 'k', shard_count => 1); -- @dist
INSERT INTO whole SELECT i, md5(i::text) FROM generate_series(1, 100) i;
INSERT INTO "it's spread" SELECT i, i FROM generate_series(1, 40000) i;
INSERT INTO root VALUES (1);
INSERT INTO copied VALUES (1);

CREATE VIEW sizes AS
SELECT name, pg_relation_size(name) AS main, pg_relation_size(name, 'vm') AS map, pg_table_size(name),
       pg_indexes_size(name), pg_total_relation_size(name)
FROM unnest('{whole, whole_pkey, root, leaf, copied}'::regclass[]) name;
TABLE sizes;
-- A row takes 36 bytes and an entry 20. Each shard may have pages to spare.
SELECT pg_relation_size('"it''s spread"') / 40000 BETWEEN 36 AND 70, pg_relation_size('"it''s v"') / 40000 BETWEEN 20 AND 35;
SELECT pg_table_size(0), pg_table_size(NULL), (SELECT size FROM pg_relation_size('whole') size);
SELECT pg_relation_size('whole', 'no fork');
SELECT k, pg_relation_size(tableoid) FROM whole WHERE k = 1;
DO $$ BEGIN RAISE NOTICE '%', pg_total_relation_size('whole'); END $$;

-- Functions that PostgreSQL would inline.
CREATE FUNCTION quoted(regclass) RETURNS bigint LANGUAGE sql AS 'SELECT PG_Table_Size($1)';
CREATE FUNCTION stored(regclass) RETURNS bigint LANGUAGE sql RETURN pg_relation_size($1);
CREATE FUNCTION nested(regclass) RETURNS bigint LANGUAGE sql RETURN quoted($1) + stored($1);
CREATE FUNCTION listed() RETURNS SETOF bigint LANGUAGE sql STABLE AS $$SELECT pg_indexes_size('whole')$$;
SELECT quoted('whole'), stored('whole'), nested('whole'), listed FROM listed();

BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT pg_table_size('"it''s spread"') > 1e6;
COMMIT;
BEGIN;
TRUNCATE whole;
SELECT pg_relation_size('whole');
ROLLBACK;

CREATE ROLE visitor;
REVOKE EXECUTE ON FUNCTION pg_indexes_size FROM PUBLIC;
SET ROLE visitor;
SELECT pg_table_size('whole');
SELECT pg_indexes_size('whole');
