
-- Nodes. The names that come from Citus are in pg_catalog, so that they work under any search_path.

CREATE FUNCTION pg_catalog.citus_add_node(nodename text, nodeport int, groupid int DEFAULT -1)
    RETURNS int
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_add_node';

CREATE FUNCTION pg_catalog.citus_remove_node(nodename text, nodeport int) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_remove_node';

CREATE FUNCTION pg_catalog.citus_update_node(node_id int, new_node_name text, new_node_port int) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_update_node';

CREATE FUNCTION pg_catalog.citus_set_node_property(nodename text, nodeport int, property text, value boolean)
    RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_set_node_property';

CREATE FUNCTION shardwright.node_at(nodename text, nodeport int) RETURNS int
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'sw_node_at';

CREATE FUNCTION shardwright.close_if_empty(node_id int) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_close_if_empty';

CREATE FUNCTION pg_catalog.citus_set_coordinator_host(
    host text, port int DEFAULT current_setting('port')::int
) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_set_coordinator_host';

CREATE FUNCTION shardwright.workers()
    RETURNS TABLE (node_id int, host text, port int, public_schema text)
    LANGUAGE c STABLE ROWS 4 AS 'MODULE_PATHNAME', 'sw_workers';

CREATE FUNCTION pg_catalog.citus_get_active_worker_nodes()
    RETURNS TABLE (node_name text, node_port bigint)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT host, port FROM shardwright.workers();
END;
