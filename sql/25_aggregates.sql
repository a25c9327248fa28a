
-- What the coordinator needs to combine the workers' parts of an aggregate.

CREATE FUNCTION shardwright.add_array(internal, anyarray) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'sw_concatenate_add_array';

CREATE FUNCTION shardwright.finish_array(internal, anyarray) RETURNS anyarray
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'sw_concatenate_finish_array';

CREATE AGGREGATE shardwright.concatenate(anyarray) (
    SFUNC = shardwright.add_array, STYPE = internal,
    FINALFUNC = shardwright.finish_array, FINALFUNC_EXTRA, PARALLEL = SAFE
);

CREATE FUNCTION shardwright.add_json(internal, part text, breaks_lines boolean) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'sw_concatenate_add_json';

CREATE FUNCTION shardwright.finish_json(internal) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'sw_concatenate_finish_json';

CREATE AGGREGATE shardwright.concatenate_json(part text, breaks_lines boolean) (
    SFUNC = shardwright.add_json, STYPE = internal, FINALFUNC = shardwright.finish_json,
    PARALLEL = SAFE
);

CREATE FUNCTION shardwright.moments(count bigint, sum float8, deviations float8) RETURNS float8[]
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN ARRAY[count, sum, deviations];

CREATE AGGREGATE shardwright.merge_moments(float8[]) (
    SFUNC = pg_catalog.float8_combine, STYPE = float8[], INITCOND = '{0,0,0}', PARALLEL = SAFE
);

-- A deviation has the variance's scale. Its root is taken with digits to spare, then rounded.
CREATE FUNCTION shardwright.variance_from_sums(
    count numeric, sum numeric, squares numeric, of_sample boolean, root boolean) RETURNS numeric
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spread numeric := count * squares - sum * sum;
    variance numeric;
BEGIN
    IF count <= of_sample::int THEN
        RETURN NULL;
    ELSIF spread = 'NaN' OR spread <= 0 THEN
        RETURN greatest(0, nullif(spread, 0));
    END IF;
    variance := spread / (count * (count - of_sample::int));
    RETURN CASE WHEN root THEN round(sqrt(round(variance, scale(variance) + 30)), scale(variance))
        ELSE variance END;
END $$;
