-- Names and values stay text in all SQL that workers get. Each name is used, in turn, for a schema,
-- tables, columns, types, constraints and indexes, and as a value.
SET citus.shard_count = 2; -- @dist
SET client_min_messages = warning;
CREATE TABLE names (name text);
INSERT INTO names VALUES ('it''s'), ('say "hi"'), ('back\slash\'), (E'two\nlines'), ('$$'), ('$1'),
    ('%s %I %n'), ('a  b.c, d'), ('x"; DROP TABLE canary; --'), ('x''); DROP TABLE canary; --'),
    ('/* --'), (' ON CONFLICT'), (repeat('n', 63)), (repeat('é', 31)), ('表'), ('UPPER'), ('select'),
    ('user'), ('t0'), ('t1'), ('t'), ('u'), ('w'), ('r'), ('s'), ('n'), ('id'), ('c1'), ('c2'),
    ('excluded'), ('unused'), ('remote'), ('given'), ('place'), ('wanted'), ('found'), ('image'),
    ('text'), ('unnest');
CREATE TABLE canary (k int);
SELECT create_reference_table('canary'); -- @dist

-- In a step, %1 is the name and %2 its value; %3 to %7 are objects in the schema of that name.
CREATE TABLE steps (n serial, step text);
INSERT INTO steps (step) VALUES
    ('CREATE SCHEMA %1$I'),
    ('CREATE TYPE %3$s AS ENUM (%2$L, ''plain'')'),
    ('CREATE DOMAIN %4$s AS text CONSTRAINT %1$I CHECK (VALUE <> %2$L || ''!'')'),
    ('CREATE TYPE %5$s AS (%1$I text)'),
    ('CREATE TABLE %6$s (%1$I text, k int, e %3$s, d %4$s, c %5$s, a text[], PRIMARY KEY (%1$I, k), '
     'CONSTRAINT %1$I CHECK (%1$I <> %2$L || ''!''))'),
    ('CREATE TABLE %7$s (%1$I text, k int)'),
    ('INSERT INTO %6$s VALUES (%2$L, 1, %2$L, %2$L, ROW(%2$L), ARRAY[%2$L])'),
    ('INSERT INTO %7$s SELECT %2$L, generate_series(1, 3)'),
    ('CALL distribute(%6$L, %2$L, %7$L)'),
    ('INSERT INTO %6$s SELECT %2$L || k, k, e, d, c, a FROM %6$s'),
    ('INSERT INTO %6$s AS x SELECT %2$L, g, %2$L, %2$L, ROW(%2$L)::%5$s, ARRAY[%2$L] FROM generate_series(1, 3) g '
     'ON CONFLICT (%1$I, k) DO UPDATE SET d = x.%1$I || excluded.%1$I || %2$L'),
    ('INSERT INTO %6$s AS x VALUES (%2$L, 2) ON CONFLICT (%1$I, k) DO UPDATE SET d = left(random()::text, 0) || x.%1$I'),
    ('INSERT INTO %6$s SELECT %1$I, k + 10 FROM %6$s ON CONFLICT DO NOTHING'),
    ('UPDATE %6$s SET d = d || %2$L WHERE %1$I = %2$L'),
    ('UPDATE %6$s SET %1$I = %1$I, a = a || %1$I WHERE random() < 2'),
    ('DELETE FROM %6$s WHERE k = 11 AND random() < 2'),
    ('DELETE FROM %6$s WHERE k = 12 AND %1$I >= %2$L'),
    ('UPDATE %7$s SET k = k + 1'),
    ('UPDATE %7$s SET k = 1 WHERE k = 4'),
    ('INSERT INTO %7$s SELECT %2$L, generate_series(10, 99)'),
    ('DELETE FROM %7$s WHERE k >= 10'),
    ('ALTER TABLE %6$s ADD COLUMN f text DEFAULT %2$L, ADD g text GENERATED ALWAYS AS (%1$I || %2$L) STORED'),
    ('ALTER TABLE %6$s ADD COLUMN v float8 DEFAULT random()'),
    ('CREATE INDEX ON %6$s ((%1$I || %2$L)) WHERE d <> %2$L'),
    ('ALTER TYPE %3$s RENAME VALUE ''plain'' TO ''other'''),
    ('ALTER TABLE %6$s RENAME TO moved'),
    ('ALTER TABLE %1$I.moved RENAME TO %1$I'),
    ('ANALYZE %6$s'),
    ('INSERT INTO %6$s VALUES (%2$L, 1)'),
    ('UPDATE %6$s SET d = %2$L || ''!'''),
    ('SELECT x::text FROM %6$s x ORDER BY %1$I, k'),
    ('SELECT d FROM %6$s WHERE %1$I = %2$L AND e = %2$L AND (c).%1$I LIKE ''%%'' ORDER BY k FOR UPDATE'),
    ('SELECT d FROM %6$s WHERE e = %2$L ORDER BY %1$I, k FOR UPDATE'),
    ('SELECT max(x.%1$I || y.%1$I || %2$L) FROM %6$s x JOIN %7$s y USING (k) GROUP BY k ORDER BY k'),
    ('WITH %1$I AS MATERIALIZED (SELECT k AS %1$I FROM %6$s WHERE %1$I = %2$L) '
     'SELECT %1$I.%1$I::text FROM %1$I, %7$s x WHERE x.k = %1$I.%1$I ORDER BY 1'),
    ('SELECT k::text AS %1$I FROM %6$s AS %1$I WHERE %1$I.%1$I = %2$L ORDER BY 1'),
    ('SELECT k::text AS %1$I FROM (SELECT k FROM %6$s WHERE %1$I = %2$L OFFSET 0) %1$I, %7$s y(a, b) WHERE b = k ORDER BY 1'),
    ('TRUNCATE %6$s, %7$s'),
    ('DROP SCHEMA %1$I CASCADE');

CREATE PROCEDURE distribute(spread regclass, key text, copied regclass) LANGUAGE plpgsql AS $$
BEGIN
    IF to_regproc('create_reference_table') IS NOT NULL THEN
        PERFORM create_distributed_table(spread, key), create_reference_table(copied);
    END IF;
END
$$;

-- Returns the rows of queries and the errors of all steps.
CREATE FUNCTION try(name text) RETURNS TABLE (step int, outcome text) LANGUAGE plpgsql AS $$
DECLARE
    command text;
    schema text := quote_ident(name) || '.';
BEGIN
    FOR step, command IN SELECT n, steps.step FROM steps ORDER BY n LOOP
        command := format(command, name, name, schema || quote_ident('e' || left(name, 25)),
            schema || quote_ident('d' || left(name, 25)), schema || quote_ident('c' || left(name, 25)),
            schema || quote_ident(name), schema || quote_ident('r' || left(name, 25)));
        BEGIN
            IF command ~ '^(SELECT|WITH)' THEN
                FOR outcome IN EXECUTE command LOOP
                    RETURN NEXT;
                END LOOP;
            ELSIF command ~ 'v float8' THEN
                -- Only a distributed table refuses this, with a message that the worker raises.
                EXECUTE command;
                RAISE feature_not_supported;
            ELSE
                EXECUTE command;
            END IF;
        EXCEPTION WHEN OTHERS THEN
            outcome := SQLSTATE || CASE WHEN command !~ 'v float8' THEN ' ' || SQLERRM ELSE '' END;
            RETURN NEXT;
        END;
    END LOOP;
END
$$;
\pset format unaligned
\set ECHO queries
SELECT format('SELECT * FROM try(%L)', name) FROM names \gexec
SET standard_conforming_strings = off;
SET quote_all_identifiers = on;
SELECT format('SELECT * FROM try(%L)', name) FROM names LIMIT 4 \gexec
RESET standard_conforming_strings;
RESET quote_all_identifiers;
\set ECHO all

-- In schema public, where names are printed bare, and through COPY.
CREATE TABLE wanted (k int, found int);
CREATE TABLE excluded ("a,b" text PRIMARY KEY, "\." text);
CREATE DOMAIN t1 AS varchar(3);
CREATE TABLE t0 (t0 int, t1 t1);
SELECT create_reference_table('wanted'), create_distributed_table('excluded', 'a,b'); -- @dist
SELECT create_distributed_table('t0', 't0'); -- @dist
COPY excluded FROM STDIN (FORMAT csv, NULL '''', FORCE_NULL ("\."));
"x');--",'
"\.",\
\.
INSERT INTO wanted SELECT g, g FROM generate_series(1, 100) g;
INSERT INTO t0 VALUES (1, 'one'), (2, 'two');
DELETE FROM wanted WHERE k > 1;
INSERT INTO excluded AS e VALUES ('\.', 'new') ON CONFLICT ("a,b") DO UPDATE SET "\." = e."\." || excluded."\.";
SELECT * FROM excluded, wanted, t0 WHERE t0 = k ORDER BY 1;
SELECT count(*) FROM t0, canary;
