-- Privileges, views and changes of user, for statements that ship whole and for the others.
SET citus.shard_count = 4; -- @dist
CREATE ROLE keeper;
CREATE ROLE clerk;
CREATE ROLE stranger;
GRANT CREATE ON SCHEMA public TO keeper, clerk;
SET ROLE keeper;
CREATE TABLE staff (k int PRIMARY KEY, name text NOT NULL, pay int CHECK (pay > 0), pin text,
    grade int CHECK (abs(grade) < 10), UNIQUE (k, pin));
CREATE TABLE grades (grade int PRIMARY KEY, title text, bonus int);
CREATE TABLE rooms (k int, code text, during int4range, memo text, UNIQUE (k, code));
CREATE UNIQUE INDEX ON rooms (k, lower(memo));
CREATE TABLE slots (during int4range, memo text, EXCLUDE USING gist (during WITH &&));
INSERT INTO staff SELECT k, 'name, ' || k, 100 * k, CASE WHEN k <= 4 THEN k::text ELSE 'pin ' || k END, k % 3
FROM generate_series(1, 8) k;
INSERT INTO grades VALUES (0, 'low', 1), (1, 'middle', 2), (2, 'high', 3);
INSERT INTO rooms VALUES (1, 'a', '[1,5)', 'x'), (1, 'b', '[5,9)', 'y');
INSERT INTO slots VALUES ('[1,5)', 'x');
SELECT create_distributed_table('staff', 'k'), create_reference_table('grades'); -- @dist
SELECT create_distributed_table('rooms', 'k'), create_distributed_table('slots', NULL); -- @dist
GRANT SELECT (k, name, grade), UPDATE (name, grade), INSERT (k, name, grade) ON staff TO clerk;
GRANT SELECT (grade, title) ON grades TO clerk;
GRANT SELECT (k, code), INSERT, UPDATE ON rooms TO clerk;
GRANT INSERT ON slots TO clerk;

-- No privileges.
SET ROLE stranger;
SELECT * FROM staff;
SELECT FROM staff WHERE k = 1;
SELECT count(*) FROM ONLY staff;
SELECT FROM staff WHERE k = 1 AND false;
SELECT (SELECT name FROM staff WHERE k = 1);
WITH s AS (SELECT * FROM staff WHERE k = 1) SELECT * FROM s;
EXPLAIN SELECT * FROM staff WHERE k = 1;
INSERT INTO staff VALUES (9, 'x');
UPDATE staff SET pay = 1 WHERE k = 1;
UPDATE staff SET pay = 1;
DELETE FROM staff WHERE k = 1;
DELETE FROM staff;
COPY staff TO STDOUT;
\copy staff FROM '/dev/null'
TRUNCATE staff;
TRUNCATE grades;
BEGIN \; LOCK staff IN ACCESS SHARE MODE;
ROLLBACK;
ANALYZE staff;
VACUUM staff;
ALTER TABLE staff ADD COLUMN x int;
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
ALTER TABLE staff RENAME TO mine;
ALTER INDEX staff_pkey RENAME TO mine;
CREATE INDEX ON staff (pay);
CREATE POLICY p ON staff USING (true);
DROP TABLE staff;

-- Column privileges.
SET ROLE clerk;
SELECT k, name FROM staff WHERE k = 1;
SELECT grade, count(*) FROM staff GROUP BY 1 ORDER BY 1;
SELECT pay FROM staff WHERE k = 1;
SELECT s FROM staff s WHERE k = 1;
SELECT k FROM staff WHERE k = 1 AND pay > 0;
SELECT k FROM staff ORDER BY pay;
SELECT k, title FROM staff JOIN grades USING (grade) WHERE k = 1;
SELECT k, bonus FROM staff JOIN grades USING (grade) WHERE k = 1;
SELECT k FROM staff s WHERE k = 1 AND EXISTS (SELECT FROM grades WHERE bonus = s.grade);
SELECT k FROM staff WHERE k = 1 FOR UPDATE;
UPDATE staff SET name = 'one' WHERE k = 1 RETURNING k, name;
UPDATE staff SET name = 'one' WHERE k = 1 RETURNING pay;
UPDATE staff SET name = pin WHERE k = 1;
UPDATE staff SET pay = 1 WHERE k = 1;
UPDATE staff SET name = name || '.';
UPDATE staff SET name = name || left(random()::text, 0) WHERE k = 2 RETURNING name;
INSERT INTO staff (k, name) VALUES (9, 'nine') RETURNING k;
INSERT INTO staff (k, name, pay) VALUES (10, 'ten', 1);
INSERT INTO staff (k, name) VALUES (9, 'again') ON CONFLICT (k) DO UPDATE SET name = excluded.name RETURNING name;
INSERT INTO staff (k, name) VALUES (9, 'again') ON CONFLICT (k) DO UPDATE SET name = staff.pin;
INSERT INTO staff (k, name) VALUES (9, 'again') ON CONFLICT (k) DO UPDATE SET pay = 1;
COPY (SELECT name FROM staff WHERE k = 9) TO STDOUT;
COPY staff (pay) TO STDOUT;
COPY staff (k, name) FROM STDIN;
10	ten
\.

