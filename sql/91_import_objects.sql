
-- IMPORT FOREIGN SCHEMA: the types, collations, extensions and functions that tables need.
--
-- They keep their names, since the SQL that goes to workers has those. Code never comes along.

CREATE FUNCTION shardwright_import.define(statement text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_define';

CREATE FUNCTION shardwright_import.vet(expression pg_node_tree) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_vet';

CREATE FUNCTION shardwright_import.vet_function(function_id oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_vet_function';

CREATE FUNCTION shardwright_import.share(class_id regclass, object_id oid, lacking_nodes int[]) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_share';

-- Describes the objects that a query lists by class and OID, and all that they need. A definition
-- must be alike on all nodes, so it lacks what workers are not given: a default, a difference function.
CREATE FUNCTION shardwright_import.objects_query(seeds text) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN format($sql$
        WITH RECURSIVE need (class, id, depth) AS (
            SELECT class::oid, id, 0 FROM (%s) seed (class, id)
            UNION
            SELECT refclassid, refobjid, depth + 1
            FROM need, LATERAL (
                SELECT class, id
                UNION ALL SELECT tableoid, oid FROM pg_attrdef WHERE class = 'pg_class'::regclass AND adrelid = id
                UNION ALL SELECT class, indexrelid FROM pg_index WHERE class = 'pg_class'::regclass AND indrelid = id
                UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE class = 'pg_class'::regclass AND conrelid = id
                UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE class = 'pg_type'::regclass AND contypid = id
                UNION ALL SELECT 'pg_class'::regclass, typrelid FROM pg_type WHERE class = tableoid AND oid = id
            ) part (part_class, part_id)
            JOIN pg_depend ON (classid, objid) = (part_class, part_id)
            WHERE refclassid = ANY ('{pg_type, pg_collation, pg_proc, pg_extension, pg_am, pg_opclass, pg_operator}'::regclass[])
              AND refobjid >= 16384 AND refobjid <> id AND depth < 100
              AND (class = ANY ('{pg_class, pg_type}'::regclass[]) OR 'pg_extension'::regclass = refclassid))
        SELECT jsonb_build_object('kind', kind, 'schema', replace(nspname, 'shardwright_public', 'public'), 'name', name,
                                  'arguments', arguments, 'definition', definition, 'default', preset, 'depth', depth, 'id', id,
                                  'difference', (SELECT nullif(rngsubdiff, 0)::regproc FROM pg_range WHERE kind = 'type' AND rngtypid = id))
        FROM (SELECT class, id, max(depth) AS depth FROM need GROUP BY 1, 2) need, LATERAL (
            SELECT CASE typtype WHEN 'd' THEN 'domain' ELSE 'type' END, typnamespace, typname, '', CASE typtype
                WHEN 'e' THEN concat('AS ENUM (', (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
                                                   FROM pg_enum WHERE enumtypid = id), ')')
                WHEN 'd' THEN concat('AS ', format_type(typbasetype, typtypmod),
                    (SELECT ' COLLATE ' || nullif(t.typcollation, typcollation)::regcollation FROM pg_type WHERE oid = t.typbasetype),
                    CASE WHEN typnotnull THEN ' NOT NULL' END,
                    (SELECT string_agg(concat(' CONSTRAINT ', quote_ident(conname), ' ', pg_get_constraintdef(oid)), '' ORDER BY conname)
                     FROM pg_constraint WHERE contypid = id AND contype = 'c'))
                WHEN 'c' THEN (SELECT concat('AS (', (
                    SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                                             ' COLLATE ' || nullif(attcollation, f.typcollation)::regcollation), ', ' ORDER BY attnum)
                    FROM pg_attribute JOIN pg_type f ON f.oid = atttypid WHERE attrelid = t.typrelid AND attnum > 0), ')')
                    FROM pg_class WHERE oid = typrelid AND relkind = 'c')
                WHEN 'r' THEN (SELECT concat('AS RANGE (subtype = ', rngsubtype::regtype, ', multirange_type_name = ', rngmultitypid::regtype,
                                             ', collation = ' || nullif(rngcollation, 0)::regcollation, ')')
                    FROM pg_range JOIN pg_opclass o ON o.oid = rngsubopc WHERE rngtypid = id AND opcdefault AND rngcanonical = 0)
                END, pg_get_expr(typdefaultbin, 0)
            FROM pg_type t WHERE (tableoid, oid) = (class, id) AND typtype <> 'm' AND (typelem = 0 OR typtype <> 'b')
            UNION ALL
            SELECT 'collation', collnamespace, collname, '', concat(
                '(provider = ', CASE collprovider WHEN 'i' THEN 'icu' WHEN 'c' THEN 'libc' ELSE 'builtin' END,
                ', deterministic = ', collisdeterministic::text,
                ', lc_collate = ' || quote_literal(collcollate), ', lc_ctype = ' || quote_literal(collctype),
                ', locale = ' || quote_literal(coalesce(j ->> 'colllocale', j ->> 'colliculocale')),
                ', rules = ' || quote_literal(j ->> 'collicurules'), ')'), NULL
            FROM pg_collation c, to_jsonb(c) j WHERE (c.tableoid, oid) = (class, id)
            UNION ALL
            SELECT 'function', pronamespace, proname, '(' || oidvectortypes(proargtypes) || ')',
                   concat_ws(' ', 'RETURNS', prorettype::regtype, CASE WHEN proisstrict THEN 'STRICT' END,
                             coalesce(pg_get_function_sqlbody(oid), 'AS ' || quote_literal(prosrc))), NULL
            FROM pg_proc WHERE (tableoid, oid) = (class, id)
            UNION ALL
            SELECT 'extension', extnamespace, extname, '', '', NULL FROM pg_extension WHERE (tableoid, oid) = (class, id)
        ) o (kind, schema, name, arguments, definition, preset)
        JOIN pg_namespace n ON n.oid = schema
        WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, id, 'e'))$sql$, seeds);

