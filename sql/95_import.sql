
-- IMPORT FOREIGN SCHEMA: the order of the work, and giving the tables their layouts.

CREATE FUNCTION shardwright_import.join_group(colocation_id int, placement int[]) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_join_group';

CREATE FUNCTION shardwright_import.record_layout(relid regclass, colocation_id int, key text, placement int[], remote_schema text)
    RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_record';

CREATE FUNCTION shardwright_import.adopt(relid regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_adopt';

CREATE FUNCTION shardwright_import.own_duties(relid regclass, of_columns boolean) RETURNS text[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_own_duties';

CREATE FUNCTION shardwright_import.enforce(relid regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_enforce';

-- A table that lacks partitions is created with its columns alone, and its servers are left alone.
CREATE FUNCTION shardwright_import.hold_back(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    missing text := shardwright_import.missing_remainders(t);
    columns jsonb := to_jsonb(ARRAY(SELECT shardwright_import.column_clause(c) FROM shardwright_import.columns(t) c));
    known jsonb := (SELECT p.columns FROM shardwright.partial_import p WHERE relid = to_regclass(t.label));
BEGIN
    IF known <> columns THEN
        RAISE invalid_table_definition USING MESSAGE = format('the columns of table %s have changed since its import began', t.label),
            HINT = 'Drop it here, which leaves its servers alone, and import it anew.';
    ELSIF known IS NULL AND to_regclass(t.label) IS NOT NULL THEN
        RAISE duplicate_table USING MESSAGE = format('relation %s already exists', t.label),
            HINT = 'Import into another schema, or leave the table out with EXCEPT.';
    ELSIF missing IS NULL THEN
        RETURN;
    ELSIF known IS NULL THEN
        PERFORM shardwright_import.create_table(t, format('HASH (%I)', t.key));
    END IF;
    INSERT INTO shardwright.partial_import
    SELECT t.label::regclass, missing, columns, jsonb_object_agg(node_id, remote)
    FROM shardwright_import.found WHERE label = t.label AND remainder IS NULL
    ON CONFLICT (relid) DO UPDATE SET missing = excluded.missing, sources = excluded.sources;
    PERFORM shardwright_import.announce(t.label::regclass);
    DELETE FROM shardwright_import.found WHERE label = t.label;
    RAISE NOTICE 'table % still lacks %', t.label, missing;
END $$;

-- The node of each shard. A root lies as its partitions do, and without any, on all that hold it.
CREATE FUNCTION shardwright_import.placement_of(t shardwright_import.found) RETURNS int[]
    LANGUAGE sql STABLE
    RETURN coalesce(
        CASE WHEN t.key IS NULL THEN ARRAY[t.node_id] END,
        (SELECT array_agg(node_id ORDER BY remainder) FROM shardwright_import.found WHERE remainder IS NOT NULL AND label = coalesce(
            CASE WHEN t.modulus IS NOT NULL THEN t.label END,
            (SELECT min(label) FROM shardwright_import.found WHERE (node_id, top) = (t.node_id, t.top) AND remainder IS NOT NULL))),
        (SELECT array_agg(nodes[1 + i % cardinality(nodes)] ORDER BY i)
         FROM (SELECT array_agg(node_id ORDER BY node_id) FROM shardwright_import.found WHERE label = t.label) n (nodes),
              generate_series(0, (t.manifest -> 'shard_count')::int - 1) i));

-- Imported tables that lie alike are co-located, and recovered ones as they were.
CREATE FUNCTION shardwright_import.choose_group(t shardwright_import.found, placement int[]) RETURNS int
    LANGUAGE plpgsql AS $$
DECLARE
    wanted shardwright.colocation;
    chosen int;
BEGIN
    SELECT atttypid, nullif(attcollation, 0)::regcollation INTO wanted.key_type, wanted.key_collation
    FROM pg_attribute WHERE attrelid = t.label::regclass AND attname = t.key;
    wanted.restored_as := coalesce(left(t.manifest ->> 'cluster', 12) || '-' || (t.manifest ->> 'colocation_id'),
                                   'imported-' || md5(concat(wanted, placement, (SELECT cluster_id FROM shardwright.cluster))));
    FOR chosen IN SELECT colocation_id FROM shardwright.colocation g WHERE restored_as = wanted.restored_as
                  AND (key_type, key_collation, shard_count) IS NOT DISTINCT FROM (wanted.key_type, wanted.key_collation, cardinality(placement))
                  AND NOT EXISTS (SELECT FROM shardwright.tenant n WHERE n.colocation_id = g.colocation_id) ORDER BY 1
    LOOP
        IF shardwright_import.join_group(chosen, placement) THEN
            RETURN chosen;
        END IF;
    END LOOP;
    INSERT INTO shardwright.colocation (shard_count, key_type, key_collation, is_default, restored_as)
    SELECT cardinality(placement), wanted.key_type, wanted.key_collation,
           coalesce((t.manifest -> 'is_default')::boolean, t.key IS NOT NULL) AND NOT EXISTS (
               SELECT FROM shardwright.colocation WHERE is_default AND (key_type, key_collation, shard_count)
               IS NOT DISTINCT FROM (wanted.key_type, wanted.key_collation, cardinality(placement))),
           wanted.restored_as
    RETURNING colocation_id INTO chosen;
    RETURN chosen;
END $$;

-- An imported table keeps its schema on the server, through a takeover too.
CREATE FUNCTION shardwright_import.server_schema(t shardwright_import.found) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN t.manifest IS NULL THEN t.facts ->> 'schema'
                WHEN (t.manifest -> 'is_imported')::boolean THEN t.manifest ->> 'remote_schema'
                ELSE shardwright_import.local_schema(t) END;

-- Returns the distributed schema that the tables have joined or have made, if any.
CREATE FUNCTION shardwright_import.record_layouts(schema text, tenant shardwright.tenant) RETURNS shardwright.tenant
    LANGUAGE plpgsql AS $$
DECLARE
    t shardwright_import.found;
    placement int[];
    chosen int;
BEGIN
    FOR t IN SELECT * FROM shardwright_import.found WHERE is_model ORDER BY depth, id LOOP
        placement := shardwright_import.placement_of(t);
        IF tenant IS NOT NULL AND (t.key IS NOT NULL OR t.manifest ->> 'kind' = 'reference'
                                   OR NOT shardwright_import.join_group(tenant.colocation_id, placement)) THEN
            PERFORM shardwright_import.refuse_import(t, format('does not lie as distributed schema %I does', schema), 'Import into another schema.');
        END IF;
        CONTINUE WHEN t.manifest ->> 'kind' = 'reference';
        chosen := coalesce(tenant.colocation_id, shardwright_import.choose_group(t, placement));
        PERFORM shardwright_import.record_layout(t.label::regclass, chosen, coalesce(t.key, ''), placement, shardwright_import.server_schema(t));
    END LOOP;
    IF chosen IS NOT NULL AND (tenant IS NOT NULL OR (t.manifest -> 'is_tenant')::boolean AND schema <> 'public' AND NOT EXISTS (
        SELECT FROM pg_class LEFT JOIN shardwright.layout ON relid = oid
        WHERE relnamespace = quote_ident(schema)::regnamespace AND relkind IN ('r', 'p') AND colocation_id IS DISTINCT FROM chosen)) THEN
        tenant := ROW(schema, chosen, t.node_id);
    END IF;
    RETURN tenant;
END $$;

CREATE FUNCTION shardwright_import.plan_steps() RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    t shardwright_import.found;
BEGIN
    FOR t IN SELECT * FROM shardwright_import.found f WHERE manifest IS NULL ORDER BY shardwright_import.has_identity(f), depth, id LOOP
        PERFORM shardwright_import.plan_sequences(t);
        PERFORM shardwright_import.plan_deferral(t);
    END LOOP;
    FOR t IN SELECT * FROM shardwright_import.found WHERE coalesce(manifest ->> 'kind', '') <> 'reference' ORDER BY depth, id LOOP
        IF t.remainder IS NOT NULL THEN
            PERFORM shardwright_import.plan_shard(t);
        ELSIF t.manifest IS NULL AND t.facts ? 'partitioning' THEN
            PERFORM shardwright_import.plan_parent(t);
        END IF;
        CONTINUE WHEN t.manifest IS NULL;
        PERFORM shardwright_import.plan_step(t, shardwright_import.forget_lost(t, CASE WHEN t.remainder IS NULL THEN format(
            'ALTER TABLE %s SET SCHEMA %I', t.remote, CASE schema WHEN 'public' THEN public_schema ELSE schema END) END), NULL)
        FROM shardwright.node, shardwright_import.server_schema(t) schema WHERE node_id = t.node_id;
    END LOOP;
END $$;

-- The worker would not be told when these change. A parent passes a column's change down.
CREATE FUNCTION shardwright_import.plan_duties(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    name text := (SELECT shardwright.quoted_name(remote_schema, remote_name, public_schema)
                  FROM shardwright.layout, shardwright.node WHERE (relid, node_id) = (t.label::regclass, t.node_id));
BEGIN
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', name, c ->> 'name'),
                                  shardwright_import.constraint_statement(name, c))
    FROM unnest(shardwright_import.own_duties(t.label::regclass, false)) duty
    JOIN shardwright_import.parts(t, 'constraints') c ON quote_ident(c ->> 'name') = duty;
    PERFORM shardwright_import.plan_step(t, format('ALTER TABLE %s ALTER COLUMN %s DROP EXPRESSION IF EXISTS', name, duty), NULL)
    FROM unnest(shardwright_import.own_duties(t.label::regclass, true)) duty WHERE t.depth = 0;
END $$;

CREATE FUNCTION shardwright_import.adopt_tables() RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    tables shardwright_import.found[] := ARRAY(SELECT f FROM shardwright_import.found f WHERE is_model ORDER BY depth DESC, id);
BEGIN
    PERFORM shardwright_import.share('pg_namespace', quote_ident(schema)::regnamespace, ARRAY(SELECT node_id FROM shardwright.node))
    FROM (SELECT DISTINCT shardwright_import.local_schema(t) FROM unnest(tables) t) s (schema);
    PERFORM shardwright_import.plan_steps();
    PERFORM shardwright_import.take_steps();
    PERFORM shardwright_import.adopt(label::regclass) FROM unnest(tables) WHERE coalesce(manifest ->> 'kind', '') <> 'reference';
    PERFORM shardwright_import.plan_duties(f) FROM shardwright_import.found f WHERE remainder IS NULL AND coalesce(manifest ->> 'kind', '') <> 'reference';
    PERFORM shardwright_import.take_steps();
    PERFORM shardwright_import.enforce(label::regclass) FROM unnest(tables) WHERE coalesce(manifest ->> 'kind', '') <> 'reference';
    PERFORM shardwright_import.recover_reference_table(t) FROM unnest(tables) t WHERE manifest ->> 'kind' = 'reference';
END $$;

CREATE FUNCTION shardwright_import.check_names(node int, schema text, names text[]) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    present text[] := ARRAY(
        SELECT shardwright_import.tell_worker(node, format(
            'SELECT relname FROM pg_namespace n LEFT JOIN pg_class ON relnamespace = n.oid AND NOT relispartition '
            'AND relname = ANY (%L::text[]) WHERE nspname = %L', names, schema))
        UNION ALL SELECT m ->> 'name' FROM shardwright_import.lost_manifests(node, format('definition ->> ''schema'' = %L', schema)) m);
    name text;
BEGIN
    IF present = '{}' THEN
        RAISE fdw_schema_not_found USING MESSAGE = format('schema "%s" does not exist on %s', schema, shardwright_import.place_name(node));
    END IF;
    FOR name IN SELECT unnest(names) EXCEPT SELECT unnest(present) ORDER BY 1 LOOP
        RAISE NOTICE '% has no table %.%', shardwright_import.place_name(node), quote_ident(schema), quote_ident(name)
            USING HINT = 'A partition comes with its parent.';
    END LOOP;
END $$;

-- The caller holds the list of workers exclusively, so imports take turns. While its tables are
-- made, a distributed schema is an ordinary one, or it would give each of them a new shard.
CREATE FUNCTION shardwright.import_schema(node int, remote_schema text, local_schema text, names text[], limit_to boolean)
    RETURNS void LANGUAGE plpgsql STRICT
    SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres SET extra_float_digits = 1
    SET standard_conforming_strings = on SET quote_all_identifiers = off SET jit = off
    SET citus.enable_schema_based_sharding = off SET shardwright.allow_catalog_changes = on AS $$
DECLARE
    tenant shardwright.tenant;
BEGIN
    DELETE FROM shardwright_import.recovered WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);
    DELETE FROM shardwright_import.sequence WHERE NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = relid);
    PERFORM shardwright_import.check_names(node, remote_schema, names);
    PERFORM shardwright_import.find_own_tables(node, remote_schema, local_schema, names, limit_to);
    PERFORM shardwright_import.find_lost_tables(node, remote_schema, local_schema, names, limit_to);
    PERFORM shardwright_import.compare_servers();
    PERFORM shardwright_import.check_lost_table(f) FROM shardwright_import.found f WHERE is_model AND manifest IS NOT NULL;

    DELETE FROM shardwright.tenant WHERE schema_name = local_schema RETURNING * INTO tenant;
    PERFORM shardwright_import.import_objects();
    PERFORM shardwright_import.hold_back(f) FROM shardwright_import.found f WHERE is_model;
    PERFORM shardwright_import.build_tables();
    PERFORM shardwright_import.advance_sequences();
    PERFORM shardwright_import.lift_foreign_keys(true);
    INSERT INTO shardwright_import.recovered
    SELECT label::regclass, shardwright_import.origin(manifest), manifest FROM shardwright_import.found WHERE is_model AND manifest IS NOT NULL;
    PERFORM shardwright_import.recover_foreign_keys(true);

    tenant := shardwright_import.record_layouts(local_schema, tenant);
    INSERT INTO shardwright.tenant SELECT tenant.* WHERE tenant IS NOT NULL;
    PERFORM shardwright_import.adopt_tables();
    PERFORM shardwright_import.lift_foreign_keys(false);
    PERFORM shardwright_import.take_steps();
    PERFORM shardwright_import.recover_foreign_keys(false);
    PERFORM shardwright_import.report_waiting_keys();
    DELETE FROM shardwright_import.found;
END $$;

REVOKE ALL ON FUNCTION shardwright.import_schema, shardwright.take_over, shardwright.shared_objects FROM PUBLIC;