-- Every plan that workers run for a subquery or a join checks the tables within it.
SET ROLE keeper;
CREATE TABLE hidden AS SELECT k, k AS v FROM generate_series(1, 8) k;
SELECT create_distributed_table('hidden', 'k'); -- @dist
CREATE VIEW ranked AS SELECT k, rank() OVER (PARTITION BY k ORDER BY v) FROM hidden;
SET ROLE clerk;
SELECT count(*) FROM (SELECT k, sum(v) FROM hidden GROUP BY k) h;
SELECT count(*) FROM (SELECT k, sum(pay) AS total FROM staff GROUP BY k) s WHERE total > 0;
SELECT count(*) FROM staff JOIN (SELECT k FROM hidden GROUP BY k) h USING (k);
SELECT count(*) FROM staff JOIN (SELECT k FROM (SELECT k, sum(v) FROM hidden GROUP BY k) a GROUP BY k) h USING (k);
SELECT k FROM staff WHERE k IN (SELECT k FROM hidden GROUP BY k HAVING sum(v) > 0);
SELECT k, (SELECT max(v) FROM hidden h WHERE h.k = s.k) FROM staff s;
SELECT k, h.v FROM staff s, LATERAL (SELECT v FROM hidden WHERE k = s.grade LIMIT 1) h;
SELECT k, rank() OVER (PARTITION BY k ORDER BY pay) FROM staff ORDER BY k LIMIT 1;
SELECT DISTINCT ON (k) k, v FROM hidden ORDER BY k, v;
SELECT k FROM staff EXCEPT SELECT k FROM hidden;
SELECT count(*) FROM (SELECT k FROM staff UNION SELECT k FROM hidden) u;
SELECT count(*) FROM (SELECT k FROM staff UNION ALL SELECT k FROM hidden GROUP BY k) u;
SELECT k FROM staff UNION ALL (SELECT DISTINCT ON (k) k FROM hidden);
WITH h AS MATERIALIZED (SELECT * FROM (SELECT DISTINCT ON (k) k FROM hidden) d) SELECT count(*) FROM h;
SELECT (SELECT count(*) FROM (SELECT k FROM hidden GROUP BY k) h);
SELECT count(*) FROM ranked;
SELECT count(*) FROM (VALUES (1), (2)) g(v) JOIN hidden USING (v);
INSERT INTO rooms (k) SELECT k FROM hidden;
INSERT INTO rooms (k) SELECT DISTINCT ON (k) k FROM hidden;
INSERT INTO hidden SELECT k FROM staff;
UPDATE rooms r SET memo = 'z' FROM hidden h WHERE h.k = r.k;
UPDATE rooms r SET memo = 'z' WHERE k IN (SELECT k FROM hidden GROUP BY k);

-- An error shows only what the user may read or has given.
UPDATE staff SET name = NULL WHERE k = 5;
UPDATE staff SET grade = 99 WHERE k = 5;
UPDATE staff SET grade = 99 WHERE name LIKE '%5.';
INSERT INTO staff (k, name, grade) VALUES (11, 'eleven', 99);
INSERT INTO staff (k, name) VALUES (5, 'five');
INSERT INTO staff (k, name) VALUES (5, 'five') ON CONFLICT (k) DO UPDATE SET grade = 99;
COPY staff (k, name, grade) FROM STDIN;
11	eleven	99
\.
COPY staff (k, name) FROM STDIN;
5	five
\.
INSERT INTO rooms VALUES (1, 'a');
INSERT INTO rooms VALUES (1, 'c', NULL, 'X');
UPDATE rooms SET code = 'a' WHERE k = 1 AND code = 'b';
INSERT INTO slots VALUES ('[2,3)');
SET ROLE keeper;
UPDATE staff SET grade = 99 WHERE k = 5;
INSERT INTO slots VALUES ('[2,3)');
GRANT SELECT (during) ON slots TO clerk;
SET ROLE clerk;
INSERT INTO slots VALUES ('[2,3)');

-- Views.
SET ROLE keeper;
CREATE VIEW pay AS SELECT k, pay FROM staff;
CREATE VIEW pay_as_invoker WITH (security_invoker) AS SELECT k, pay FROM staff;
CREATE VIEW nested AS SELECT * FROM pay_as_invoker;
CREATE VIEW juniors WITH (security_barrier) AS SELECT k, pin, pay FROM staff
    WHERE abs(abs(abs(abs(abs(pay))))) <= 400 WITH CHECK OPTION;
