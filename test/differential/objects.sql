-- Types, schemas, collations and functions that workers have, through ALTER and DROP.
SET citus.shard_count = 2; -- @dist
CREATE SCHEMA app;
CREATE SCHEMA lib;
CREATE COLLATION lib.bytes FROM "C";
CREATE TYPE lib.mood AS ENUM ('sad', 'glad');
CREATE DOMAIN lib.score AS int CONSTRAINT low CHECK (VALUE < 100);
CREATE DOMAIN best AS lib.score;
CREATE TYPE pair AS (a int, m lib.mood, t text COLLATE lib.bytes);
CREATE FUNCTION lib.half(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n / 2; END';
CREATE FUNCTION is_odd(n int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n % 2 = 1; END';
CREATE FUNCTION cheer(m lib.mood, times int DEFAULT 2) RETURNS text IMMUTABLE RETURN repeat('!', times) || (m = 'glad');
CREATE TABLE app.t (k int PRIMARY KEY, m lib.mood, s best, p pair, name text COLLATE lib.bytes CHECK (is_odd(length(name))));
CREATE INDEX halves ON app.t (lib.half(k));
CREATE TABLE app.r (s lib.score, m lib.mood);
INSERT INTO app.t SELECT g, 'glad', g * 2 + 1, (g, 'sad', 'x')::pair, chr(64 + g * 7) FROM generate_series(1, 8) g;
INSERT INTO app.r VALUES (3, 'glad');
SELECT create_distributed_table('app.t', 'k'), create_reference_table('app.r'); -- @dist
CREATE VIEW seen AS SELECT t.k, t.s, t.p, t.name, r.s AS rs FROM app.t LEFT JOIN app.r USING (s) WHERE lib.half(k) < 2 ORDER BY name;
PREPARE look AS SELECT p::text FROM app.t WHERE k = 1;
EXECUTE look;

-- Functions
SELECT create_distributed_function('is_odd(int)'), create_distributed_function('cheer(lib.mood, int)'); -- @dist
SELECT k, cheer(m) FROM app.t WHERE is_odd(k) AND cheer(m, k) < '!!!!z' COLLATE lib.bytes ORDER BY k;
INSERT INTO app.t (k, name) VALUES (9, 'ab');
CREATE OR REPLACE FUNCTION is_odd(n int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n IN (1, 4); END';
SELECT k FROM app.t WHERE is_odd(k) ORDER BY k;
ALTER FUNCTION is_odd RENAME TO is_chosen;
ALTER FUNCTION is_chosen SET SCHEMA lib;
ALTER FUNCTION lib.is_chosen STRICT;
SELECT k FROM app.t WHERE lib.is_chosen(k) ORDER BY k;
CREATE FUNCTION to_mood(int) RETURNS lib.mood IMMUTABLE RETURN 'glad'::lib.mood;
CREATE CAST (int AS lib.mood) WITH FUNCTION to_mood;
SELECT create_distributed_function('to_mood(int)'); -- @dist
SELECT count(*) FROM app.t WHERE k::lib.mood = m;

-- Domains
ALTER DOMAIN lib.score ADD CONSTRAINT tiny CHECK (VALUE < 10);
ALTER DOMAIN lib.score ADD CONSTRAINT tiny CHECK (VALUE < 10) NOT VALID;
UPDATE app.t SET s = 11 WHERE k = 1;
ALTER DOMAIN lib.score VALIDATE CONSTRAINT tiny;
DELETE FROM app.t WHERE k > 4;
ALTER DOMAIN lib.score VALIDATE CONSTRAINT tiny;
ALTER DOMAIN lib.score RENAME CONSTRAINT tiny TO small;
ALTER DOMAIN lib.score DROP CONSTRAINT small;
ALTER DOMAIN lib.score ADD CONSTRAINT own CHECK (lib.half(VALUE) < 4);
ALTER DOMAIN lib.score ADD CONSTRAINT own CHECK (lib.half(VALUE) < 20);
INSERT INTO app.t (k, s) VALUES (5, 50);
INSERT INTO app.t (k, s) VALUES (5, NULL), (6, 30);
ALTER DOMAIN best SET NOT NULL;
DELETE FROM app.t WHERE s IS NULL;
ALTER DOMAIN best SET NOT NULL;
ALTER DOMAIN best DROP NOT NULL;
INSERT INTO app.t (k) VALUES (7);

-- Composite types
CREATE TYPE colour AS ENUM ('red');
ALTER TYPE pair ADD ATTRIBUTE c colour, DROP ATTRIBUTE a;
ALTER TYPE pair RENAME ATTRIBUTE t TO label;
ALTER TYPE pair ALTER ATTRIBUTE label TYPE varchar;
UPDATE app.t SET p = ('glad', 'y', 'red') WHERE k = 2;
SELECT k FROM app.t WHERE (p).c = 'red' AND (p).label = 'y';
EXECUTE look;

-- Names
BEGIN;
ALTER TYPE lib.mood RENAME TO feeling;
ALTER TYPE lib.feeling SET SCHEMA public;
ALTER TYPE pair SET SCHEMA lib;
ALTER DOMAIN best RENAME TO finest;
ALTER COLLATION lib.bytes RENAME TO raw;
ALTER COLLATION lib.raw SET SCHEMA app;
ALTER SCHEMA app RENAME TO shop;
ALTER SCHEMA lib RENAME TO common;
SELECT k FROM shop.t WHERE m = 'glad'::feeling AND name > 'N' COLLATE shop.raw AND common.half(k) > 0 ORDER BY k;
ROLLBACK;
TABLE seen;
ALTER SCHEMA app RENAME TO shop;
ALTER SCHEMA lib RENAME TO common;
CREATE SCHEMA app;
CREATE TABLE app.t (m common.mood);
SELECT create_reference_table('app.t'); -- @dist
INSERT INTO shop.r VALUES (5, 'sad');
ALTER TABLE shop.t ADD COLUMN more common.mood DEFAULT 'sad';
TABLE seen;

-- Cascades
DROP VIEW seen;
DROP TYPE colour CASCADE;
SELECT p FROM shop.t WHERE k = 2;
SET client_min_messages = warning;
DROP FUNCTION common.half CASCADE;
DROP SCHEMA common CASCADE;
SELECT * FROM shop.t ORDER BY k;
DROP SCHEMA shop, app CASCADE;
DROP TYPE pair;
SELECT 1 / (count(*) = 1)::int FROM shardwright.worker_object; -- @dist
