
-- Advice on how to shard a database. It only reads, and has the caller's rights.
--
-- Columns that hold the same thing in different tables are a family. Tables that are distributed by
-- one family can be co-located, so the plan takes families in the order of the bytes that they cover.

CREATE SCHEMA shardwright_advice;
GRANT USAGE ON SCHEMA shardwright_advice TO PUBLIC;

CREATE TYPE shardwright_advice.verdict AS (
    relid regclass,
    size bigint,
    action text, -- distribute or replicate; null for a table that is left local
    is_done boolean, -- it is sharded already
    key name,
    family int,
    reason text,
    no_shards text, -- why it cannot be distributed
    no_replicas text
);

CREATE TYPE shardwright_advice.candidate AS (
    relid regclass,
    key name,
    family int,
    distinct_values float8, -- null without statistics
    is_even boolean, -- enough values, and none too common
    is_allowed boolean,
    is_in_keys boolean, -- of all the table's unique indexes
    is_unique boolean
);

CREATE FUNCTION shardwright_advice.obstacle(relid regclass, as_reference boolean) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_advise_obstacle';

-- The table and the user's partitions of it.
CREATE FUNCTION shardwright_advice.members(top regclass) RETURNS SETOF regclass
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT top UNION SELECT relid FROM pg_partition_tree(top) WHERE NOT shardwright.is_internal(relid);
END;

CREATE FUNCTION shardwright_advice.why_no_shards(top regclass) RETURNS text
    LANGUAGE sql
    RETURN (SELECT cause FROM shardwright_advice.members(top) m JOIN pg_class c ON c.oid = m, LATERAL (
        SELECT CASE WHEN relkind = 'f' THEN 'it has a foreign partition'
                    WHEN NOT pg_has_role(relowner, 'USAGE') THEN 'it has a partition that you do not own'
                    ELSE shardwright_advice.obstacle(m, false) END
        UNION ALL
        SELECT format('workers may not run %s, which an index needs', p.oid::regprocedure)
        FROM pg_index JOIN pg_depend ON (classid, objid, refclassid) = (c.tableoid, indexrelid, 'pg_proc'::regclass)
        JOIN pg_proc p ON p.oid = refobjid JOIN pg_roles r ON r.oid = proowner
        WHERE indrelid = m AND NOT rolsuper AND NOT shardwright.is_vouched(p.oid)
        UNION ALL
        SELECT format('foreign key %I has PERIOD', conname) FROM pg_constraint k
        WHERE m::oid IN (conrelid, confrelid) AND contype = 'f' AND to_jsonb(k) -> 'conperiod' = 'true') o (cause)
        WHERE cause IS NOT NULL LIMIT 1);

-- Each write to a reference table goes to every worker, and its writers take turns.
CREATE FUNCTION shardwright_advice.why_no_replicas(relid regclass) RETURNS text
    LANGUAGE sql
    RETURN coalesce(shardwright_advice.obstacle(relid, true), (
        SELECT 'it is written too often' FROM pg_class WHERE oid = relid
        AND pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid) > greatest(1000, 10 * reltuples)));

CREATE FUNCTION shardwright_advice.survey(schemas regnamespace[]) RETURNS SETOF shardwright_advice.verdict
    LANGUAGE sql
