
-- What pg_dump is shown in place of three columns of pg_class. These read our catalog with the
-- dump's own snapshot, so they agree with the rows of pg_class that it sees.

CREATE FUNCTION shardwright.has_shards(relid oid) RETURNS boolean
    LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN EXISTS (SELECT FROM shardwright.layout l
                   WHERE l.relid = has_shards.relid::regclass AND kind = 'd' AND NOT is_root)
        OR EXISTS (SELECT FROM shardwright.partial_import p WHERE p.relid = has_shards.relid::regclass);

CREATE FUNCTION shardwright.is_internal(relid oid) RETURNS boolean
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
    RETURN EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE c.oid = relid AND n.nspname = 'shardwright_shards');

-- On a server that has not loaded the library, pg_dump would write distributed tables without rows.
-- It then also reads this table, which it is otherwise not shown, and fails on its condition.
CREATE TABLE shardwright.dump_guard (unused boolean);
GRANT SELECT ON shardwright.dump_guard TO PUBLIC;

CREATE FUNCTION shardwright.refuse_dump_without_rows() RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM shardwright.layout WHERE kind = 'd') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this dump would lack the rows of distributed tables',
            HINT = 'Add shardwright to shared_preload_libraries and restart.';
    END IF;
    RETURN false;
END $$;

SELECT pg_extension_config_dump('shardwright.dump_guard', 'WHERE shardwright.refuse_dump_without_rows()');

-- pg_dump passes over a toast table.
CREATE FUNCTION shardwright.dumped_kind(relid oid, kind "char", stored "char") RETURNS "char"
    LANGUAGE sql STABLE
    RETURN CASE WHEN relid = 'shardwright.dump_guard'::regclass THEN 't'
                WHEN kind NOT IN ('p', 'f') THEN stored
                WHEN shardwright.is_internal(relid) THEN 't'
                WHEN shardwright.has_shards(relid) THEN 'r'
                ELSE stored END;

CREATE FUNCTION shardwright.kept_access_method(relid oid) RETURNS oid
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
    RETURN coalesce((SELECT refobjid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = relid
                     AND refclassid = 'pg_am'::regclass),
                    (SELECT oid FROM pg_am WHERE amname = 'heap'));

CREATE FUNCTION shardwright.dumped_access_method(relid oid, kind "char", stored oid) RETURNS oid
    LANGUAGE sql STABLE
    RETURN CASE WHEN kind = 'p' AND shardwright.has_shards(relid) THEN shardwright.kept_access_method(relid)
                ELSE stored END;

CREATE FUNCTION shardwright.options_of_toast(options text[], of_toast boolean) RETURNS text[]
    LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp
    RETURN (SELECT array_agg(o) FROM unnest(options) o WHERE starts_with(o, 'toast.') = of_toast);

-- A parent keeps its lost toast table's options among its own. They go in the label instead.
CREATE FUNCTION shardwright.dumped_options(relid oid, kind "char", stored text[]) RETURNS text[]
    LANGUAGE sql STABLE
    RETURN CASE WHEN kind = 'p' THEN shardwright.options_of_toast(stored, false) ELSE stored END;

-- Labels. They hold no placement, and name a co-location group so that any cluster can follow them.

CREATE FUNCTION shardwright.is_vouched(function_id oid) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'sw_is_vouched';

CREATE FUNCTION shardwright.group_name(g shardwright.colocation) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN CASE WHEN g.is_default THEN 'default'
                ELSE coalesce(g.restored_as, (SELECT left(cluster_id, 12) FROM shardwright.cluster) || '-' || g.colocation_id) END;