GRANT SELECT, UPDATE, DELETE ON pay, pay_as_invoker, nested, juniors TO clerk;
SET ROLE clerk;
CREATE VIEW forged AS SELECT k, pay FROM staff;
SELECT * FROM forged WHERE k = 1;
SELECT * FROM pay WHERE k = 1;
SELECT sum(pay) FROM pay;
SELECT * FROM pay_as_invoker WHERE k = 1;
SELECT * FROM nested WHERE k = 1;
UPDATE pay SET pay = pay + 1 WHERE k = 1 RETURNING *;
UPDATE pay SET pay = -1 WHERE k = 1;
UPDATE pay_as_invoker SET pay = 1 WHERE k = 1;
DELETE FROM pay_as_invoker WHERE k = 1;
INSERT INTO pay VALUES (20, 1);
SELECT k FROM juniors WHERE pin::int > 2 ORDER BY 1;
SELECT k FROM juniors WHERE k = 5 AND pin::int > 2;
SELECT count(*) FROM juniors a JOIN juniors b ON a.k = b.k AND a.pin::int = b.pin::int;
SELECT sum(n) FROM (SELECT sum(pin::int) OVER (PARTITION BY k) AS n FROM juniors WHERE pin::int > 2) s;
SELECT count(*) FROM (SELECT k, pin FROM juniors GROUP BY k, pin) s WHERE pin::int > 2;
SELECT k FROM staff s WHERE (SELECT count(*) FROM juniors j WHERE j.k = s.k AND pin::int > 2) > 0 ORDER BY 1;
UPDATE juniors SET pay = pay WHERE pin::int > 2;
UPDATE juniors SET pay = 500 WHERE k = 1;
DELETE FROM juniors WHERE k = 5 AND pin::int > 2;
DELETE FROM juniors WHERE pin::int > 100;
SET ROLE stranger;
SELECT * FROM pay WHERE k = 1;
UPDATE pay SET pay = 1 WHERE k = 1;

-- The rows that a barrier view's join drops reach no aggregate.
SET ROLE keeper;
CREATE TABLE readings AS SELECT k, k % 4 AS sensor, CASE k % 4 WHEN 0 THEN 'secret' ELSE '1' END AS v
    FROM generate_series(1, 4000) k;
CREATE TABLE open_sensors AS SELECT 1 + k % 3 AS sensor, k::text AS label FROM generate_series(1, 3) k;
SELECT create_distributed_table('readings', 'k'); -- @dist
ANALYZE readings, open_sensors;
CREATE FUNCTION is_same(int, int) RETURNS boolean LANGUAGE plpgsql STABLE AS 'BEGIN RETURN $1 = $2; END';
CREATE VIEW totals WITH (security_barrier) AS
    SELECT sum(v::int) FROM readings r JOIN open_sensors s ON is_same(s.sensor, r.sensor);
GRANT SELECT ON totals TO clerk;
SET ROLE clerk;
SELECT * FROM totals;

-- Users change within a transaction, which still sees and commits all of its writes.
SET ROLE keeper;
CREATE FUNCTION raise_pay(int) RETURNS int LANGUAGE sql SECURITY DEFINER
    AS 'UPDATE staff SET pay = pay + 1 WHERE k = $1 RETURNING pay';
PREPARE pay_of(int) AS SELECT pay FROM staff WHERE k = $1;
PREPARE regrade(int) AS UPDATE staff SET grade = 99 WHERE k = $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE regrade(5);
BEGIN;
UPDATE staff SET pay = 1000 WHERE k IN (2, 3, 4);
EXECUTE pay_of(2);
SET ROLE clerk;
UPDATE staff SET name = 'two' WHERE k = 2;
SELECT raise_pay(2), raise_pay(3);
SAVEPOINT s;
EXECUTE pay_of(2);
ROLLBACK TO s;
EXECUTE regrade(5);
ROLLBACK TO s;
COMMIT;
SET ROLE keeper;
SELECT * FROM staff ORDER BY k;
GRANT SELECT, TRUNCATE ON staff, grades TO stranger;
SET ROLE stranger;
EXECUTE pay_of(2);
BEGIN;
LOCK staff;
TRUNCATE staff, grades;
SELECT count(*) FROM staff;
ROLLBACK;
SET ROLE keeper;
REVOKE SELECT ON staff FROM stranger;
SET ROLE stranger;
EXECUTE pay_of(2);

-- EXECUTE on functions that would ship, in cached plans and in checks too.
SET ROLE keeper;
PREPARE whole(int) AS SELECT abs(pay) FROM staff WHERE k = $1;
PREPARE spread AS SELECT bit_or(pay) FROM staff;
EXECUTE whole(2) \; EXECUTE spread;
RESET ROLE;
REVOKE EXECUTE ON FUNCTION abs(int), bit_or(int), int4mod(int, int) FROM PUBLIC;
SET ROLE keeper;
EXECUTE whole(2);
EXECUTE spread;
SELECT k FROM staff WHERE pay % 2 = 1;
UPDATE staff SET grade = 1 WHERE k = 1;
RESET ROLE;
GRANT EXECUTE ON FUNCTION abs(int) TO keeper;
SET ROLE keeper;
EXECUTE whole(2);

-- Statistics.
ANALYZE staff;
SET ROLE clerk;
SELECT DISTINCT attname FROM pg_stats WHERE tablename LIKE 'staff%' ORDER BY 1;
CREATE FUNCTION peek(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
CREATE OPERATOR <<< (FUNCTION = peek, LEFTARG = text, RIGHTARG = text, RESTRICT = scalarltsel);
SELECT k FROM staff WHERE pin <<< 'x';
SELECT k FROM juniors WHERE pin <<< 'x';
