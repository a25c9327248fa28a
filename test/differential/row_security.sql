-- Policies on distributed and reference tables, made before and after distribution.
SET citus.shard_count = 4; -- @dist
CREATE ROLE keeper;
CREATE ROLE ann;
CREATE ROLE bob;
CREATE ROLE auditor BYPASSRLS;
GRANT CREATE ON SCHEMA public TO keeper, ann;
SET ROLE keeper;
CREATE TABLE docs (tenant int, id int, author text NOT NULL, body text, size int CHECK (size >= 0),
    PRIMARY KEY (tenant, id));
INSERT INTO docs SELECT t, i, (ARRAY['ann', 'bob'])[1 + i % 2],
    CASE t WHEN 1 THEN i::text ELSE 'secret ' || t END, i
FROM generate_series(1, 6) t, generate_series(1, 4) i;
ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_tenant ON docs USING (tenant = current_setting('app.tenant')::int);
SELECT create_distributed_table('docs', 'tenant'); -- @dist

CREATE TABLE notes (tenant int, id int, author text DEFAULT current_user, note text,
    PRIMARY KEY (tenant, id));
SELECT create_distributed_table('notes', 'tenant'); -- @dist
INSERT INTO notes SELECT tenant, id, author, CASE author WHEN 'ann' THEN '7' ELSE 'of bob' END FROM docs;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;

CREATE TABLE labels (id int PRIMARY KEY, author text, label text);
INSERT INTO labels VALUES (1, 'ann', '10'), (2, 'ann', '20'), (3, 'bob', 'third'), (4, 'bob', 'fourth');
SELECT create_reference_table('labels'); -- @dist
ALTER TABLE labels ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON labels USING (author = current_user);
GRANT ALL ON docs, notes, labels TO ann, bob, auditor;

-- Without a policy, nothing is allowed.
SET ROLE ann;
SELECT count(*) FROM notes;
SELECT * FROM notes WHERE tenant = 1;
DELETE FROM notes WHERE tenant = 1;
INSERT INTO notes VALUES (1, 9);
SET ROLE keeper;
CREATE POLICY own ON notes USING (author = current_user);

-- Reads.
SET ROLE ann;
SET app.tenant = 1;
SELECT * FROM docs ORDER BY id;
SELECT * FROM docs WHERE tenant = 2;
SELECT * FROM docs WHERE tenant = 1 AND id = 2;
SELECT tenant, count(*), sum(size) FROM docs GROUP BY 1;
SELECT author, count(*), max(note) FROM notes GROUP BY 1;
SELECT * FROM notes ORDER BY tenant DESC, id LIMIT 3;
SELECT d.id, n.note FROM docs d JOIN notes n USING (tenant, id) ORDER BY 1;
SELECT d.id, n.note FROM docs d LEFT JOIN notes n USING (tenant, id) ORDER BY 1;
SELECT d.id, n.tenant, n.id FROM docs d FULL JOIN notes n USING (tenant, id) ORDER BY 1, 2, 3;
SELECT d.id, l.label FROM docs d LEFT JOIN labels l USING (id) WHERE tenant = 1 ORDER BY 1;
SELECT id FROM docs d WHERE NOT EXISTS (SELECT FROM notes n WHERE (n.tenant, n.id) = (d.tenant, d.id)) ORDER BY 1;
SELECT id, (SELECT count(*) FROM notes n WHERE n.id = d.id) FROM docs d ORDER BY 1;
WITH both_ AS (SELECT tenant FROM docs UNION ALL SELECT tenant FROM ONLY notes) SELECT count(*) FROM both_;
COPY (SELECT * FROM docs ORDER BY id) TO STDOUT;
COPY docs (id, body) TO STDOUT;

-- A hidden row would make each of these casts fail, with its value in the message.
SELECT id FROM docs WHERE body::int > 2 ORDER BY 1;
SELECT count(*) FROM notes WHERE note::int = 7;
SELECT sum(note::int), max(note::int) FROM notes;
SELECT note::int, count(*) FROM notes GROUP BY 1;
SELECT id FROM notes ORDER BY note::int, tenant, id LIMIT 1;
SELECT count(*) FROM notes n JOIN docs d ON d.tenant = n.tenant AND d.body::int < n.note::int;
SELECT count(*) FROM notes n LEFT JOIN labels l ON l.label::int > n.note::int;
SELECT count(*) FROM notes n WHERE EXISTS (SELECT FROM labels l WHERE l.label::int > n.id);
CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 0.00001
    AS $$ BEGIN IF $1 !~ '^[0-9]+$' THEN RAISE NOTICE 'saw %', $1; END IF; RETURN true; END $$;
SELECT count(*) FROM notes WHERE peek(note);
SELECT count(*) FROM notes n JOIN docs d USING (tenant, id) WHERE peek(n.note || d.body);
UPDATE notes SET note = note WHERE peek(note);
DELETE FROM notes WHERE note::int < 0;

