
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

-- The value's output, but with the xml in it as it is stored. Workers get a copy.
CREATE FUNCTION shardwright.exact_text(value anyelement) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base pg_type := (SELECT t FROM pg_type t WHERE oid = pg_typeof(coalesce(value, NULL)));
    parts text[];
    frame text;
    for_null text;
BEGIN
    IF base.oid = 'xml'::regtype THEN
        RETURN value::text;
    ELSIF base.typtype = 'c' THEN
        SELECT string_agg(format('shardwright.exact_text(($1).%I)', attname), ', ' ORDER BY attnum) INTO frame
        FROM pg_attribute WHERE attrelid = base.typrelid AND attnum > 0 AND NOT attisdropped;
        EXECUTE format('SELECT ARRAY[%s]::text[]', frame) INTO parts USING value;
        frame := '(' || rtrim(repeat('%s,', cardinality(parts)), ',') || ')';
    ELSIF base.typinput = 'array_in'::regproc THEN
        parts := ARRAY(SELECT shardwright.exact_text(unnest(value)));
        frame := (SELECT array_fill('%s'::text, array_agg(array_length(value, d)), array_agg(array_lower(value, d)))
                  FROM generate_series(1, array_ndims(value)) d HAVING count(*) > 0);
        frame := replace(frame, ',', base.typdelim::text);
        for_null := 'NULL';
    END IF;
    IF frame IS NULL THEN
        RETURN format('%s', value);
    END IF;
    RETURN format(frame, VARIADIC ARRAY(
        SELECT coalesce('"' || regexp_replace(part COLLATE "C", '["\\]', '\\\&', 'g') || '"', for_null) FROM unnest(parts) part));
END $$;

-- For tests: makes every process on this server 'wait' or 'error' at a point, or turns that 'off'.
CREATE FUNCTION shardwright.set_point(point text, action text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_point_set';
REVOKE ALL ON FUNCTION shardwright.set_point FROM PUBLIC;

-- How many processes have reached the point since it was set.
CREATE FUNCTION shardwright.point_arrivals(point text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_point_arrivals';
REVOKE ALL ON FUNCTION shardwright.point_arrivals FROM PUBLIC;
