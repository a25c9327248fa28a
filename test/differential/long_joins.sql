-- A join of many tables is written out for each shard, and no query can tell.
CREATE TYPE size AS ENUM ('small', 'large');
CREATE TABLE t (k int, n int, next int, word text, size size, PRIMARY KEY (k, n));
CREATE TABLE names (n int, name text);
CREATE TABLE here (k int, n int);
SELECT create_distributed_table('t', 'k', shard_count => 6); -- @dist
SELECT create_reference_table('names'); -- @dist
INSERT INTO t SELECT k, n, nullif((n + k) % 5, 0), (ARRAY['a', 'B', 'c', NULL])[1 + (k + n) % 4] || k,
    (enum_range(NULL::size))[1 + k % 2]
FROM generate_series(1, 40) k, generate_series(1, 4) n;
INSERT INTO names SELECT n, 'name ' || n FROM generate_series(1, 3) n;
INSERT INTO here VALUES (1, 1), (7, 2), (8, 4);
ANALYZE t, names, here;

SELECT 't a JOIN t b ON b.k = a.k AND b.n = a.next LEFT JOIN t c ON c.k = b.k AND c.n = b.next' AS three \gset
SELECT :'three' || ' LEFT JOIN t d ON d.k = a.k AND d.n = c.next JOIN t e ON e.k = a.k AND e.next = a.n' AS five \gset

SELECT count(*), avg(c.n), string_agg(DISTINCT c.word, ',' ORDER BY c.word) FROM :three;
SELECT d.n, count(*), max(e.word) FROM :five GROUP BY d.n ORDER BY d.n;
SELECT a.k, count(*) FROM :five GROUP BY a.k HAVING count(d.n) > 1 ORDER BY 2 DESC, 1 LIMIT 4;
SELECT a.k, a.n, d.word FROM :five ORDER BY d.word DESC NULLS LAST, a.k, a.n LIMIT 7 OFFSET 3;
SELECT a.k, a.n FROM :five ORDER BY d.word COLLATE "C" NULLS FIRST, a.k DESC, a.n LIMIT 60;
SELECT a.k, a.n FROM :three ORDER BY c.word USING ~<~, a.k, a.n LIMIT 5;
SELECT c.size, a.k, a.n FROM :three ORDER BY c.size DESC, a.k, a.n LIMIT 5;
SELECT b.n FROM :three ORDER BY b.n FETCH FIRST 2 ROWS WITH TIES;
SELECT a, d FROM :five WHERE a.k IN (3, 4, 11, 12, 13) ORDER BY a.k, a.n;
SELECT name, count(*) FROM :five JOIN names ON names.n = d.n GROUP BY name ORDER BY name;
SELECT a.k, a.n, d.n FROM :five JOIN here ON here.k = a.k AND here.n = a.n ORDER BY 1, 2;
SELECT (SELECT count(*) FROM :five WHERE a.n = here.n) FROM here ORDER BY 1;
SELECT count(*) FROM (SELECT FROM :five WHERE a.k < 9 FOR UPDATE OF a) locked;
UPDATE t SET word = 'found' FROM :five WHERE t.k = a.k AND t.n = a.n AND d.n = 2;
SELECT count(*) FROM t WHERE word = 'found';
