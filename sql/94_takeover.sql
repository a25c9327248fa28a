
-- Taking over a lost coordinator's workers, and recovering its tables from them.
--
-- A worker that is taken over has those tables set aside, each in a schema of its own, where they
-- are in the way of nothing new. IMPORT FOREIGN SCHEMA brings them back.

-- By which later imports find the other end of a foreign key.
CREATE TABLE shardwright_import.recovered (
    relid regclass PRIMARY KEY,
    origin text NOT NULL UNIQUE, -- the lost cluster's id and the table's OID in it
    manifest jsonb NOT NULL -- with only the foreign keys that still wait
) USING heap;

-- The hidden tables of unique indexes are made again from the rows.
CREATE FUNCTION shardwright_import.set_aside_script() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN $script$
        CREATE SCHEMA IF NOT EXISTS shardwright_lost;
        CREATE TABLE IF NOT EXISTS shardwright_lost.manifest (relid regclass PRIMARY KEY, definition jsonb NOT NULL);
        DO $do$
        DECLARE
            entry jsonb;
            lost regclass;
            shard record;
        BEGIN
            FOR entry IN SELECT definition || jsonb_build_object('cluster', cluster_id) FROM shardwright.manifest, shardwright.membership LOOP
                lost := (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = entry ->> 'name'
                         AND (nspname = entry ->> 'remote_schema' OR (nspname, entry ->> 'remote_schema') = ('shardwright_public', 'public'))
                         ORDER BY nspname DESC LIMIT 1);
                CONTINUE WHEN lost IS NULL;
                FOR shard IN SELECT relnamespace::regnamespace AS schema, oid FROM pg_inherits JOIN pg_class ON oid = inhrelid
                             WHERE inhparent = lost AND relnamespace::regnamespace::text ~ '^shardwright_\d+$' LOOP
                    EXECUTE format(CASE entry ->> 'schema' WHEN 'shardwright_shards' THEN 'DROP TABLE %3$s; DROP SCHEMA %1$s'
                                   ELSE 'ALTER SCHEMA %s RENAME TO shardwright_lost_%s' END, shard.schema, shard.oid, shard.oid::regclass);
                END LOOP;
                IF entry ->> 'schema' = 'shardwright_shards' THEN
                    EXECUTE format('DROP TABLE %s', lost);
                ELSE
                    EXECUTE format('CREATE SCHEMA shardwright_lost_%s; ALTER TABLE %s SET SCHEMA shardwright_lost_%1$s', lost::oid, lost);
                    INSERT INTO shardwright_lost.manifest VALUES (lost, entry);
                END IF;
            END LOOP;
        END $do$;
        DROP SCHEMA shardwright CASCADE;
        SELECT string_agg(DISTINCT quote_ident(definition ->> 'schema'), ', ') FROM shardwright_lost.manifest$script$;

-- Each connection of the old coordinator shares its claim's lock. New ones wait for our outcome.
CREATE FUNCTION shardwright_import.evict_script() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN $script$
        DO $do$
        DECLARE
            claim bigint := (SELECT substr(relname, 7) FROM pg_class
                             WHERE relnamespace = 'shardwright'::regnamespace AND relname ~ '^claim_[0-9]+$');
            deadline timestamptz := clock_timestamp() + interval '10 s';
        BEGIN
            WHILE NOT pg_try_advisory_xact_lock(claim) LOOP
                IF clock_timestamp() > deadline THEN
                    RAISE object_in_use USING MESSAGE = 'could not end the old coordinator''s connections',
                        HINT = 'Stop the old coordinator, and try again.';
                END IF;
                PERFORM pg_terminate_backend(pid) FROM pg_locks JOIN pg_database d ON d.oid = database
                WHERE (locktype, mode, datname) = ('advisory', 'ShareLock', current_database())
                AND (classid::bigint << 32 | objid::bigint, objsubid) = (claim, 1);
                PERFORM pg_sleep(0.005);
            END LOOP;
        END $do$ $script$;

