
-- IMPORT FOREIGN SCHEMA: making a server's own tables what a worker should hold. No row is written.

-- The changes that one import has in mind, with what undoes each. It is empty between imports.
CREATE TABLE shardwright_import.step (
    number bigint GENERATED ALWAYS AS IDENTITY,
    node_id int,
    relid regclass,
    action text,
    undo text
) USING heap;

CREATE FUNCTION shardwright_import.plan_step(t shardwright_import.found, action text, undo text) RETURNS void
    LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shardwright_import.step (node_id, relid, action, undo) VALUES (t.node_id, t.label::regclass, action, undo);
END;

-- The table here, old or new, for one of a server's.
CREATE FUNCTION shardwright_import.table_for(node int, remote_table text) RETURNS regclass
    LANGUAGE sql STABLE
    RETURN coalesce(
        (SELECT label::regclass FROM shardwright_import.found WHERE (node_id, remote) = (node, remote_table) AND remainder IS NULL),
        (SELECT relid FROM shardwright.layout l, shardwright.workers() w
         WHERE w.node_id = node AND shardwright.quoted_name(remote_schema, remote_name, public_schema) = remote_table
         AND EXISTS (SELECT FROM shardwright.shard s WHERE s.layout_id = l.layout_id AND s.node_id IN (node, 0)) LIMIT 1));

-- The foreign keys from or to these tables.
CREATE FUNCTION shardwright_import.foreign_keys_query(ids oid[]) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN format($sql$
        SELECT to_jsonb(k) || jsonb_build_object(
            'name', conname, 'child', conrelid::regclass, 'target', confrelid::regclass, 'definition', pg_get_constraintdef(oid)) || (
            SELECT jsonb_object_agg(field, ARRAY(SELECT attname FROM unnest(numbers) WITH ORDINALITY u (number, n)
                                                 JOIN pg_attribute ON (attrelid, attnum) = (relid, number) ORDER BY n))
            FROM (VALUES ('columns', conrelid, conkey), ('target_columns', confrelid, confkey),
                         ('set_columns', conrelid, confdelsetcols)) v (field, relid, numbers))
        FROM pg_constraint k WHERE contype = 'f' AND conparentid = 0 AND (conrelid = ANY (%L::oid[]) OR confrelid = ANY (%1$L::oid[]))$sql$, ids);

-- A key moves to the coordinator once it has both ends. Until then the servers go on enforcing it.
-- A new table gets its keys while it is empty, which spares checking its rows.
CREATE FUNCTION shardwright_import.lift_foreign_keys(while_empty boolean) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT child, k ->> 'name' AS name, min(k ->> 'child') AS remote, min(k ->> 'target') AS target, min(node_id) AS first,
               max(node_id) AS last, array_agg(node_id) AS nodes, array_agg(k) AS copies, bool_or(k -> 'conperiod' = 'true') AS has_period,
               array_agg(DISTINCT shardwright_import.foreign_key_statement(child, parent, k)) AS statements,
               bool_and(child IS NOT NULL AND parent IS NOT NULL) AS has_ends
        FROM (SELECT node_id, array_agg(id) AS ids FROM shardwright_import.found WHERE manifest IS NULL AND remainder IS NULL GROUP BY 1) f,
             shardwright_import.read_worker(node_id, shardwright_import.foreign_keys_query(ids)) k,
             shardwright_import.table_for(node_id, k ->> 'child') child, shardwright_import.table_for(node_id, k ->> 'target') parent
        WHERE NOT while_empty OR child::text IN (SELECT label FROM shardwright_import.found)
        GROUP BY child, k ->> 'child', 2 ORDER BY min((k ->> 'oid')::oid)
    LOOP
        IF NOT g.has_ends OR g.has_period OR EXISTS (SELECT FROM shardwright.placement WHERE relid = g.child AND node_id <> ALL (g.nodes)) THEN
            CONTINUE WHEN while_empty;
            RAISE NOTICE 'foreign key % from % to % stays on %', quote_ident(g.name), g.remote, g.target, shardwright_import.place_name(g.first)
                USING HINT = 'Its tables cannot leave the server until both are imported, or the key is dropped there.';
            CONTINUE;
        ELSIF cardinality(g.statements) > 1 THEN
            PERFORM shardwright_import.report_mismatch(format('foreign key %I of table %s', g.name, g.child), array_to_string(g.statements, E'\n'),
                                                shardwright_import.place_name(g.first), shardwright_import.place_name(g.last));
        END IF;
        EXECUTE g.statements[1];
        INSERT INTO shardwright_import.step (node_id, relid, action, undo)
        SELECT node, g.child, format('ALTER TABLE %s DROP CONSTRAINT %I', g.remote, g.name), shardwright_import.constraint_statement(g.remote, k)
        FROM unnest(g.nodes, g.copies) u (node, k);
    END LOOP;
