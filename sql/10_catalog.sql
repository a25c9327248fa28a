\echo Use "CREATE EXTENSION shardwright" to load this file. \quit

-- The catalog. It holds no OID that pg_upgrade changes: only those of databases, tables and types.
-- catalog/*.c finds columns by name, and reads through the indexes that are named here.

CREATE SCHEMA shardwright;
GRANT USAGE ON SCHEMA shardwright TO PUBLIC;

-- Foreign partitions live here, out of the users' schemas.
CREATE SCHEMA shardwright_shards;
GRANT USAGE ON SCHEMA shardwright_shards TO PUBLIC;

-- One row. Workers and prepared transactions carry the id, so clusters cannot be confused.
CREATE TABLE shardwright.cluster (
    cluster_id text NOT NULL,
    upgrading boolean NOT NULL DEFAULT false -- the parents are stripped, for pg_upgrade
);
INSERT INTO shardwright.cluster VALUES (replace(gen_random_uuid()::text, '-', ''));

CREATE TABLE shardwright.node (
    node_id serial CONSTRAINT node_pkey PRIMARY KEY,
    server_name name NOT NULL UNIQUE,
    -- Stands in for "public" on a worker whose login may not create there.
    public_schema name NOT NULL DEFAULT 'public',
    -- Of the coordinator: a copy of the database has another, and must keep off this worker.
    database_id oid NOT NULL,
    -- The worker has it too, until another coordinator takes it over.
    claim bigint NOT NULL DEFAULT ('x' || right(gen_random_uuid()::text, 12))::bit(48)::bigint,
    state "char" NOT NULL DEFAULT 'a' CHECK (state IN ('a', 'd')) -- active, draining
);

-- Tables of one group have equal keys in shards of equal index, on the same worker.
CREATE TABLE shardwright.colocation (
    colocation_id serial PRIMARY KEY,
    shard_count int NOT NULL,
    key_type regtype,
    key_collation text,
    is_default boolean NOT NULL,
    restored_as text -- its name in the dump that it came from
);

-- How a table's rows are laid out.
CREATE TABLE shardwright.layout (
    layout_id serial PRIMARY KEY,
    relid regclass NOT NULL,
    kind "char" NOT NULL CHECK (kind IN ('d', 'r')), -- distributed, reference
    colocation_id int NOT NULL,
    key_attnum smallint NOT NULL, -- 0 without a key
    -- The one table on each worker that holds all of that worker's rows.
    remote_schema name NOT NULL,
    remote_name name NOT NULL,
    is_root boolean NOT NULL, -- partitioned by the user: its rows are those of its partitions
    CONSTRAINT layout_relid_key UNIQUE (relid)
);
CREATE INDEX ON shardwright.layout (colocation_id);
CREATE INDEX ON shardwright.layout (remote_schema, remote_name);

CREATE TABLE shardwright.shard (
    shard_id bigserial,
    layout_id int NOT NULL,
    shard_index int NOT NULL, -- the remainder of the key's hash
    node_id int NOT NULL, -- 0 for a reference table, which is on every worker
    remote_schema name NOT NULL,
    remote_name name NOT NULL,
    CONSTRAINT shard_pkey PRIMARY KEY (shard_id),
    CONSTRAINT shard_layout_key UNIQUE (layout_id, shard_index)
);

-- Tables whose rows have come home from the workers. A row's xmin tells which snapshots are older.
CREATE TABLE shardwright.refill (
    relid regclass CONSTRAINT refill_pkey PRIMARY KEY
);

-- Distributed schemas. Each has a group to itself, of tables without a key.
CREATE TABLE shardwright.tenant (
    schema_name name CONSTRAINT tenant_pkey PRIMARY KEY,
    colocation_id int NOT NULL CONSTRAINT tenant_colocation_key UNIQUE,
    node_id int NOT NULL -- where its first table goes; 0 if there was no worker
);

-- Hash partitions that are being imported server by server. The servers are untouched so far.
CREATE TABLE shardwright.partial_import (
    relid regclass CONSTRAINT partial_import_pkey PRIMARY KEY,
    missing text NOT NULL, -- as a phrase
    columns jsonb NOT NULL, -- as they were when the table was created here
    sources jsonb NOT NULL -- the quoted name of the parent, by node
);

-- Layouts whose tables were their servers' own.
CREATE TABLE shardwright.imported (
    layout_id int,
    node_id int,
    undo text NOT NULL, -- the script that gives the server back what the import took
    CONSTRAINT imported_pkey PRIMARY KEY (layout_id, node_id)
);

-- What every worker has beyond the built-in objects, as catalog/object_store.c spells it.
CREATE TABLE shardwright.worker_object (
    identity text COLLATE "C" CONSTRAINT worker_object_pkey PRIMARY KEY
);
