
-- IMPORT FOREIGN SCHEMA, first part: reading what servers hold.
--
-- All of these run with the importer's own rights. Names from a server are quoted here, and any
-- other text of its goes through shardwright_import.define(), which commands/import_guard.c guards.

-- Only administrators can use what is in here.
CREATE SCHEMA shardwright_import;

-- Runs a script as part of the transaction, and returns the first column of its last statement.
CREATE FUNCTION shardwright_import.tell_worker(node_id int, script text) RETURNS SETOF text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_tell_worker';

CREATE FUNCTION shardwright_import.read_worker(node_id int, query text) RETURNS SETOF jsonb
    LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT replace(answer, public_schema || '.', 'public.')::jsonb
    FROM shardwright.node n, shardwright_import.tell_worker(read_worker.node_id, query) answer WHERE n.node_id = read_worker.node_id;
END;

CREATE FUNCTION shardwright_import.server_name(node int) RETURNS name
    LANGUAGE sql STABLE
    RETURN (SELECT server_name FROM shardwright.node n WHERE node_id = node);

-- What one import is at work on: a row for each table on each server. It is empty between imports.
CREATE TABLE shardwright_import.found (
    node_id int,
    id oid, -- this and the next two are the server's
    parent oid,
    top oid,
    depth int,
    remote text, -- its quoted name there
    facts jsonb, -- as tables_query() gives them
    manifest jsonb, -- of a lost coordinator's table
    label text, -- its quoted name here; for a shard, its table's
    key text,
    modulus int,
    remainder int, -- only of a shard
    is_model boolean DEFAULT false, -- the one row from which the table is created
    PRIMARY KEY (node_id, id)
) USING heap;
CREATE INDEX ON shardwright_import.found (label);
CREATE INDEX ON shardwright_import.found (node_id, parent);
CREATE INDEX ON shardwright_import.found (node_id, remote);

