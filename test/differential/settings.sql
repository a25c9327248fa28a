-- Workers follow the client's settings, through rollbacks too.
CREATE TABLE t (k int PRIMARY KEY, at timestamptz, day date, span interval, bytes bytea, f float8,
    list text[], CHECK (k < 100));
SELECT create_distributed_table('t', 'k', shard_count => 2); -- @dist
INSERT INTO t VALUES (1, '2020-01-02 03:04+00', '2020-01-02', '1 day 2 hours', 'abc', 1.0 / 3, '{}');

-- The worker prints the failing row, which shows what it has been told.
ALTER TABLE t ADD CHECK (f < 1);
\set show 'UPDATE t SET f = f + 1 WHERE k = 1;'
:show
SET TimeZone = 'Asia/Tokyo';
:show
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = iso_8601;
SET bytea_output = escape;
SET extra_float_digits = -5;
:show
RESET ALL;
:show

BEGIN;
UPDATE t SET list = '{}' WHERE k = 1;
SAVEPOINT s;
SET TimeZone = 'America/Lima';
:show
ROLLBACK TO s;
SET TimeZone = 'America/Lima';
:show
ROLLBACK TO s;
:show
ROLLBACK;

-- The worker's rollback undoes a SET that the client made before the savepoint.
BEGIN;
UPDATE t SET list = '{}' WHERE k = 1;
SET LOCAL TimeZone = 'Asia/Tokyo';
SAVEPOINT s;
UPDATE t SET list = '{}' WHERE k = 1;
ROLLBACK TO s;
:show
ROLLBACK;

BEGIN;
SET LOCAL TimeZone = 'Asia/Tokyo';
UPDATE t SET list = '{}' WHERE k = 1;
COMMIT;
:show

SET array_nulls = off;
SET timezone_abbreviations = 'India';
COPY t (k, at, list) FROM STDIN;
2	2020-01-01 00:00 IST	{NULL}
\.
RESET ALL;
SELECT at, list[1] IS NULL FROM t WHERE k = 2;

-- Statements that differ only in a literal share their printed SQL, and not the literal.
RESET ALL;
CREATE TABLE paged (k int, n int, amount numeric, word text, day date, at timestamptz);
SELECT create_distributed_table('paged', 'k', shard_count => 2); -- @dist
INSERT INTO paged SELECT 1, n, n / 4.0, (ARRAY['$100000', 'it''s', 'a\b', 'z'])[1 + n % 4], date '2020-01-05' + n,
    timestamptz '2020-01-05 00:00+00' + n * interval '1 hour'
FROM generate_series(-10, 10) n;
SELECT format('SELECT count(*), min(n) FROM paged WHERE k %s 1 AND %s', routing, test)
FROM unnest(ARRAY['=', '>=']) routing, unnest(ARRAY['n > 3', 'n > -3', 'n - -2 > 3', 'n > -2147483648', 'n < 9000000000',
    'amount > 1', 'amount > -1.25', $$amount < 'NaN'$$, $$word > '$100000'$$, $$word > 'it''s'$$, $$word >= 'a\b'$$,
    $$word LIKE 'a\\%' AND n < 5$$, $$day > '2020-01-02'$$, $$day > '0044-03-15 BC'$$, $$at < '2020-01-05 03:00+02'$$]) test \gexec
SELECT n FROM paged WHERE k = 1 ORDER BY n LIMIT 1 OFFSET 2;
SELECT n FROM paged WHERE k = 1 ORDER BY n LIMIT 1 OFFSET 7;
SET datestyle = 'SQL, DMY';
SELECT count(*) FROM paged WHERE k = 1 AND day > '2020-01-02';

-- A check that only the coordinator can run is validated with its constants' exact values.
RESET ALL;
CREATE FUNCTION same(anyelement) RETURNS anyelement LANGUAGE plpgsql STABLE AS 'BEGIN RETURN $1; END';
CREATE TABLE measured (k int, f float8, at timestamptz);
SELECT create_distributed_table('measured', 'k', shard_count => 2); -- @dist
INSERT INTO measured VALUES (1, 0.26, '2020-01-01 01:00+00');
SET extra_float_digits = -14;
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Shanghai';
ALTER TABLE measured ADD CHECK (same(f) < '0.255');
ALTER TABLE measured ADD CHECK (same(at) < '2020-01-01 00:00+00');
ALTER TABLE measured ADD CHECK (same(f) > '0.255' AND same(at) > '2020-01-01 00:00+00');
