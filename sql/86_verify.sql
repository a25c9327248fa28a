
-- Comparing what the workers hold with what they should. Each check returns a line for each fault.

CREATE FUNCTION shardwright.ask_worker(node_id int, query text) RETURNS SETOF text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_ask_worker';

-- The query runs on both sides. A type's schema is left out, since "public" can have another name.
CREATE FUNCTION shardwright.parts_query(table_name text, with_indexes boolean) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT
    RETURN format($sql$
        SELECT format('column %%I of type %%s', attname, typname)
            || CASE WHEN atttypmod >= 0 THEN format(' with modifier %%s', atttypmod) ELSE '' END
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = %1$L::regclass AND attnum > 0
        UNION ALL
        SELECT format('index %%I', relname) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = %1$L::regclass AND indisvalid AND %2$L$sql$, table_name, with_indexes);

-- A replica lacks the indexes that only the coordinator can compute.
CREATE FUNCTION shardwright.find_drift(p shardwright.placement) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT CASE WHEN here IS NULL THEN 'has an extra ' || there ELSE 'lacks ' || here END
        FROM (%s) h (here) FULL JOIN shardwright.ask_worker($1, $2) there ON here = there COLLATE "C"
        WHERE here IS NULL OR there IS NULL$sql$, shardwright.parts_query(p.relid::text, p.kind = 'd'))
    USING p.node_id, shardwright.parts_query(p.shard_name, p.kind = 'd');
END $$;

CREATE FUNCTION shardwright.count_misplaced(p shardwright.placement) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN (SELECT answer::bigint FROM pg_attribute, shardwright.ask_worker(p.node_id, format(
        'SELECT count(*) FROM %s WHERE NOT satisfies_hash_partition(%L::regclass, %s, %s, %I)',
        p.shard_name, p.parent_name, p.shard_count, p.shard_index, attname)) answer
        WHERE attrelid = p.relid AND attnum = p.key_attnum);

