-- COPY FROM with good input. Options that this version lacks must be refused as core refuses them.
\set SHOW_CONTEXT errors
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE t (
    id serial,
    gone int,
    k int,
    name varchar(8) DEFAULT 'no,"ne',
    feeling mood,
    tags text[],
    twice int GENERATED ALWAYS AS (k * 2) STORED,
    number bigint GENERATED ALWAYS AS IDENTITY (START 100)
);
ALTER TABLE t DROP COLUMN gone;
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist

COPY t FROM STDIN;
-1	1	a\tb	low	{x,"y z"}	7
-2	\N	\N	\N	\N	8
-3	\063	é	high	{}	9
\.
COPY t (feeling, k) FROM STDIN (FORMAT csv, HEADER MATCH);
feeling,k
low,4
"high","5"
,
\.
COPY t (k, name) FROM STDIN (FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '\', NULL 'nil', FORCE_NULL (k), FORCE_NOT_NULL (name));
6;nil
'nil';'it\'s'
7;'a
b'
\.
COPY t (k, name) FROM STDIN WHERE k % 2 = 0 AND name <> 'out';
8	in
9	odd
10	out
\.
COPY t (name) FROM STDIN;
no key
\.
COPY t FROM STDIN;
\.
SELECT * FROM t ORDER BY id;

-- Files, programs and encodings.
TRUNCATE t RESTART IDENTITY;
COPY t (k, name) FROM PROGRAM $$printf '1\t\351\r\n2\t\374\r\n3\t\337'$$ (ENCODING 'LATIN1');
COPY t (k, name) FROM PROGRAM $$printf '4\tmac\r5\tmac\r'$$;
COPY t (k, name) FROM PROGRAM $$printf '6\t\225\134\n7\t\225\134\n'$$ (ENCODING 'SJIS');
SET client_encoding = LATIN1;
\copy t (k, name) FROM PROGRAM 'printf "8\\t\\351\\n9\\t\\374\\n"'
\copy t (k, name) FROM PROGRAM 'printf "10\\t\\351\\n"' WHERE true
RESET client_encoding;
COPY t (k) FROM PROGRAM 'echo 11; exit 3';
SELECT k, name FROM t ORDER BY k;
\copy (SELECT i, 'b' || i, 'low'::mood, ARRAY['x'] FROM generate_series(21, 23) i) TO 'build/copy_from.data' (FORMAT binary)
\copy t (k, name, feeling, tags) FROM 'build/copy_from.data' (FORMAT binary)
SELECT * FROM t WHERE k > 20 ORDER BY k;

-- Options of newer versions.
TRUNCATE t RESTART IDENTITY;
COPY t (id, k, name) FROM PROGRAM $$printf '-1\t1\tD\nD\t1\tx\n'$$ (DEFAULT 'D');
COPY t (k, name) FROM PROGRAM $$printf '2,\n"",""\n'$$ (FORMAT csv, FORCE_NULL *);
COPY t (k, name) FROM PROGRAM $$printf '3\ta\nx\tb\n4\tmuch too long\n5\td\n'$$ (ON_ERROR ignore);
COPY t (k) FROM PROGRAM $$printf '6\nx\n'$$ (ON_ERROR ignore, LOG_VERBOSITY verbose);
COPY t (k) FROM PROGRAM $$printf '7\nx\n'$$ (ON_ERROR ignore, LOG_VERBOSITY silent);
COPY t (k) FROM PROGRAM $$printf '8\nx\n'$$ (ON_ERROR ignore, REJECT_LIMIT 1);
COPY t (k) FROM PROGRAM $$printf '9\nx\ny\n'$$ (ON_ERROR ignore, REJECT_LIMIT 1);
SELECT * FROM t ORDER BY id;

-- FREEZE needs a table that is new or was just truncated.
COPY t (k) FROM PROGRAM 'echo 1' (FREEZE);
BEGIN;
TRUNCATE t;
SAVEPOINT inner_one;
COPY t (k) FROM PROGRAM 'echo 1' (FREEZE);
ROLLBACK;
BEGIN;
TRUNCATE t;
COPY t (k) FROM PROGRAM 'seq 5' (FREEZE);
COMMIT;
SELECT k FROM t ORDER BY k;

-- A key is hashed after its typmod has changed it.
CREATE TABLE rounded (k numeric(4, 1));
SELECT create_distributed_table('rounded', 'k'); -- @dist
CREATE TABLE padded (k varchar(2));
SELECT create_distributed_table('padded', 'k'); -- @dist
COPY rounded FROM PROGRAM $$printf '1.04\n1.06\n2.249\n3\n'$$;
COPY padded FROM PROGRAM $$printf 'ab  \ncd   \nef \n'$$;
SELECT * FROM rounded WHERE k IN (1.0, 1.1, 2.2, 3) ORDER BY k;
SELECT * FROM padded WHERE k IN ('ab', 'cd', 'ef') ORDER BY k;

-- The clock is the coordinator's, and the settings are the client's.
CREATE TABLE times (k serial, at timestamptz, day date, stamp timestamptz DEFAULT now(), span interval);
SELECT create_distributed_table('times', 'k'); -- @dist
BEGIN;
SET LOCAL datestyle = 'SQL, DMY';
SET LOCAL timezone = 'Asia/Kolkata';
SET LOCAL intervalstyle = sql_standard;
COPY times (at, day, span) FROM STDIN;
now	today	\N
 NOW	Tomorrow	\N
\156ow	yesterday	\N
\.
COPY times (at, day, span) FROM STDIN (FORMAT csv);
02/03/2020 10:00,04/05/2021,-1 2:03:04
n"o"w,"today",
02/03/2020 10:00,04/05/2021,-1 2:03:04
\.
SELECT k, at = now(), day - current_date, stamp = now() FROM times WHERE span IS NULL ORDER BY k;
COMMIT;
SET timezone = UTC;
SELECT k, at, day, span FROM times WHERE span IS NOT NULL ORDER BY k;

-- Types and checks that only the coordinator can judge, and a table with no key.
CREATE FUNCTION is_small(int) RETURNS boolean LANGUAGE plpgsql STABLE AS 'BEGIN RETURN $1 < 10; END';
CREATE EXTENSION seg;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (m mood, at timestamptz);
CREATE TABLE odd (k positive CHECK (is_small(k)), p pair, no_binary_form seg, f float8);
SELECT create_distributed_table('odd', NULL); -- @dist
SET extra_float_digits = -3;
COPY odd FROM STDIN;
1	(low,2020-01-01)	1 .. 2	0.1234567890123456
2	\N	\N	\N
\.
RESET extra_float_digits;
COPY odd (k) FROM PROGRAM $$printf '3\n10\n'$$;
COPY odd (k) FROM PROGRAM $$printf '3\n0\n'$$;
SELECT * FROM odd ORDER BY k;

-- A volatile default sees the rows before its own.
CREATE TABLE counted (k int, before bigint);
CREATE FUNCTION count_rows() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM counted); END';
ALTER TABLE counted ALTER before SET DEFAULT count_rows();
SELECT create_distributed_table('counted', 'k'); -- @dist
COPY counted (k) FROM PROGRAM 'seq 5';
SELECT * FROM counted ORDER BY k;

