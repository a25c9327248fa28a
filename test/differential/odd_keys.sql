-- Keys that are compared in another way than they are hashed.
CREATE TYPE pair AS (x int, y text);
CREATE TABLE pairs (k pair, v int);
CREATE TABLE words (k text, v int);
CREATE TABLE padded (k char(4), v int);
CREATE TABLE numbers (k numeric, v int);
SELECT create_distributed_table(t, 'k', shard_count => 8) FROM unnest('{pairs, words, padded, numbers}'::regclass[]) t; -- @dist

INSERT INTO pairs VALUES ((1, 'a'), 1), ((NULL, NULL), 2), (NULL, 3), ((2, NULL), 4);
SELECT v FROM pairs WHERE k IS NULL ORDER BY v;
SELECT v FROM pairs WHERE k IS NOT NULL ORDER BY v;
SELECT v FROM pairs WHERE k IS NOT DISTINCT FROM NULL;
SELECT v FROM pairs WHERE k = (2, NULL)::pair;
DELETE FROM pairs WHERE k IS NULL;

INSERT INTO words VALUES ('a', 1), ('A', 2), ('b', 3), ('B', 4), ('b ', 5), ('c  ', 6);
INSERT INTO padded SELECT * FROM words;
SELECT v FROM words WHERE k::bpchar = 'b' ORDER BY v;
SELECT count(*) FROM words JOIN padded ON words.k::bpchar = padded.k;
SELECT count(DISTINCT k::bpchar) FROM words;

-- Without ICU, both sides fail alike.
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE wanted (k text COLLATE caseless);
INSERT INTO wanted VALUES ('a'), ('B');
SELECT v FROM words WHERE k = 'a' COLLATE caseless ORDER BY v;
SELECT v FROM words WHERE k <= 'a' COLLATE caseless ORDER BY v;
SELECT v FROM words WHERE k COLLATE caseless IN ('a', 'b') ORDER BY v;
SELECT k, (SELECT count(*) FROM words WHERE words.k = wanted.k) FROM wanted ORDER BY k;
SELECT v FROM words JOIN wanted USING (k) ORDER BY v;
SELECT count(DISTINCT k COLLATE caseless) FROM words;
UPDATE words SET v = 0 WHERE k = 'b' COLLATE caseless;

INSERT INTO numbers VALUES (1, 1), (1.00, 2), (1.5, 3), ('NaN', 4);
SELECT v FROM numbers WHERE k IN (1.0, 'NaN') ORDER BY v;
SELECT v FROM numbers WHERE k = 1.5::float8;
