
-- Comparing what the workers hold with what they should. Each check returns a line for each fault.

CREATE FUNCTION shardwright.hold_table(relid regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_hold_table';

CREATE FUNCTION shardwright.ask_worker(node_id int, query text) RETURNS SETOF text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_ask_worker';

CREATE FUNCTION shardwright.hidden_table(index_id oid) RETURNS regclass
    LANGUAGE sql STABLE STRICT
    RETURN to_regclass('shardwright_shards.unique' || index_id);

-- The query runs on both sides, so it prints no schema: "public" can have another name on a worker.
-- A replica lacks the indexes that only the coordinator can compute. An index that is not valid on the
-- coordinator is being built or dropped, and one with a hidden table is not unique on the shards.
CREATE FUNCTION shardwright.parts_query(p shardwright.placement, table_name text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN (SELECT format($sql$
        SELECT concat(format('column %%I of type %%s', attname, typname), ' with modifier ' || nullif(atttypmod, -1),
                      (SELECT format(' COLLATE %%I', collname) FROM pg_collation c
                       WHERE c.oid = attcollation AND c.oid <> typcollation),
                      CASE WHEN attnotnull THEN ' NOT NULL' END)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = %1$L::regclass AND attnum > 0
        UNION ALL
        SELECT concat(CASE WHEN indisunique AND relname <> ALL (%4$L::name[]) THEN 'unique ' END,
                      format('index %%I (%%s)', relname, (
                          SELECT string_agg(coalesce(quote_ident(attname), 'an expression'), ', ' ORDER BY n)
                          FROM unnest(indkey) WITH ORDINALITY k (number, n)
                          LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number)),
                      CASE WHEN indpred IS NOT NULL THEN ' with a predicate' END)
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = %1$L::regclass AND indisvalid AND %2$L
          AND relname <> ALL (%3$L::name[]) AND relname !~ '_cc(new|old)[0-9]*$'$sql$,
        table_name, p.kind = 'd', coalesce(array_agg(relname) FILTER (WHERE NOT indisvalid), '{}'),
        coalesce(array_agg(relname) FILTER (WHERE shardwright.hidden_table(indexrelid) IS NOT NULL), '{}'))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = p.relid);

CREATE FUNCTION shardwright.find_drift(p shardwright.placement) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT CASE WHEN here IS NULL THEN 'has an extra ' || there ELSE 'lacks ' || here END
        FROM (%s) h (here) FULL JOIN shardwright.ask_worker($1, $2) there ON here = there COLLATE "C"
        WHERE here IS NULL OR there IS NULL$sql$, shardwright.parts_query(p, p.relid::text))
    USING p.node_id, shardwright.parts_query(p, p.shard_name);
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
                    WHEN shard <> parent IS NOT FALSE
                         AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = shard AND inhparent = parent)
                        THEN 'is not attached to its parent'
                    WHEN (SELECT count(*) FROM pg_partition_ancestors(parent) WHERE relid <> parent) < %s
                        THEN 'is not attached to its partitioned table' END
        FROM to_regclass(%L) shard, to_regclass(%L) parent$sql$,
        (SELECT count(*) FROM pg_partition_ancestors(p.relid) a WHERE a.relid <> p.relid), p.shard_name, p.parent_name)));
    drifts text[];
    misplaced bigint;
BEGIN
    IF state IS NOT NULL THEN
        RETURN QUERY VALUES ('missing shard', p.shard_name || ' ' || state);
        RETURN;
    END IF;

    -- An index that is committed between the two sides' readings differs only once.
    drifts := ARRAY(SELECT shardwright.find_drift(p));
    RETURN QUERY SELECT 'schema drift', p.shard_name || ' ' || drift FROM shardwright.find_drift(p) drift
                 WHERE drifts <> '{}' AND drift = ANY (drifts);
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
        FROM pg_index, shardwright.hidden_table(indexrelid) hidden, generate_series(1, indnkeyatts) n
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
    listing text := format($sql$
        SELECT format('%%I.%%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname ~ '^shardwright_(new_)?[0-9]+$' AND relkind IN ('r', 'p')
           OR c.oid IN (SELECT inhrelid FROM pg_inherits JOIN unnest(%L::text[]) name ON inhparent = to_regclass(name))$sql$,
        ARRAY(SELECT DISTINCT parent_name FROM shardwright.placement WHERE node_id = node));
    unknown text[] := ARRAY(SELECT shardwright.ask_worker(node, listing));
BEGIN
    unknown := ARRAY(SELECT unnest(unknown) EXCEPT SELECT shard_name FROM shardwright.placement WHERE node_id = node);
    RETURN QUERY SELECT unnest(unknown) INTERSECT SELECT shardwright.ask_worker(node, listing);
END $$;

-- It ends by rolling back, which frees its locks here and on the workers and keeps the returned rows.
CREATE FUNCTION shardwright.verify_table(target regclass)
    RETURNS TABLE (problem text, nodename text, nodeport int, detail text)
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p shardwright.placement;
    readable boolean := true;
BEGIN
    IF NOT shardwright.hold_table(target) THEN
        RETURN;
    END IF;
    FOR p IN SELECT * FROM shardwright.placement WHERE relid = target ORDER BY shard_id, node_id LOOP
        RETURN QUERY SELECT v.problem, p.host, p.port, v.detail FROM shardwright.verify_placement(p) v;
        readable := readable AND NOT FOUND;
    END LOOP;
    RETURN QUERY SELECT 'stale unique entries', NULL, NULL::int, stale
                 FROM shardwright.find_stale_entries(target) stale WHERE readable;
    RAISE SQLSTATE 'SW000';
EXCEPTION WHEN SQLSTATE 'SW000' THEN
END $$;

CREATE FUNCTION shardwright.verify(stuck_after interval DEFAULT '1 minute')
    RETURNS TABLE (problem text, table_name regclass, nodename text, nodeport int, detail text)
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT 'stuck prepared transaction', NULL::regclass, w.host, w.port, gid
    FROM shardwright.workers() w, shardwright.ask_worker(w.node_id, format(
        'SELECT gid FROM pg_prepared_xacts WHERE database = current_database() '
        'AND prepared < clock_timestamp() - %L::interval', stuck_after)) gid;

    RETURN QUERY
    SELECT 'stray shard', NULL::regclass, w.host, w.port, stray
    FROM shardwright.workers() w, shardwright.find_stray_shards(w.node_id) stray;

    RETURN QUERY
    SELECT v.problem, t.relid, v.nodename, v.nodeport, v.detail
    FROM (SELECT DISTINCT relid FROM shardwright.placement ORDER BY 1) t, shardwright.verify_table(t.relid) v;
END $$;

REVOKE ALL ON FUNCTION shardwright.verify FROM PUBLIC;
