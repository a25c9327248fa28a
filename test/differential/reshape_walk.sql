-- A seeded walk through conversions, with writes in between. After each step, everything that the
-- catalogs and the rows say of schema "walked" must be what they say of its untouched twin.
SET client_min_messages = warning;
CREATE ROLE walk_owner;
CREATE ROLE walk_reader;
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE FUNCTION fingerprint(schema name) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    t regclass;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    RETURN QUERY
    WITH rel AS (SELECT * FROM pg_class WHERE relnamespace = schema::regnamespace)
    SELECT replace(line, schema || '.', '') FROM (
        SELECT format('relation %s %s %s %s %s %s %s %s %s', relname, relowner::regrole, relacl,
                      reloptions, relrowsecurity, relreplident, relpersistence, relispartition,
                      obj_description(oid, 'pg_class')) FROM rel
        UNION ALL
        SELECT format('column %s %s %s %s %s %s %s %s %s %s %s %s %s', relname, attnum, attname,
                      format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated,
                      attstorage, attstattarget, attacl, attcollation,
                      pg_get_expr(adbin, adrelid), col_description(rel.oid, attnum))
        FROM rel JOIN pg_attribute ON attrelid = rel.oid AND attnum > 0
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        UNION ALL
        SELECT format('index %s %s %s', replace(pg_get_indexdef(indexrelid), 'ONLY ', ''),
                      indisvalid, indisreplident)
        FROM rel JOIN pg_index ON indrelid = rel.oid
        UNION ALL
        SELECT format('constraint %s %s %s', relname, conname, pg_get_constraintdef(c.oid))
        FROM rel JOIN pg_constraint c ON conrelid = rel.oid
        UNION ALL
        SELECT format('trigger %s %s', pg_get_triggerdef(g.oid), tgenabled)
        FROM rel JOIN pg_trigger g ON tgrelid = rel.oid AND NOT tgisinternal
        UNION ALL
        SELECT format('policy %s %s %s', tablename, policyname, qual)
        FROM pg_policies WHERE schemaname = schema
        UNION ALL
        SELECT format('view %s %s', relname, pg_get_viewdef(oid)) FROM rel WHERE relkind IN ('v', 'm')
        UNION ALL
        SELECT format('sequence %s %s', sequencename, last_value)
        FROM pg_sequences WHERE schemaname = schema
        UNION ALL
        SELECT format('statistics %s', stxname) FROM pg_statistic_ext WHERE stxnamespace = schema::regnamespace
        UNION ALL
        SELECT format('function %s', oid::regprocedure) FROM pg_proc WHERE pronamespace = schema::regnamespace
    ) lines(line);
    FOR t IN SELECT oid FROM pg_class
             WHERE relnamespace = schema::regnamespace AND relkind IN ('r', 'p', 'v', 'm') LOOP
        RETURN QUERY EXECUTE format(
            'SELECT format(''rows %s %%s %%s'', count(*), sum(hashtext(r::text))) FROM %1$s r', t);
    END LOOP;
