-- Small queries in which a pushdown once went wrong.
CREATE TABLE one (k int, a int, s text, c text COLLATE "und-x-icu");
CREATE TABLE two (LIKE one);
CREATE TABLE ref (LIKE one);
CREATE TABLE loc (LIKE one);
SELECT create_distributed_table('one', 'k', shard_count := 4); -- @dist
SELECT create_distributed_table('two', 'k', colocate_with := 'one'); -- @dist
SELECT create_reference_table('ref'); -- @dist
INSERT INTO loc VALUES (1, 2, 'a', 'B'), (2, 2, 'B', 'a'), (3, NULL, 'b', 'A'), (NULL, 1, NULL, 'b'), (1, 5, 'A', NULL);
INSERT INTO ref TABLE loc;
INSERT INTO one TABLE loc;
INSERT INTO two SELECT a, k, c, s FROM loc;

-- An outer column's collation is implicit, and yields to COLLATE.
SELECT c, (SELECT count(*) FROM one WHERE loc.c < one.s COLLATE "C") FROM loc ORDER BY 1;
SELECT c, (SELECT count(*) FROM one WHERE lower(loc.c) < one.s COLLATE "C") FROM loc ORDER BY 1;
SELECT c, (SELECT count(*) FROM one WHERE loc.c < one.s) FROM loc ORDER BY 1;

-- A side that is sent to the workers, in a transaction that has written.
BEGIN;
UPDATE one SET a = a + 1;
SELECT one.k, loc.s FROM one LEFT JOIN loc ON loc.a = one.a ORDER BY 1, 2;
ROLLBACK;

-- One shard's aggregate, or its join with a replica, must not come from every worker.
SELECT s.n, two.k, one.k
FROM (SELECT count(*) AS n FROM one WHERE k = 1) s LEFT JOIN two ON two.k = 1 FULL JOIN one ON one.k = two.k
ORDER BY 1, 2, 3;
SELECT count(*)
FROM ref LEFT JOIN one ON one.k = 1 AND one.a = ref.a LEFT JOIN two ON two.k = 1 AND two.a = ref.a
	FULL JOIN one other ON other.k = two.k;

-- FILTER guards the argument.
SELECT count(DISTINCT 10 / (a - 2)) FILTER (WHERE a <> 2), array_agg(DISTINCT c) FILTER (WHERE a > 1),
	string_agg(DISTINCT s, ',') FILTER (WHERE k > 0), array_agg(DISTINCT (k, a)) FILTER (WHERE k = 1)
FROM one;

-- Aggregates below a join: the local side is too large to be sent.
CREATE TABLE many AS SELECT g AS k, g % 3 AS a FROM generate_series(1, 30000) g;
CREATE TABLE facts AS SELECT g AS k, g % 5 AS a FROM generate_series(1, 30000) g;
SELECT create_distributed_table('facts', 'k', shard_count := 4); -- @dist
ANALYZE many, facts;
SET work_mem = '64kB';
SELECT many.a, sum(facts.k / facts.a) FROM many JOIN facts ON facts.a = many.k GROUP BY 1 ORDER BY 1;
SELECT many.a, count(facts.k = ANY ('{}')) FROM many LEFT JOIN facts ON facts.a = many.k GROUP BY 1 ORDER BY 1;
SELECT many.a, count(facts.k) FILTER (WHERE 1 / facts.a = 1) FROM many JOIN facts ON facts.a = many.k GROUP BY 1 ORDER BY 1;
RESET work_mem;

-- A sorted subquery that each worker can run keeps its order.
SELECT * FROM (SELECT k, count(*) OVER (PARTITION BY k) FROM facts ORDER BY a DESC, k) s LIMIT 5;
SELECT array_agg(k) FROM (SELECT DISTINCT ON (k) k FROM facts WHERE k < 20 ORDER BY k DESC, a) s;
SELECT array_agg(k) FROM (SELECT DISTINCT ON (k) k FROM facts WHERE k < 20 ORDER BY k OFFSET 0) s;
SELECT row_number() OVER (), k FROM (SELECT k FROM facts WHERE k < 9 ORDER BY k DESC OFFSET 0) s ORDER BY k;
CREATE TABLE numbered (n serial, k int);
INSERT INTO numbered (k) SELECT k FROM facts WHERE k < 9 AND k IN (SELECT k FROM facts) ORDER BY k DESC;
TABLE numbered;

-- A window over a grouping expression must not split the groups.
SELECT k, sum(a % 1) OVER (), count(*) FROM one GROUP BY k, a % 1 ORDER BY 1, 3;
SELECT sum(a % 1) OVER (), count(DISTINCT k) FROM one GROUP BY a % 1 ORDER BY 2;

-- The planner answers max from sorted rows.
SELECT max(a) FROM facts WHERE k NOT IN (SELECT a FROM many) ORDER BY 1 FETCH FIRST 1 ROW WITH TIES;

-- Keys that are sent to the workers come from an index scan, while only nested loops are enabled.
CREATE INDEX ON many (k);
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT many.k, facts.a FROM many JOIN facts ON facts.k = many.a WHERE many.k < 3 ORDER BY 1 FOR SHARE OF many;
RESET ALL;

-- A value that only the coordinator can compute, after a condition that may spare it.
CREATE FUNCTION letter(int) RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN chr(96 + 1 / $1); END';
SELECT k FROM one WHERE current_user <> 'nobody' AND s = letter(1);
SELECT g, (SELECT count(*) FROM one WHERE g > 0 AND s = letter(g)) FROM generate_series(0, 1) g;
SELECT g, (SELECT count(*) FROM one WHERE g = 0 OR s = letter(g)) FROM generate_series(0, 1) g;
SELECT g, (SELECT count(*) FROM one WHERE (nullif(g, 1) > 0 AND s = letter(g)) IS NULL) FROM generate_series(0, 1) g;

-- A condition on a UNION ALL keeps the union's collation in a branch whose column has another.
CREATE VIEW mixed AS SELECT c FROM one UNION ALL SELECT s FROM one;
SELECT * FROM mixed WHERE c > 'a' ORDER BY 1;
SELECT * FROM mixed WHERE c > ANY ('{a}') AND coalesce(c, 'a') > 'a' ORDER BY 1;
SELECT * FROM mixed WHERE (c, 1) > ('a', 1) AND greatest(c || 'x', 'ax') <> 'ax' ORDER BY 1;
