-- A long list of keys is divided among the shards, and no query can tell.
CREATE TABLE t (k int, v int);
CREATE TABLE u (k int, w int);
CREATE TABLE words (k varchar(20), v int);
CREATE TABLE many (k bigint, v int);
CREATE TABLE names (v int, name text);
SELECT create_distributed_table('t', 'k', shard_count => 8); -- @dist
SELECT create_distributed_table('u', 'k', colocate_with => 't'); -- @dist
SELECT create_distributed_table('words', 'k', shard_count => 5); -- @dist
SELECT create_distributed_table('many', 'k', shard_count => 140); -- @dist
SELECT create_reference_table('names'); -- @dist
INSERT INTO t SELECT nullif(i, 2000), 2000 - i FROM generate_series(1, 2000) i;
INSERT INTO u SELECT i, i % 7 FROM generate_series(1, 2000, 3) i;
INSERT INTO words SELECT 'w$1' || i, i FROM generate_series(1, 2000) i;
INSERT INTO many SELECT k, v FROM t;
INSERT INTO names SELECT i, 'n' || i FROM generate_series(0, 6) i;

SELECT string_agg(i::text, ', ') AS list, array_agg(i) AS keys, string_agg(quote_literal('w$1' || i), ', ') AS words
FROM generate_series(-20, 1500, 5) i \gset

SELECT count(*), sum(v), avg(v) FROM t WHERE k IN (:list);
SELECT count(*), sum(v) FROM many WHERE k IN (:list, :list, NULL) AND v <> 1000;
SELECT count(*), sum(v) FROM words WHERE k IN (:words) AND k <> '$1';
SELECT k, v FROM t WHERE k IN (:list) ORDER BY v LIMIT 3;
SELECT count(*) FROM (SELECT FROM t WHERE k IN (:list) LIMIT 70) s;
SELECT w, count(*), count(DISTINCT v) FROM t JOIN u USING (k) WHERE t.k IN (:list) GROUP BY w ORDER BY w;
SELECT name, count(*) FROM u JOIN names ON v = w WHERE k IN (:list) GROUP BY name ORDER BY name;
SELECT count(*) FROM t WHERE k IN (:list) OR k = 1999 OR k IS NULL;
SELECT count(*) FROM t WHERE k IN (:list) AND k IN (5, 10, 11);
SELECT count(*) FROM t WHERE k = ANY (ARRAY[:'keys'::int8[], :'keys'::int8[]]);

SELECT t, u FROM t JOIN u USING (k) WHERE t.k IN (:list) AND w = 3 ORDER BY t.k;
SELECT k FROM words WHERE k IN (:words) ORDER BY v % 3 DESC, k COLLATE "C" NULLS FIRST LIMIT 5 OFFSET 2;

-- The same list serves another column too.
SELECT count(*) FROM t WHERE k IN (:list) AND v IN (:list);
SELECT count(*) FROM t WHERE k IN (:list) OR v IN (:list);

-- A miss is false or NULL, also in a shard that has none of the keys.
SELECT count(*) FROM t WHERE NOT (k IN (:list));
SELECT count(*) FROM t WHERE NOT (k IN (:list, NULL));
PREPARE outcomes(int[]) AS
SELECT t.k = ANY ($1), u.k = ANY ($1), count(*) FROM t LEFT JOIN u ON t.k = u.k GROUP BY 1, 2 ORDER BY 1, 2;
PREPARE sized(int[]) AS SELECT sum(cardinality($1) * v) FROM t WHERE k = ANY ($1);
SET plan_cache_mode = force_generic_plan;
EXECUTE outcomes(:'keys');
EXECUTE outcomes(:'keys'::int[] || NULL::int);
EXECUTE outcomes(array_fill(4, '{500}'));
EXECUTE outcomes(array_fill(NULL::int, '{500}'));
EXECUTE outcomes(NULL);
EXECUTE sized(:'keys');
RESET plan_cache_mode;

BEGIN;
UPDATE t SET v = -v WHERE k IN (:list);
DELETE FROM many WHERE k IN (:list);
DECLARE under_anchor SCROLL CURSOR FOR SELECT sum(v) + (SELECT count(*) FROM u) FROM t WHERE k IN (:list);
SELECT count(*) FROM (SELECT FROM t WHERE k IN (:list) FOR UPDATE) s;
DELETE FROM t WHERE k < 100;
FETCH under_anchor;
COMMIT;
SELECT count(*), sum(v) FROM t;
SELECT count(*), sum(v) FROM many;
