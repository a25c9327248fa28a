-- Operators and aggregates of extensions, and stable built-ins, follow the client's settings.
CREATE EXTENSION citext;
CREATE EXTENSION pg_trgm;
CREATE TABLE word (k citext PRIMARY KEY, body text, at timestamptz);
SELECT create_distributed_table('word', 'k', shard_count => 4); -- @dist
CREATE INDEX ON word USING gin (body gin_trgm_ops);
INSERT INTO word
SELECT (ARRAY['key', 'KEY'])[g % 2 + 1] || g, 'word number ' || g * 7919, timestamptz '2024-01-01 00:00+00' + g * interval '1 hour'
FROM generate_series(1, 60) g;
INSERT INTO word VALUES ('third', 'ab');
\i test/lib/plans.sql
CALL sends('SELECT min(k) FROM word WHERE body % ''a'' GROUP BY to_char(at, ''DD'')', '{2}', '{4}', 'min.* % .*GROUP BY'); -- @dist

SELECT min(k), max(k) FROM word;
SELECT body FROM word WHERE k IN ('KEY2', 'key3') ORDER BY 1;
PREPARE alike(text) AS
SELECT count(*) FILTER (WHERE body % $1), count(*) FILTER (WHERE $1 <% body), count(*) FILTER (WHERE body %>> $1) FROM word;
EXECUTE alike('word numbr 7919');
BEGIN;
SET pg_trgm.similarity_threshold = 0.6;
SET pg_trgm.word_similarity_threshold = 0.9;
SET pg_trgm.strict_word_similarity_threshold = 0.1;
EXECUTE alike('word numbr 7919');
ROLLBACK;
EXECUTE alike('word numbr 7919');

-- The two thresholds print alike, and the similarity lies between them.
SET pg_trgm.similarity_threshold = 0.4999999;
SELECT k FROM word WHERE body % 'ab cd';
SET pg_trgm.similarity_threshold = 0.5000001;
SELECT k FROM word WHERE body % 'ab cd';

SET timezone = 'Asia/Tokyo';
SELECT to_char(at, 'TMMonth DD TZ'), min(at::time), max(to_timestamp(to_char(at, 'YYYY DDD'), 'YYYY DDD'))
FROM word GROUP BY 1 ORDER BY 1;