-- The same under a policy that costs more than the cast, so that a worker would test it last.
SET ROLE keeper;
ALTER POLICY own ON notes USING (lower(upper(lower(upper(lower(upper(author)))))) = current_user);
SET ROLE ann;
SELECT count(*) FROM notes WHERE note::int = 7;
SELECT count(*) FROM (SELECT FROM notes GROUP BY tenant, note
    HAVING note::int = 7 OR (current_user = 'nobody' AND count(*) > 0)) s;

SELECT count(*) FROM (SELECT tenant, note, count(*) FROM notes GROUP BY 1, 2) s WHERE note::int = 7;
SELECT count(*) FROM (SELECT DISTINCT tenant, note FROM notes) s JOIN docs USING (tenant) WHERE note::int = 7;
SELECT count(*) FROM generate_series(1, 6) g JOIN notes ON tenant = g AND note::int > g;
SELECT g, (SELECT count(*) FROM notes WHERE tenant = g AND note::int > g) FROM generate_series(5, 7) g;
SELECT count(*) FROM notes n WHERE (SELECT count(*) FROM docs WHERE id < n.note::int) > 0;
SELECT count(*) FROM (SELECT DISTINCT ON (tenant) tenant, note FROM notes ORDER BY tenant, id) s WHERE note::int = 7;
SELECT sum(n) FROM (SELECT sum(note::int) OVER (PARTITION BY tenant) AS n FROM notes) s;
SELECT tenant, id FROM notes EXCEPT SELECT tenant, id FROM docs ORDER BY 1, 2;
SELECT count(*) FROM (SELECT * FROM notes OFFSET 0) s WHERE note::int = 7;
SELECT count(*) FROM notes TABLESAMPLE BERNOULLI (100) WHERE note::int = 7;
SELECT * FROM notes WHERE tenant = 1 AND note::int = 7 ORDER BY id FOR UPDATE;
SELECT * FROM notes WHERE tenant = 1 AND id = 1 FOR UPDATE;

-- Writes.
INSERT INTO docs VALUES (1, 10, 'ann', '10', 1) RETURNING *;
INSERT INTO docs VALUES (2, 10, 'ann', '10', 1);
INSERT INTO docs VALUES (1, 11, 'ann', '11', 1), (3, 11, 'ann', '11', 1);
INSERT INTO notes (tenant, id, note) SELECT tenant, id + 100, body FROM docs;
INSERT INTO notes SELECT t, 200, 'bob' FROM generate_series(1, 3) t;
UPDATE docs SET size = size + 1;
UPDATE docs SET size = size + 1 WHERE tenant = 2;
UPDATE docs SET size = size + 1 WHERE tenant = 1 AND id = 1 RETURNING *;
UPDATE docs SET tenant = 2 WHERE id = 1;
UPDATE notes SET author = 'bob' WHERE tenant = 1;
UPDATE notes n SET note = d.body FROM docs d WHERE (d.tenant, d.id) = (n.tenant, n.id);
DELETE FROM docs WHERE tenant = 2 AND id = 1 RETURNING *;
DELETE FROM docs WHERE id = 10 RETURNING *;
DELETE FROM notes n USING labels l WHERE l.id = n.id AND tenant = 6;
INSERT INTO notes VALUES (1, 2, 'ann', '8') ON CONFLICT (tenant, id) DO UPDATE SET note = excluded.note RETURNING *;
INSERT INTO notes VALUES (1, 1, 'ann', '8') ON CONFLICT (tenant, id) DO UPDATE SET note = excluded.note RETURNING *;
INSERT INTO notes VALUES (1, 2, 'ann', '8') ON CONFLICT (tenant, id) DO UPDATE SET author = 'bob';
INSERT INTO notes VALUES (1, 1, 'ann', '8'), (1, 50, 'ann', '8') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO notes VALUES (1, 1, 'bob', '8') ON CONFLICT DO NOTHING;
COPY notes FROM '/dev/null';
\copy notes FROM '/dev/null'
UPDATE labels SET label = label || '0';
INSERT INTO labels VALUES (5, 'bob', 'fifth');
DELETE FROM labels WHERE id >= 2;

-- Errors show no values.
INSERT INTO notes VALUES (1, 1);
INSERT INTO docs VALUES (1, 12, NULL);
UPDATE docs SET size = -1;
UPDATE notes SET id = 1 WHERE tenant = 1 AND id = 2;