-- Describes each of the tables and of their partitions.
CREATE FUNCTION shardwright_import.tables_query(ids oid[]) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN format($sql$
        WITH RECURSIVE tree (id, parent, top, depth) AS (
            SELECT id, NULL::oid, id, 0 FROM unnest(%L::oid[]) id
            UNION ALL
            SELECT inhrelid, id, top, depth + 1
            FROM tree JOIN pg_inherits ON inhparent = id JOIN pg_class ON oid = inhrelid AND relispartition)
        SELECT to_jsonb(tree) || jsonb_strip_nulls(jsonb_build_object(
            'schema', nspname, 'name', relname, 'kind', relkind, 'unlogged', relpersistence = 'u',
            'method', (SELECT amname FROM pg_am WHERE oid = relam),
            'options', reloptions || ARRAY(SELECT 'toast.' || unnest(reloptions) FROM pg_class WHERE oid = c.reltoastrelid),
            'bound', pg_get_expr(relpartbound, id), 'partitioning', pg_get_partkeydef(id),
            'hash_key', (SELECT attname FROM pg_attribute WHERE attrelid = id AND attnum > 0
                         AND pg_get_partkeydef(id) = 'HASH (' || quote_ident(attname) || ')'),
            'columns', ARRAY(
                SELECT jsonb_build_object(
                    'name', attname, 'type', format_type(atttypid, atttypmod), 'not_null', attnotnull,
                    'collation', nullif(attcollation, typcollation)::regcollation,
                    'default', pg_get_expr(adbin, id), 'generated', nullif(attgenerated, ''),
                    'identity', nullif(attidentity, ''), 'storage', nullif(attstorage, typstorage),
                    'compression', nullif(attcompression, ''), 'statistics', nullif(attstattarget, -1), 'options', attoptions)
                FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                WHERE attrelid = id AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
            'sequences', ARRAY(
                SELECT jsonb_build_object(
                    'schema', m.nspname, 'name', s.relname, 'column', attname, 'owned', owned,
                    'type', seqtypid::regtype, 'start', seqstart, 'increment', seqincrement,
                    'min', seqmin, 'max', seqmax, 'cache', seqcache, 'cycle', seqcycle)
                FROM (SELECT sequence, number, bool_or(owned) AS owned FROM (
                          SELECT objid, refobjsubid, true FROM pg_depend WHERE classid = c.tableoid
                          AND (refclassid, refobjid) = (c.tableoid, id) AND deptype IN ('a', 'i')
                          UNION ALL
                          SELECT refobjid, adnum, false FROM pg_attrdef a JOIN pg_depend
                          ON (classid, objid, refclassid) = (a.tableoid, a.oid, c.tableoid) WHERE adrelid = id
                      ) u (sequence, number, owned) GROUP BY 1, 2) used
                JOIN pg_sequence ON seqrelid = sequence JOIN pg_class s ON s.oid = sequence
                JOIN pg_namespace m ON m.oid = s.relnamespace
                JOIN pg_attribute ON (attrelid, attnum) = (id, number)),
            'constraints', ARRAY(
                SELECT jsonb_build_object('name', conname, 'type', contype, 'definition', pg_get_constraintdef(oid),
                                          'due_at_once', condeferrable AND NOT condeferred)
                FROM pg_constraint WHERE conrelid = id AND contype IN ('c', 'p', 'u', 'x') ORDER BY oid),
            'not_nulls', ARRAY(SELECT jsonb_build_object('name', conname, 'definition', pg_get_constraintdef(oid))
                               FROM pg_constraint WHERE conrelid = id AND contype = 'n'),
            'indexes', ARRAY(
                SELECT jsonb_build_object('name', i.relname, 'unique', indisunique, 'definition', substr(
                    pg_get_indexdef(i.oid), 1 + length(concat(
                        'CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX ', quote_ident(i.relname), ' ON ',
                        CASE i.relkind WHEN 'I' THEN 'ONLY ' END, id::regclass, ' '))))
                FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = id AND indisvalid
                AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (id, i.oid) AND contype <> 'f')
                ORDER BY i.oid),
            'replica_identity', relreplident,
            'index_tuning', ARRAY(
                SELECT jsonb_build_object('name', i.relname, 'is_identity', indisreplident, 'is_clustered', indisclustered, 'statistics', (
                    SELECT jsonb_object_agg(attnum, attstattarget) FROM pg_attribute WHERE attrelid = i.oid AND attstattarget >= 0))
                FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = id),
            'key_names', ARRAY(SELECT conname FROM pg_constraint WHERE (conrelid, contype, conparentid) = (id, 'f', 0)),
            'index_parents', (
                SELECT jsonb_object_agg(i.relname, p.relname) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                JOIN pg_inherits ON inhrelid = i.oid JOIN pg_class p ON p.oid = inhparent WHERE indrelid = id),
            'own_part', (
                SELECT 'index ' || quote_ident(relname) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                WHERE indrelid = id AND NOT i.relispartition
                UNION ALL
                SELECT 'constraint ' || quote_ident(conname) FROM pg_constraint
                WHERE conrelid = id AND contype IN ('c', 'f') AND coninhcount = 0 AND conparentid = 0
                UNION ALL
                SELECT 'NOT NULL on column ' || quote_ident(a.attname) FROM pg_attribute a JOIN pg_attribute p USING (attname)
                WHERE (a.attrelid, p.attrelid) = (id, parent) AND a.attnotnull AND NOT p.attnotnull
                UNION ALL
                SELECT 'a foreign key from ' || conrelid::regclass FROM pg_constraint WHERE confrelid = id AND conparentid = 0 LIMIT 1),
            'obstacle', (
                SELECT ARRAY['is a foreign table', 'Detach it there.'] WHERE relkind = 'f'
                UNION ALL SELECT ARRAY['does not belong to the login', 'Change its owner there.']
                WHERE NOT pg_has_role(relowner, 'USAGE')
                UNION ALL SELECT ARRAY['takes part in inheritance', 'Use ALTER TABLE .. NO INHERIT there.']
                FROM pg_inherits WHERE id IN (inhrelid, inhparent) AND relkind = 'r' AND NOT relispartition
                UNION ALL SELECT ARRAY['is a typed table', 'Use ALTER TABLE .. NOT OF there.'] WHERE reloftype <> 0
                UNION ALL SELECT ARRAY['has trigger ' || quote_ident(tgname),
                                       'Drop or disable it there, and create it here after the import.']
                FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal AND tgenabled <> 'D'
                UNION ALL SELECT ARRAY['has rule ' || quote_ident(rulename), 'Drop or disable it there.']
                FROM pg_rewrite WHERE ev_class = id AND ev_enabled <> 'D'
                UNION ALL SELECT ARRAY['has row security', 'Disable it there, and create the policies here after the import.']
                WHERE relrowsecurity
                UNION ALL SELECT ARRAY['is the target of a subscription', 'End the subscription first.']
                FROM pg_subscription_rel WHERE srrelid = id
                UNION ALL SELECT ARRAY['has invalid index ' || indexrelid::regclass, 'Drop or rebuild it there.']
                FROM pg_index WHERE indrelid = id AND NOT indisvalid
                UNION ALL SELECT ARRAY['has unvalidated constraint ' || quote_ident(conname), 'Validate it there.']
                FROM pg_constraint WHERE conrelid = id AND contype = 'n' AND NOT convalidated
                LIMIT 1)))
        FROM tree JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace$sql$, ids);

-- Keeps the server's writers out, and its tables as they are, until the transaction ends.
CREATE FUNCTION shardwright_import.find_tables(node int, ids oid[]) RETURNS void
    LANGUAGE plpgsql STRICT AS $$
BEGIN
    PERFORM shardwright_import.tell_worker(node, 'DO ' || quote_literal(format($do$
        DECLARE t regclass; BEGIN
            FOR t IN SELECT oid FROM pg_class WHERE oid = ANY (%L::oid[]) AND pg_has_role(relowner, 'USAGE') ORDER BY 1 LOOP
                EXECUTE 'LOCK ' || t || ' IN SHARE ROW EXCLUSIVE MODE';
            END LOOP;
        END$do$, ids)));
    INSERT INTO shardwright_import.found (node_id, id, parent, top, depth, remote, facts)
    SELECT node, (t ->> 'id')::oid, (t ->> 'parent')::oid, (t ->> 'top')::oid, (t ->> 'depth')::int,
           format('%I.%I', t ->> 'schema', t ->> 'name'), t
    FROM shardwright_import.read_worker(node, shardwright_import.tables_query(ids)) t;
