
-- A row for each committed transaction that workers may still hold prepared.
CREATE TABLE shardwright.decision (
    run bigint NOT NULL, -- tells apart the uses of a transaction id before and after a crash
    transaction_id bigint NOT NULL,
    nodes bigint NOT NULL -- a bit for each worker that took part; workers may share a bit
) USING heap;

-- How often this session has waited for workers. What it sends to several at once counts once.
CREATE FUNCTION shardwright.round_trips() RETURNS bigint
    LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'sw_round_trips';

-- Workers have a function of this name, which tells the coordinator that a statement has its
-- snapshot. This one exists so that calls to it can be deparsed.
CREATE FUNCTION shardwright.snapshot_taken() RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT true';
