-- COPY TO. Rows of one key keep their order, so the output can be compared as it is.
CREATE TABLE "odd ""name" (gone int, k int, "the text" text, twice int GENERATED ALWAYS AS (k * 2) STORED, d date);
ALTER TABLE "odd ""name" DROP COLUMN gone;
INSERT INTO "odd ""name" (k, "the text", d) VALUES (1, E'a\tb\n"é', '2020-01-02'), (1, NULL, NULL), (1, '', 'infinity');
SELECT create_distributed_table('"odd ""name"', 'k'); -- @dist

COPY "odd ""name" TO STDOUT;
COPY "odd ""name" (d, k) TO STDOUT (HEADER, NULL 'nil', DELIMITER '|');
COPY "odd ""name" TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE (k));
COPY "odd ""name" TO STDOUT (FORMAT csv, FORCE_QUOTE *);
COPY "odd ""name" TO STDOUT (FORMAT csv, FORCE_QUOTE (absent));
COPY "odd ""name" (k) TO STDOUT (FORMAT csv, FORCE_QUOTE (d));
\copy "odd ""name" TO PROGRAM 'od -An -tx1' (FORMAT binary)
\copy "odd ""name" TO PROGRAM 'od -An -tx1' (ENCODING 'LATIN1')
COPY "odd ""name" TO PROGRAM 'cat >copy_to.data';
SELECT pg_read_file('copy_to.data');
BEGIN READ ONLY;
SET LOCAL datestyle = German;
COPY "odd ""name" (d) TO STDOUT;
COMMIT;
COPY "odd ""name" (twice) TO STDOUT;
COPY "odd ""name" (missing) TO STDOUT;

CREATE ROLE reader;
GRANT SELECT (k) ON "odd ""name" TO reader;
SET ROLE reader;
COPY "odd ""name" (k) TO STDOUT;
COPY "odd ""name" TO STDOUT;
COPY "odd ""name" (k) TO PROGRAM 'cat';
RESET ROLE;
DROP OWNED BY reader;

-- Every shard is read.
CREATE TABLE numbers (k int);
INSERT INTO numbers SELECT generate_series(1, 5000);
SELECT create_distributed_table('numbers', 'k'); -- @dist
\copy numbers TO PROGRAM 'sort -n | cksum'
\copy numbers TO PROGRAM 'sed -n "1p; $="' (FORMAT csv, HEADER)

-- Workers' lines follow the session's settings and transaction.
CREATE TABLE typed (k int, at timestamptz, span interval, f float8, b bytea, list text[], note text);
SELECT create_distributed_table('typed', 'k'); -- @dist
COPY typed TO STDOUT (HEADER);
BEGIN;
INSERT INTO typed VALUES (1, '2020-06-01 12:00+00', '1 day 2 s', 0.1::float8 + 0.2, '\x00ff', '{"a b",NULL}', E'\\.''\n');
SET LOCAL timezone = 'Asia/Tokyo';
SET LOCAL intervalstyle = iso_8601;
SET LOCAL extra_float_digits = -2;
SET LOCAL bytea_output = escape;
COPY typed TO STDOUT;
COPY typed TO STDOUT (FORMAT csv, QUOTE '''', ESCAPE '\');
ROLLBACK;
COPY typed TO STDOUT (DELIMITER 'ab');
COPY typed TO STDOUT (HEADER match);
