
-- Distributing tables, and asking about them.

CREATE FUNCTION pg_catalog.create_distributed_table(
    table_name regclass,
    distribution_column text,
    distribution_type text DEFAULT 'hash',
    colocate_with text DEFAULT 'default',
    shard_count int DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_create_distributed_table';

CREATE FUNCTION pg_catalog.create_reference_table(table_name regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_create_reference_table';

CREATE FUNCTION pg_catalog.alter_distributed_table(
    table_name regclass,
    distribution_column text DEFAULT NULL,
    shard_count int DEFAULT NULL,
    colocate_with text DEFAULT NULL,
    cascade_to_colocated boolean DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_alter_distributed_table';

CREATE FUNCTION pg_catalog.undistribute_table(
    table_name regclass, cascade_via_foreign_keys boolean DEFAULT false
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_undistribute_table';

CREATE FUNCTION pg_catalog.alter_table_set_access_method(table_name regclass, access_method text)
    RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_set_access_method';

CREATE FUNCTION pg_catalog.citus_schema_distribute(schemaname regnamespace) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_schema_distribute';

CREATE FUNCTION pg_catalog.citus_schema_undistribute(schemaname regnamespace) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_schema_undistribute';

CREATE FUNCTION pg_catalog.get_shard_id_for_distribution_column(
    table_name regclass, distribution_value "any" DEFAULT NULL
) RETURNS bigint
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'sw_shard_id_for_key';

-- Of one table, or with NULL of all tables on the workers that answer.
CREATE FUNCTION shardwright.shard_sizes(table_name regclass)
    RETURNS TABLE (
        node_id int, shard_id bigint, relation_size bigint, table_size bigint, total_size bigint
    )
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_shard_sizes';

-- The planner calls this in place of pg_table_size() and its kin.
CREATE FUNCTION shardwright.size_with_shards(function_id oid, relation regclass, fork text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_size_with_shards';

CREATE FUNCTION pg_catalog.citus_relation_size(logicalrelid regclass) RETURNS bigint
    LANGUAGE sql STRICT
    RETURN (SELECT coalesce(sum(relation_size), 0) FROM shardwright.shard_sizes(logicalrelid));

CREATE FUNCTION pg_catalog.citus_table_size(logicalrelid regclass) RETURNS bigint
    LANGUAGE sql STRICT
    RETURN (SELECT coalesce(sum(table_size), 0) FROM shardwright.shard_sizes(logicalrelid));

CREATE FUNCTION pg_catalog.citus_total_relation_size(logicalrelid regclass) RETURNS bigint
    LANGUAGE sql STRICT
    RETURN (SELECT coalesce(sum(total_size), 0) FROM shardwright.shard_sizes(logicalrelid));
