-- Columns come and go, alone and together, and the partitions keep step with their parent.
CREATE TYPE colour AS ENUM ('red');
CREATE TABLE t (a int DEFAULT 1, k int, b text, c colour, d int, e int, twice int GENERATED ALWAYS AS (e * 2) STORED);
SELECT create_distributed_table('t', 'k', shard_count => 3); -- @dist
INSERT INTO t (k, b, c, d, e) SELECT g, 'b' || g, 'red', g, g FROM generate_series(1, 4) g;
CREATE INDEX ON t (d);
PREPARE keys AS SELECT k, e FROM t ORDER BY k;
EXECUTE keys;

BEGIN;
ALTER TABLE t DROP a;
TABLE t ORDER BY k;
ROLLBACK;
TABLE t ORDER BY k;

ALTER TABLE t DROP a, ADD a text DEFAULT 'again', DROP b;
ALTER TABLE t DROP IF EXISTS b;
ALTER TABLE t DROP b;
ALTER TABLE t DROP e;
ALTER TABLE ONLY t DROP d;
DROP TYPE colour CASCADE;
INSERT INTO t (k, e) VALUES (5, 5) RETURNING *;
UPDATE t SET k = k + 10 WHERE k = 1 RETURNING *;
EXECUTE keys;
ALTER TABLE t ADD f int, ADD g int DEFAULT 7;
ALTER TABLE t DROP f;
ALTER TABLE t DROP twice;
COPY t (k, e) FROM STDIN;
6	6
\.
ANALYZE t;
TRUNCATE t;
INSERT INTO t VALUES (7, 7, 'seven', 7);
TABLE t;

SELECT count(*) AS unlike
FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
LEFT JOIN pg_attribute c ON (c.attrelid, c.attnum) = (inhrelid, p.attnum)
WHERE inhparent = 't'::regclass AND p.attnum > 0
    AND (p.attisdropped, p.attname) IS DISTINCT FROM (c.attisdropped, c.attname);