BEGIN ATOMIC
    SELECT oid::regclass,
           CASE WHEN t IS NULL THEN (SELECT sum(pg_table_size(m)) FROM shardwright_advice.members(oid) m)::bigint ELSE 0 END,
           CASE WHEN t.kind = 'reference' THEN 'replicate' WHEN t.kind IS NOT NULL THEN 'distribute' END,
           t.kind IS NOT NULL, t.key, NULL::int, NULL,
           CASE WHEN t IS NULL THEN shardwright_advice.why_no_shards(oid) END,
           CASE WHEN t IS NULL THEN shardwright_advice.why_no_replicas(oid) END
    FROM (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
          WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND pg_has_role(relowner, 'USAGE')
          AND nspname !~ '^(pg_|information_schema$|shardwright($|_))' AND (schemas IS NULL OR n.oid = ANY (schemas::oid[]))
          AND has_schema_privilege(n.oid, 'USAGE')
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')) OFFSET 0) c
    LEFT JOIN (SELECT table_name, citus_table_type, nullif(distribution_column, '<none>')::name FROM citus_tables) t (relid, kind, key)
    ON t.relid = oid ORDER BY oid;
END;

-- The columns that could be keys, numbered. "word" is the name less a prefix such as the l_ of l_orderkey.
CREATE FUNCTION shardwright_advice.key_columns(relids regclass[])
    RETURNS TABLE (n int, relid regclass, number smallint, key name, type text, word text, is_linked boolean)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT row_number() OVER (ORDER BY attrelid, attnum), attrelid, attnum, attname, atttypid || ' ' || attcollation,
           regexp_replace(lower(attname), '^[a-z]{1,2}_(?=...)', ''),
           (attrelid, attnum) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype = 'f')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE attrelid = ANY (relids::oid[]) AND attnum > 0 AND attgenerated = '' AND collisdeterministic IS NOT FALSE
    AND coalesce(nullif(typbasetype, 0), t.oid) = ANY ('{int2, int4, int8, numeric, uuid, text, varchar, bpchar}'::regtype[]);
END;

-- Pairs of one family: by a foreign key, or for a column without one, by a name such as tenant_id.
CREATE FUNCTION shardwright_advice.links(relids regclass[]) RETURNS TABLE (one int, other int)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH col AS MATERIALIZED (SELECT * FROM shardwright_advice.key_columns(relids))
    SELECT a.n, b.n FROM pg_constraint, unnest(conkey, confkey) k (child, parent), col a, col b
    WHERE contype = 'f' AND (a.relid::oid, a.number) = (conrelid, child) AND (b.relid::oid, b.number) = (confrelid, parent)
    AND a.type = b.type
    UNION ALL
    SELECT n, first FROM (SELECT *, first_value(n) OVER (PARTITION BY word, type ORDER BY is_linked DESC, n) AS first
                          FROM col WHERE word ~ '.(id|key)$' AND word !~ '^(uuid|guid|parent_?id)$') named
    WHERE NOT is_linked
    UNION ALL
    SELECT a.n, b.n
    FROM col a, substring(a.word FROM '^(.+?)_?id$') stem,
         unnest(ARRAY[stem, stem || 's', stem || 'es', regexp_replace(stem, 'y$', 'ies')]) owner, col b, pg_class c
    WHERE NOT a.is_linked AND b.word = 'id' AND a.type = b.type AND c.oid = b.relid AND lower(relname) = owner;
END;

-- By the number of each column, the lowest number in its family.
CREATE FUNCTION shardwright_advice.families(relids regclass[]) RETURNS int[]
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    head int[] := ARRAY(SELECT n FROM shardwright_advice.key_columns(relids) ORDER BY n);
    a int;
    b int;
BEGIN
    FOR a, b IN SELECT * FROM shardwright_advice.links(relids) LOOP
        WHILE head[a] <> a OR head[b] <> b LOOP
            a := head[a];
            b := head[b];
        END LOOP;
        head[greatest(a, b)] := least(a, b);
    END LOOP;
    FOR n IN 1 .. cardinality(head) LOOP
        head[n] := head[head[n]];
    END LOOP;
    RETURN head;
END $$;

-- The unique indexes and exclusion constraints that do not compare the column for equality.
CREATE FUNCTION shardwright_advice.keys_without(top regclass, key name) RETURNS SETOF pg_index
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT i.* FROM shardwright_advice.members(top) m JOIN pg_index i ON indrelid = m
    JOIN pg_class c ON c.oid = indexrelid JOIN pg_attribute ON (attrelid, attname) = (indrelid, key)
    WHERE NOT relispartition AND CASE
        WHEN indisexclusion THEN NOT EXISTS (
            SELECT FROM pg_constraint, unnest(conkey, conexclop) e (number, operator) JOIN pg_operator o ON o.oid = operator
            WHERE (conrelid, conindid, number, oprname) = (indrelid, indexrelid, attnum, '='))
        ELSE indisunique AND attnum <> ALL (indkey[0:indnkeyatts - 1]) END;
