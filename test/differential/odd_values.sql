-- Values that their type's binary form cannot carry.
CREATE TYPE search AS (name text, query tsquery);
CREATE TABLE t (k int PRIMARY KEY, q tsquery, s search, i int2vector, o oidvector[], words tsvector);
INSERT INTO t VALUES (1, '', ('none', ''), '', '{""}', 'cat'), (2, 'cat & !dog', NULL, '1 2', NULL, '');
CREATE TABLE copies AS TABLE t;
SELECT create_distributed_table('t', 'k', shard_count => 4), create_reference_table('copies'); -- @dist
CREATE FUNCTION here(value anyelement) RETURNS anyelement LANGUAGE plpgsql AS 'BEGIN RETURN value; END';

INSERT INTO t SELECT k + 10 * g, q, s, i, o, words FROM copies, generate_series(1, 3) g;
INSERT INTO t VALUES (3, '', ('none', ''), '', '{""}');
UPDATE t SET q = here(q), s = here(s), i = here(i), o = here(o);
UPDATE copies SET q = here(q);
INSERT INTO t (k, q) VALUES (2, '') ON CONFLICT (k) DO UPDATE SET q = here(excluded.q) RETURNING *;
SELECT * FROM t ORDER BY q, k;
SELECT q, i, count(*) FROM t GROUP BY q, i ORDER BY 1, 2;
SELECT DISTINCT q FROM t ORDER BY 1;
SELECT t.k, c.s FROM t JOIN copies c USING (q) WHERE t.k = 3;
PREPARE find(tsquery) AS SELECT k FROM t WHERE words @@ $1 OR q = $1 ORDER BY k;
SET plan_cache_mode = force_generic_plan;
EXECUTE find('');
EXECUTE find('cat');

-- This setting is about the client's text, not about what nodes send each other.
CREATE TABLE lists (k int, words text[], queries tsquery[]);
CREATE TABLE tags (k int, words text[]);
SELECT create_distributed_table('lists', 'k'), create_distributed_table('tags', 'k'); -- @dist
SET array_nulls = off;
INSERT INTO lists SELECT g, ARRAY['a', NULL], ARRAY[NULL::tsquery] FROM generate_series(1, 5) g;
COPY tags FROM stdin;
1	{NULL}
\.
SELECT DISTINCT here(words[2]) IS NULL, here(queries[1]) IS NULL FROM lists;
SELECT count(*) FROM lists WHERE words = ARRAY['a', NULL] AND (ARRAY[NULL, 'b'])[k] IS NULL;
SELECT words FROM tags;
RESET array_nulls;

-- Without libxml, both sides fail alike.
CREATE TABLE documents (k int, body xml);
SELECT create_distributed_table('documents', 'k'); -- @dist
INSERT INTO documents VALUES (1, '<?xml version="1.0" encoding="latin1"?><a>é</a>'), (2, 'no root');
UPDATE documents SET body = here(body);
SET xmloption = document;
UPDATE documents SET body = here(body);
SELECT body, here(body)::text FROM documents ORDER BY k;
