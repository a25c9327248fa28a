
-- Leaves out the tables that we keep for ourselves.
CREATE VIEW shardwright.user_layout AS
SELECT l.layout_id, l.relid, l.colocation_id, l.key_attnum,
       CASE WHEN l.kind = 'r' THEN 'reference'
            WHEN t.colocation_id IS NOT NULL THEN 'schema'
            ELSE 'distributed' END AS citus_table_type
FROM shardwright.layout l
JOIN pg_class c ON c.oid = l.relid
LEFT JOIN shardwright.tenant t USING (colocation_id)
WHERE c.relnamespace <> (SELECT oid FROM pg_namespace WHERE nspname = 'shardwright_shards');

-- Sizes come from grouped subqueries, which the planner leaves out when no size is selected.

CREATE VIEW shardwright.citus_shards AS
SELECT l.relid AS table_name,
       s.shard_id AS shardid,
       format('%I.%I',
              CASE s.remote_schema WHEN 'public' THEN w.public_schema ELSE s.remote_schema END,
              s.remote_name) COLLATE "default" AS shard_name,
       l.citus_table_type,
       l.colocation_id,
       w.host AS nodename,
       w.port AS nodeport,
       z.size AS shard_size
FROM shardwright.user_layout l
JOIN shardwright.shard s USING (layout_id)
JOIN shardwright.workers() w ON s.node_id IN (w.node_id, 0)
LEFT JOIN (
    SELECT node_id, shard_id, max(total_size) AS size
    FROM shardwright.shard_sizes(NULL)
    GROUP BY node_id, shard_id
) z ON z.node_id = w.node_id AND z.shard_id = s.shard_id
ORDER BY l.relid::text, s.shard_id, w.node_id;

CREATE VIEW shardwright.citus_tables AS
SELECT l.relid AS table_name,
       l.citus_table_type,
       coalesce(a.attname::text, '<none>') COLLATE "default" AS distribution_column,
       l.colocation_id,
       pg_size_pretty(z.size) AS table_size,
       (SELECT count(*) FROM shardwright.shard s WHERE s.layout_id = l.layout_id) AS shard_count,
       pg_get_userbyid(c.relowner) AS table_owner,
       shardwright.access_method(l.relid) AS access_method
FROM shardwright.user_layout l
JOIN pg_class c ON c.oid = l.relid
LEFT JOIN pg_attribute a ON a.attrelid = l.relid AND a.attnum = l.key_attnum
LEFT JOIN (
    SELECT table_name, CASE WHEN count(shard_size) = count(*) THEN sum(shard_size) END AS size
    FROM shardwright.citus_shards
    GROUP BY table_name
) z ON z.table_name = l.relid
ORDER BY l.relid::text;

CREATE VIEW shardwright.citus_schemas AS
SELECT n.oid::regnamespace AS schema_name,
       t.colocation_id,
       pg_size_pretty(CASE WHEN z.colocation_id IS NULL THEN 0 ELSE z.size END) AS schema_size,
       pg_get_userbyid(n.nspowner) AS schema_owner
FROM shardwright.tenant t
JOIN pg_namespace n ON n.nspname = t.schema_name
LEFT JOIN (
    SELECT colocation_id, CASE WHEN count(shard_size) = count(*) THEN sum(shard_size) END AS size
    FROM shardwright.citus_shards
    GROUP BY colocation_id
) z USING (colocation_id)
ORDER BY t.schema_name;

CREATE FUNCTION shardwright.progress_reports()
    RETURNS TABLE (
        pid int, command text, started_at timestamptz, table_name regclass, phase text,
        rows_moved bigint, bytes_moved bigint
    )
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_progress_reports';

CREATE VIEW shardwright.progress AS SELECT * FROM shardwright.progress_reports();
GRANT SELECT ON shardwright.progress TO PUBLIC;

-- A view cannot be created in pg_catalog, but it can be moved there.
ALTER VIEW shardwright.citus_shards SET SCHEMA pg_catalog;
ALTER VIEW shardwright.citus_tables SET SCHEMA pg_catalog;
ALTER VIEW shardwright.citus_schemas SET SCHEMA pg_catalog;
GRANT SELECT ON pg_catalog.citus_shards, pg_catalog.citus_tables, pg_catalog.citus_schemas
    TO PUBLIC;