CREATE FUNCTION shardwright_import.refuse_in_doubt(node int) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    in_doubt text := (SELECT string_agg(gid, ', ') FROM shardwright_import.tell_worker(node,
        'SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, ''shardwright_'')') gid);
BEGIN
    IF in_doubt IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has prepared transactions whose outcome only the lost coordinator knew', shardwright_import.place_name(node)),
            DETAIL = format('They are %s.', in_doubt),
            HINT = 'End each alike on all workers, where its names differ only in the last number. '
                   'Use COMMIT PREPARED if its changes show on any worker, and else ROLLBACK PREPARED.';
    END IF;
END $$;

CREATE FUNCTION shardwright.take_over(node int) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schemas text;
BEGIN
    IF NOT EXISTS (SELECT FROM shardwright_import.tell_worker(node, 'SELECT 1 FROM pg_namespace WHERE nspname = ''shardwright''')) THEN
        RETURN;
    END IF;

    -- The first look spares the connections of a takeover that would fail. Only the second is final.
    PERFORM shardwright_import.refuse_in_doubt(node);
    PERFORM shardwright_import.tell_worker(node, shardwright_import.evict_script());
    PERFORM shardwright_import.refuse_in_doubt(node);
    schemas := shardwright_import.tell_worker(node, shardwright_import.set_aside_script());
    RAISE WARNING '% is taken over, but not all can be recovered from workers', shardwright_import.place_name(node) USING
        DETAIL = 'Lost are local tables, views, functions, triggers, policies, owners, privileges, comments, the defaults of '
                 'domains and their checks that only the coordinator ran, and sequence values beyond the stored ones.',
        HINT = concat('The old coordinator can no longer use it.',
                      ' Once all of its workers are added, run IMPORT FOREIGN SCHEMA for each of: ' || schemas || '.');
END $$;

CREATE FUNCTION shardwright_import.origin(manifest jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE RETURN (manifest ->> 'cluster') || ' ' || (manifest ->> 'id');

-- The entries that pass a condition, each with "relid" for its table on that worker.
CREATE FUNCTION shardwright_import.lost_manifests(node int, condition text) RETURNS SETOF jsonb
    LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM shardwright_import.tell_worker(node, 'SELECT 1 FROM pg_namespace WHERE nspname = ''shardwright_lost''')) THEN
        RETURN QUERY SELECT shardwright_import.read_worker(node,
            'SELECT definition || jsonb_build_object(''relid'', oid) FROM shardwright_lost.manifest JOIN pg_class ON oid = relid WHERE ' || condition);
    END IF;
END $$;

