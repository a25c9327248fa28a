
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

-- For tests: makes every process on this server 'wait' or 'error' at a point, or turns that 'off'.
CREATE FUNCTION shardwright.set_point(point text, action text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_point_set';
REVOKE ALL ON FUNCTION shardwright.set_point FROM PUBLIC;

-- How many processes have reached the point since it was set.
CREATE FUNCTION shardwright.point_arrivals(point text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_point_arrivals';
REVOKE ALL ON FUNCTION shardwright.point_arrivals FROM PUBLIC;
