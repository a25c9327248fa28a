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
RESET xmloption;

-- The output of xml drops a plain declaration and a leading newline. Only the client may see that.
CREATE DOMAIN sheet AS xml;
CREATE DOMAIN sheets AS sheet[];
CREATE TYPE chapter AS (title bpchar, gone int, body xml, notes sheets, boxes box[]);
ALTER TYPE chapter DROP ATTRIBUTE gone;
CREATE TABLE books (k int, cover xml, pages xml[], first chapter, rest chapter[]);
INSERT INTO books SELECT g, x, ARRAY[[x, NULL], [''::xml, 'NULL']], c, array_fill(c, '{2}', '{0}') || ARRAY[NULL, (NULL, NULL, NULL, NULL)::chapter]
FROM unnest(ARRAY[E'\n\n<a b="\\">%s</a>', E'<?xml version="1.0"?>\n<a/>', 'no root', NULL]::xml[]) WITH ORDINALITY u (x, g),
     LATERAL (SELECT ('a ', x, ARRAY[x], '{(1,1),(0,0);(2,2),(0,0)}')::chapter) l (c);
CREATE TABLE shelf AS TABLE books;
SELECT create_distributed_table('books', 'k', shard_count => 2), create_reference_table('shelf'); -- @dist
INSERT INTO books VALUES (5, E'\n\n<a/>', E'{"\n\n<a/>"}', E'(,"\n\n<a/>",{},)', '{}');
UPDATE books SET cover = E'\n\n<b/>', pages = E'{"\n\n<b/>"}' WHERE k = 4;
INSERT INTO books SELECT k + 10, cover, pages, first, rest FROM books WHERE k = 1 RETURNING pages, first;
COPY books (k, pages, first) FROM stdin;
6	{"\n\n<a/>"}	(,"\n\n<a/>",,)
\.
ALTER TABLE books ADD extra xml[] DEFAULT E'{"\n\n<c/>"}';
SET xmloption = document;
UPDATE books SET pages = here(pages), first = here(first), rest = here(rest);
UPDATE shelf SET pages = here(pages), rest = here(rest);
SELECT alter_distributed_table('books', shard_count => 3); -- @dist
SELECT * FROM books ORDER BY k;
SELECT k, cover::text, pages::text[], (first).body::text, (rest[1]).notes[1]::text, extra::text[] FROM books ORDER BY k;
SELECT k, s.pages::text[], s.rest FROM books JOIN shelf s USING (k) ORDER BY k;
COPY (SELECT * FROM books WHERE k = 1) TO stdout;