CREATE FUNCTION shardwright_import.check_lost_table(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    missing text := shardwright_import.missing_remainders(t);
BEGIN
    IF missing IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('table %s lacks %s', t.label, missing),
            HINT = 'Take over all of its workers first, or leave the table out with EXCEPT.';
    END IF;
    PERFORM shardwright_import.report_mismatch('table ' || t.label, detail, shardwright_import.place_name(t.node_id), shardwright_import.place_name(o.node_id))
    FROM shardwright_import.found o, LATERAL (SELECT CASE
        WHEN o.manifest - 'relid' - 'foreign_keys' <> t.manifest - 'relid' - 'foreign_keys' THEN 'Their manifests are of different times.'
        WHEN t.key IS NULL AND t.manifest ->> 'kind' = 'distributed' THEN 'Both hold its only shard.' END) d (detail)
    WHERE o.label = t.label AND o.remainder IS NULL AND NOT o.is_model AND detail IS NOT NULL;
    PERFORM shardwright_import.report_mismatch('table ' || t.label, format('The table lacks column %I.', c ->> 'name'),
                                        shardwright_import.place_name(t.node_id), 'its manifest')
    FROM shardwright_import.columns(t) c WHERE NOT c ? 'type';
END $$;

-- The named worker says which tables, and every worker gives what it has of them.
CREATE FUNCTION shardwright_import.find_lost_tables(node int, remote_schema text, local_schema text, names text[], limit_to boolean)
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    origins text[] := ARRAY(SELECT shardwright_import.origin(m) FROM shardwright_import.lost_manifests(node, format(
        'NOT relispartition AND definition ->> ''schema'' = %L AND (definition ->> ''name'' = ANY (%L::text[])) = %L',
        remote_schema, names, limit_to)) m);
    worker int;
BEGIN
    FOR worker IN SELECT node_id FROM shardwright.node WHERE origins <> '{}' ORDER BY 1 LOOP
        PERFORM shardwright_import.find_tables(worker, ARRAY(SELECT (m ->> 'relid')::oid FROM shardwright_import.lost_manifests(worker, format(
            'concat(definition ->> ''cluster'', '' '', definition ->> ''id'') = ANY (%L::text[])', origins)) m));
        UPDATE shardwright_import.found
        SET manifest = m, key = m ->> 'key',
            modulus = CASE WHEN m ? 'key' AND NOT (m -> 'is_root')::boolean THEN (m -> 'shard_count')::int END,
            label = format('%I.%I', CASE m ->> 'schema' WHEN remote_schema THEN local_schema ELSE m ->> 'schema' END, m ->> 'name')
        FROM shardwright_import.lost_manifests(worker, format('oid = ANY (%L::oid[])', ARRAY(
            SELECT id FROM shardwright_import.found WHERE node_id = worker AND label IS NULL))) m
        WHERE (node_id, id) = (worker, (m ->> 'relid')::oid);
    END LOOP;
    UPDATE shardwright_import.found s SET manifest = p.manifest, label = p.label, key = p.key, modulus = p.modulus,
                                   remainder = shardwright_import.bound_number(s.facts, 'remainder')
    FROM shardwright_import.found p
    WHERE s.label IS NULL AND (p.node_id, p.id) = (s.node_id, s.parent) AND p.modulus = shardwright_import.bound_number(s.facts, 'modulus');
    PERFORM shardwright_import.refuse_import(f, 'is attached to a table of the lost cluster without being part of it', 'Detach it there.')
    FROM shardwright_import.found f WHERE label IS NULL;

    -- A worker that is taken over late has been given new replicas already.
    PERFORM shardwright_import.tell_worker(node_id, shardwright_import.forget_lost(f, 'DROP TABLE ' || remote))
    FROM shardwright_import.found f JOIN shardwright_import.recovered r ON r.origin = shardwright_import.origin(f.manifest)
    WHERE f.manifest ->> 'kind' = 'reference';
    DELETE FROM shardwright_import.found f USING shardwright_import.recovered r
    WHERE r.origin = shardwright_import.origin(f.manifest) AND f.manifest ->> 'kind' = 'reference';
END $$;

CREATE FUNCTION shardwright_import.forget_lost(t shardwright_import.found, action text) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(E';\n', action, format('DROP SCHEMA %I', t.facts ->> 'schema'),
                     format('DELETE FROM shardwright_lost.manifest WHERE relid::oid = %L', t.id));

-- The master copy is made from one replica, if all agree. Then it is replicated anew.
CREATE FUNCTION shardwright_import.recover_reference_table(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    relid regclass := t.label;
    written text;
    selected text;
    row_text text;
BEGIN
    SELECT string_agg(quote_ident(attname), ', ') FILTER (WHERE attgenerated = ''),
           string_agg('(r).' || quote_ident(attname), ', ') FILTER (WHERE attgenerated = ''),
           format('ROW(%s)::text', string_agg(quote_ident(attname), ', '))
    INTO written, selected, row_text
    FROM (SELECT * FROM pg_attribute WHERE attrelid = relid AND attnum > 0 ORDER BY attnum) a;

    PERFORM shardwright_import.report_mismatch('reference table ' || t.label, 'Its replicas have different rows.',
                                        shardwright_import.place_name(a.node_id), shardwright_import.place_name(a.other))
    FROM (SELECT node_id, digest, lead(node_id) OVER w AS other, lead(digest) OVER w AS others_digest
          FROM shardwright_import.found, shardwright_import.tell_worker(node_id, format(
              'SELECT concat(count(*), '' '', sum(hashtextextended(%s COLLATE "C", 0))) FROM %s', row_text, remote)) digest
          WHERE label = t.label WINDOW w AS (ORDER BY node_id)) a
    WHERE digest <> others_digest;

    EXECUTE format('INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT %s FROM '
                   '(SELECT answer::%1$s AS r FROM shardwright.ask_worker($1, $2) answer OFFSET 0) rows',
                   t.label, '(' || written || ')', selected)
    USING t.node_id, format('SELECT %s FROM %s', row_text, t.remote);
    PERFORM shardwright_import.tell_worker(node_id, shardwright_import.forget_lost(f, 'DROP TABLE ' || remote))
    FROM shardwright_import.found f WHERE label = t.label;
    PERFORM create_reference_table(relid);
END $$;

CREATE FUNCTION shardwright_import.column_names(manifest jsonb, numbers jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN to_jsonb(ARRAY(SELECT c -> 'name' FROM jsonb_array_elements(numbers) WITH ORDINALITY e (number, n)
                          JOIN jsonb_array_elements(manifest -> 'columns') c ON c -> 'number' = number ORDER BY n));

-- Adds the waiting keys that have both ends by now. Between empty tables that checks no row, but a
-- reference table must first get its own.
CREATE FUNCTION shardwright_import.recover_foreign_keys(while_empty boolean) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    r record;
    statement text;
BEGIN
    FOR r IN
        SELECT c.relid AS child, p.relid AS parent, k || jsonb_build_object(
            'columns', shardwright_import.column_names(c.manifest, k -> 'conkey'),
            'set_columns', shardwright_import.column_names(c.manifest, k -> 'confdelsetcols'),
            'target_columns', shardwright_import.column_names(p.manifest, k -> 'confkey')) AS k
        FROM shardwright_import.recovered c, jsonb_array_elements(c.manifest -> 'foreign_keys') k, shardwright_import.recovered p
        WHERE p.origin = concat(c.manifest ->> 'cluster', ' ', k ->> 'confrelid')
        AND (NOT while_empty OR 'reference' NOT IN (c.manifest ->> 'kind', p.manifest ->> 'kind') AND EXISTS (
            SELECT FROM shardwright_import.found WHERE label = c.relid::text))
    LOOP
        statement := shardwright_import.foreign_key_statement(r.child, r.parent, r.k);
        BEGIN
            EXECUTE statement;
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR foreign_key_violation THEN
            RAISE WARNING 'cannot recover foreign key % of table %', quote_ident(r.k ->> 'name'), r.child
                USING DETAIL = SQLERRM, HINT = 'It was: ' || statement;
        END;
        UPDATE shardwright_import.recovered SET manifest = jsonb_set(manifest, '{foreign_keys}', to_jsonb(ARRAY(
            SELECT k FROM jsonb_array_elements(manifest -> 'foreign_keys') k WHERE k -> 'name' <> r.k -> 'name')))
        WHERE relid = r.child;
    END LOOP;
END $$;

CREATE FUNCTION shardwright_import.report_waiting_keys() RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT label, k FROM shardwright_import.found f JOIN shardwright_import.recovered c ON relid = label::regclass,
                    jsonb_array_elements(c.manifest -> 'foreign_keys') k WHERE is_model ORDER BY 1, 2
    LOOP
        RAISE WARNING 'foreign key % of table % is not recovered, because table % is not',
            quote_ident(r.k ->> 'name'), r.label, r.k ->> 'target'
            USING HINT = 'The key comes back if that table is imported. A local table is lost.';
    END LOOP;
END $$;
