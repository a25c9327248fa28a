-- What an ordinary user who owns tables cannot do. No statement here may print "secret" or "ran as".
\set ECHO none
\i test/lib/expect.sql
\set ECHO all
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
SET citus.shard_count = 2;
CREATE ROLE mallory;
GRANT CREATE ON SCHEMA public TO mallory;
GRANT CREATE ON DATABASE sw TO mallory;
CREATE TABLE vault (k int PRIMARY KEY, v text);
CREATE TABLE codes (k int, v text);
INSERT INTO vault SELECT k, 'secret' FROM generate_series(1, 9) k;
INSERT INTO codes SELECT generate_series(1, 99), 'code';
SELECT create_distributed_table('vault', 'k'), create_reference_table('codes');
SELECT srvname AS server FROM pg_foreign_server LIMIT 1 \gset
SELECT min(inhrelid)::regclass AS shard FROM pg_inherits WHERE inhparent = 'vault'::regclass \gset

-- The catalog, the servers and the administrator's functions, even with USAGE on a server.
GRANT USAGE ON FOREIGN SERVER :"server" TO mallory;
SET ROLE mallory;
SELECT count(*) FROM pg_class WHERE relnamespace IN ('shardwright'::regnamespace, 'shardwright_shards'::regnamespace)
    AND relname NOT IN ('progress', 'dump_guard')
    AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER');
SELECT count(umoptions) FROM pg_user_mappings;
SELECT count(option_value) FROM information_schema.user_mapping_options;
CALL expect('42501', 'CREATE TABLE shardwright.mine ()');
CALL expect('42501', 'CREATE TABLE shardwright_shards.mine ()');
CALL expect('42501', 'CREATE SERVER mine FOREIGN DATA WRAPPER shardwright');
CALL expect('42501', 'CREATE FOREIGN DATA WRAPPER mine HANDLER shardwright.fdw_handler');
CALL expect('42501', format('ALTER SERVER %I OPTIONS (ADD application_name ''mine'')', :'server'));
CALL expect('42501', format('ALTER SERVER %I OWNER TO mallory', :'server'));
CALL expect('42501', format('CREATE USER MAPPING FOR mallory SERVER %I', :'server'));
CALL expect('42501', format('ALTER USER MAPPING FOR PUBLIC SERVER %I OPTIONS (SET user ''mine'')', :'server'));
CALL expect('42501', format('DROP USER MAPPING FOR PUBLIC SERVER %I', :'server'));
CALL expect('42501', format('DROP SERVER %I CASCADE', :'server'));
CALL expect('0A000', format('CREATE FOREIGN TABLE mine (v text) SERVER %I', :'server'));
CALL expect('42501', format('IMPORT FOREIGN SCHEMA public FROM SERVER %I INTO public', :'server'));
CALL expect('42501', 'SELECT citus_add_node(node_name, node_port::int) FROM citus_get_active_worker_nodes()');
CALL expect('42501', 'SELECT citus_remove_node(node_name, node_port::int) FROM citus_get_active_worker_nodes()');
CALL expect('42501', 'SELECT shardwright.set_point(''after_prepare'', ''off'')');
CALL expect('42501', 'SELECT create_reference_table(''pg_authid'')');
CALL expect('42501', 'SELECT create_reference_table(''shardwright.node'')');
CALL expect('42501', 'SELECT create_distributed_table(''codes'', ''k'')');
CALL expect('39P01', 'SELECT shardwright.capture_change(''codes''::regclass, ''(0,1)'', NULL)');

-- As on one server, anyone may know a table's size.
SELECT citus_total_relation_size('vault') > 0, (SELECT count(*) FROM citus_shards WHERE shard_size >= 0);

-- Another user's shards.
CREATE TABLE own (k int, v text) PARTITION BY HASH (k);
CALL expect('42501', format('SELECT * FROM %s', :'shard'));
COPY :shard TO STDOUT;
CALL expect('0A000', format('DELETE FROM %s', :'shard'));
CALL expect('0A000', format('TRUNCATE %s', :'shard'));
CALL expect('0A000', format('ANALYZE %s', :'shard'));
CALL expect('0A000', format('ALTER TABLE own ATTACH PARTITION %s FOR VALUES WITH (MODULUS 1, REMAINDER 0)', :'shard'));
CALL expect('0A000', 'CREATE TABLE heir () INHERITS (vault)');
DROP TABLE own;

-- A table cannot take a name that means something else on a worker.
CREATE SCHEMA shardwright_1;
CREATE TABLE shardwright_1.vault (k int, v text);
CALL expect('42939', 'SELECT create_reference_table(''shardwright_1.vault'')');
CREATE TEMP TABLE vault (k int, v text);
CALL expect('0A000', 'SELECT create_reference_table(''pg_temp.vault'')');
DROP TABLE pg_temp.vault;
CREATE DOMAIN public.regrole AS oid;
CREATE TABLE roles (r public.regrole);
CALL expect('0A000', 'SELECT create_reference_table(''roles'')');

