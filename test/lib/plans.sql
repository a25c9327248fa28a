CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    line text;
    plan text := '';
BEGIN
    FOR line IN EXECUTE 'EXPLAIN ' || query LOOP
        plan := plan || line || E'\n';
    END LOOP;
    RETURN plan;
END
$$;

CREATE FUNCTION property_of(plan text, label text) RETURNS text[]
    RETURN ARRAY(SELECT found[1] FROM regexp_matches(plan, label || ': ([^\n]*)', 'g') AS found);

CREATE PROCEDURE explains(query text, pattern text) LANGUAGE plpgsql AS $$
DECLARE
    plan text := plan_of(query);
BEGIN
    ASSERT plan ~ pattern, plan;
END
$$;

-- The counts are those of each remote node. The pattern is for the SQL of the first.
CREATE PROCEDURE sends(query text, tasks text[], shards text[], pattern text) LANGUAGE plpgsql AS $$
DECLARE
    plan text := plan_of('(VERBOSE, COSTS OFF) ' || query);
BEGIN
    ASSERT property_of(plan, 'Task Count') = tasks AND property_of(plan, 'Shard Count') = shards
        AND (property_of(plan, 'Remote SQL'))[1] ~ pattern, plan;
END
$$;
