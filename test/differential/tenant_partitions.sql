-- A partition is what its root is, whatever its schema.
SET citus.enable_schema_based_sharding = on; -- @dist
CREATE SCHEMA acme;
CREATE TABLE acme.log (day int PRIMARY KEY) PARTITION BY RANGE (day);
CREATE TABLE acme.old PARTITION OF acme.log FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (day);
CREATE TABLE acme.oldest PARTITION OF acme.old DEFAULT;
INSERT INTO acme.log VALUES (1), (2);
ALTER TABLE acme.log SET SCHEMA public;
SELECT 1 / (count(*) = 0)::int FROM citus_tables; -- @dist
ALTER TABLE log DETACH PARTITION acme.old;
SELECT 1 / (count(*) = 2)::int FROM citus_tables; -- @dist

-- Restoring a dump does this too.
ALTER TABLE log ATTACH PARTITION acme.old FOR VALUES FROM (2) TO (10);
SELECT 1 / (count(*) = 2)::int FROM citus_tables; -- @dist
ALTER TABLE log ATTACH PARTITION acme.old FOR VALUES FROM (0) TO (10);
SELECT 1 / (count(*) = 0)::int FROM citus_tables; -- @dist
INSERT INTO log VALUES (2);
SELECT tableoid::regclass, * FROM log ORDER BY day;
SELECT 1 / (count(*) = 0)::int FROM shardwright.verify(); -- @dist
