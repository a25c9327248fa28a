-- What each call makes of its arguments, and which it refuses. Two calls change nothing, and say so.
\set ECHO none
\i test/lib/expect.sql
\i test/lib/plans.sql
\o /dev/null
SET citus.shard_count = 2;

-- Tables of one group are joined by "+", as in "a:k:2+b:k:2".
CREATE PROCEDURE layouts(wanted text) LANGUAGE plpgsql AS $$
DECLARE
    found text := (SELECT string_agg(tables, ' ' ORDER BY tables COLLATE "C") FROM (
        SELECT string_agg(concat_ws(':', table_name, nullif(distribution_column, '<none>'),
                                    CASE citus_table_type WHEN 'distributed' THEN shard_count::text
                                    ELSE citus_table_type END),
                          '+' ORDER BY table_name::text COLLATE "C")
        FROM citus_tables GROUP BY colocation_id) groups(tables));
BEGIN
    ASSERT found IS NOT DISTINCT FROM wanted, found;
END
$$;
CREATE TABLE a (k int, j int, t text, u int GENERATED ALWAYS AS (k) STORED);
CREATE TABLE b (k int PRIMARY KEY, j int);
CREATE TABLE c (k int);
CREATE VIEW v AS TABLE a;
INSERT INTO a SELECT generate_series(1, 50);
CALL expect('42809', $$SELECT alter_distributed_table('a', 'j')$$);
CALL expect('42809', $$SELECT undistribute_table('a')$$);
CALL expect('42809', $$SELECT undistribute_table('v')$$);
CALL expect('22004', $$SELECT undistribute_table(NULL)$$);
CALL expect('42P01', $$SELECT alter_distributed_table(1, cascade_to_colocated => true)$$);
SELECT create_distributed_table(t, 'k') FROM unnest('{a,b,c}'::regclass[]) t;
CALL expect('42703', $$SELECT alter_distributed_table('a', 'missing')$$);
CALL expect('0A000', $$SELECT alter_distributed_table('a', 'u')$$);
CALL expect('22023', $$SELECT alter_distributed_table('a', shard_count => 0)$$);
CALL expect('22023', $$SELECT alter_distributed_table('a', shard_count => 4097)$$);
CALL expect('22023', $$SELECT alter_distributed_table('a', shard_count => 3)$$);
CALL expect('22023', $$SELECT alter_distributed_table('a', shard_count => 3, colocate_with => 'b')$$);
CALL expect('42804', $$SELECT alter_distributed_table('a', 't', colocate_with => 'b')$$);
CALL expect('42704', $$SELECT alter_table_set_access_method('a', 'missing')$$);
CALL expect('55006', $$SELECT undistribute_table('a') FROM a$$);
SELECT format('SELECT undistribute_table(%s)', min(inhrelid)) AS on_shard FROM pg_inherits \gset
CALL expect('0A000', :'on_shard');
BEGIN;
DECLARE open_cursor CURSOR FOR TABLE a;
CALL expect('55006', $$SELECT alter_distributed_table('a', 'j')$$);
SET TRANSACTION READ ONLY;
CALL expect('25006', $$SELECT undistribute_table('b')$$);
ROLLBACK;

-- A cascade needs the owner of each table.
CREATE ROLE calls_user;
ALTER TABLE a OWNER TO calls_user;
SET ROLE calls_user;
CALL expect('42501', $$SELECT undistribute_table('b')$$);
CALL expect('42501', $$SELECT alter_table_set_access_method('b', 'heap')$$);
CALL expect('42501', $$SELECT alter_distributed_table('a', shard_count => 3, cascade_to_colocated => true)$$);
RESET ROLE;
CALL layouts('a:k:2+b:k:2+c:k:2');

SELECT alter_distributed_table('a', 'k', 2, 'b');
SELECT alter_distributed_table('a', 'j');
CALL layouts('a:j:2+b:k:2+c:k:2');
SELECT alter_distributed_table('a', shard_count => 3, cascade_to_colocated => false);
CALL layouts('a:j:3 b:k:2+c:k:2');
SELECT alter_distributed_table('b', colocate_with => 'a', cascade_to_colocated => true);
CALL layouts('a:j:3+b:k:3+c:k:3');

-- Leaving a group moves no row, and a table that is alone stays so.
CREATE TABLE shards_before AS SELECT shardid FROM citus_shards;
SELECT alter_distributed_table('c', colocate_with => 'none');
SELECT 1 / (count(*) = 9)::int FROM shards_before JOIN citus_shards USING (shardid);
CALL layouts('a:j:3+b:k:3 c:k:3');
SELECT alter_distributed_table('a', 't', 4, cascade_to_colocated => true);
SELECT alter_distributed_table('c', shard_count => 4);
CALL layouts('a:t:4 b:k:4 c:k:4');
SELECT alter_distributed_table('c', colocate_with => 'default');
SELECT create_reference_table('a');
CALL layouts('a:reference b:k:4+c:k:4');
CALL expect('42809', $$SELECT alter_distributed_table('a', 'k')$$);
DROP VIEW v;
DROP TABLE a, b, c;

