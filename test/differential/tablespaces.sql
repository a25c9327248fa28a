-- Administration tools name the database's own tablespace in the DDL that they write.
SET citus.shard_count = 2; -- @dist
CREATE TABLE t (k int, a int);
CREATE TABLE root (k int, a int) PARTITION BY RANGE (a);
SELECT create_distributed_table('t', 'k'), create_distributed_table('root', 'k'); -- @dist
CREATE TABLE leaf PARTITION OF root DEFAULT TABLESPACE pg_default;

CREATE INDEX ON t (a) TABLESPACE pg_default;
CREATE INDEX CONCURRENTLY ON t (a) TABLESPACE pg_default;
CREATE UNIQUE INDEX ON t (k) TABLESPACE pg_default;
CREATE UNIQUE INDEX ON t (a) TABLESPACE pg_default;
ALTER TABLE t ADD UNIQUE (k, a) USING INDEX TABLESPACE pg_default;
CREATE INDEX ON leaf (a) TABLESPACE pg_default;
CREATE INDEX ON root (a) TABLESPACE pg_default;
CREATE INDEX ON t (a) TABLESPACE nowhere;

SET default_tablespace = pg_default;
CREATE INDEX ON t (k);
CREATE INDEX CONCURRENTLY ON t (k);
ALTER TABLE t ALTER a TYPE bigint;
SHOW default_tablespace;
SELECT indexname, tablespace FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1;
