
-- Seeing what goes on.

CREATE FUNCTION shardwright.run_on_worker(node_id int, command text, timeout_ms int) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_run_on_worker';

CREATE FUNCTION shardwright.try_on_worker(node_id int, command text, timeout_ms int, OUT success boolean, OUT result text)
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    result := shardwright.run_on_worker(node_id, command, timeout_ms);
    success := true;
EXCEPTION WHEN OTHERS THEN
    result := 'ERROR:  ' || SQLERRM;
    success := false;
END $$;

CREATE FUNCTION pg_catalog.run_command_on_workers(command text)
    RETURNS TABLE (nodename text, nodeport int, success boolean, result text)
    LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT host, port, success, result
    FROM shardwright.workers(), shardwright.try_on_worker(node_id, command, 0) ORDER BY node_id;
END;

CREATE FUNCTION shardwright.quoted_name(schema name, name name, public_schema text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT
    RETURN format('%I.%I', CASE schema WHEN 'public' THEN public_schema ELSE schema END, name);

-- Each table that a worker should have with rows in it. A root's rows are those of its partitions.
CREATE VIEW shardwright.placement AS
SELECT l.relid, l.kind, l.key_attnum, s.shard_id, s.shard_index, w.node_id, w.host, w.port,
       shardwright.quoted_name(s.remote_schema, s.remote_name, w.public_schema) COLLATE "default" AS shard_name,
       shardwright.quoted_name(l.remote_schema, l.remote_name, w.public_schema) COLLATE "default" AS parent_name,
       g.shard_count
FROM shardwright.layout l
JOIN shardwright.shard s USING (layout_id)
JOIN shardwright.workers() w ON s.node_id IN (w.node_id, 0)
LEFT JOIN shardwright.colocation g USING (colocation_id)
WHERE NOT l.is_root;

-- Measuring a shard waits for DDL on it, so one that is locked counts with its last recorded size.
-- A shard is not missing if it was dropped or moved since it was listed, or if its DDL is only prepared.
CREATE FUNCTION shardwright.ask_health(node int, OUT shard_count int, OUT success boolean, OUT result text)
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[];
    earlier text[];
BEGIN
    FOR attempt IN 1..10 LOOP
        earlier := names;
        names := ARRAY(SELECT shard_name FROM shardwright.placement WHERE node_id = node AND kind = 'd' ORDER BY 1);
        SELECT cardinality(names), * INTO shard_count, success, result FROM shardwright.try_on_worker(node, format($sql$
            SELECT json_build_object(
                'size', coalesce(sum(CASE
                    WHEN t NOT IN (SELECT coalesce(indrelid, relation) FROM pg_locks LEFT JOIN pg_index ON indexrelid = relation
                                   WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL)
                    THEN pg_total_relation_size(t)
                    ELSE (SELECT sum(relpages) * current_setting('block_size')::int FROM pg_class
                          WHERE oid = ANY (t::oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = t))) END), 0),
                'rows', coalesce(sum(pg_stat_get_live_tuples(t)), 0),
                'connections', (SELECT sum(numbackends) FROM pg_stat_database),
                'most', current_setting('max_connections'),
                'prepared', (SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()),
                'problem', CASE WHEN pg_is_in_recovery() THEN 'it is a standby'
                                WHEN count(t) < count(*) AND NOT EXISTS (
                                    SELECT FROM pg_locks WHERE pid IS NULL AND mode = 'AccessExclusiveLock')
                                THEN 'shards are missing' END)
            FROM unnest(%L::text[]) name, to_regclass(name) t$sql$, names), 5000);
        EXIT WHEN NOT success OR names = earlier;
        EXIT WHEN result::json ->> 'problem' IS NULL;
    END LOOP;
END $$;

CREATE FUNCTION shardwright.health_reports()
    RETURNS TABLE (
        node_id int, nodename text, nodeport int, healthy boolean, problem text, shard_count bigint,
        size bigint, row_count bigint, skew numeric, connections int, max_connections int, prepared int
    )
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH asked AS MATERIALIZED (
        SELECT * FROM shardwright.workers() w, shardwright.ask_health(w.node_id)
    ), parsed AS (
        SELECT *, CASE WHEN success THEN result::json END AS facts FROM asked
    )
    SELECT node_id, host, port, success AND facts ->> 'problem' IS NULL,
           CASE WHEN success THEN facts ->> 'problem' ELSE result END, shard_count,
           (facts ->> 'size')::bigint, (facts ->> 'rows')::bigint,
           round((facts ->> 'size')::bigint / nullif(avg((facts ->> 'size')::bigint) OVER (), 0), 2),
           (facts ->> 'connections')::int, (facts ->> 'most')::int, (facts ->> 'prepared')::int
    FROM parsed ORDER BY node_id;
END;

CREATE VIEW shardwright.node_health AS SELECT * FROM shardwright.health_reports();

CREATE FUNCTION shardwright.worker_sessions() RETURNS TABLE (pid int, node_id int, worker_pid int)
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_worker_sessions';

CREATE FUNCTION shardwright.activity_reports()
    RETURNS TABLE (
        pid int, nodename text, nodeport int, worker_pid int, state text, wait_event_type text,
        wait_event text, blocked_by int[], blocked_by_worker_pids int[], query_start timestamptz, query text
    )
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH session AS MATERIALIZED (
        SELECT * FROM shardwright.worker_sessions()
    ), backend AS MATERIALIZED (
        SELECT w.node_id, b.*
        FROM shardwright.workers() w,
        shardwright.try_on_worker(w.node_id, $sql$
            SELECT json_agg(a) FROM (
                SELECT pid, state, wait_event_type, wait_event, query_start, query,
                       CASE wait_event_type WHEN 'Lock' THEN pg_blocking_pids(pid) ELSE '{}' END AS blockers
                FROM pg_stat_activity WHERE datname = current_database()) a$sql$, 5000),
        json_to_recordset(CASE WHEN success THEN result::json END) b (
            pid int, state text, wait_event_type text, wait_event text, query_start timestamptz, query text,
            blockers int[])
    )
    SELECT s.pid, w.host, w.port, s.worker_pid, b.state, b.wait_event_type, b.wait_event,
           ARRAY(SELECT o.pid FROM session o WHERE o.node_id = s.node_id AND o.worker_pid = ANY (b.blockers)),
           b.blockers, b.query_start, b.query
    FROM session s
    JOIN shardwright.workers() w USING (node_id)
    LEFT JOIN backend b ON b.node_id = s.node_id AND b.pid = s.worker_pid
    ORDER BY s.pid, s.node_id;
END;

CREATE VIEW shardwright.activity AS SELECT * FROM shardwright.activity_reports();

REVOKE ALL ON FUNCTION pg_catalog.run_command_on_workers, shardwright.health_reports, shardwright.activity_reports,
    shardwright.worker_sessions FROM PUBLIC;
GRANT EXECUTE ON FUNCTION shardwright.health_reports, shardwright.activity_reports TO pg_monitor;
GRANT SELECT ON shardwright.node_health, shardwright.activity TO pg_monitor;