END $$;

CREATE FUNCTION shardwright_import.refuse_import(t shardwright_import.found, cause text, hint text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING HINT = hint || ' Or leave the table out with EXCEPT.',
        MESSAGE = format('cannot import table %s of server "%s", which %s', t.remote,
                         shardwright_import.server_name(t.node_id), cause);
END $$;

CREATE FUNCTION shardwright_import.report_mismatch(subject text, detail text, VARIADIC places text[]) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_table_definition USING DETAIL = detail, HINT = 'Make them alike, and import again.',
        MESSAGE = format('%s differs between %s and %s', subject, places[1], places[2]);
END $$;

CREATE FUNCTION shardwright_import.place_name(node int) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce('server "' || shardwright_import.server_name(node) || '"', 'the coordinator');

-- What must be alike on all servers that hold a part of one table, a line for each thing.
CREATE FUNCTION shardwright_import.outline(t shardwright_import.found) RETURNS SETOF text
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT concat_ws(' ', 'column', n, quote_ident(c ->> 'name'), c ->> 'type', 'COLLATE ' || (c ->> 'collation'),
                     CASE WHEN (c -> 'not_null')::boolean THEN 'NOT NULL' END,
                     CASE WHEN c ? 'identity' THEN 'AS IDENTITY' END,
                     CASE WHEN c ? 'generated' THEN 'AS ' ELSE 'DEFAULT ' END || (c ->> 'default'))
    FROM jsonb_array_elements(t.facts -> 'columns') WITH ORDINALITY e (c, n)
    UNION ALL SELECT format('constraint %I %s', c ->> 'name', c ->> 'definition')
    FROM jsonb_array_elements(t.facts -> 'constraints') c
    UNION ALL SELECT format('%sindex %I %s', CASE WHEN (i -> 'unique')::boolean THEN 'unique ' END,
                            i ->> 'name', i ->> 'definition')
    FROM jsonb_array_elements(t.facts -> 'indexes') i
    UNION ALL SELECT format('foreign key %I', k) FROM jsonb_array_elements_text(t.facts -> 'key_names') k
    UNION ALL SELECT 'partitioning by ' || (t.facts ->> 'partitioning') WHERE t.facts ? 'partitioning'
    UNION ALL SELECT 'modulus ' || t.modulus WHERE t.modulus IS NOT NULL
    UNION ALL SELECT 'the name ' || t.remote WHERE t.manifest IS NULL;
END;

-- Chooses each table's model, and compares its other servers with that.
CREATE FUNCTION shardwright_import.compare_servers() RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    UPDATE shardwright_import.found SET is_model = true WHERE (node_id, id) IN (
        SELECT DISTINCT ON (label) node_id, id FROM shardwright_import.found WHERE remainder IS NULL ORDER BY label, node_id);

    PERFORM shardwright_import.report_mismatch('table ' || m.label, differences, shardwright_import.place_name(m.node_id),
                                        shardwright_import.place_name(t.node_id))
    FROM shardwright_import.found m JOIN shardwright_import.found t USING (label), LATERAL (
        SELECT string_agg(format('Only %s has %s.', shardwright_import.place_name(CASE WHEN ours IS NULL THEN t.node_id ELSE m.node_id END),
                                 coalesce(ours, theirs)), E'\n' ORDER BY coalesce(ours, theirs))
        FROM shardwright_import.outline(m) ours FULL JOIN shardwright_import.outline(t) theirs ON ours = theirs
        WHERE ours IS NULL OR theirs IS NULL) d (differences)
    WHERE m.is_model AND NOT t.is_model AND t.remainder IS NULL AND differences IS NOT NULL;

    PERFORM shardwright_import.report_mismatch('table ' || label, format('Both hold remainder %s.', remainder),
                                        shardwright_import.place_name(min(node_id)), shardwright_import.place_name(max(node_id)))
    FROM shardwright_import.found WHERE remainder IS NOT NULL GROUP BY label, remainder HAVING count(*) > 1;
END $$;

-- As a phrase; null if the table is whole.
CREATE FUNCTION shardwright_import.missing_remainders(t shardwright_import.found) RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT format('remainder%s %s of modulus %s', CASE WHEN count(*) > 1 THEN 's' END,
                          string_agg(r::text, ', ' ORDER BY r), t.modulus)
            FROM (SELECT generate_series(0, t.modulus - 1)
                  EXCEPT SELECT remainder FROM shardwright_import.found WHERE label = t.label) missing (r)
            HAVING count(*) > 0);

CREATE FUNCTION shardwright_import.bound_number(facts jsonb, word text) RETURNS int
    LANGUAGE sql IMMUTABLE
    RETURN substring(facts ->> 'bound' FROM '^FOR VALUES WITH .*' || word || ' (\d+)')::int;