END $$;

-- Only the coordinator's sequence issues values from now on. Other defaults do no harm.
CREATE FUNCTION shardwright_import.plan_sequences(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    c jsonb;
    s jsonb;
    sequence text;
BEGIN
    FOR c, s IN SELECT * FROM shardwright_import.columns(t) e JOIN shardwright_import.parts(t, 'sequences') p ON p -> 'column' = e -> 'name' LOOP
        sequence := shardwright_import.remote_sequence(s);
        PERFORM shardwright_import.plan_step(t, NULL, format(
            'SELECT setval(%L, %s(%s(%I), (SELECT last_value FROM %s))::bigint) FROM %s', sequence,
            CASE WHEN up THEN 'greatest' ELSE 'least' END, CASE WHEN up THEN 'max' ELSE 'min' END, c ->> 'name', sequence, t.remote))
        FROM (VALUES ((s -> 'increment')::bigint > 0)) v (up);
        IF c ? 'identity' THEN
            PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY IF EXISTS', t.remote, c ->> 'name'),
                                          format('ALTER TABLE %s %s', t.remote, shardwright_import.identity_clause(c, s, sequence)));
        ELSIF c ? 'default' THEN
            PERFORM shardwright_import.plan_step(t, format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', t.remote, c ->> 'name'),
                                          format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', t.remote, c ->> 'name', c ->> 'default'));
        END IF;
    END LOOP;
END $$;

-- A worker's deferrable constraint waits until the coordinator asks, and only a new one can.
CREATE FUNCTION shardwright_import.plan_deferral(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    c jsonb;
    replacing text;
BEGIN
    FOR c IN SELECT * FROM shardwright_import.parts(t, 'constraints') p WHERE (p -> 'due_at_once')::boolean LOOP
        IF t.depth > 0 OR t.facts ? 'partitioning' THEN
            PERFORM shardwright_import.refuse_import(t, format('is partitioned and has deferrable constraint %I', c ->> 'name'),
                                              'Make the constraint INITIALLY DEFERRED, or not deferrable.');
        END IF;
        replacing := format('ALTER TABLE %s DROP CONSTRAINT %I, ADD CONSTRAINT %2$I %s', t.remote, c ->> 'name', c ->> 'definition');
        PERFORM shardwright_import.plan_step(t, replacing || ' INITIALLY DEFERRED', replacing);
    END LOOP;
END $$;

-- A worker's parent has only unique indexes, and a root no checks. A partition keeps its own copies
-- only if it is detached while its parent's go. Attaching it again reads its rows.
CREATE FUNCTION shardwright_import.plan_parent(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    indexes jsonb[] := ARRAY(SELECT i FROM shardwright_import.parts(t, 'indexes') i WHERE NOT (i -> 'unique')::boolean);
    constraints jsonb[] := ARRAY(SELECT c FROM shardwright_import.parts(t, 'constraints') c
                                 WHERE c ->> 'type' = 'x' OR c ->> 'type' = 'c' AND t.modulus IS NULL);
    partitions shardwright_import.found[] := ARRAY(SELECT p FROM shardwright_import.found p WHERE (node_id, parent) = (t.node_id, t.id)
                                            ORDER BY facts ->> 'bound' = 'DEFAULT', id);
BEGIN
    IF cardinality(indexes || constraints) = 0 THEN
        RETURN;
    END IF;
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s DETACH PARTITION %s', t.remote, remote), NULL) FROM unnest(partitions);
    PERFORM shardwright_import.plan_step(t, format('DROP INDEX %I.%I', t.facts ->> 'schema', i ->> 'name'), shardwright_import.index_statement(t.remote, i))
    FROM unnest(indexes) i;
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s DROP CONSTRAINT %I', t.remote, c ->> 'name'),
                                  shardwright_import.constraint_statement(t.remote, c))
    FROM unnest(constraints) c;
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s ATTACH PARTITION %s %s', t.remote, remote, facts ->> 'bound'), NULL)
    FROM unnest(partitions);
END $$;

-- A shard has the names of its table and of that one's indexes, in a schema of its own.
CREATE FUNCTION shardwright_import.plan_shard(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    old text := t.facts ->> 'name';
    schema name;
    new name;
BEGIN
    SELECT s.remote_schema, s.remote_name INTO STRICT schema, new FROM shardwright.layout l JOIN shardwright.shard s USING (layout_id)
    WHERE (relid, shard_index) = (t.label::regclass, t.remainder);
    PERFORM shardwright_import.plan_step(t, format('CREATE SCHEMA %I', schema), format('DROP SCHEMA %I', schema));
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s SET SCHEMA %I', t.remote, schema),
                                  format('ALTER TABLE %I.%I SET SCHEMA %I', schema, old, t.facts ->> 'schema'));
    PERFORM shardwright_import.plan_step(t, format('ALTER %s %I.%I RENAME TO %I', kind, schema, own, wanted),
                                  format('ALTER %s %I.%I RENAME TO %I', kind, schema, wanted, own))
    FROM (SELECT 'TABLE', old, new::text UNION ALL SELECT 'INDEX', * FROM jsonb_each_text(t.facts -> 'index_parents')) r (kind, own, wanted)
    WHERE own <> wanted;
END $$;

-- DDL may have come between, so each statement is only tried, and none on a table of another name.
CREATE FUNCTION shardwright_import.undo_script(table_name text, layout int, statements text[]) RETURNS text
    LANGUAGE sql STABLE
    RETURN format(E'DO %L;\n', format($do$
        DECLARE statement text; BEGIN
            IF EXISTS (SELECT FROM shardwright.manifest WHERE layout_id = %s AND pg_catalog.format(
                '%%I.%%I', definition ->> 'remote_schema', definition ->> 'name') = %L) THEN
                FOREACH statement IN ARRAY %L::text[] LOOP
                    BEGIN EXECUTE statement; EXCEPTION WHEN OTHERS THEN NULL; END;
                END LOOP;
            END IF;
        END$do$, layout, table_name, statements));

CREATE FUNCTION shardwright_import.take_steps() RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardwright_import.tell_worker(node_id, string_agg(action, E';\n' ORDER BY number)) FROM shardwright_import.step GROUP BY node_id;

    INSERT INTO shardwright.imported
    SELECT layout_id, node_id, '' FROM shardwright_import.found JOIN shardwright.layout ON relid = label::regclass
    WHERE (manifest IS NULL OR (manifest -> 'is_imported')::boolean) AND remainder IS NULL ON CONFLICT DO NOTHING;
    UPDATE shardwright.imported i
    SET undo = shardwright_import.undo_script(format('%I.%I', remote_schema, remote_name), i.layout_id, statements) || i.undo
    FROM shardwright.layout l JOIN (SELECT relid, node_id, array_agg(undo ORDER BY number DESC) AS statements
                                    FROM shardwright_import.step WHERE undo IS NOT NULL GROUP BY 1, 2) s USING (relid)
    WHERE (i.layout_id, i.node_id) = (l.layout_id, s.node_id);
    DELETE FROM shardwright_import.step;
END $$;

-- The tables of the schema that are not the cluster's already.
CREATE FUNCTION shardwright_import.choose_own_tables(node int, schema text, names text[], limit_to boolean) RETURNS oid[]
    LANGUAGE plpgsql AS $$
DECLARE
    c record;
    ids oid[] := '{}';
BEGIN
    FOR c IN
        SELECT * FROM shardwright_import.read_worker(node, format($sql$
            SELECT jsonb_build_object('id', c.oid, 'name', relname, 'kind', relkind)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = %L AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND (relname = ANY (%L::text[])) = %L
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
            ORDER BY relname$sql$, schema, names, limit_to)) j, jsonb_to_record(j) r (id oid, name text, kind text)
    LOOP
        IF c.kind NOT IN ('r', 'p') THEN
            RAISE NOTICE '%.% is not a table, and is left out', quote_ident(schema), quote_ident(c.name);
        ELSIF shardwright_import.table_for(node, format('%I.%I', schema, c.name)) IS NOT NULL THEN
            RAISE NOTICE 'table %.% is part of the cluster already', quote_ident(schema), quote_ident(c.name);
        ELSE
            ids := ids || c.id;
        END IF;
    END LOOP;
    IF ids <> '{}' AND EXISTS (SELECT FROM shardwright.node n WHERE node_id = node AND schema = 'public' AND public_schema <> schema) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the login could not create in schema "public" when %s became a worker', shardwright_import.place_name(node)),
            HINT = 'Grant it CREATE there and add the server anew, or move the tables to another schema.';
    END IF;
    RETURN ids;
END $$;

-- Hash partitions of one modulus by one plain column become shards. Other partitions stay such.
CREATE FUNCTION shardwright_import.recognize_shards(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    p record;
BEGIN
    SELECT count(*), min(m) AS modulus, bool_and(facts ->> 'kind' = 'r') AND min(m) = max(m) AS are_alike, sum(1.0 / m) AS share INTO p
    FROM shardwright_import.found, shardwright_import.bound_number(facts, 'modulus') m WHERE (node_id, parent) = (t.node_id, t.id);
    IF p.count = 0 THEN
        RAISE NOTICE 'table % has no partitions on %, and is left out', t.remote, shardwright_import.place_name(t.node_id);
        DELETE FROM shardwright_import.found WHERE (node_id, id) = (t.node_id, t.id);
    ELSIF p.are_alike AND t.facts ? 'hash_key' AND p.modulus <= 4096 THEN
        PERFORM shardwright_import.refuse_import(f, format('has %s that its parent lacks', facts ->> 'own_part'), 'Give the parent the same, or drop it.')
        FROM shardwright_import.found f WHERE (node_id, parent) = (t.node_id, t.id) AND facts ? 'own_part';
        UPDATE shardwright_import.found SET label = t.label, key = t.facts ->> 'hash_key', modulus = p.modulus,
                                     remainder = shardwright_import.bound_number(facts, 'remainder')
        WHERE (node_id, top) = (t.node_id, t.id);
    ELSIF p.share < 0.999999 THEN
        PERFORM shardwright_import.refuse_import(t, 'has some hash partitions that cannot be shards',
                                          'Shards are plain tables with one modulus, of at most 4096, and a key of one plain column.');
    END IF;
END $$;

-- A table that is waiting for partitions brings in the servers that gave it the others.
CREATE FUNCTION shardwright_import.find_own_tables(node int, remote_schema text, local_schema text, names text[], limit_to boolean)
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardwright_import.find_tables(node, shardwright_import.choose_own_tables(node, remote_schema, names, limit_to));
    PERFORM shardwright_import.find_tables(n.node_id, ARRAY(SELECT id::oid FROM shardwright_import.tell_worker(n.node_id, format(
        'SELECT oid FROM pg_class WHERE oid::regclass::text = ANY (%L::text[]) AND NOT relispartition', array_agg(source.value))) id))
    FROM shardwright_import.found f JOIN shardwright.partial_import ON relid = to_regclass(format('%I.%I', local_schema, facts ->> 'name')),
         jsonb_each_text(sources) source JOIN shardwright.node n ON n.node_id = source.key::int
    WHERE f.depth = 0 AND f.label IS NULL AND n.node_id <> node GROUP BY n.node_id;

    UPDATE shardwright_import.found SET label = format('%I.%I', local_schema, facts ->> 'name') WHERE label IS NULL;
    PERFORM shardwright_import.refuse_import(f, facts #>> '{obstacle, 0}', facts #>> '{obstacle, 1}')
    FROM shardwright_import.found f WHERE facts ? 'obstacle';
    PERFORM shardwright_import.recognize_shards(f)
    FROM shardwright_import.found f WHERE depth = 0 AND facts ->> 'partitioning' LIKE 'HASH %';
END $$;
