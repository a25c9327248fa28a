-- What cannot be done rightly is refused, whether the table is sharded before it or after.
\set ECHO none
\i test/lib/expect.sql
\set ECHO all
SET client_min_messages = error;
SET citus.shard_count = 2;
CREATE TYPE mood AS ENUM ('sad');
CREATE DOMAIN moods AS mood[];
CREATE DOMAIN id AS int;
CREATE TYPE pair AS (a int, m mood);
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TABLE plain (k int PRIMARY KEY);
CREATE TABLE ranges (k int, v int) PARTITION BY RANGE (k);
-- Each feature, in both orders.
CREATE PROCEDURE refused_in_both_orders(feature text) LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE t (k int UNIQUE, v int);
    EXECUTE feature;
    CALL expect('0A000', 'SELECT create_distributed_table(''t'', ''k'')');
    ROLLBACK;
    CREATE TABLE t (k int UNIQUE, v int);
    PERFORM create_distributed_table('t', 'k');
    CALL expect('0A000', feature);
    ROLLBACK;
END
$$;
CALL refused_in_both_orders('CREATE TABLE child () INHERITS (t)');
CALL refused_in_both_orders('CREATE TABLE parent (); ALTER TABLE t INHERIT parent');
CALL refused_in_both_orders('CREATE TABLE child (k int, v int); ALTER TABLE child INHERIT t');
CALL refused_in_both_orders('ALTER TABLE ranges ATTACH PARTITION t DEFAULT');
CALL refused_in_both_orders('ALTER TABLE t ADD EXCLUDE (v WITH =)');
CALL refused_in_both_orders('ALTER TABLE t ADD COLUMN c regclass');
CALL refused_in_both_orders('ALTER TABLE t ADD COLUMN c regtype[]');
CALL refused_in_both_orders('ALTER TABLE t ADD COLUMN c aclitem');
CALL refused_in_both_orders('ALTER TABLE t ADD COLUMN c plain');
CALL refused_in_both_orders('CREATE PUBLICATION p FOR TABLE t');
CALL refused_in_both_orders('CREATE PUBLICATION p FOR ALL TABLES');
CALL refused_in_both_orders('CREATE PUBLICATION p FOR TABLES IN SCHEMA public');
-- Tables and keys
CREATE TEMP TABLE passing (k int);
CREATE VIEW seen AS SELECT 1 AS k;
CREATE TABLE keys (e mood, d moods, p pair, j json, n int, g int GENERATED ALWAYS AS (n) STORED);
CALL expect('0A000', $$SELECT create_distributed_table('passing', 'k')$$);
CALL expect('0A000', $$SELECT create_reference_table('passing')$$);
CALL expect('0A000', $$SELECT create_reference_table('ranges')$$);
CALL expect('0A000', $$SELECT create_reference_table('pg_description')$$);
CALL expect('42939', $$SELECT create_reference_table('shardwright.cluster')$$);
CALL expect('42809', $$SELECT create_distributed_table('seen', 'k')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'e')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'd')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'p')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'j')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'g')$$);
CALL expect('42703', $$SELECT create_distributed_table('keys', 'ctid')$$);
CALL expect('0A000', $$SELECT create_distributed_table('keys', 'n', 'range')$$);
CALL expect('22023', $$SELECT create_distributed_table('keys', 'n', shard_count => 0)$$);
CALL expect('22023', $$SELECT create_distributed_table('keys', 'n', shard_count => 4097)$$);
CALL expect('22023', $$SELECT create_distributed_table('keys', NULL, shard_count => 2)$$);
CALL expect('22023', $$SELECT create_distributed_table('keys', 'n', colocate_with => 'plain')$$);
CALL expect('22023', $$SET citus.shard_count = 4097$$);
CALL expect('22004', $$SELECT create_distributed_table(NULL, 'n')$$);
CALL expect('55006', $$SELECT create_distributed_table('keys', 'n') FROM keys RIGHT JOIN seen ON true$$);
-- Changes that workers cannot follow
CREATE TABLE d (k id PRIMARY KEY, v int, p pair);
CREATE TABLE r (k int PRIMARY KEY, v int);
INSERT INTO d VALUES (1, 1);
DO $$ BEGIN PERFORM create_distributed_table('d', 'k'), create_reference_table('r'); END $$;
CALL expect('42P16', $$SELECT create_reference_table('r')$$);
CALL expect('42804', $$SELECT create_distributed_table('plain', 'k', colocate_with => 'd')$$);
CALL expect('0A000', 'ALTER TABLE d DROP COLUMN k');
CALL expect('0A000', 'DROP DOMAIN id CASCADE');
CALL expect('0A000', 'ALTER TABLE d ALTER k TYPE mood USING ''sad''');
CALL expect('0A000', 'ALTER TABLE d ALTER v TYPE regclass');
CALL expect('0A000', 'ALTER TABLE r SET UNLOGGED');
CALL expect('0A000', 'ALTER TYPE pair ADD ATTRIBUTE c regclass');
CALL expect('0A000', 'CREATE TABLE child () INHERITS (r)');
CALL expect('42P17', 'CREATE TABLE part PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 0)');
CALL expect('0A000', 'ALTER SCHEMA public RENAME TO private');
CALL expect('0A000', 'ALTER SCHEMA shardwright RENAME TO private');
CALL expect('2BP01', 'DROP EXTENSION shardwright CASCADE');
CALL expect('2BP01', 'DROP SCHEMA shardwright CASCADE');
CALL expect('2BP01', 'DROP SCHEMA shardwright_shards CASCADE');
-- The partitions are ours.
SELECT min(inhrelid::regclass::text) AS shard FROM pg_inherits WHERE inhparent = 'd'::regclass \gset
CALL expect('0A000', 'DROP FOREIGN TABLE ' || :'shard');
CALL expect('0A000', 'TRUNCATE ' || :'shard');
CALL expect('0A000', 'ALTER TABLE ' || :'shard' || ' RENAME TO other');
CALL expect('0A000', 'ALTER TABLE ' || :'shard' || ' SET SCHEMA public');
CALL expect('0A000', 'ALTER TABLE ' || :'shard' || ' ADD CHECK (false)');
CALL expect('42P17', 'ALTER TABLE d DETACH PARTITION ' || :'shard');
-- So are the servers.
SELECT min(srvname) AS server FROM pg_foreign_server \gset
CALL expect('0A000', format('CREATE FOREIGN TABLE f (k int) SERVER %I', :'server'));
CALL expect('0A000', format('CREATE USER MAPPING FOR CURRENT_USER SERVER %I', :'server'));
CALL expect('2BP01', format('DROP SERVER %I CASCADE', :'server'));
CALL expect('2BP01', format('DROP USER MAPPING FOR PUBLIC SERVER %I', :'server'));
CALL expect('HV00D', format('ALTER SERVER %I OPTIONS (password ''x'')', :'server'));
CALL expect('22023', format('ALTER SERVER %I OPTIONS (SET port ''x'')', :'server'));
-- A superuser's tool that empties every table gets at none of ours, even with triggers off.
CREATE TABLE emails (k int, address text UNIQUE);
DO $$
DECLARE
    name regclass;
    command text;
