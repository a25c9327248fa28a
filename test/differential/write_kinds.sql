-- Rows that move, MERGE, upserts that the coordinator resolves, and writes in WITH.
SELECT current_setting('server_version_num')::int >= 170000 AS is_17,
       current_setting('server_version_num')::int >= 180000 AS is_18 \gset
CREATE TABLE t (k int, gone int, id int, v int CHECK (v < 1e6), g int GENERATED ALWAYS AS (k + v) STORED,
                PRIMARY KEY (k, id));
ALTER TABLE t DROP COLUMN gone;
CREATE TABLE other (id int, k int, v int);
CREATE TABLE here (id int, v int);
SELECT create_distributed_table('t', 'k'); -- @dist
SELECT create_distributed_table('other', 'id'); -- @dist
INSERT INTO t SELECT i % 50, i, i % 7 FROM generate_series(1, 30000) i;
INSERT INTO other SELECT i, i % 50, i FROM generate_series(29995, 30005) i;
INSERT INTO here SELECT i / 2, 1 FROM generate_series(1, 9) i;

-- The second count finds only the rows that are in their keys' shards.
CREATE VIEW digest AS
SELECT count(*), sum(hashtext(t::text)),
       (SELECT count(*) FROM (SELECT DISTINCT k FROM t) keys, LATERAL (SELECT FROM t WHERE k = keys.k OFFSET 0) f) AS found
FROM t;

UPDATE t SET k = k + 1, v = v + 1;
TABLE digest;
UPDATE t SET k = 70 WHERE k = 2 AND id = 1 RETURNING *;
UPDATE t SET k = NULL WHERE id = 2;
UPDATE t SET k = 70, id = 1 WHERE id = 2;
UPDATE t SET k = t.k + here.v FROM here WHERE here.id = t.id;
UPDATE t SET k = k WHERE id < 100;
TABLE digest;

-- MERGE
DELETE FROM t WHERE id BETWEEN 10 AND 29990;
MERGE INTO t USING other o ON t.id = o.id
WHEN MATCHED AND o.id % 3 = 0 THEN DELETE
WHEN MATCHED AND t.v = 1 THEN DO NOTHING
WHEN MATCHED THEN UPDATE SET k = o.k + 5, v = t.v + o.v
WHEN NOT MATCHED AND o.id > 30001 THEN INSERT VALUES (o.k, o.id, DEFAULT);
MERGE INTO t USING here h ON t.id = h.id WHEN MATCHED THEN UPDATE SET v = h.v;
MERGE INTO t USING here h ON t.id = h.id WHEN MATCHED THEN DELETE;
MERGE INTO t USING here h ON t.id = h.id WHEN MATCHED THEN DO NOTHING
WHEN NOT MATCHED THEN INSERT (k, id) VALUES (h.v, h.id);
MERGE INTO t USING t AS s ON t.id = s.id + 1 WHEN MATCHED THEN UPDATE SET v = (SELECT count(*) FROM other WHERE other.k > s.k);
MERGE INTO t USING (VALUES (70, 1)) s (k, id) ON (t.k, t.id) = (s.k, s.id) WHEN MATCHED THEN UPDATE SET v = 1e7;
MERGE INTO t USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES (8, 88, 8);
MERGE INTO here USING t ON t.id = here.id WHEN MATCHED THEN UPDATE SET v = t.k;
MERGE INTO other USING generate_series(1, 40000) i ON id = i
WHEN MATCHED THEN UPDATE SET v = -v WHEN NOT MATCHED THEN INSERT VALUES (i, 0, i);
SELECT count(*), sum(v) FROM other;
DELETE FROM other WHERE k = 0;
SELECT * FROM t ORDER BY id;
\if :is_17
WITH m AS (
    MERGE INTO t USING (VALUES (3), (4), (500)) s (id) ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET k = 0
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id, 0)
    WHEN NOT MATCHED BY SOURCE AND t.id > 29000 THEN DELETE
    WHEN NOT MATCHED BY SOURCE AND t.id > 7 THEN UPDATE SET v = -1
    RETURNING merge_action(), (SELECT lower(merge_action())), s.id AS source, t.*)
SELECT * FROM m ORDER BY id;
\endif
\if :is_18
UPDATE t SET k = k + 1 WHERE id = 3 RETURNING old, new;
MERGE INTO t USING (VALUES (600)) s (id) ON t.id = s.id
WHEN NOT MATCHED THEN INSERT VALUES (1, s.id, 0) RETURNING old, new;
INSERT INTO t VALUES (1, 600, 5), (2, 601, 5) ON CONFLICT (k, id) DO UPDATE SET v = 9 RETURNING old, new;
\endif

-- A MERGE that workers can run alone, and its neighbours that they cannot.
CREATE TABLE stock (k bigint, item int, n int DEFAULT 1, label varchar(3), PRIMARY KEY (k, item));
CREATE TABLE delivery (k bigint, item int, n int);
SELECT create_distributed_table('stock', 'k'), create_distributed_table('delivery', 'k'); -- @dist
INSERT INTO stock SELECT i, 1, 10 FROM generate_series(1, 8) i;
INSERT INTO delivery SELECT i, 1, i % 3 FROM generate_series(5, 12) i;
MERGE INTO stock s USING delivery d ON (s.k, s.item) = (d.k, d.item) AND s.k <> 0
WHEN MATCHED AND d.n = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n + d.n
WHEN NOT MATCHED THEN INSERT (item, k) VALUES (d.item, d.k);
MERGE INTO stock s USING (SELECT k, count(*) FROM delivery GROUP BY k) d ON s.k = d.k AND s.k = 7
WHEN MATCHED THEN UPDATE SET label = 'abc' WHEN NOT MATCHED THEN INSERT VALUES (d.k, 2, d.count);
MERGE INTO stock s USING delivery d ON s.k = d.k AND s.item = 3
WHEN NOT MATCHED THEN INSERT VALUES (d.k + 1, 3);
MERGE INTO stock s USING delivery d ON s.k = d.k AND s.item = 2 WHEN MATCHED THEN UPDATE SET label = d.k || 'long';
PREPARE put (int, int) AS MERGE INTO stock s USING (VALUES ($1, $2)) v (k, n) ON s.k = v.k AND s.item = 9
WHEN MATCHED THEN UPDATE SET n = s.n + v.n WHEN NOT MATCHED THEN INSERT VALUES (v.k, 9, v.n);
EXECUTE put(3, 5);
EXECUTE put(3, 5);
EXECUTE put(4, 5);
EXECUTE put(NULL, 5);
SELECT * FROM stock, LATERAL (SELECT count(*) FROM stock s WHERE s.k = stock.k OFFSET 0) c ORDER BY 1, 2;

