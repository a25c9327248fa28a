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
