
-- Sizes come from grouped subqueries, which the planner leaves out when no size is selected.

CREATE VIEW shardwright.citus_shards AS
SELECT l.relid AS table_name,
       s.shard_id AS shardid,
       format('%I.%I',
              CASE s.remote_schema WHEN 'public' THEN w.public_schema ELSE s.remote_schema END,
              s.remote_name) COLLATE "default" AS shard_name,
       CASE l.kind WHEN 'r' THEN 'reference' ELSE 'distributed' END AS citus_table_type,
       l.colocation_id,
       w.host AS nodename,
       w.port AS nodeport,
       z.size AS shard_size
FROM shardwright.layout l
JOIN shardwright.shard s USING (layout_id)
JOIN shardwright.workers() w ON s.node_id IN (w.node_id, 0)
LEFT JOIN (
    SELECT node_id, shard_id, max(total_size) AS size
    FROM shardwright.shard_sizes(NULL)
    GROUP BY node_id, shard_id
) z ON z.node_id = w.node_id AND z.shard_id = s.shard_id
WHERE l.state = 'a' AND s.state = 'a'
ORDER BY l.relid::text, s.shard_id, w.node_id;

CREATE VIEW shardwright.citus_tables AS
SELECT l.relid AS table_name,
       CASE l.kind WHEN 'r' THEN 'reference' ELSE 'distributed' END AS citus_table_type,
       coalesce(a.attname::text, '<none>') COLLATE "default" AS distribution_column,
       l.colocation_id,
       pg_size_pretty(z.size) AS table_size,
       (SELECT count(*) FROM shardwright.shard s
        WHERE s.layout_id = l.layout_id AND s.state = 'a') AS shard_count,
       pg_get_userbyid(c.relowner) AS table_owner,
       'heap'::name AS access_method
FROM shardwright.layout l
JOIN pg_class c ON c.oid = l.relid
LEFT JOIN pg_attribute a ON a.attrelid = l.relid AND a.attnum = l.key_attnum
LEFT JOIN (
    SELECT table_name, CASE WHEN count(shard_size) = count(*) THEN sum(shard_size) END AS size
    FROM shardwright.citus_shards
    GROUP BY table_name
) z ON z.table_name = l.relid
WHERE l.state = 'a'
ORDER BY l.relid::text;

-- A view cannot be created in pg_catalog, but it can be moved there.
ALTER VIEW shardwright.citus_shards SET SCHEMA pg_catalog;
ALTER VIEW shardwright.citus_tables SET SCHEMA pg_catalog;
GRANT SELECT ON pg_catalog.citus_shards, pg_catalog.citus_tables TO PUBLIC;
