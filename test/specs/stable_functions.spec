# A stable function shares its caller's view of every node, however it is called.
#
# Each statement stalls part of the way through, while a transaction adds 1 to every value and
# inserts a row. The expected output is plain PostgreSQL's.

setup
{
	CREATE TABLE t (k int PRIMARY KEY, v int);
	INSERT INTO t SELECT i, 1 FROM generate_series(1, 4) i;
	CREATE TABLE u AS TABLE t;
	CREATE TABLE here AS SELECT 1 AS v;
	DO $$ BEGIN PERFORM create_distributed_table(name, 'k', shard_count => 2) FROM unnest(ARRAY['t', 'u']::regclass[]) name; END $$;
	CREATE VIEW hidden AS TABLE t;
	CREATE SCHEMA f;
	CREATE FUNCTION f.stall() RETURNS int LANGUAGE plpgsql STABLE AS
		'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 0; END';
	CREATE FUNCTION f.here() RETURNS int LANGUAGE plpgsql STABLE AS
		'BEGIN RETURN (SELECT v FROM here); END';
	CREATE FUNCTION f.there(int) RETURNS int LANGUAGE sql STABLE RETURN (SELECT v FROM hidden WHERE k = $1);
	CREATE FUNCTION f.nested() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN f.there(1); END';
	CREATE FUNCTION f.least_of(regclass, OUT v int) LANGUAGE plpgsql STABLE AS
		$$BEGIN EXECUTE format('SELECT min(v) %s %s', 'FROM', $1) INTO v; END$$;
	CREATE FUNCTION f.growth() RETURNS int LANGUAGE plpgsql STABLE AS
		'DECLARE before int := (SELECT min(v) FROM t) + f.stall(); BEGIN RETURN (SELECT min(v) FROM t) - before; END';
	CREATE FUNCTION f.assigned() RETURNS int LANGUAGE plpgsql AS
		'BEGIN RETURN f.here() + f.stall() - f.there(2); END';
	CREATE FUNCTION f.bump() RETURNS int LANGUAGE sql AS 'UPDATE t SET v = v + 10; SELECT 0';
	CREATE FUNCTION f.around_write() RETURNS int LANGUAGE plpgsql AS
		'BEGIN RETURN f.there(1) + f.bump() - f.there(1); END';
	CREATE FUNCTION f.matches(text) RETURNS int LANGUAGE plpgsql STABLE AS
		'BEGIN RETURN (SELECT count(*) FROM t WHERE v::text ~ $1); EXCEPTION WHEN invalid_regular_expression THEN RETURN -1; END';
	CREATE OPERATOR public.## (RIGHTARG = int, FUNCTION = f.there);
	CREATE FUNCTION f.by_operator() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN ## 1; END';
	CREATE PROCEDURE f.show(INOUT v int) LANGUAGE plpgsql AS 'BEGIN END';
}

teardown { SET client_min_messages = warning; DROP SCHEMA f CASCADE; DROP TABLE t, u, here CASCADE; }

session reader
setup { DEALLOCATE ALL; PREPARE p (int) AS SELECT v - $1 AS zero FROM t WHERE k = 1;
	PREPARE d (int) AS SELECT k FROM u WHERE k = 9 AND v > $1 FOR UPDATE; }
step expression { SELECT f.assigned() AS zero; }
step call { CALL f.show(f.growth()); }
step execute { EXECUTE p (f.here() + f.stall()); }
step as_key { SELECT k - v AS zero FROM t WHERE k = f.here() + f.stall(); }
step as_output { SELECT v - f.here() AS zero FROM t WHERE k = 1 + f.stall(); }
step estimated { BEGIN; DECLARE c CURSOR FOR SELECT min(t.v - here.v) AS zero FROM t, here WHERE here.v > f.here() + f.stall() - 9; }
step fetch { FETCH c; }
step nested { SELECT f.stall() + v - f.nested() AS zero FROM here; }
step dynamic { SELECT f.stall() + v - f.least_of('t') AS zero FROM here; }
step delete { DELETE FROM u WHERE v > f.here() + f.stall() RETURNING k; }
step execute_lock { EXECUTE d (f.here() + f.stall()); }
step operator { SELECT f.stall() + v - f.by_operator() AS zero FROM here; }
step lock { SELECT k FROM u WHERE k = 9 AND v > f.there(1) + f.stall() FOR UPDATE; }
step insert { INSERT INTO u SELECT k, f.here() + f.stall() - v FROM t; }
step negative { SELECT count(*) AS zero FROM u WHERE v < 0; }
step committed { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step around_write { SELECT f.around_write() AS zero; }
step truncate { TRUNCATE t; }
step caught { SELECT f.matches(pattern) FROM unnest(ARRAY['(', '.']) pattern; }
step commit { COMMIT; }

session writer
step block { BEGIN; DO $$ BEGIN PERFORM pg_advisory_xact_lock(1); END $$; }
step add_one { UPDATE t SET v = v + 1; UPDATE here SET v = v + 1; INSERT INTO u VALUES (9, 2); COMMIT; }

permutation block expression add_one
permutation block call add_one
permutation block execute add_one
permutation block as_key add_one
permutation block as_output add_one
permutation block estimated add_one fetch commit
permutation block nested add_one
permutation block dynamic add_one
permutation block delete add_one
permutation block execute_lock add_one
permutation block operator add_one
permutation block lock add_one
permutation block insert add_one negative

# It does not see a write of its own expression, and leaves no lock in the way of a later one.
permutation committed around_write truncate commit
permutation repeatable around_write around_write commit

# An error that it catches does not spoil the view.
permutation committed around_write caught commit