END;

-- Without statistics, only a column that is indexed or refers to another table is trusted.
CREATE FUNCTION shardwright_advice.candidates(relids regclass[]) RETURNS SETOF shardwright_advice.candidate
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relid, key, family, distinct_values,
           coalesce(distinct_values >= 16 AND greatest(null_frac, most_common_freqs[1]) <= 1 / 3.0,
                    is_linked OR EXISTS (SELECT FROM pg_index WHERE indrelid = relid AND indkey[0] = number) OR word ~ 'id$'),
           NOT lacking.excludes AND (lacking.count = 0 OR relpersistence = 'p'), lacking.count = 0,
           EXISTS (SELECT FROM pg_index WHERE indrelid = relid AND indisunique AND indnkeyatts = 1 AND indkey[0] = number)
    FROM shardwright_advice.key_columns(relids)
    JOIN unnest(shardwright_advice.families(relids)) WITH ORDINALITY f (family, n) USING (n)
    JOIN pg_class c ON c.oid = relid JOIN pg_namespace s ON s.oid = relnamespace
    LEFT JOIN LATERAL (SELECT null_frac, most_common_freqs,
                              CASE WHEN n_distinct < 0 THEN -n_distinct * reltuples ELSE n_distinct END AS distinct_values
                       FROM pg_stats WHERE (schemaname, tablename, attname) = (nspname, relname, key) LIMIT 1) statistics ON true,
    LATERAL (SELECT count(*), bool_or(indisexclusion) IS TRUE AS excludes FROM shardwright_advice.keys_without(relid, key)) lacking;
END;

-- Which tables are joined to which: by a foreign key, or to the table that a family is unique in.
CREATE FUNCTION shardwright_advice.lookups(columns shardwright_advice.candidate[]) RETURNS TABLE (child regclass, parent regclass)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(pg_partition_root(conrelid), conrelid), coalesce(pg_partition_root(confrelid), confrelid)
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
    UNION
    SELECT a.relid, b.relid FROM unnest(columns) a JOIN unnest(columns) b USING (family) WHERE b.is_unique AND NOT a.is_unique;
END;

-- Replicates what sharded tables look things up in, if it is small, or small beside them.
CREATE FUNCTION shardwright_advice.choose_replicas(tables shardwright_advice.verdict[], columns shardwright_advice.candidate[])
    RETURNS shardwright_advice.verdict[]
    LANGUAGE sql STABLE
    RETURN ARRAY(
        WITH RECURSIVE lookup AS MATERIALIZED (
            SELECT child, parent, c.action
            FROM shardwright_advice.lookups(columns) JOIN unnest(tables) c ON c.relid = child JOIN unnest(tables) p ON p.relid = parent
            WHERE p.action IS NULL AND p.no_replicas IS NULL AND p.size <= greatest(10 * 2 ^ 20, least(256 * 2 ^ 20, c.size / 10))),
        wanted (parent, child) AS (
            SELECT parent, child FROM lookup WHERE action IS NOT NULL
            UNION SELECT l.parent, l.child FROM wanted w JOIN lookup l ON l.child = w.parent)
        SELECT CASE WHEN w.child IS NULL THEN t ELSE ROW(relid, size, 'replicate', false, NULL, NULL,
                    format('%s refers to it', w.child), no_shards, no_replicas)::shardwright_advice.verdict END
        FROM unnest(tables) t
        LEFT JOIN (SELECT parent, min(child::oid)::regclass FROM wanted WHERE child <> parent GROUP BY 1) w (parent, child) ON parent = relid);

