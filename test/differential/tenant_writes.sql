-- Within a distributed schema, writes ship whole: each between "start" and "once" takes one round trip.
SET citus.enable_schema_based_sharding = on; -- @dist
CREATE SCHEMA acme;
SET search_path = acme, public;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE jobs (
    id serial PRIMARY KEY,
    gone int,
    name varchar(5) NOT NULL DEFAULT 'none',
    cost numeric(4, 1) CHECK (cost < 500),
    tags int[],
    token uuid DEFAULT gen_random_uuid(),
    twice numeric GENERATED ALWAYS AS (cost * 2) STORED
);
ALTER TABLE jobs DROP gone;
CREATE TABLE done (id int UNIQUE, name varchar(3) DEFAULT 'abc', times int DEFAULT 1);
CREATE TABLE notes (id int GENERATED ALWAYS AS IDENTITY, job int, size positive DEFAULT 1);
CREATE TABLE owners (id bigserial PRIMARY KEY);
CREATE TABLE pets (id bigserial PRIMARY KEY, owner bigint REFERENCES owners, born timestamptz DEFAULT now());
CREATE VIEW cheap AS SELECT id, cost AS price FROM jobs WHERE cost < 10;
CREATE TABLE public.kinds (id int, name text);
SELECT create_reference_table('kinds'); -- @dist
INSERT INTO kinds VALUES (1, 'one');
SELECT count(*) FROM jobs, kinds;

\set start 'SELECT set_config(''test.trips'', shardwright.round_trips()::text, false)'
\set once 'SELECT 1 / (shardwright.round_trips() - current_setting(''test.trips'')::int = 1)::int'

INSERT INTO owners DEFAULT VALUES;
:start; -- @dist
INSERT INTO pets (owner) VALUES (1), (NULL) RETURNING id;
:once; -- @dist
INSERT INTO pets (owner) VALUES (2);

:start; -- @dist
WITH j AS (INSERT INTO jobs (cost, name) VALUES (1.26, 'a'), (20, DEFAULT), ('3', 'b     ') RETURNING *)
SELECT id, name, cost, twice, token IS NULL FROM j ORDER BY id;
:once; -- @dist
:start; -- @dist
WITH j AS (INSERT INTO jobs (tags[2], tags[3]) VALUES (7, 8) RETURNING id)
INSERT INTO notes (size, job) VALUES (2, (SELECT id FROM j)), (DEFAULT, 0) RETURNING *;
:once; -- @dist
:start; -- @dist
WITH moved AS (DELETE FROM jobs WHERE id < 3 RETURNING *)
INSERT INTO done (name, id) SELECT left(name, 3), id FROM moved RETURNING *;
:once; -- @dist
:start; -- @dist
INSERT INTO done AS d (id) SELECT j.id - k.id FROM jobs j, kinds k ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET times = d.times + excluded.times WHERE d.name <> 'x' RETURNING *;
:once; -- @dist
:start; -- @dist
WITH raised AS (UPDATE cheap SET price = price + 1 RETURNING id), unread AS (DELETE FROM notes WHERE job = 0)
UPDATE done SET times = times * 10 WHERE id IN (SELECT id FROM raised);
:once; -- @dist
:start; -- @dist
MERGE INTO done USING jobs ON done.id = jobs.id WHEN MATCHED THEN UPDATE SET times = times + 1
    WHEN NOT MATCHED THEN INSERT (id) VALUES (jobs.id);
:once; -- @dist
:start; -- @dist
WITH RECURSIVE n (i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 12)
INSERT INTO done (times, name, id) SELECT DISTINCT 5, 'n', i FROM n;
:once; -- @dist

-- A write is done whether or not its rows are read, and the rest of the statement does not see it.
WITH d AS (DELETE FROM done WHERE id = 10) SELECT count(*) FROM done;
WITH d AS (DELETE FROM done WHERE id = 11 RETURNING *) SELECT FROM d LIMIT 0;
DO $$
DECLARE
    first int;
BEGIN
    WITH u AS (UPDATE done SET times = times + 100 RETURNING id) SELECT 1 INTO first FROM u;
    WITH u AS (UPDATE done SET times = times + 1000 RETURNING id) SELECT count(*) INTO first FROM u;
    RAISE NOTICE '%', first;
END
$$;
BEGIN;
WITH d AS (DELETE FROM done RETURNING id) SELECT count(*) FROM d;
ROLLBACK;
CREATE TEMP TABLE failed AS WITH d AS (DELETE FROM done RETURNING id) SELECT id, id FROM d;
BEGIN READ ONLY;
WITH d AS (DELETE FROM done RETURNING id) SELECT count(*) FROM d;
ROLLBACK;

-- Assignments fail as they do on one server, and planning draws from no sequence.
INSERT INTO done (id, name) SELECT id + 20, name FROM jobs RETURNING id;
WITH j AS (INSERT INTO jobs (name) VALUES ('too long')) SELECT;
WITH j AS (INSERT INTO jobs (name) VALUES ((SELECT name || 'too long' FROM kinds))) SELECT;
WITH n AS (INSERT INTO notes (size) VALUES (0)) SELECT;
WITH j AS (INSERT INTO jobs (id, name, token) VALUES (50, NULL, NULL)) SELECT;
INSERT INTO done (id) SELECT 2 FROM generate_series(1, 2) ON CONFLICT (id) DO UPDATE SET times = 0;
SELECT setval('jobs_id_seq', 100);
DO $$ BEGIN EXECUTE 'EXPLAIN VERBOSE WITH j AS (INSERT INTO jobs DEFAULT VALUES) SELECT'; END $$;
SET plan_cache_mode = force_generic_plan;
PREPARE add (text) AS WITH j AS (INSERT INTO jobs (name) VALUES ($1) RETURNING id, name) TABLE j;
EXECUTE add('p');
EXECUTE add('q');

-- These need the coordinator.
WITH o AS (INSERT INTO owners DEFAULT VALUES RETURNING id) INSERT INTO pets (owner) SELECT id FROM o RETURNING id, owner;
WITH o AS (DELETE FROM owners) SELECT;
WITH j AS (INSERT INTO jobs (name) SELECT name FROM kinds RETURNING id) TABLE j;
CREATE RULE noted AS ON UPDATE TO done DO ALSO INSERT INTO notes (id, job) OVERRIDING SYSTEM VALUE VALUES (9, new.id);
UPDATE done SET times = 0 WHERE id = 12;

CREATE ROLE regress_tenant_reader;
GRANT USAGE ON SCHEMA acme TO regress_tenant_reader;
GRANT SELECT ON done, jobs TO regress_tenant_reader;
SET ROLE regress_tenant_reader;
WITH d AS (DELETE FROM done RETURNING id) SELECT count(*) FROM d;
INSERT INTO done (id) SELECT id FROM jobs;
RESET ROLE;
DROP OWNED BY regress_tenant_reader;
DROP ROLE regress_tenant_reader;

SELECT id, name, cost, tags, twice FROM jobs ORDER BY id;
SELECT * FROM done ORDER BY id;
SELECT * FROM notes ORDER BY id;
