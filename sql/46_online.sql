
-- Moving rows while they are read and written; see include/transfer.h.

-- A row for each transfer that may have left something on these workers.
CREATE TABLE shardwright.transfer (
    transfer_id serial PRIMARY KEY,
    node_ids int[] NOT NULL,
    -- The log below has nothing left of transactions before these, as of this replay and the next.
    horizon xid8 NOT NULL DEFAULT '0',
    next_horizon xid8 NOT NULL DEFAULT '0'
) USING heap;

-- What has changed in the coordinator's own tables that are being distributed.
CREATE UNLOGGED TABLE shardwright.change (
    transfer_id int NOT NULL,
    tap int NOT NULL,
    surplus int NOT NULL,
    image text COLLATE "C" NOT NULL,
    writer xid8 NOT NULL
) USING heap;
CREATE INDEX ON shardwright.change (transfer_id, writer);

CREATE FUNCTION shardwright.log_change() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_local_log_change';
REVOKE ALL ON FUNCTION shardwright.log_change() FROM PUBLIC;

CREATE FUNCTION pg_catalog.citus_move_shard_placement(
    shard_id bigint,
    source_node_name text,
    source_node_port int,
    target_node_name text,
    target_node_port int,
    shard_transfer_mode text DEFAULT 'auto'
) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_move_shard_placement';

CREATE FUNCTION pg_catalog.citus_schema_move(
    schema_id regnamespace,
    target_node_name text,
    target_node_port int,
    shard_transfer_mode text DEFAULT 'auto'
) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_schema_move';

CREATE FUNCTION pg_catalog.create_distributed_table_concurrently(
    table_name regclass,
    distribution_column text,
    distribution_type text DEFAULT 'hash',
    colocate_with text DEFAULT 'default',
    shard_count int DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_create_distributed_table_concurrently';

CREATE FUNCTION shardwright.alter_distributed_table_concurrently(
    table_name regclass,
    distribution_column text DEFAULT NULL,
    shard_count int DEFAULT NULL,
    colocate_with text DEFAULT NULL,
    cascade_to_colocated boolean DEFAULT NULL
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_alter_distributed_table_concurrently';
