\set ECHO none
\i test/lib/expect.sql
CREATE TABLE t (k int);
SELECT FROM create_distributed_table('t', 'k');
CREATE FUNCTION inlined() RETURNS SETOF tid LANGUAGE sql STABLE AS 'SELECT ctid FROM t';
\set ECHO all
-- Each shard numbers its own rows, so two rows could show one ctid.
CALL expect('0A000', 'SELECT ctid FROM t');
CALL expect('0A000', 'SELECT * FROM inlined()');