-- Roles that policies do not bind, and FORCE.
SET ROLE auditor;
SELECT count(*), sum(size) FROM docs;
SELECT * FROM notes WHERE tenant IN (1, 6) ORDER BY 1, 2;
SELECT DISTINCT l.* FROM docs JOIN labels l USING (id) WHERE tenant = 2 ORDER BY 1;
SET ROLE keeper;
SELECT count(*) FROM docs;
ALTER TABLE docs FORCE ROW LEVEL SECURITY;
SELECT count(*) FROM docs;
SET row_security = off;
SELECT count(*) FROM docs WHERE tenant = 1;
COPY docs TO STDOUT;
RESET row_security;

-- Constraints are validated on hidden rows too, and DDL keeps the policies.
CREATE FUNCTION is_number(text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN $1 ~ '^[0-9]+$';
ALTER TABLE docs ADD CHECK (is_number(body));
ALTER TABLE docs ADD CHECK (body ~ '^[0-9]+$');
CREATE UNIQUE INDEX ON docs (tenant, author);
ALTER TABLE docs ADD COLUMN extra int DEFAULT 3;
ALTER TABLE docs RENAME tenant TO customer;
ALTER POLICY by_tenant ON docs RENAME TO by_customer;
SELECT count(*), sum(extra) FROM docs;
ALTER TABLE docs NO FORCE ROW LEVEL SECURITY;
SELECT count(*), sum(extra) FROM docs;

-- Policies for one command or role, restrictive ones, and ones that read other tables.
CREATE TABLE members (member name, customer int);
INSERT INTO members VALUES ('bob', 3), ('bob', 4);
GRANT SELECT ON members TO PUBLIC;
CREATE POLICY by_member ON docs FOR SELECT TO bob
    USING (customer IN (SELECT customer FROM members WHERE member = current_user));
CREATE POLICY noted ON docs AS RESTRICTIVE FOR SELECT TO bob
    USING (EXISTS (SELECT FROM notes n WHERE n.tenant = customer AND n.id = docs.id));
CREATE POLICY anywhere ON docs FOR INSERT TO bob WITH CHECK (id IN (SELECT id + 20 FROM notes));
SET ROLE bob;
SELECT customer, id FROM docs ORDER BY 1, 2;
UPDATE docs SET size = 0 WHERE size > 0;
INSERT INTO docs VALUES (5, 21, 'bob');
INSERT INTO docs VALUES (5, 22, 'bob');
INSERT INTO docs VALUES (5, 23, 'bob') RETURNING id;

-- Cached plans follow the role, the setting and the policies.
SET ROLE keeper;
SET plan_cache_mode = force_generic_plan;
PREPARE one(int) AS SELECT count(*) FROM notes WHERE tenant = $1;
PREPARE all_ AS SELECT min(customer), max(customer) FROM docs;
PREPARE touch(int) AS UPDATE notes SET note = note WHERE tenant = $1;
EXECUTE one(1) \; EXECUTE all_ \; EXECUTE touch(1);
SET ROLE ann;
EXECUTE one(1) \; EXECUTE all_ \; EXECUTE touch(1);
SET app.tenant = 5;
EXECUTE all_;
BEGIN;
SET LOCAL ROLE bob;
EXECUTE one(1) \; EXECUTE all_ \; EXECUTE touch(1);
SET LOCAL ROLE keeper;
ALTER TABLE notes DISABLE ROW LEVEL SECURITY;
SET LOCAL ROLE bob;
EXECUTE one(1);
ROLLBACK;
EXECUTE one(1);

-- A view uses its owner's policies unless it is security_invoker. Functions use their user's.
SET ROLE keeper;
CREATE VIEW as_keeper AS SELECT * FROM notes;
CREATE VIEW as_invoker WITH (security_invoker) AS SELECT * FROM notes;
CREATE FUNCTION inlined(int) RETURNS SETOF notes LANGUAGE sql STABLE AS 'SELECT * FROM notes WHERE tenant = $1';
CREATE FUNCTION definer(int) RETURNS bigint LANGUAGE sql SECURITY DEFINER AS 'SELECT count(*) FROM notes WHERE tenant = $1';
GRANT SELECT ON as_keeper, as_invoker TO ann;
PREPARE through AS SELECT count(*) FROM inlined(2);
EXECUTE through;
SET ROLE ann;
EXECUTE through;
SELECT count(*) FROM as_keeper WHERE tenant = 2;
SELECT count(*) FROM as_invoker WHERE tenant = 2;
SELECT id, definer(tenant) FROM notes WHERE tenant = 2 ORDER BY 1;

-- Statistics are not shown, nor given to an operator that could leak them.
RESET ROLE;
ANALYZE notes;
SET ROLE ann;
SELECT count(*) FROM pg_stats WHERE tablename LIKE 'notes%';
CREATE FUNCTION peek(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN peek($1); END';
CREATE OPERATOR <<< (FUNCTION = peek, LEFTARG = text, RIGHTARG = text, RESTRICT = scalarltsel);
SELECT count(*) FROM notes WHERE note <<< 'x';
SELECT count(*) FROM as_invoker WHERE note <<< 'x';