-- Upserts
CREATE TABLE u (k int, name text, n int, live bool DEFAULT true, doc json);
CREATE UNIQUE INDEX ON u (k, lower(name) COLLATE "C") NULLS NOT DISTINCT WHERE live;
SELECT create_distributed_table('u', 'k'); -- @dist
INSERT INTO u SELECT i, 'a', 0 FROM generate_series(1, 12, 2) i;
INSERT INTO u SELECT i, 'A', i, true, '{ }' FROM generate_series(12, 1, -1) i ON CONFLICT DO NOTHING RETURNING *;
PREPARE upsert (int[], text, bool) AS
INSERT INTO u SELECT unnest($1), $2, 1, $3 ON CONFLICT (k, lower(name)) WHERE live
DO UPDATE SET k = u.k + 100, n = u.n + excluded.n WHERE u.k <> 5 RETURNING *;
EXECUTE upsert('{1, 20, 2, 5, 5}', 'A', true);
EXECUTE upsert('{3, 3}', 'a', true);
EXECUTE upsert('{3, 3, 3}', 'a', true);
EXECUTE upsert('{4, 104}', 'a', true);
EXECUTE upsert('{30, 30}', 'a', true);
EXECUTE upsert('{4, 4}', 'a', false);
EXECUTE upsert('{4}', NULL, true);
EXECUTE upsert('{4}', NULL, true);
INSERT INTO u SELECT i, 'a', 1 FROM generate_series(1, 30000) i
ON CONFLICT (k, lower(name)) WHERE live DO UPDATE SET n = (SELECT count(*) FROM here);
SELECT count(*), sum(k), sum(n) FROM u;

CREATE VIEW small AS SELECT * FROM u WHERE n < 5 WITH CHECK OPTION;
INSERT INTO small VALUES (1, 'a', 9);
INSERT INTO small VALUES (1, 'b', 9);
UPDATE small SET k = -k WHERE k = 40 RETURNING *;

-- WHERE never sees a row that a policy hides, though it does in older minor releases.
CREATE FUNCTION peek_at_conflict() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO u VALUES (1, 'a', -1) ON CONFLICT (k, lower(name)) WHERE live DO UPDATE SET n = -1 WHERE u.k < 0;
    RAISE 'WHERE saw the row';
EXCEPTION WHEN insufficient_privilege THEN
END $$;
CREATE ROLE upserter;
GRANT ALL ON u TO upserter;
ALTER TABLE u ENABLE ROW LEVEL SECURITY;
CREATE POLICY fresh ON u USING (n = -1);
SET ROLE upserter;
SELECT peek_at_conflict(); -- @dist
RESET ROLE;
DROP OWNED BY upserter;
DROP ROLE upserter;

-- WITH
WITH moved AS (DELETE FROM t WHERE id < 3 RETURNING *)
INSERT INTO other SELECT id, k, v FROM moved;
WITH unread AS (UPDATE t SET v = 77), added AS (INSERT INTO other SELECT id, k, 1 FROM other RETURNING id)
SELECT (SELECT count(*) FROM t WHERE v = 77), (SELECT count(*) FROM other), count(*) FROM added;
WITH a AS (INSERT INTO t VALUES (9, 900, 0) RETURNING *) SELECT * FROM a LIMIT 0;
WITH a AS (UPDATE t SET v = 1 WHERE id < 6 RETURNING id) UPDATE t SET v = 2 WHERE id < 8;
WITH a AS (UPDATE t SET v = v + 10 WHERE id < 6 RETURNING id)
DELETE FROM t WHERE id <= (SELECT max(id) + 1 FROM a);
WITH a AS (INSERT INTO t VALUES (9, 901, 0) RETURNING *)
INSERT INTO t SELECT k, id, v FROM a ON CONFLICT (k, id) DO UPDATE SET v = 5;
WITH a AS (UPDATE t SET v = 6 WHERE id = 900)
INSERT INTO t VALUES (9, 900, 0) ON CONFLICT (k, id) DO UPDATE SET v = 5;
WITH a AS (INSERT INTO t VALUES (9, 900, 0) ON CONFLICT (k, id) DO UPDATE SET v = 7 RETURNING v)
INSERT INTO t VALUES (9, 900, 0) ON CONFLICT (k, id) DO UPDATE SET v = (SELECT v + 1 FROM a) RETURNING *;
WITH a AS (DELETE FROM here RETURNING *), b AS (INSERT INTO t SELECT DISTINCT 1, id + 1000, 0 FROM a)
UPDATE other SET v = 0 WHERE id IN (SELECT id FROM a);
SELECT * FROM t ORDER BY id;
SELECT * FROM other ORDER BY id, v;