CREATE FUNCTION shardwright_import.object_name(o jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('%I.%I%s', o ->> 'schema', o ->> 'name', o ->> 'arguments');

CREATE FUNCTION shardwright_import.object_class(o jsonb) RETURNS regclass
    LANGUAGE sql STABLE
    RETURN CASE o ->> 'kind' WHEN 'collation' THEN 'pg_collation'::regclass WHEN 'function' THEN 'pg_proc'::regclass
                             WHEN 'extension' THEN 'pg_extension'::regclass ELSE 'pg_type'::regclass END;

-- What has this object's name on a node, or with 0 here. Null if nothing has.
CREATE FUNCTION shardwright_import.namesake(node int, o jsonb) RETURNS jsonb
    LANGUAGE plpgsql AS $$
DECLARE
    class regclass := shardwright_import.object_class(o);
    prefix text := CASE class::text WHEN 'pg_type' THEN 'typ' WHEN 'pg_proc' THEN 'pro' ELSE 'coll' END;
    query text := shardwright_import.objects_query(format(
        'SELECT o.tableoid, o.oid FROM %s o JOIN pg_namespace n ON n.oid = %snamespace '
        'WHERE %2$sname = %L AND nspname IN (%L, ''shardwright_'' || %4$L)', class, prefix, o ->> 'name', o ->> 'schema'));
    candidates jsonb[];
BEGIN
    IF node = 0 THEN
        EXECUTE format('SELECT ARRAY(%s)', query) INTO candidates;
    ELSE
        candidates := ARRAY(SELECT shardwright_import.read_worker(node, query));
    END IF;
    RETURN (SELECT c FROM unnest(candidates) c WHERE shardwright_import.object_class(c) = class
            AND shardwright_import.object_name(c) = shardwright_import.object_name(o) LIMIT 1);
END $$;

-- Returns the OID of the node's namesake, which must be the same as the source's object.
CREATE FUNCTION shardwright_import.match_object(node int, source int, o jsonb) RETURNS oid
    LANGUAGE plpgsql AS $$
DECLARE
    other jsonb := shardwright_import.namesake(node, o);
BEGIN
    IF other IS NOT NULL AND other -> 'definition' <> o -> 'definition' THEN
        PERFORM shardwright_import.report_mismatch(
            concat(o ->> 'kind', ' ', shardwright_import.object_name(o)),
            format(E'The first has %s.\nThe second has %s.', o ->> 'definition', other ->> 'definition'),
            shardwright_import.place_name(source), shardwright_import.place_name(node));
    END IF;
    RETURN other ->> 'id';
END $$;

CREATE FUNCTION shardwright_import.ensure_schema(name text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF to_regnamespace(quote_ident(name)) IS NULL THEN
        EXECUTE format('CREATE SCHEMA %I', name);
    END IF;
END $$;

-- An extension's script runs as the importer, so the server may call only for a trusted one.
CREATE FUNCTION shardwright_import.import_extension(source int, o jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    schema name := (SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = o ->> 'name');
BEGIN
    IF schema <> o ->> 'schema' THEN
        PERFORM shardwright_import.report_mismatch(format('extension %I', o ->> 'name'), 'It is in another schema.',
                                            shardwright_import.place_name(source), shardwright_import.place_name(0));
    ELSIF schema IS NULL THEN
        IF NOT EXISTS (SELECT FROM pg_available_extensions e JOIN pg_available_extension_versions v
                       ON (v.name, v.version) = (e.name, e.default_version) WHERE e.name = o ->> 'name' AND trusted) THEN
            RAISE undefined_object USING MESSAGE = format('the imported tables need extension "%s"', o ->> 'name'),
                HINT = format('Create it here first, in schema "%s".', o ->> 'schema');
        END IF;
        PERFORM shardwright_import.ensure_schema(o ->> 'schema');
        EXECUTE format('CREATE EXTENSION %I SCHEMA %I', o ->> 'name', o ->> 'schema');
    END IF;
END $$;

-- Returns its OID.
CREATE FUNCTION shardwright_import.create_object(o jsonb) RETURNS oid
    LANGUAGE plpgsql AS $$
DECLARE
    id oid;
BEGIN
    PERFORM shardwright_import.ensure_schema(o ->> 'schema');
    PERFORM shardwright_import.define(format(
        'CREATE %s %I.%I %s%s', CASE o ->> 'kind' WHEN 'domain' THEN 'DOMAIN' WHEN 'type' THEN 'TYPE' ELSE 'COLLATION' END,
        o ->> 'schema', o ->> 'name',
        coalesce(left(o ->> 'definition', -1) || ', subtype_diff = ' || (o ->> 'difference') || ')', o ->> 'definition'),
        ' DEFAULT (' || (o ->> 'default') || ')'));
    id := shardwright_import.namesake(0, o) ->> 'id';
    PERFORM shardwright_import.vet_function(rngsubdiff) FROM pg_range WHERE o ->> 'kind' = 'type' AND rngtypid = id AND rngsubdiff <> 0;
    RETURN id;
END $$;

-- Returns its OID here.
CREATE FUNCTION shardwright_import.import_object(source int, o jsonb) RETURNS oid
    LANGUAGE plpgsql AS $$
DECLARE
    name text := shardwright_import.object_name(o);
    id oid := shardwright_import.match_object(0, source, o);
BEGIN
    IF id IS NULL AND o ->> 'kind' = 'function' THEN
        RAISE undefined_function USING MESSAGE = format('the imported tables need function %s', name),
            DETAIL = 'Code is never imported.', HINT = 'Create the same function here first.';
    ELSIF o ->> 'definition' IS NULL OR o ->> 'definition' LIKE '% NOT VALID%' AND o ->> 'kind' = 'domain' THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot import type %s', name),
            HINT = 'Use an enum, a composite type, a plain range, a validated domain or a type of an extension.';
    ELSIF id IS NULL THEN
        id := shardwright_import.create_object(o);
    END IF;
    IF shardwright_import.object_class(o) = 'pg_type'::regclass THEN
        PERFORM shardwright_import.vet(typdefaultbin) FROM pg_type WHERE oid = id;
        PERFORM shardwright_import.vet(conbin) FROM pg_constraint WHERE contypid = id;
    END IF;
    RETURN id;
END $$;

-- Every worker gets the types and collations, unless it has the same already.
CREATE FUNCTION shardwright_import.import_objects() RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    source int;
    o jsonb;
    id oid;
    lacking int[];
BEGIN
    FOR source, o IN
        SELECT node_id, object
        FROM (SELECT node_id, array_agg(f.id) AS ids FROM shardwright_import.found f GROUP BY 1) f,
             shardwright_import.read_worker(node_id, shardwright_import.objects_query(
                 format('SELECT ''pg_class''::regclass, unnest(%L::oid[])', ids))) object
        ORDER BY node_id, (object ->> 'depth')::int DESC, object ->> 'name'
    LOOP
        IF o ->> 'kind' = 'extension' THEN
            PERFORM shardwright_import.import_extension(source, o);
            CONTINUE;
        END IF;

        -- The copy of a domain that we have given a worker lacks the checks that do not ship.
        CONTINUE WHEN o ->> 'kind' = 'domain' AND EXISTS (
            SELECT FROM shardwright.worker_object WHERE identity = 'type ' || (shardwright_import.namesake(0, o) ->> 'id'));
        id := shardwright_import.import_object(source, o);
        lacking := ARRAY(SELECT node_id FROM shardwright.node
                         WHERE node_id <> source AND shardwright_import.match_object(node_id, source, o) IS NULL);
        PERFORM shardwright_import.share(shardwright_import.object_class(o), id, lacking) WHERE o ->> 'kind' <> 'function';
    END LOOP;
END $$;

-- For a server that is joining: which of these it has already. It is an error if one differs.
CREATE FUNCTION shardwright.shared_objects(node int, class regclass, ids oid[]) RETURNS oid[]
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off SET quote_all_identifiers = off AS $$
DECLARE
    ours jsonb[];
BEGIN
    EXECUTE format('SELECT ARRAY(%s)', shardwright_import.objects_query(format('SELECT %s, unnest(%L::oid[])', class::oid, ids)))
    INTO ours;
    RETURN ARRAY(SELECT (o ->> 'id')::oid FROM unnest(ours) o
                 WHERE CASE WHEN shardwright_import.object_class(o) = class THEN shardwright_import.match_object(node, 0, o) IS NOT NULL END);
END $$;