-- A unique index without the key slows writes, and each further table of a family is a join that
-- workers can do. Null when no large table is left that has a fit column.
CREATE FUNCTION shardwright_advice.best_family(tables shardwright_advice.verdict[], columns shardwright_advice.candidate[],
                                               min_size bigint) RETURNS int
    LANGUAGE sql STABLE
    RETURN (SELECT family FROM (
                SELECT family, max(distinct_values) AS distinct_values, bool_or(is_unique) AS is_unique,
                       max((size + 8192) * CASE WHEN is_in_keys THEN 1 ELSE 0.75 END) FILTER (
                           WHERE action IS NULL AND no_shards IS NULL AND size >= min_size AND is_even AND is_allowed) AS worth
                FROM unnest(columns) JOIN (SELECT relid, size, action, no_shards FROM unnest(tables)) t USING (relid)
                GROUP BY family, relid) member
            GROUP BY family HAVING count(worth) > 0
            ORDER BY sum(worth) * (1 + 0.15 * least(count(*) - 1, 4)) DESC, bool_or(is_unique) DESC,
                     max(distinct_values) DESC NULLS LAST, family LIMIT 1);

-- Small tables go with the large ones of their family, since they are joined on it.
CREATE FUNCTION shardwright_advice.choose_members(tables shardwright_advice.verdict[], columns shardwright_advice.candidate[],
                                                  chosen int, min_size bigint) RETURNS shardwright_advice.verdict[]
    LANGUAGE sql STABLE
    RETURN ARRAY(
        SELECT CASE WHEN c.key IS NULL OR action IS NOT NULL OR no_shards IS NOT NULL OR size >= min_size AND size > 65536 AND NOT is_even
                    THEN t ELSE ROW(relid, size, 'distribute', false, c.key, chosen,
                                    quote_ident(c.key) || coalesce(' has about ' || round(distinct_values::numeric) || ' values', ' has no statistics'),
                                    no_shards, no_replicas)::shardwright_advice.verdict END
        FROM unnest(tables) t LEFT JOIN (SELECT DISTINCT ON (relid) * FROM unnest(columns) WHERE family = chosen AND is_allowed
                                         ORDER BY relid, is_even DESC, is_in_keys DESC, key) c USING (relid));

CREATE FUNCTION shardwright_advice.decide(tables shardwright_advice.verdict[], min_size bigint) RETURNS shardwright_advice.verdict[]
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    columns shardwright_advice.candidate[] := ARRAY(SELECT shardwright_advice.candidates(ARRAY(SELECT relid FROM unnest(tables))));
    chosen int;
BEGIN
    tables := ARRAY(SELECT ROW(relid, size, action, is_done, key, c.family, reason, no_shards, no_replicas)::shardwright_advice.verdict
                    FROM unnest(tables) t LEFT JOIN unnest(columns) c USING (relid, key));
    FOR chosen IN SELECT DISTINCT family FROM unnest(tables) WHERE family IS NOT NULL LOOP
        tables := shardwright_advice.choose_members(tables, columns, chosen, min_size);
    END LOOP;
    LOOP
        tables := shardwright_advice.choose_replicas(tables, columns);
        chosen := shardwright_advice.best_family(tables, columns, min_size);
        EXIT WHEN chosen IS NULL;
        tables := shardwright_advice.choose_members(tables, columns, chosen, min_size);
    END LOOP;
    RETURN tables;
END $$;

-- A name can hold a line end, which would end the comment.
CREATE FUNCTION shardwright_advice.comment(words text) RETURNS text
    LANGUAGE sql IMMUTABLE RETURN '-- ' || translate(words, E'\n\r', '  ');

