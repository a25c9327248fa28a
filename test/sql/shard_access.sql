-- Foreign partitions obey their parent's privileges and policies, and EXPLAIN shows no hidden value.
\set ECHO none
\i test/lib/expect.sql
\set ECHO all
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE keeper;
CREATE ROLE reader;
GRANT CREATE ON SCHEMA public TO keeper, reader;
SET ROLE keeper;
CREATE TABLE notes (k int, author text, note text);
INSERT INTO notes VALUES (1, 'reader', 'open'), (1, 'keeper', 'secret');
SELECT create_distributed_table('notes', 'k', shard_count => 4);
SELECT 'shardwright_shards.notes_' || get_shard_id_for_distribution_column('notes', 1) AS shard \gset
CREATE VIEW as_keeper AS SELECT author FROM :shard;
CREATE VIEW as_invoker WITH (security_invoker) AS SELECT author FROM :shard;
CREATE FUNCTION inlined() RETURNS SETOF text LANGUAGE sql STABLE BEGIN ATOMIC SELECT author FROM :shard; END;
GRANT SELECT ON as_keeper, as_invoker TO reader;
PREPARE authors AS SELECT author FROM :shard ORDER BY 1;
EXECUTE authors;

-- A grant on the partition itself counts for nothing.
RESET ROLE;
GRANT ALL ON :shard TO reader;
SET ROLE reader;
CALL expect('42501', 'EXECUTE authors');
CALL expect('42501', 'SELECT * FROM as_invoker');
CALL expect('0A000', 'SELECT * FROM inlined()');
CALL expect('0A000', format('INSERT INTO %s VALUES (1)', :'shard'));
SELECT * FROM as_keeper ORDER BY 1;

SET ROLE keeper;
GRANT SELECT (author) ON notes TO reader;
SET ROLE reader;
EXECUTE authors;
CALL expect('42501', format('SELECT note FROM %s', :'shard'));
CALL expect('42501', format('SELECT s FROM %s s', :'shard'));

SET ROLE keeper;
GRANT SELECT, UPDATE, DELETE ON notes TO reader;
CREATE POLICY own ON notes USING (author = current_user);
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
EXECUTE authors;
SET ROLE reader;
EXECUTE authors;
CALL expect('0A000', 'SELECT * FROM inlined()');
SELECT inlined();
SELECT * FROM as_invoker;
SELECT * FROM as_keeper ORDER BY 1;
SELECT count(*) FROM :shard WHERE CASE WHEN note <> 'open' THEN note::int END IS NULL;
COPY :shard TO STDOUT;

-- Partitions have no statistics of their own, which no policy would guard.
RESET ROLE;
ANALYZE;
SELECT count(*) FROM pg_stats WHERE schemaname = 'shardwright_shards';

CREATE FUNCTION plan_lines(query text, pattern text, run boolean = true) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE format('EXPLAIN (ANALYZE %s, VERBOSE) %s', run::text, query) LOOP
        IF line ~ pattern THEN
            RETURN NEXT substring(line FROM pattern);
        END IF;
    END LOOP;
END
$$;

-- A policy on the key leads to one shard.
ALTER POLICY own ON notes USING (k = current_setting('app.tenant')::int);
SET app.tenant = 2;
SET ROLE reader;
SELECT plan_lines('UPDATE notes SET note = note', 'Task Count: \d+', false);
SELECT plan_lines('DELETE FROM notes', 'Task Count: \d+', false);
SELECT plan_lines('SELECT * FROM notes', '(?:Task|Shard) Count: \d+');
SELECT plan_lines('SELECT count(*) FROM notes a JOIN notes b USING (k)', '(?:Task|Shard) Count: \d+');

-- The worker's plan and the traffic are for those who may read all that the statement does.
SELECT plan_lines('SELECT * FROM notes WHERE k = 2', 'Seq Scan|bytes');
SET ROLE keeper;
SELECT plan_lines('SELECT * FROM notes WHERE k = 2', 'Seq Scan|bytes');
ALTER TABLE notes DISABLE ROW LEVEL SECURITY;
CREATE TABLE tokens AS SELECT 'secret' AS token;
CREATE VIEW by_token AS SELECT k FROM notes WHERE note = (SELECT token FROM tokens);
RESET ROLE;
CREATE SCHEMA private;
CREATE FUNCTION private.token() RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN ''secret''; END';
CREATE VIEW by_function AS SELECT k FROM notes WHERE note = private.token();
GRANT SELECT ON by_token, by_function TO reader;
SELECT count(*) > 0 FROM plan_lines('SELECT * FROM by_function', 'secret');
SET ROLE reader;
SELECT plan_lines('SELECT * FROM by_token', 'secret');
SELECT plan_lines('SELECT * FROM by_function', 'secret');