BEGIN
    PERFORM create_distributed_table('emails', 'k');
    INSERT INTO emails VALUES (1, 'a');
    SET LOCAL session_replication_role = replica;
    FOR name IN SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
        WHERE schemaname IN ('shardwright', 'shardwright_shards') AND tablename <> 'dump_guard'
    LOOP
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER ALL', name);
        FOREACH command IN ARRAY ARRAY['TRUNCATE d, %s CASCADE', 'DELETE FROM %s', 'DROP TABLE %s CASCADE',
            'WITH gone AS (DELETE FROM %s) SELECT', 'COPY %s FROM ''/dev/null''',
            'MERGE INTO %s USING (SELECT) s ON true WHEN MATCHED THEN DELETE']
        LOOP
            CALL expect('42501', format(command, name));
        END LOOP;
    END LOOP;
    ASSERT name IS NOT NULL;
END
$$;
SELECT indexname FROM pg_indexes WHERE schemaname = 'shardwright_shards' \gset
CALL expect('42501', 'DROP INDEX shardwright_shards.' || :'indexname');
CALL expect('42501', 'UPDATE shardwright.shard SET node_id = 0');
CALL expect('42501', 'ALTER TABLE shardwright.decision SET UNLOGGED');
CALL expect('42501', 'ALTER SEQUENCE shardwright.shard_shard_id_seq RESTART');
CALL expect('23505', $$INSERT INTO emails VALUES (2, 'a')$$);
-- Other users
CREATE ROLE visitor;
GRANT USAGE ON FOREIGN DATA WRAPPER shardwright TO visitor;
SET ROLE visitor;
CALL expect('42501', $$SELECT create_distributed_table('plain', 'k')$$);
CALL expect('42501', $$SELECT create_reference_table('plain')$$);
CALL expect('42501', $$SELECT citus_add_node('localhost', 1, groupid => 0)$$);
CALL expect('42501', $$SELECT citus_remove_node(node_name, node_port::int) FROM citus_get_active_worker_nodes()$$);
CALL expect('42501', 'CREATE SERVER s FOREIGN DATA WRAPPER shardwright');
CALL expect('42501', 'ALTER TABLE d ADD COLUMN x int');
CALL expect('42501', 'TRUNCATE d');
CALL expect('42501', 'DELETE FROM shardwright.shard');
RESET ROLE;
-- None of that did any harm.
COPY (SELECT k, v FROM d) TO STDOUT (FORMAT csv);