END
$$;
CREATE PROCEDURE furnish(schema name) LANGUAGE plpgsql AS $furnish$
BEGIN
    EXECUTE format('CREATE SCHEMA %I; GRANT USAGE ON SCHEMA %1$I TO PUBLIC', schema);
    PERFORM set_config('search_path', schema || ', public', true);
    CREATE TABLE shop (
        gone text,
        id bigint GENERATED ALWAYS AS IDENTITY,
        region bigint NOT NULL,
        name text COLLATE "C" NOT NULL,
        feeling mood DEFAULT 'low',
        CONSTRAINT shop_pkey PRIMARY KEY (id)
    ) WITH (fillfactor = 70);
    ALTER TABLE shop DROP COLUMN gone, REPLICA IDENTITY USING INDEX shop_pkey;
    CREATE TABLE sale (
        id bigserial PRIMARY KEY,
        shop_id bigint REFERENCES shop ON DELETE CASCADE,
        name text COLLATE "C",
        price numeric(8, 2) NOT NULL CHECK (price >= 0),
        doubled numeric GENERATED ALWAYS AS (price * 2) STORED,
        receipt text,
        moods mood[]
    );
    CREATE INDEX sale_by_price ON sale (price DESC, left(name, 2)) INCLUDE (id) WHERE price > 5;
    CREATE INDEX sale_by_mood ON sale USING gin (moods);
    CREATE TABLE visit (id bigint, at date, name text COLLATE "C") PARTITION BY RANGE (at);
    CREATE TABLE visit_old PARTITION OF visit FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
    CREATE TABLE visit_new (name text COLLATE "C", at date, id bigint) PARTITION BY LIST (name);
    CREATE TABLE visit_rest PARTITION OF visit_new DEFAULT;
    ALTER TABLE visit ATTACH PARTITION visit_new DEFAULT;
    CREATE INDEX visit_by_id ON visit (id);
    CREATE TABLE note (sale_id bigint REFERENCES sale ON DELETE SET NULL DEFERRABLE, what text);
    CREATE FUNCTION take_note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO note VALUES (NEW.id, TG_OP); RETURN NULL; END $$;
    INSERT INTO shop (region, name) SELECT g % 5, 'shop ' || g FROM generate_series(1, 40) g;
    INSERT INTO sale (shop_id, name, price, receipt, moods)
    SELECT nullif(g % 41, 0), nullif('n' || g % 7, 'n0'), g % 90,
           CASE WHEN g % 100 = 0 THEN (SELECT string_agg(md5(g || '.' || i), '')
                                       FROM generate_series(1, 400) i) END,
           '{low,NULL,high}' FROM generate_series(1, 500) g;
    INSERT INTO visit SELECT g, date '2020-01-01' + g * 7, 'v' FROM generate_series(1, 100) g;
    ALTER TABLE sale ADD COLUMN later int DEFAULT 7, ALTER price SET STATISTICS 20,
        ADD CONSTRAINT cheap CHECK (price < 80) NOT VALID, ENABLE ROW LEVEL SECURITY;
    CREATE TRIGGER noted AFTER INSERT ON sale FOR EACH ROW EXECUTE FUNCTION take_note();
    CREATE POLICY dear ON sale USING (price > 50);
    CREATE STATISTICS sale_pairs ON shop_id, name FROM sale;
    CREATE VIEW takings AS SELECT s.name, sum(doubled) FROM shop s JOIN sale ON shop_id = s.id GROUP BY 1;
    CREATE VIEW best AS SELECT * FROM takings ORDER BY 2 DESC, 1 LIMIT 3;
    CREATE MATERIALIZED VIEW once AS SELECT count(*) FROM sale;
    CREATE FUNCTION label(shop) RETURNS text LANGUAGE sql RETURN $1.name || '!';
    CREATE VIEW labels AS SELECT label(shop) FROM shop;
    COMMENT ON TABLE sale IS 'what was sold';
    COMMENT ON COLUMN shop.name IS 'over the door';
    COMMENT ON INDEX sale_by_price IS 'dearest first';
    GRANT SELECT (id, price), DELETE ON sale TO walk_reader;
    ALTER TABLE shop OWNER TO walk_owner;