-- Many rounds on both paths, with lines longer than a buffer and than a round.
CREATE TABLE big (id serial, k int, v text);
SELECT create_distributed_table('big', 'k'); -- @dist
\copy (SELECT i, CASE WHEN i % 50000 = 0 THEN repeat(E'"x\n', i * 6) ELSE md5(i::text) END FROM generate_series(1, 120000) i) TO 'build/copy_from.data' (FORMAT csv)
\copy big (k, v) FROM 'build/copy_from.data' (FORMAT csv)
\copy big (k, v) FROM 'build/copy_from.data' (FORMAT csv) WHERE k > 0
\copy (SELECT i, md5(i::text) FROM generate_series(1, 60000) i) TO 'build/copy_from.data' (FORMAT binary)
\copy big (k, v) FROM 'build/copy_from.data' (FORMAT binary)
SELECT count(*), sum(hashtext(big::text)) FROM big;
CREATE TABLE by_uuid (k uuid, n int);
SELECT create_distributed_table('by_uuid', 'k'); -- @dist
CREATE TABLE by_serial (k bigserial, u uuid, n int);
SELECT create_distributed_table('by_serial', 'k'); -- @dist
\copy (SELECT md5(i::text)::uuid, i FROM generate_series(1, 999) i) TO 'build/copy_from.data' (FORMAT binary)
\copy by_uuid FROM 'build/copy_from.data' (FORMAT binary)
\copy by_serial (u, n) FROM 'build/copy_from.data' (FORMAT binary)
SELECT count(*) FROM by_uuid a JOIN by_serial b ON a.k = b.u AND a.n = b.k;

-- Savepoints.
BEGIN;
COPY rounded FROM PROGRAM 'seq 10 12';
SAVEPOINT before_more;
COPY rounded FROM PROGRAM 'seq 20 29';
COPY rounded FROM PROGRAM 'seq 990 1010';
ROLLBACK TO before_more;
COPY rounded FROM PROGRAM 'seq 30 31';
COMMIT;
SELECT * FROM rounded WHERE k >= 10 ORDER BY k;

-- Who may copy, and when.
CREATE ROLE loader;
GRANT INSERT (k) ON counted TO loader;
GRANT INSERT ON padded TO loader;
CREATE TABLE secret (k int CHECK (k > 0), hidden text DEFAULT 'hidden');
SELECT create_distributed_table('secret', 'k'); -- @dist
GRANT INSERT (k) ON secret TO loader;
SET ROLE loader;
\copy rounded FROM '/dev/null'
\copy counted FROM '/dev/null'
\copy padded FROM PROGRAM 'echo gh'
\copy secret (k) FROM PROGRAM 'echo 0'
COPY padded FROM PROGRAM 'echo ij';
COPY padded FROM 'PG_VERSION';
RESET ROLE;
BEGIN READ ONLY;
COPY padded FROM PROGRAM 'echo kl';
ROLLBACK;
COPY t (twice) FROM PROGRAM 'echo 1';
COPY t (k, k) FROM PROGRAM 'echo 1';
COPY t (k) FROM PROGRAM 'echo 1' WHERE twice > 0;
COPY t (k) FROM PROGRAM 'echo 1' WHERE k;
COPY t (k) FROM PROGRAM 'echo 1' WHERE k IN (SELECT 1);
COPY t FROM 'no such file';
SELECT * FROM padded ORDER BY k;
DROP OWNED BY loader;
