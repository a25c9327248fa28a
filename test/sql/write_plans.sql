-- Which writes workers run alone. A call prints nothing when the plan is as it says.
\set ECHO none
\i test/lib/plans.sql
CREATE TABLE t (k int PRIMARY KEY, a int, b int);
CREATE TABLE s (k int, a int);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
DO $$ BEGIN PERFORM create_distributed_table('t', 'k'), create_distributed_table('s', 'k'); END $$;
\set ECHO all
\set alone '^Custom Scan \\(Shardwright Scan\\)'
\set write_node '^Custom Scan \\(Shardwright Write\\)'
CALL sends('MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET a = s.a
    WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.a)', '{2}', '{32}', '^MERGE');
CALL sends('MERGE INTO t USING (VALUES (1, 2)) v (k, a) ON t.k = v.k WHEN MATCHED THEN DELETE
    WHEN NOT MATCHED THEN INSERT VALUES (v.k, v.a)', '{1}', '{1}', '^MERGE');
CALL explains('MERGE INTO t USING s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.a)', :'write_node');
-- Only a trigger that can fire keeps a write on the coordinator
CREATE TRIGGER g BEFORE UPDATE OF a ON t FOR EACH ROW EXECUTE FUNCTION pass();
CALL explains('UPDATE t SET a = 1', :'write_node');
CALL explains('UPDATE t SET b = 1', :'alone');
CALL explains('DELETE FROM t', :'alone');
CALL explains('INSERT INTO t SELECT k, a FROM s', :'alone');
-- One shard's rows are locked as they are read
CALL explains('(VERBOSE) UPDATE t SET a = 1 WHERE k = 1', 'Remote SQL: SELECT [^\n]* FOR NO KEY UPDATE');
ALTER TABLE t DISABLE TRIGGER g;
CALL explains('UPDATE t SET a = 1', :'alone');