END
$furnish$;
CREATE PROCEDURE use(schema name, step int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    INSERT INTO shop (region, name) VALUES (step, 'new');
    INSERT INTO sale (shop_id, name, price) VALUES (step / 2 * 2 + 39, 'step', step % 70);
    UPDATE sale SET later = step WHERE id % 10 = step % 10 AND price < 80;
    DELETE FROM sale WHERE id = step * 3;
    DELETE FROM shop WHERE id = step * 2;
    BEGIN
        INSERT INTO sale (shop_id, price) VALUES (step * 2, 1);
        RAISE 'an orphan got in';
    EXCEPTION WHEN foreign_key_violation THEN
    END;
    BEGIN
        INSERT INTO shop OVERRIDING SYSTEM VALUE VALUES (1, 1, 'again ' || step);
        RAISE 'a duplicate got in';
    EXCEPTION WHEN unique_violation THEN
    END;
    INSERT INTO visit VALUES (step, date '2020-06-01' + step * 9, 'w');
END
$$;
-- One of the words, fixed by the step and the question.
CREATE FUNCTION pick(step int, question text, VARIADIC words text[]) RETURNS text
    RETURN words[1 + ('x' || left(md5(step || question), 7))::bit(28)::int % cardinality(words)];
CREATE PROCEDURE convert(step int) LANGUAGE plpgsql AS $$
DECLARE
    t regclass := 'walked.' || pick(step, 'table', 'shop', 'sale', 'shop', 'sale', 'visit');
    kind text := (SELECT citus_table_type FROM citus_tables WHERE table_name = t);
    key text := pick(step, 'key', 'id', 'id', 'name');
    shards int := pick(step, 'count', '1', '2', '3', '5');
    cascade boolean := pick(step, 'cascade', 't', 'f');
    peer text := (SELECT min(table_name::text) FROM citus_tables
                  WHERE distribution_column = key AND table_name <> t
                  AND table_name::text NOT LIKE '%visit\_%');
    action text := pick(step, 'action', 'home', 'reference', 'schema', 'key', 'count', 'peer',
                        'alone', 'all');
BEGIN
    IF kind = 'schema' THEN
        PERFORM citus_schema_undistribute('walked');
    ELSIF action = 'schema' THEN
        PERFORM citus_schema_distribute('walked');
    ELSIF action = 'home' AND kind IS NOT NULL THEN
        PERFORM undistribute_table(t, cascade);
    ELSIF action = 'reference' AND kind IS DISTINCT FROM 'reference' AND t <> 'walked.visit'::regclass THEN
        PERFORM create_reference_table(t);
    ELSIF kind IS DISTINCT FROM 'distributed' THEN
        PERFORM create_distributed_table(t, key, shard_count => shards);
    ELSE
        PERFORM alter_distributed_table(t,
            CASE WHEN action IN ('key', 'peer', 'all') THEN key END,
            CASE WHEN action IN ('count', 'all') THEN shards END,
            CASE action WHEN 'peer' THEN peer WHEN 'alone' THEN 'none' END, cascade);
    END IF;
END
$$;
CREATE PROCEDURE walk(steps int) LANGUAGE plpgsql AS $$
DECLARE
    difference text;
BEGIN
    FOR step IN 1 .. steps LOOP
        IF current_setting('walk.converts', true) = 'on' THEN
            CALL public.convert(step);
        END IF;
        CALL public.use('walked', step);
        CALL public.use('twin', step);
        SELECT string_agg(line, E'\n') INTO difference
        FROM (SELECT fingerprint('walked') UNION ALL SELECT fingerprint('twin')) lines(line)
        GROUP BY line HAVING count(*) % 2 = 1;
        ASSERT difference IS NULL, format('step %s: %s', step, difference);

        -- Some conversions follow writes and other conversions in their transaction.
        IF pick(step, 'commit', 't', 't', 'f')::boolean THEN
            COMMIT;
        END IF;
    END LOOP;
END
$$;
CALL furnish('walked');
CALL furnish('twin');
PREPARE sold(bigint) AS SELECT count(*), sum(price) FROM walked.sale WHERE shop_id = $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE sold(3);
RESET plan_cache_mode;
SET walk.converts = on; -- @dist
CALL walk(60);
SELECT 1 / count(*) FROM walked.visit WHERE id = 60 AND name = 'w'; -- @dist
EXECUTE sold(3);
SELECT fingerprint('walked') COLLATE "C" ORDER BY 1;

-- Back home, the tables are as any other, down to their indexes and toast tables.
SELECT citus_schema_undistribute(schema_name) FROM citus_schemas; -- @dist
SELECT undistribute_table(table_name) FROM (SELECT table_name FROM citus_tables JOIN pg_class ON oid = table_name WHERE NOT relispartition OFFSET 0) t; -- @dist
SELECT 1 / (NOT EXISTS (TABLE shardwright.colocation) AND NOT EXISTS (TABLE shardwright.shard))::int; -- @dist
SELECT c.relname, c.relkind, c.relam, t.relname = 'pg_toast_' || c.oid AS toast, t.relowner = c.relowner
FROM pg_class c LEFT JOIN pg_class t ON t.oid = c.reltoastrelid
WHERE c.relnamespace = 'walked'::regnamespace ORDER BY 1;
SET enable_seqscan = off;
SELECT count(*), sum(length(receipt)) FROM walked.sale WHERE price > 5;
SELECT count(*) FROM walked.sale WHERE moods @> '{high}';
INSERT INTO walked.shop OVERRIDING SYSTEM VALUE VALUES (1, 1, 'shop 1');
VACUUM FULL walked.sale;
ALTER TABLE walked.sale DROP COLUMN id CASCADE;
DROP SCHEMA walked, twin CASCADE;
DROP ROLE walk_owner, walk_reader;
