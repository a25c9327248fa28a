-- Statements that the rewriter has changed, before they are printed for a worker.
CREATE TABLE t (k int PRIMARY KEY, v text, shown boolean DEFAULT true);
CREATE TABLE single (k int, v text);
CREATE TABLE bare ();
SELECT create_distributed_table('t', 'k', shard_count => 4); -- @dist
SELECT create_distributed_table('single', NULL), create_distributed_table('bare', NULL); -- @dist
INSERT INTO t SELECT g, 'v' || g, g <> 3 FROM generate_series(1, 6) g;
INSERT INTO single SELECT k, v FROM t;
INSERT INTO bare DEFAULT VALUES;

WITH RECURSIVE r (n) AS (SELECT k FROM t WHERE k = 1 UNION ALL SELECT n % 3 + 1 FROM r)
    SEARCH DEPTH FIRST BY n SET position CYCLE n SET seen USING path
SELECT n, seen FROM r ORDER BY position;
SELECT count(*) FROM bare, LATERAL (VALUES (bare.*), (bare.*)) v;
SELECT * FROM bare, LATERAL (VALUES (bare.*)) v;

-- Aliases like those that workers see. Before version 18, the last fails alike on both sides.
SELECT t0.k, t0 FROM single a JOIN single b USING (k) AS t0 WHERE a.k = 1;
SELECT t1.k FROM single a FULL JOIN (SELECT 9::bigint k) b USING (k) AS t1, single t0 WHERE t0.k = 1 ORDER BY 1;
UPDATE single SET v = v || '!' WHERE k = 1 RETURNING WITH (OLD AS t0, NEW AS t1) t0.v, t1.v;

-- Rules on views
CREATE VIEW ruled AS SELECT * FROM single WHERE k > 1;
CREATE RULE change AS ON UPDATE TO ruled DO INSTEAD
    UPDATE single SET v = NEW.v WHERE k = OLD.k RETURNING NEW.*;
CREATE RULE remove AS ON DELETE TO ruled DO INSTEAD DELETE FROM single WHERE k = OLD.k RETURNING OLD.*;
UPDATE ruled SET v = 'changed' WHERE k = 2 RETURNING *;
UPDATE ruled SET v = s.v FROM (single s JOIN single USING (k)) WHERE ruled.k = 3 AND s.k = 4;
DELETE FROM ruled WHERE k = 5 RETURNING *;
SELECT * FROM single ORDER BY k;
CREATE VIEW keyed AS SELECT k, v FROM t;
CREATE RULE change AS ON UPDATE TO keyed DO INSTEAD UPDATE t SET v = NEW.v || NEW.k WHERE k = OLD.k;
UPDATE keyed SET v = 'one' WHERE k = 1;
UPDATE keyed SET v = v || '+' WHERE k > 4;
SELECT * FROM t ORDER BY k;

-- Recent minor releases refuse to update a conflicting row that the view hides.
CREATE VIEW visible AS SELECT * FROM t WHERE shown;
CREATE VIEW inner_first WITH (security_barrier) AS SELECT * FROM visible WHERE k > 3;
INSERT INTO visible VALUES (3, 'new') ON CONFLICT (k) DO UPDATE SET v = excluded.v RETURNING *;
INSERT INTO inner_first VALUES (3, 'newer') ON CONFLICT (k) DO UPDATE SET v = excluded.v;
INSERT INTO inner_first VALUES (4, 'new') ON CONFLICT (k) DO UPDATE SET v = excluded.v RETURNING *;
SELECT * FROM t ORDER BY k;
