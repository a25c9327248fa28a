-- Tables that the user has partitioned: two levels, a default, and a leaf with other column numbers.
SET citus.shard_count = 3; -- @dist
CREATE TABLE event (tenant int, day int, kind text, amount int DEFAULT 1, PRIMARY KEY (tenant, day, kind))
    PARTITION BY RANGE (day);
CREATE TABLE event_0 PARTITION OF event FOR VALUES FROM (0) TO (10);
CREATE TABLE event_1 PARTITION OF event FOR VALUES FROM (10) TO (20) PARTITION BY LIST (kind);
CREATE TABLE event_1a PARTITION OF event_1 FOR VALUES IN ('a');
CREATE TABLE event_1b (gone int, amount int, kind text NOT NULL, day int NOT NULL, tenant int NOT NULL);
ALTER TABLE event_1b DROP COLUMN gone;
ALTER TABLE event_1 ATTACH PARTITION event_1b FOR VALUES IN ('b', 'c');
CREATE TABLE tenant (tenant int PRIMARY KEY, name text);
CREATE TABLE chosen (day int);
INSERT INTO event SELECT t, d, k, t + d FROM generate_series(1, 6) t, generate_series(0, 19, 5) d, unnest('{a,b}'::text[]) k;
INSERT INTO tenant SELECT g, 't' || g FROM generate_series(1, 6) g;
INSERT INTO chosen VALUES (5), (15);
SELECT create_distributed_table('event', 'tenant'), create_distributed_table('tenant', 'tenant'); -- @dist
CREATE VIEW summary AS SELECT tableoid::regclass::text AS leaf, count(*), sum(amount) FROM event GROUP BY 1 ORDER BY 1;

-- Reading
TABLE summary;
SELECT count(*), (SELECT count(*) FROM ONLY event), (SELECT count(*) FROM event_1), (SELECT count(*) FROM ONLY event_1b) FROM event;
SELECT * FROM event WHERE tenant = 2 AND day >= 10 ORDER BY day, kind;
SELECT * FROM event_1b WHERE tenant = 2 ORDER BY day;
SELECT name, count(*), sum(amount) FROM event JOIN tenant USING (tenant) GROUP BY tenant.tenant ORDER BY 1;
SELECT tenant, day, kind, amount FROM event GROUP BY tenant, day, kind ORDER BY amount DESC, kind LIMIT 3;
SELECT tenant, count(DISTINCT day), max(rank) FROM (SELECT *, rank() OVER (PARTITION BY tenant ORDER BY day) FROM event) e GROUP BY 1 ORDER BY 1;
SELECT c.day, e.tableoid::regclass FROM (VALUES (5), (7)) c(day) LEFT JOIN event e ON e.day = c.day AND tenant = 1 AND kind = 'a' ORDER BY 1;
SELECT e.* FROM event e JOIN chosen USING (day) WHERE tenant < 3 ORDER BY 1, 2, 3 FOR UPDATE OF e;
COPY event TO STDOUT;
COPY (SELECT * FROM event_1 WHERE tenant = 1 ORDER BY day, kind) TO STDOUT;

-- Writing
INSERT INTO event VALUES (1, 1, 'a'), (2, 11, 'c') RETURNING *, tableoid::regclass;
INSERT INTO event VALUES (1, 1, 'a');
INSERT INTO event VALUES (1, 99, 'a');
INSERT INTO event VALUES (1, 11, 'z');
INSERT INTO event_1 VALUES (1, 1, 'a');
INSERT INTO event_0 VALUES (1, 11, 'a');
INSERT INTO event VALUES (1, 1, 'a'), (1, 12, 'b') ON CONFLICT ON CONSTRAINT event_pkey DO UPDATE SET amount = event.amount + 5 RETURNING *;
INSERT INTO event VALUES (2, 11, 'c') ON CONFLICT (tenant, day, kind) DO UPDATE SET amount = (SELECT max(day) FROM chosen) RETURNING *;
INSERT INTO event VALUES (2, 11, 'c') ON CONFLICT (tenant, day, kind) DO UPDATE SET day = (SELECT min(day) FROM chosen);
INSERT INTO event VALUES (2, 11, 'c') ON CONFLICT DO NOTHING;
INSERT INTO event SELECT tenant, day + 2, kind FROM event WHERE day = 15;
COPY event FROM STDIN;
3	3	a	30
4	13	b	40
\.
COPY event FROM STDIN;
3	33	a	30
\.
UPDATE event SET amount = amount + 1 WHERE kind = 'b';
UPDATE event e SET amount = 0 FROM chosen c WHERE c.day = e.day AND kind = 'a';
UPDATE event SET day = day + 11 WHERE day = 5 AND tenant = 1 RETURNING tableoid::regclass = 'event_0'::regclass;
UPDATE event SET day = 8, tenant = 9 WHERE day = 10 AND tenant = 2;
UPDATE event SET day = 50 WHERE day = 0 AND tenant = 3 AND kind = 'a';
UPDATE event_1 SET day = 2 WHERE day = 10 AND tenant = 3 AND kind = 'a';
UPDATE event_0 SET day = 12 WHERE day = 0 AND tenant = 3 AND kind = 'a';
UPDATE ONLY event SET amount = -1;
DELETE FROM ONLY event;
DELETE FROM event e USING chosen c WHERE c.day = e.day AND tenant = 4;
MERGE INTO event e USING (VALUES (5, 0), (5, 15), (5, 19)) s(tenant, day) ON e.tenant = s.tenant AND e.day = s.day
    WHEN MATCHED AND kind = 'a' THEN UPDATE SET day = 18 - e.day WHEN MATCHED THEN DELETE
    WHEN NOT MATCHED THEN INSERT VALUES (s.tenant, s.day, 'c');
