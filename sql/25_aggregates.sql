
-- What the coordinator needs to combine the workers' parts of a variance.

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
