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
