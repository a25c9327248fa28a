# Writers of a reference table wait for each other where they would on one server, and nowhere else.

setup
{
	CREATE TABLE twins (n int);
	CREATE TABLE keyed (id int PRIMARY KEY, n int);
	INSERT INTO twins SELECT 1 FROM generate_series(1, 6);
	INSERT INTO keyed VALUES (1, 0);
	DO 'BEGIN PERFORM create_reference_table(''twins''), create_reference_table(''keyed''); END';
}

teardown { DROP TABLE twins, keyed; }

session a
setup { BEGIN; SET LOCAL statement_timeout = '20s'; }
step a_one { UPDATE twins SET n = 2 WHERE ctid = '(0,6)'; }
step a_two { DELETE FROM twins WHERE ctid IN ('(0,4)', '(0,5)'); }
step a_add { UPDATE keyed SET n = n + 1; }
step a_commit { COMMIT; }

session b
setup { BEGIN; SET LOCAL statement_timeout = '20s'; }
step b_one { DELETE FROM twins WHERE ctid = '(0,1)'; }
step b_two { UPDATE twins SET n = 3 WHERE ctid IN ('(0,2)', '(0,3)'); }
step b_add { UPDATE keyed SET n = n + 10 RETURNING n; }
step b_commit { COMMIT; }

# It fails unless the replicas have each of the master's rows.
step b_empty { WITH gone AS (DELETE FROM twins RETURNING n) SELECT count(*), sum(n) FROM gone; }

permutation a_one b_one a_two b_two a_commit b_commit b_empty
permutation a_add b_add a_commit b_commit