TABLE summary;

-- The triggers and checks of the root and of single leaves
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % % % on %: % -> %', TG_NAME, TG_WHEN, TG_LEVEL, TG_OP, TG_TABLE_NAME, OLD, NEW;
    IF TG_NAME = 'double' THEN NEW.amount := NEW.amount * 2; END IF;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION count_new() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE '%', (SELECT array_agg(n ORDER BY day) FROM n); RETURN NULL; END $$;
CREATE FUNCTION is_small(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN $1 < 1000; END';
PREPARE bump AS UPDATE event SET amount = amount + 400 WHERE tenant = 6 AND day = 10 AND kind = 'b' RETURNING *;
EXECUTE bump;
CREATE TRIGGER double BEFORE INSERT OR UPDATE ON event_1b FOR EACH ROW EXECUTE FUNCTION tell();
ALTER TABLE event_1b ADD CONSTRAINT small CHECK (is_small(amount));
EXECUTE bump;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE OR DELETE ON event FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER once BEFORE UPDATE ON event EXECUTE FUNCTION tell();
CREATE TRIGGER gather AFTER UPDATE ON event REFERENCING NEW TABLE n EXECUTE FUNCTION count_new();
CREATE TRIGGER never BEFORE INSERT OR UPDATE ON event_1b EXECUTE FUNCTION tell();
INSERT INTO event VALUES (7, 1, 'a', 1), (7, 11, 'b', 2) RETURNING *;
INSERT INTO event VALUES (7, 12, 'b', 600);
INSERT INTO event VALUES (7, 11, 'b', 2) ON CONFLICT (tenant, day, kind) DO UPDATE SET amount = 9;
UPDATE event SET day = 13, kind = 'c' WHERE tenant = 7 AND day = 1 RETURNING *;
UPDATE event SET day = 2 WHERE tenant = 7 AND day = 11 RETURNING *;
COPY event FROM STDIN;
7	14	b	3
7	4	b	3
\.
DELETE FROM event WHERE tenant = 7 AND day = 14;
DROP TRIGGER each_row ON event;
DROP FUNCTION tell, count_new CASCADE;
ALTER TABLE event_1b DROP CONSTRAINT small;
TABLE summary;

-- Partitions come and go.
CREATE TABLE event_rest PARTITION OF event DEFAULT;
INSERT INTO event VALUES (1, 25, 'a'), (2, 45, 'a');
CREATE TABLE event_2 PARTITION OF event FOR VALUES FROM (20) TO (30);
CREATE TABLE event_3 PARTITION OF event FOR VALUES FROM (30) TO (40) PARTITION BY HASH (kind);
CREATE TABLE event_3x PARTITION OF event_3 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE event_3y PARTITION OF event_3 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE IF NOT EXISTS event_3y PARTITION OF event_3 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO event SELECT g, 30, chr(96 + g) FROM generate_series(1, 8) g;
CREATE TABLE late (LIKE event);
CREATE TABLE keyed (LIKE event);
CREATE TABLE other (LIKE event);
SELECT create_distributed_table('keyed', 'tenant'), create_distributed_table('other', 'kind'); -- @dist
INSERT INTO late VALUES (1, 50, 'a', 1);
INSERT INTO keyed VALUES (1, 60, 'a', 1);
INSERT INTO other SELECT g, 70, 'a', 1 FROM generate_series(1, 9) g;
ALTER TABLE event ATTACH PARTITION late FOR VALUES FROM (40) TO (60);
ALTER TABLE event ATTACH PARTITION keyed FOR VALUES FROM (61) TO (70);
ALTER TABLE event ATTACH PARTITION late FOR VALUES FROM (50) TO (60);
ALTER TABLE event ATTACH PARTITION keyed FOR VALUES FROM (60) TO (70);
ALTER TABLE event ATTACH PARTITION other FOR VALUES FROM (70) TO (80);
INSERT INTO event VALUES (1, 60, 'a');
SELECT * FROM event WHERE tenant = 1 AND day > 20 ORDER BY day;
BEGIN;
ALTER TABLE event DETACH PARTITION event_1;
SELECT count(*), (SELECT count(*) FROM event_1) FROM event;
ALTER TABLE event ATTACH PARTITION event_1 FOR VALUES FROM (10) TO (20);
DROP TABLE event_0, event_3;
TABLE summary;
ROLLBACK;
DROP TABLE event_rest;
ALTER TABLE event DETACH PARTITION late CONCURRENTLY;
TRUNCATE keyed;
TRUNCATE ONLY event;
TABLE summary;

-- Changes to the root reach every leaf.
DROP VIEW summary;
ALTER TABLE event ADD COLUMN note text DEFAULT 'n' NOT NULL, ADD CHECK (amount < 5000);
ALTER TABLE event ADD COLUMN twice int GENERATED ALWAYS AS (day * 2) STORED;
ALTER TABLE event ALTER amount TYPE numeric USING amount / 2.0, ALTER note DROP NOT NULL, ALTER note SET STATISTICS 10;
ALTER TABLE event RENAME note TO remark;
ALTER TABLE event_1b ALTER remark SET NOT NULL, SET (fillfactor = 70);
ALTER TABLE event_1b ADD COLUMN own int;
UPDATE event SET remark = NULL WHERE tenant = 3 AND day = 10 AND kind = 'b';
CREATE INDEX by_amount ON event (amount);
CREATE UNIQUE INDEX by_all ON event (kind, day, tenant, amount);
CREATE INDEX CONCURRENTLY ON event (day);
CREATE INDEX CONCURRENTLY ON event_0 (day);
REINDEX TABLE event;
REINDEX INDEX CONCURRENTLY by_all;
CLUSTER event USING by_amount;
SELECT indexrelid::regclass::text FROM pg_index WHERE indisclustered ORDER BY 1;
CLUSTER event_0;
VACUUM (FULL, ANALYZE) event;
SELECT reltuples FROM pg_class WHERE oid = 'event'::regclass;
DROP INDEX by_all;
ALTER TABLE event ALTER tenant TYPE text USING 't' || tenant, ADD COLUMN drawn float DEFAULT random();
ALTER TABLE event DROP COLUMN twice;
ALTER TABLE event RENAME TO happening;
CREATE SCHEMA old;
ALTER TABLE event_1 SET SCHEMA old;
SELECT tenant, day, kind, amount, remark, drawn < 1 FROM happening WHERE tenant = 't1' ORDER BY day, kind;
SELECT alter_distributed_table('happening', distribution_column => 'kind', shard_count => 2); -- @dist
INSERT INTO happening VALUES ('t1', 1, 'a') ON CONFLICT (tenant, day, kind) DO UPDATE SET amount = 77 RETURNING amount;
SELECT alter_distributed_table('happening', colocate_with => 'none'); -- @dist
SELECT tableoid::regclass::text, count(*), sum(amount) FROM happening GROUP BY 1 ORDER BY 1;
SELECT undistribute_table('happening'); -- @dist
SELECT tableoid::regclass::text, count(*), sum(amount) FROM happening GROUP BY 1 ORDER BY 1;
SELECT create_distributed_table('happening', NULL); -- @dist
UPDATE happening SET day = 9 WHERE day = 13 AND kind = 'b';
SELECT tableoid::regclass::text, count(*), sum(amount) FROM happening GROUP BY 1 ORDER BY 1;
DROP SCHEMA old CASCADE;
DROP TABLE happening, tenant, late;
SELECT 1 / (count(*) = 0)::int FROM shardwright.layout; -- @dist

-- Keys to and from a root, and a primary key that lacks the distribution column
CREATE TABLE shop (shop int PRIMARY KEY);
CREATE TABLE sale (id int, day int, shop int REFERENCES shop, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_0 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE refund (id int, day int);
SELECT create_distributed_table(t, 'shop') FROM unnest('{shop,sale}'::regclass[]) t; -- @dist
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (10) TO (20);
ALTER TABLE refund ADD FOREIGN KEY (id, day) REFERENCES sale ON UPDATE CASCADE;
INSERT INTO shop VALUES (1), (2), (3);
INSERT INTO sale VALUES (1, 1, 1), (2, 11, 2), (3, 12, 3);
INSERT INTO sale VALUES (4, 11, 4);
INSERT INTO sale VALUES (2, 11, 1);
INSERT INTO refund VALUES (1, 1), (2, 11);
INSERT INTO refund VALUES (1, 11);
DELETE FROM shop WHERE shop = 3;
DELETE FROM sale WHERE id = 2;
UPDATE sale SET day = 15 WHERE id = 1;
SELECT * FROM refund ORDER BY id;
SELECT id, day, shop FROM sale GROUP BY id, day ORDER BY id;
ALTER TABLE sale DETACH PARTITION sale_1;
ALTER TABLE sale DETACH PARTITION sale_0;
INSERT INTO sale_0 VALUES (5, 5, 9);
TRUNCATE shop CASCADE;
SELECT count(*) FROM sale;