-- Foreign keys lead from a partition to its root, and stop at a local table.
CREATE TABLE a (k int PRIMARY KEY);
CREATE TABLE b (k int PRIMARY KEY REFERENCES a);
CREATE TABLE c (k int REFERENCES b);
CREATE TABLE p (k int) PARTITION BY LIST (k);
CREATE TABLE p1 PARTITION OF p (FOREIGN KEY (k) REFERENCES a) DEFAULT;
SELECT create_reference_table('a'), create_distributed_table('c', 'k'), create_distributed_table('p', 'k');
CALL expect('0A000', $$SELECT undistribute_table('p1')$$);
SELECT alter_table_set_access_method('p', 'columnar');
SELECT 1 / count(*) FROM citus_tables WHERE table_name = 'p1'::regclass AND access_method = 'columnar';
SELECT alter_distributed_table('c', shard_count => 3, cascade_to_colocated => true);
CALL layouts('a:reference c:k:3+p:k:3+p1:k:3');
SELECT undistribute_table('a', cascade_via_foreign_keys => true);
CALL layouts('c:k:3');
DROP TABLE a, b, c, p;

-- New schemas go to the worker with the fewest, and their tables follow.
SET citus.enable_schema_based_sharding = on;
CREATE SCHEMA s1 CREATE TABLE a (k int PRIMARY KEY) CREATE TABLE b (k int) CREATE VIEW v AS TABLE a;
CREATE SCHEMA s2;
CREATE SCHEMA s3 AUTHORIZATION calls_user;
CREATE SCHEMA s4;
CREATE TEMPORARY TABLE scratch (k int);
RESET citus.enable_schema_based_sharding;
CREATE SCHEMA ordinary;
CREATE TABLE s2.a AS SELECT 1 AS k;
SET ROLE calls_user;
SELECT 1 AS k INTO s3.a;
CALL expect('42501', $$SELECT citus_schema_undistribute('s2')$$);
CALL expect('42501', $$SELECT citus_schema_distribute('ordinary')$$);
RESET ROLE;
EXPLAIN ANALYZE CREATE TABLE s4.a AS TABLE s2.a;
CALL layouts('s1.a:schema+s1.b:schema s2.a:schema s3.a:schema s4.a:schema');
SELECT 1 / (count(DISTINCT colocation_id) = 2)::int FROM citus_shards GROUP BY nodeport;
SELECT 1 / (count(*) = 4)::int FROM citus_schemas WHERE schema_size <> '0 bytes';
CALL sends('SELECT k, count(*) FROM s1.v FULL JOIN s1.b USING (k) GROUP BY ROLLUP (k)', '{1}', '{1}', 'ROLLUP');
CALL sends('DELETE FROM s1.b WHERE k NOT IN (TABLE s1.a)', '{1}', '{1}', '^DELETE');
CALL sends('INSERT INTO s1.b SELECT max(k) FROM s1.a', '{1}', '{1}', '^INSERT.*max');
CALL expect('0A000', $$SELECT undistribute_table('s1.a')$$);
CALL expect('0A000', $$SELECT create_reference_table('s1.a')$$);
CALL expect('0A000', $$SELECT alter_distributed_table('s1.a', 'k')$$);
CALL expect('0A000', $$SELECT create_distributed_table('shards_before', NULL, colocate_with => 's1.a')$$);
CALL expect('0A000', $$SELECT citus_schema_distribute('public')$$);
CALL expect('0A000', $$SELECT citus_schema_distribute('shardwright')$$);
CALL expect('42809', $$SELECT citus_schema_undistribute('ordinary')$$);
SELECT citus_schema_distribute('s1');

-- A table is what its schema calls for, and a schema keeps its kind when it is empty or renamed.
ALTER TABLE s1.b SET SCHEMA s2;
ALTER TABLE s4.a SET SCHEMA ordinary;
ALTER TABLE shards_before SET SCHEMA s3;
ALTER SCHEMA s4 RENAME TO s5;
CREATE TABLE s5.a (k int);
CALL layouts('s1.a:schema s2.a:schema+s2.b:schema s3.a:schema+s3.shards_before:schema s5.a:schema');
CREATE TABLE s3.p (k int) PARTITION BY LIST (k);
CREATE TABLE s3.p1 PARTITION OF s3.p FOR VALUES IN (1);
INSERT INTO s3.p VALUES (1);
SELECT 1 / (count(*) = 4)::int FROM citus_tables WHERE table_name::text ^@ 's3.' AND citus_table_type = 'schema';
CALL expect('0A000', 'CREATE TABLE s2.p2 PARTITION OF s3.p DEFAULT');
CREATE TABLE ordinary.p2 PARTITION OF s3.p DEFAULT;
ALTER TABLE s3.p SET SCHEMA s5;
ALTER TABLE s3.p1 SET SCHEMA s5;
ALTER TABLE s5.p DETACH PARTITION ordinary.p2;
CALL layouts('s1.a:schema s2.a:schema+s2.b:schema s3.a:schema+s3.shards_before:schema '
             's5.a:schema+s5.p:schema+s5.p1:schema');
SELECT 1 / count(*) FROM s5.p;
DROP TABLE s5.p, ordinary.p2;
SELECT citus_schema_undistribute('s3'), citus_schema_distribute('ordinary');
BEGIN;
SELECT citus_schema_undistribute('s5');
ROLLBACK;
SET client_min_messages = warning;
DROP SCHEMA s1, s2 CASCADE;
CREATE SCHEMA s1 CREATE TABLE a (k int);
CALL layouts('ordinary.a:schema s5.a:schema');
DROP SCHEMA s3, s5, ordinary CASCADE;
SELECT 1 / (count(*) = 0)::int FROM shardwright.colocation;
DROP ROLE calls_user;