CREATE FUNCTION shardwright_advice.print_tables(tables shardwright_advice.verdict[], min_size bigint) RETURNS SETOF text
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT line FROM (
        SELECT *, first_value(relid) OVER f AS leader, max(size) OVER (PARTITION BY family) AS largest
        FROM unnest(tables) WINDOW f AS (PARTITION BY family ORDER BY is_done DESC, size DESC, relid)) t,
    unnest(ARRAY[
        shardwright_advice.comment(format('%s %s (%s): %s.', initcap(coalesce(action, 'leave')), relid, pg_size_pretty(size), coalesce(
            reason, CASE WHEN size < min_size THEN concat('it is small', ', and cannot be replicated: ' || no_replicas) END,
            no_shards, 'no column would spread its rows evenly'))),
        CASE action
            WHEN 'replicate' THEN format('SELECT create_reference_table(%L);', relid)
            WHEN 'distribute' THEN format('SELECT create_distributed_table(%L, %L, colocate_with => %L);', relid, key,
                                          CASE leader WHEN relid THEN 'none' ELSE leader::text END) END]) WITH ORDINALITY l (line, n)
    WHERE NOT is_done AND line IS NOT NULL
    ORDER BY action DESC NULLS LAST, largest DESC, family, size DESC, relid, n;
END;

-- One worker can check a foreign key to a replica, or one that joins the keys of co-located tables.
CREATE FUNCTION shardwright_advice.print_checks(tables shardwright_advice.verdict[]) RETURNS SETOF text
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT shardwright_advice.comment('Cross-node check: ' || line) FROM (
        SELECT format('unique index %s of %s lacks %I.', indexrelid::regclass, relid, key)
        FROM unnest(tables), shardwright_advice.keys_without(relid, key) WHERE action = 'distribute' AND NOT is_done
        UNION ALL
        SELECT format('foreign key %I from %s to %s %s.', conname, c.relid, confrelid::regclass,
                      CASE WHEN c.family = p.family THEN 'lacks ' || quote_ident(c.key) ELSE 'joins tables that lie apart' END)
        FROM pg_constraint JOIN unnest(tables) c ON c.relid = coalesce(pg_partition_root(conrelid), conrelid)
        LEFT JOIN unnest(tables) p ON p.relid = coalesce(pg_partition_root(confrelid), confrelid)
        WHERE contype = 'f' AND conparentid = 0 AND (c.action = 'distribute' AND p.action IS DISTINCT FROM 'replicate' OR p.action = 'distribute')
        AND (c.action IS NOT NULL AND NOT c.is_done OR p.action IS NOT NULL AND NOT p.is_done) AND NOT EXISTS (
            SELECT FROM unnest(conkey, confkey) k (child, parent), pg_attribute a, pg_attribute b WHERE c.family = p.family
            AND (a.attrelid, a.attnum, a.attname) = (conrelid, child, c.key) AND (b.attrelid, b.attnum, b.attname) = (confrelid, parent, p.key))
    ) checks (line) ORDER BY line COLLATE "C";
END;

CREATE FUNCTION shardwright.advise(schemas regnamespace[] DEFAULT NULL, min_size bigint DEFAULT NULL) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables shardwright_advice.verdict[] := ARRAY(SELECT shardwright_advice.survey(schemas));
BEGIN
    IF min_size < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'min_size cannot be negative';
    END IF;
    min_size := coalesce(min_size, (SELECT greatest(2 ^ 17, least(10 * 2 ^ 20, coalesce(max(size), 0) / 10)) FROM unnest(tables)));
    RETURN QUERY SELECT shardwright_advice.comment(format('%s has no statistics. Run ANALYZE, and ask again.', relid))
                 FROM unnest(tables) t JOIN pg_class c ON c.oid = relid WHERE size >= greatest(min_size, 2 ^ 17) AND reltuples < 0;
    tables := shardwright_advice.decide(tables, min_size);
    IF NOT EXISTS (SELECT FROM unnest(tables) WHERE action IS NOT NULL AND NOT is_done) THEN
        RETURN NEXT shardwright_advice.comment(format(
            'Nothing is worth sharding. Tables under %s count as small; min_size => 0 plans by structure alone.', pg_size_pretty(min_size)));
    END IF;
    RETURN QUERY SELECT shardwright_advice.print_tables(tables, min_size);
    RETURN QUERY SELECT shardwright_advice.print_checks(tables);
END $$;