CREATE FUNCTION shardwright.replica_differs(p shardwright.placement) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    digest text := (
        SELECT format('SELECT concat(count(*), '' '', sum(hashtextextended(ROW(%s)::text COLLATE "C", 0))) FROM ',
                      string_agg(quote_ident(attname), ', ' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = p.relid AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v');
    master text;
BEGIN
    EXECUTE digest || p.relid::text INTO master;
    RETURN master <> (SELECT shardwright.ask_worker(p.node_id, digest || p.shard_name));
END $$;

CREATE FUNCTION shardwright.verify_placement(p shardwright.placement) RETURNS TABLE (problem text, detail text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text := (SELECT shardwright.ask_worker(p.node_id, format($sql$
        SELECT CASE WHEN shard IS NULL THEN 'is not there'
                    WHEN shard = parent THEN NULL
                    WHEN NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = shard AND inhparent = parent)
                        THEN 'is not attached to its parent' END
        FROM to_regclass(%L) shard, to_regclass(%L) parent$sql$, p.shard_name, p.parent_name)));
    misplaced bigint;
BEGIN
    IF state IS NOT NULL THEN
        RETURN QUERY VALUES ('missing shard', p.shard_name || ' ' || state);
        RETURN;
    END IF;
    RETURN QUERY SELECT 'schema drift', p.shard_name || ' ' || drift FROM shardwright.find_drift(p) drift;
    IF FOUND THEN
        RETURN;
    END IF;
    misplaced := shardwright.count_misplaced(p);
    IF misplaced > 0 THEN
        RETURN QUERY VALUES ('misplaced rows', format('%s has %s rows of other shards', p.shard_name, misplaced));
    END IF;

    -- A write between the two readings looks like a difference, so writers wait for the second try.
    IF p.kind = 'r' AND shardwright.replica_differs(p) THEN
        EXECUTE format('LOCK %s IN SHARE MODE', p.relid);
        RETURN QUERY SELECT 'diverged replica', p.shard_name || ' differs from the master copy'
                     WHERE shardwright.replica_differs(p);
    END IF;
END $$;

-- One statement reads the table and the hidden table of an index's values, so both from one view.
CREATE FUNCTION shardwright.find_stale_entries(relid regclass) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    i record;
BEGIN
    FOR i IN
        SELECT indexrelid::regclass AS name, hidden, string_agg('value' || n, ', ' ORDER BY n) AS stored,
               string_agg(concat('(', pg_get_indexdef(indexrelid, n, false), ')',
                                 ' COLLATE ' || nullif(indcollation[n - 1], 0)::regcollation), ', ' ORDER BY n) AS taken,
               coalesce(min(pg_get_expr(indpred, indrelid)), 'true') AS predicate,
               bool_and(indnullsnotdistinct) AS keeps_nulls
        FROM pg_index, to_regclass('shardwright_shards.unique' || indexrelid) hidden, generate_series(1, indnkeyatts) n
        WHERE indrelid = relid AND hidden IS NOT NULL GROUP BY 1, 2
    LOOP
        RETURN QUERY EXECUTE format($sql$
            SELECT format('index %%s has %%s entries too many and lacks %%s', $1,
                          count(*) FILTER (WHERE surplus > 0), count(*) FILTER (WHERE surplus < 0))
            FROM (SELECT sum(weight) AS surplus
                  FROM (SELECT %1$s, 1 AS weight FROM %2$s UNION ALL SELECT %3$s, -1 FROM %4$s WHERE %5$s) both_sides
                  WHERE $2 OR num_nulls(%1$s) = 0 GROUP BY %1$s HAVING sum(weight) <> 0) differences
            HAVING count(*) > 0$sql$, i.stored, i.hidden, i.taken, relid, i.predicate)
        USING i.name, i.keeps_nulls;
    END LOOP;
END $$;

-- A shard that is being made or dropped is on its worker at only one of the two readings.
CREATE FUNCTION shardwright.find_stray_shards(node int) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    listing text := $sql$SELECT format('%I.%I', nspname, relname) FROM pg_class JOIN pg_namespace n
        ON n.oid = relnamespace WHERE nspname ~ '^shardwright_(new_)?[0-9]+$' AND relkind IN ('r', 'p')$sql$;
    unknown text[] := ARRAY(SELECT shardwright.ask_worker(node, listing));
BEGIN
    unknown := ARRAY(SELECT unnest(unknown) EXCEPT SELECT shard_name FROM shardwright.placement WHERE node_id = node);
    RETURN QUERY SELECT unnest(unknown) INTERSECT SELECT shardwright.ask_worker(node, listing);
END $$;

CREATE FUNCTION shardwright.verify(stuck_after interval DEFAULT '1 minute')
    RETURNS TABLE (problem text, table_name regclass, nodename text, nodeport int, detail text)
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p shardwright.placement;
    readable boolean;
BEGIN
    RETURN QUERY
    SELECT 'stuck prepared transaction', NULL::regclass, w.host, w.port, gid
    FROM shardwright.workers() w, shardwright.ask_worker(w.node_id, format(
        'SELECT gid FROM pg_prepared_xacts WHERE database = current_database() '
        'AND prepared < clock_timestamp() - %L::interval', stuck_after)) gid;

    RETURN QUERY
    SELECT 'stray shard', NULL::regclass, w.host, w.port, stray
    FROM shardwright.workers() w, shardwright.find_stray_shards(w.node_id) stray;

    FOR table_name IN SELECT DISTINCT relid FROM shardwright.placement ORDER BY 1 LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = table_name);
        EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', table_name);
        readable := true;
        FOR p IN SELECT * FROM shardwright.placement WHERE relid = table_name ORDER BY shard_id, node_id LOOP
            RETURN QUERY SELECT v.problem, p.relid, p.host, p.port, v.detail FROM shardwright.verify_placement(p) v;
            readable := readable AND NOT FOUND;
        END LOOP;
        RETURN QUERY SELECT 'stale unique entries', table_name, NULL, NULL::int, stale
                     FROM shardwright.find_stale_entries(table_name) stale WHERE readable;
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION shardwright.verify FROM PUBLIC;
