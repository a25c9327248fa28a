-- The user's own types reach the workers, and follow what is done to them.
CREATE SCHEMA kinds;
CREATE TYPE mood AS ENUM ('sad', 'happy');
ALTER TYPE mood ADD VALUE 'it''s ok' BEFORE 'happy';
CREATE DOMAIN kinds.percent AS numeric(5, 2) NOT NULL DEFAULT 50 CHECK (VALUE BETWEEN 0 AND 100);
CREATE TYPE kinds.reading AS (feeling mood, level kinds.percent, label text COLLATE "C");
CREATE TYPE span AS RANGE (subtype = float8);
CREATE TABLE diary (k int, m mood, moods mood[], p kinds.percent, r kinds.reading, s span_multirange);
INSERT INTO diary VALUES (1, 'happy', '{sad,happy}', 1, '(sad,2,a)', '{[1,2),[3,4)}'),
                         (2, 'it''s ok', '{}', 100, NULL, '{}');
SELECT create_distributed_table('diary', 'k', shard_count => 4); -- @dist
INSERT INTO diary (k, m) VALUES (3, 'sad');
INSERT INTO diary (k, p) VALUES (4, 101);
UPDATE diary SET p = p + 1;
SELECT * FROM diary ORDER BY m LIMIT 3;
ALTER TYPE mood ADD VALUE 'numb' AFTER 'sad';
ALTER TYPE mood ADD VALUE IF NOT EXISTS 'numb';
ALTER TYPE mood RENAME VALUE 'happy' TO 'glad';
INSERT INTO diary (k, m) VALUES (5, 'numb');
SELECT k, m, moods FROM diary WHERE m > 'sad' ORDER BY m;
ALTER DOMAIN kinds.percent SET DEFAULT 60;

CREATE TYPE size AS ENUM ('s', 'm');
BEGIN;
ALTER TABLE diary ADD COLUMN z size DEFAULT 'm';
ROLLBACK;
ALTER TABLE diary ADD COLUMN z size DEFAULT 'm', ADD COLUMN q kinds.percent;
CREATE INDEX ON diary (k) WHERE z = 's';
SELECT k, z, q FROM diary ORDER BY k;
DROP TYPE size;
DROP TYPE size CASCADE;
CREATE TYPE size AS ENUM ('xl');
ALTER TABLE diary ADD COLUMN z size DEFAULT 'xl';
SET client_min_messages = warning;
DROP SCHEMA kinds CASCADE;
SELECT * FROM diary ORDER BY k;

-- Extensions
CREATE EXTENSION citext;
CREATE EXTENSION btree_gist;
CREATE EXTENSION pg_trgm;
CREATE TABLE booking (guest citext, during int4range, remark text);
INSERT INTO booking VALUES ('Ann', '[1,5)', 'window'), ('Bob', '[1,5)', 'aisle');
SELECT create_distributed_table('booking', 'guest', shard_count => 4); -- @dist
CREATE INDEX ON booking USING gin (remark gin_trgm_ops);
SELECT * FROM booking WHERE guest = 'ANN';
ALTER TABLE diary ADD COLUMN author citext DEFAULT 'Me', ADD COLUMN days int4range DEFAULT '[1,3)';
ALTER TABLE diary ADD CONSTRAINT no_overlap EXCLUDE USING gist (k WITH =, days WITH &&);
INSERT INTO diary (k, days) VALUES (1, '[2,9)');
DROP TABLE booking;
DROP EXTENSION citext, btree_gist, pg_trgm CASCADE;
INSERT INTO diary (k, days) VALUES (1, '[2,9)') RETURNING *;
