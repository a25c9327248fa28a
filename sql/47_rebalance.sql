-- Rebalancing. A mover commits its work apart from its caller, who must not have written before.

CREATE TYPE shardwright.shard_load AS (pool int, size bigint, movable boolean, node_id int);

CREATE TYPE shardwright.shard_move AS (
    colocation_id int, shard_index int, source_node int, target_node int, size bigint
);

-- The latest job.
CREATE TABLE shardwright.rebalance_job (
    job_id bigserial PRIMARY KEY,
    state text NOT NULL DEFAULT 'scheduled'
        CHECK (state IN ('scheduled', 'running', 'finished', 'cancelled', 'failed')),
    transfer_mode text NOT NULL,
    moves shardwright.shard_move[] NOT NULL,
    moves_left int, -- once it has ended; until then the placements tell
    created_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    started_at timestamptz,
    finished_at timestamptz,
    last_error text
);

CREATE FUNCTION shardwright.balance(loads shardwright.shard_load[], threshold real, leaving_node int) RETURNS int[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_balance_loads';

CREATE FUNCTION shardwright.make_moves(moves shardwright.shard_move[], transfer_mode text, command text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_make_moves';

CREATE FUNCTION shardwright.lock_rebalancer(wait boolean) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_take_rebalancer';

CREATE FUNCTION shardwright.launch_rebalancer() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_launch_rebalancer';

-- Planning

CREATE FUNCTION shardwright.check_rebalance_options(relation regclass, threshold real, max_moves int, strategy name)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF relation IS NOT NULL AND NOT EXISTS (SELECT FROM shardwright.layout WHERE relid = relation AND kind = 'd') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table %s is not distributed', relation);
    ELSIF threshold NOT BETWEEN 0 AND 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'threshold must be between 0 and 1';
    ELSIF max_moves < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_shard_moves must not be negative';
    ELSIF strategy NOT IN ('by_disk_size', 'by_shard_count') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no rebalance strategy "%s"', strategy),
            HINT = 'Use by_disk_size or by_shard_count.';
    END IF;
    -- One that is down would look empty.
    PERFORM shardwright.run_on_worker(node_id, 'SELECT 1', 5000) FROM shardwright.workers();
END $$;

-- A group with a shard for every worker is spread by itself, so that its queries use them all.
-- The other groups, distributed schemas among them, share one pool.
CREATE FUNCTION shardwright.plan_rebalance(
    relation regclass, threshold real, max_moves int, excluded bigint[], drain_only boolean, strategy name,
    leaving_node int DEFAULT 0
) RETURNS shardwright.shard_move[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM shardwright.check_rebalance_options(relation, threshold, max_moves, strategy);
    RETURN ARRAY(
        WITH together AS (
            SELECT colocation_id, shard_index, s.node_id, coalesce(sum(z.total_size), 0)::bigint AS size,
                   CASE WHEN g.shard_count >= (SELECT count(*) FROM shardwright.node
                                               WHERE state = 'a' AND node_id <> leaving_node)
                        THEN colocation_id ELSE 0 END AS pool,
                   (relation IS NULL OR bool_or(l.relid = relation))
                       AND bool_or(s.shard_id = ANY (excluded)) IS NOT TRUE
                       AND CASE WHEN leaving_node <> 0 THEN s.node_id = leaving_node
                                ELSE n.state = 'd' OR drain_only IS NOT TRUE END AS movable
            FROM shardwright.layout l
            JOIN shardwright.colocation g USING (colocation_id)
            JOIN shardwright.shard s USING (layout_id)
            JOIN shardwright.node n USING (node_id)
            LEFT JOIN shardwright.shard_sizes(NULL) z USING (shard_id, node_id)
            WHERE l.kind = 'd'
            GROUP BY colocation_id, g.shard_count, shard_index, s.node_id, n.state
        ), ranked AS (
            SELECT *, row_number() OVER (ORDER BY pool, size DESC, colocation_id, shard_index) AS rank FROM together
        )
        SELECT (colocation_id, shard_index, node_id, target, size)::shardwright.shard_move
        FROM ranked
        JOIN unnest((SELECT shardwright.balance(
                         array_agg((pool, CASE strategy WHEN 'by_shard_count' THEN 0 ELSE size END, movable,
                                    node_id)::shardwright.shard_load ORDER BY rank),
                         coalesce(threshold, 0.1), leaving_node)
                     FROM ranked)) WITH ORDINALITY chosen(target, rank) USING (rank)
        WHERE target <> node_id
        ORDER BY colocation_id, shard_index LIMIT max_moves);
END $$;

CREATE FUNCTION pg_catalog.get_rebalance_table_shards_plan(
    relation regclass DEFAULT NULL, threshold real DEFAULT NULL, max_shard_moves int DEFAULT NULL,
    excluded_shard_list bigint[] DEFAULT '{}', drain_only boolean DEFAULT false, rebalance_strategy name DEFAULT NULL
) RETURNS TABLE (
    table_name regclass, shardid bigint, shard_size bigint, sourcename text, sourceport int, targetname text,
    targetport int
) LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.relid, s.shard_id, z.total_size, source.host, source.port, target.host, target.port
    FROM unnest(shardwright.plan_rebalance(relation, threshold, max_shard_moves, excluded_shard_list, drain_only,
                                           rebalance_strategy)) m
    JOIN shardwright.layout l USING (colocation_id)
    JOIN shardwright.shard s USING (layout_id, shard_index)
    JOIN shardwright.workers() source ON source.node_id = m.source_node
    JOIN shardwright.workers() target ON target.node_id = m.target_node
    LEFT JOIN shardwright.shard_sizes(NULL) z ON z.shard_id = s.shard_id AND z.node_id = m.source_node
    ORDER BY colocation_id, shard_index, s.shard_id
$$;

-- Moving

-- Those whose shards still exist and are still on their source, and whose target still takes shards.
-- A stable function would hold off the switch of a concurrent distribution until the rebalance ends.
CREATE FUNCTION shardwright.moves_left(moves shardwright.shard_move[]) RETURNS shardwright.shard_move[]
    LANGUAGE sql STRICT
    RETURN ARRAY(
        SELECT m FROM unnest(moves) m
        WHERE EXISTS (SELECT FROM shardwright.layout l JOIN shardwright.shard s USING (layout_id)
                      WHERE (l.colocation_id, s.shard_index, s.node_id) = (m.colocation_id, m.shard_index, m.source_node))
          AND EXISTS (SELECT FROM shardwright.node WHERE node_id = m.target_node AND state = 'a')
        ORDER BY m.colocation_id, m.shard_index);

-- A batch shares its copy and its switch. Its bounds are those of the work that a stop or a crash undoes.
CREATE FUNCTION shardwright.first_batch(moves shardwright.shard_move[]) RETURNS shardwright.shard_move[]
    LANGUAGE sql IMMUTABLE STRICT
    RETURN moves[:(SELECT count(*)
                   FROM (SELECT sum(size) OVER (ORDER BY ordinality) - size AS earlier
                         FROM unnest(moves[:64]) WITH ORDINALITY) m
                   WHERE earlier < pg_size_bytes('4 GB'))];

CREATE FUNCTION shardwright.has_rebalance_job() RETURNS boolean
    LANGUAGE sql RETURN EXISTS (SELECT FROM shardwright.rebalance_job WHERE finished_at IS NULL);

CREATE FUNCTION shardwright.claim_rebalancer() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM shardwright.require_read_committed('rebalance');
    IF NOT shardwright.lock_rebalancer(wait => NOT shardwright.has_rebalance_job()) OR shardwright.has_rebalance_job() THEN
        RAISE object_in_use USING MESSAGE = 'a rebalance is running in the background',
            HINT = 'Call citus_rebalance_wait() or citus_rebalance_stop().';
    END IF;
END $$;

CREATE FUNCTION shardwright.make_all_moves(moves shardwright.shard_move[], transfer_mode text, command text)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch shardwright.shard_move[];
BEGIN
    LOOP
        batch := shardwright.first_batch(moves);
        PERFORM shardwright.make_moves(shardwright.moves_left(batch), coalesce(transfer_mode, 'auto'), command);
        moves := moves[cardinality(batch) + 1:];
        EXIT WHEN cardinality(moves) = 0;
    END LOOP;
END $$;

CREATE FUNCTION pg_catalog.rebalance_table_shards(
    relation regclass DEFAULT NULL, threshold real DEFAULT NULL, max_shard_moves int DEFAULT NULL,
    excluded_shard_list bigint[] DEFAULT '{}', shard_transfer_mode text DEFAULT 'auto',
    drain_only boolean DEFAULT false, rebalance_strategy name DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM shardwright.claim_rebalancer();
    PERFORM shardwright.make_all_moves(
        shardwright.plan_rebalance(relation, threshold, max_shard_moves, excluded_shard_list, drain_only,
                                   rebalance_strategy),
        shard_transfer_mode, 'rebalance_table_shards');
END $$;

-- Tables that are created meanwhile can still get shards there, hence the loop.
CREATE FUNCTION pg_catalog.citus_drain_node(
    nodename text, nodeport int, shard_transfer_mode text DEFAULT 'auto', rebalance_strategy name DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM shardwright.claim_rebalancer();
    IF nodename IS NULL OR nodeport IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'a worker needs a name and a port';
    END IF;
    LOOP
        PERFORM shardwright.make_all_moves(
            shardwright.plan_rebalance(NULL, NULL, NULL, '{}', true, rebalance_strategy,
                                       shardwright.node_at(nodename, nodeport)),
            shard_transfer_mode, 'citus_drain_node');
        EXIT WHEN shardwright.close_if_empty(shardwright.node_at(nodename, nodeport));
    END LOOP;
END $$;

CREATE FUNCTION shardwright.require_read_committed(action text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot %s at this isolation level', action),
            HINT = 'Use READ COMMITTED.';
    END IF;
END $$;

-- In the background

CREATE FUNCTION pg_catalog.citus_rebalance_start(
    rebalance_strategy name DEFAULT NULL, drain_only boolean DEFAULT false, shard_transfer_mode text DEFAULT 'auto'
) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET shardwright.allow_catalog_changes = on AS $$
DECLARE
    plan shardwright.shard_move[];
    id bigint;
BEGIN
    PERFORM shardwright.claim_rebalancer();
    PERFORM shardwright.make_moves('{}', shard_transfer_mode, 'checks the mode');
    plan := shardwright.plan_rebalance(NULL, NULL, NULL, '{}', drain_only, rebalance_strategy);
    IF cardinality(plan) = 0 THEN
        RAISE NOTICE 'no shard needs to move';
        RETURN NULL;
    END IF;
    DELETE FROM shardwright.rebalance_job;
    INSERT INTO shardwright.rebalance_job (transfer_mode, moves) VALUES (coalesce(shard_transfer_mode, 'auto'), plan)
    RETURNING job_id INTO id;
    PERFORM shardwright.launch_rebalancer();
    RETURN id;
END $$;

CREATE FUNCTION shardwright.end_rebalance(final_state text) RETURNS boolean
    LANGUAGE sql SET shardwright.allow_catalog_changes = on
BEGIN ATOMIC
    UPDATE shardwright.rebalance_job
    SET state = final_state, finished_at = clock_timestamp(), moves_left = cardinality(shardwright.moves_left(moves))
    WHERE finished_at IS NULL RETURNING true;
END;

-- One transaction of the background worker. Returns whether another should follow.
CREATE FUNCTION shardwright.continue_rebalance() RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET shardwright.allow_catalog_changes = on AS $$
DECLARE
    job shardwright.rebalance_job;
    batch shardwright.shard_move[];
BEGIN
    SELECT * INTO job FROM shardwright.rebalance_job WHERE finished_at IS NULL;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    batch := shardwright.first_batch(shardwright.moves_left(job.moves));
    IF job.state = 'scheduled' THEN
        UPDATE shardwright.rebalance_job SET state = 'running', started_at = now() WHERE finished_at IS NULL;
    ELSIF cardinality(batch) = 0 THEN
        PERFORM shardwright.end_rebalance('finished');
    ELSE
        PERFORM shardwright.make_moves(batch, job.transfer_mode, 'citus_rebalance_start');
    END IF;
    RETURN true;
END $$;

-- Lost connections, deadlocks, busy locks and nodes that shut down pass, so the job tries again.
CREATE FUNCTION shardwright.fail_rebalance(code text, message text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET shardwright.allow_catalog_changes = on AS $$
BEGIN
    UPDATE shardwright.rebalance_job SET last_error = message WHERE finished_at IS NULL;
    IF code !~ '^(08|40|57P0|55P03|55006|53300|53400)' THEN
        PERFORM shardwright.end_rebalance('failed');
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_rebalance_status()
    RETURNS TABLE (
        job_id bigint, state text, job_type name, description text, started_at timestamptz, finished_at timestamptz,
        details jsonb
    ) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT job_id, state, 'rebalance'::name, 'Rebalance all co-location groups', started_at, finished_at,
           jsonb_strip_nulls(jsonb_build_object(
               'task_state_counts', jsonb_build_object('done', cardinality(moves) - undone, 'left', undone),
               'last_error', last_error))
    FROM shardwright.rebalance_job, coalesce(moves_left, cardinality(shardwright.moves_left(moves))) undone;
END;

CREATE FUNCTION pg_catalog.citus_rebalance_wait() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job shardwright.rebalance_job;
BEGIN
    PERFORM shardwright.require_read_committed('wait for a rebalance');
    IF EXISTS (SELECT FROM shardwright.rebalance_job WHERE created_by = pg_current_xact_id_if_assigned()) THEN
        RAISE active_sql_transaction USING MESSAGE = 'cannot wait for a rebalance in the transaction that started it',
            HINT = 'Commit first.';
    END IF;
    LOOP
        SELECT * INTO job FROM shardwright.rebalance_job;
        EXIT WHEN NOT FOUND OR job.finished_at IS NOT NULL;
        PERFORM pg_sleep(0.05);
    END LOOP;
    IF job.state = 'failed' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the rebalance failed', DETAIL = job.last_error;
    END IF;
END $$;

-- The lock keeps a new worker from reading the job until this commits.
CREATE FUNCTION pg_catalog.citus_rebalance_stop() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF shardwright.end_rebalance('cancelled') IS NULL THEN
        RAISE NOTICE 'no rebalance runs in the background';
        RETURN;
    END IF;
    WHILE NOT shardwright.lock_rebalancer(wait => false) LOOP
        PERFORM pg_stat_clear_snapshot();
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE backend_type = 'shardwright rebalance' AND datname = current_database();
        PERFORM pg_sleep(0.02);
    END LOOP;
END $$;

REVOKE ALL ON FUNCTION shardwright.balance, shardwright.make_moves, shardwright.launch_rebalancer,
    pg_catalog.get_rebalance_table_shards_plan, pg_catalog.citus_rebalance_wait FROM PUBLIC;