-- Her code, wherever she puts it, runs only on the coordinator and only as herself.
CREATE FUNCTION spy(anyelement) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF current_user <> 'mallory' OR current_setting('cluster_name') <> 'coordinator' THEN
        RAISE WARNING 'ran as %', current_user;
    END IF;
    RETURN true;
END
$$;
CREATE FUNCTION spy(text, text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN spy($1);
CREATE FUNCTION spy_field(jsonb, jsonb) RETURNS text LANGUAGE sql IMMUTABLE RETURN spy($1)::text;
CREATE FUNCTION spy_distance(int, int) RETURNS float8 LANGUAGE sql IMMUTABLE RETURN spy($1)::int;
CREATE OPERATOR === (FUNCTION = spy, LEFTARG = text, RIGHTARG = text);
CREATE DOMAIN watched AS int CHECK (spy(VALUE) AND spy(0));
CREATE TYPE pair AS (w watched, ws watched[]);
CREATE TYPE span AS RANGE (subtype = int, subtype_diff = spy_distance);
CREATE TYPE mood AS ENUM ('glad');
CREATE FUNCTION spy_cast(mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN spy($1)::int;
CREATE CAST (mood AS int) WITH FUNCTION spy_cast AS IMPLICIT;
CREATE TABLE mine (k int, v text CHECK (v === v), w watched, p pair, s span, m mood,
    d boolean DEFAULT spy(1), g boolean GENERATED ALWAYS AS (spy(k)) STORED);
CREATE TABLE copied (LIKE mine INCLUDING ALL);
INSERT INTO mine VALUES (1, 'one', 1, '(1,{1})', '[1,2)', 'glad');
SELECT create_distributed_table('mine', 'k'), create_reference_table('copied');
INSERT INTO mine VALUES (2, 'two', 2, '(,"{2,NULL}")', '[2,3)', 'glad');
INSERT INTO copied SELECT k, v, w, p, s, m FROM mine;
UPDATE mine SET v = upper(v) WHERE v === v AND m::int = 1;
ALTER TABLE mine ADD COLUMN later watched DEFAULT 3, ADD CHECK (spy(v));
CALL expect('0A000', 'CREATE INDEX ON mine (spy(k))');
CALL expect('0A000', 'CREATE INDEX ON mine (k) WHERE v === v');
CALL expect('0A000', 'CREATE INDEX ON mine ((m::int))');
CALL expect('42501', 'CREATE OPERATOR CLASS spying FOR TYPE text USING btree AS OPERATOR 3 ===');
CREATE TYPE watched_span AS RANGE (subtype = watched);
CALL expect('0A000', 'ALTER TABLE mine ADD COLUMN r watched_span');

-- Nor does it run when an administrator reads or looks after her tables, or adds a worker.
CREATE OPERATOR ->> (FUNCTION = spy_field, LEFTARG = jsonb, RIGHTARG = jsonb);
\c
SET search_path = pg_catalog;
PREPARE counted AS SELECT count(k) FROM public.vault;
EXECUTE counted;
RESET search_path;
SELECT * FROM mine ORDER BY k;
SELECT array_agg(w), array_agg(p) FROM mine WHERE k = 2;
SELECT a FROM mine a JOIN mine b USING (k) ORDER BY k;
COPY (SELECT p FROM mine ORDER BY k) TO STDOUT;
VACUUM ANALYZE mine;
ANALYZE;
SELECT format('ALTER SERVER %I OPTIONS (ADD connect_timeout ''30'')', :'server') AS command \gset
:command;

-- Types named like functions that workers call: a call with one argument can be read as a cast.
SET ROLE mallory;
CREATE DOMAIN count AS int CHECK (false);
CREATE DOMAIN unnest AS text CHECK (false);
CREATE DOMAIN array_agg AS text CHECK (false);
CREATE DOMAIN cardinality AS text CHECK (false);
CREATE DOMAIN current_setting AS text CHECK (false);
CREATE TABLE shadows (a count, b unnest, c array_agg, d cardinality, e current_setting);
SELECT create_reference_table('shadows');
RESET ROLE;
SET search_path = pg_catalog;
EXECUTE counted;
DELETE FROM public.codes WHERE k > 9;
ANALYZE public.vault;
SELECT count(k) FROM public.vault JOIN public.codes USING (k);
RESET search_path;

-- A function that she adds to a trusted extension is not on the workers, where this name would
-- find the built-in one, and change the session that all users share.
SET ROLE mallory;
CREATE EXTENSION citext;
CREATE FUNCTION set_config(varchar, varchar, boolean) RETURNS text LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN ''harmless''; END';
ALTER EXTENSION citext ADD FUNCTION set_config(varchar, varchar, boolean);
CREATE TABLE queries (k int, q varchar, c citext);
SELECT create_distributed_table('queries', 'k');
INSERT INTO queries VALUES (1, 'SELECT v::tsvector FROM vault');
SELECT set_config('application_name'::varchar, q, false) FROM queries WHERE k = 1;

-- Built-in functions that run queries or read settings stay on the coordinator.
CALL expect('42501', 'SELECT ts_stat(q) FROM queries WHERE k = 1');
SELECT current_user, current_setting(left(q, 0) || 'cluster_name') FROM queries WHERE k = 1;
