-- What workers hold beside the tables.

-- Citus uses the other arguments to run a call on one worker, which changes no result.
CREATE FUNCTION pg_catalog.create_distributed_function(
    function_name regprocedure,
    distribution_arg_name text DEFAULT NULL,
    colocate_with text DEFAULT 'default',
    force_delegation boolean DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_create_distributed_function';

-- Of any table, or of a distributed table's shards.
CREATE FUNCTION shardwright.access_method(table_name regclass) RETURNS name
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'sw_access_method';

-- The partition that a row of a partitioned table belongs in. The planner uses it for tableoid.
CREATE FUNCTION shardwright.partition_of(record) RETURNS oid
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'sw_partition_of';