CREATE FUNCTION shardwright.dumped_labels()
    RETURNS TABLE (objoid oid, classoid oid, objsubid int, provider text, label text)
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT objoid, classoid, objsubid, provider, label FROM pg_seclabel
    UNION ALL
    SELECT l.relid::oid, 'pg_class'::regclass::oid, 0, 'shardwright',
           json_strip_nulls(json_build_object(
               'kind', CASE l.kind WHEN 'r' THEN 'reference' ELSE 'distributed' END,
               'key', a.attname, 'shards', g.shard_count,
               'group', CASE WHEN t IS NULL THEN shardwright.group_name(g) ELSE 'schema' END,
               'options', shardwright.options_of_toast(c.reloptions, true)))::text
    FROM shardwright.layout l
    JOIN pg_class c ON c.oid = l.relid
    LEFT JOIN pg_attribute a ON a.attrelid = l.relid AND a.attnum = l.key_attnum
    LEFT JOIN shardwright.colocation g USING (colocation_id)
    LEFT JOIN shardwright.tenant t USING (colocation_id)
    UNION ALL
    SELECT n.oid, n.tableoid, 0, 'shardwright', '{"kind":"schema"}'
    FROM shardwright.tenant JOIN pg_namespace n ON n.nspname = schema_name
    UNION ALL
    SELECT p.oid, p.tableoid, 0, 'shardwright', '{"kind":"function"}'
    FROM pg_proc p WHERE shardwright.is_vouched(p.oid);
END;

-- Schemas are restored before extensions, but a schema's label needs ours.
CREATE FUNCTION shardwright.dumped_dependencies()
    RETURNS TABLE (classid oid, objid oid, objsubid int, refclassid oid, refobjid oid, refobjsubid int, deptype "char")
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT classid, objid, objsubid, refclassid, refobjid, refobjsubid, deptype FROM pg_depend
    UNION ALL
    SELECT n.tableoid, n.oid, 0, e.tableoid, e.oid, 0, 'n'
    FROM shardwright.tenant JOIN pg_namespace n ON n.nspname = schema_name
    JOIN pg_extension e ON e.extname = 'shardwright';
END;

CREATE FUNCTION shardwright.table_of_group(name text) RETURNS regclass
    LANGUAGE sql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN (SELECT l.relid FROM shardwright.colocation g JOIN shardwright.layout l USING (colocation_id)
            WHERE shardwright.group_name(g) = name LIMIT 1);

CREATE FUNCTION shardwright.name_group(table_name regclass, name text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_name_group';

-- It runs as the caller, so the functions that it calls check their rights.
CREATE FUNCTION shardwright.apply_table_label(target regclass, label jsonb) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    group_name text := label ->> 'group';
    peer regclass;
    option text;
BEGIN
    FOR option IN SELECT jsonb_array_elements_text(label -> 'options') LOOP
        EXECUTE format('ALTER TABLE %s SET (toast.%I = %L)', target,
                       substring(option FROM '\.([^=]*)='), substring(option FROM '=(.*)'));
    END LOOP;

    -- A table gets its layout from a distributed schema, or else stays local without one.
    IF group_name = 'schema' THEN
        RETURN;
    ELSIF label ->> 'kind' = 'reference' THEN
        PERFORM create_reference_table(target);
    ELSIF group_name = 'default' THEN
        PERFORM create_distributed_table(target, label ->> 'key', shard_count => (label ->> 'shards')::int);
    ELSE
        peer := shardwright.table_of_group(group_name);
        PERFORM create_distributed_table(target, label ->> 'key', shard_count => (label ->> 'shards')::int,
                                         colocate_with => coalesce(peer::text, 'none'));
        IF peer IS NULL THEN
            PERFORM shardwright.name_group(target, group_name);
        END IF;
    END IF;
END $$;

CREATE FUNCTION shardwright.apply_label(class_id oid, object_id oid, label text) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := label::jsonb ->> 'kind';
BEGIN
    IF class_id = 'pg_class'::regclass AND kind IN ('distributed', 'reference') THEN
        PERFORM shardwright.apply_table_label(object_id, label::jsonb);
    ELSIF class_id = 'pg_namespace'::regclass AND kind = 'schema' THEN
        PERFORM citus_schema_distribute(object_id);
    ELSIF class_id = 'pg_proc'::regclass AND kind = 'function' THEN
        PERFORM create_distributed_function(object_id);
    ELSE
        RAISE invalid_parameter_value USING MESSAGE = format('security label %L does not fit this object', label);
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_create_restore_point(name text) RETURNS pg_lsn
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_create_restore_point';
REVOKE ALL ON FUNCTION pg_catalog.citus_create_restore_point FROM PUBLIC;

CREATE FUNCTION pg_catalog.citus_prepare_pg_upgrade() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_prepare_upgrade';

CREATE FUNCTION pg_catalog.citus_finish_pg_upgrade() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_finish_upgrade';
