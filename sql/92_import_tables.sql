
-- IMPORT FOREIGN SCHEMA: creating the tables on the coordinator, still local and empty.

CREATE FUNCTION shardwright_import.announce(relid regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_announce';

CREATE FUNCTION shardwright_import.strip(relid regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_import_strip';

-- A manifest has all that workers are not given: defaults, sequences, and many keys and checks.
CREATE FUNCTION shardwright_import.parts(t shardwright_import.found, kind text) RETURNS SETOF jsonb
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_array_elements(coalesce(t.manifest, t.facts) -> kind);
END;

CREATE FUNCTION shardwright_import.columns(t shardwright_import.found) RETURNS SETOF jsonb
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(held, '{}') || c || jsonb_build_object('not_null_name', k -> 'name')
    FROM shardwright_import.parts(t, 'columns') WITH ORDINALITY p (c, n)
    LEFT JOIN jsonb_array_elements(t.facts -> 'columns') held ON held -> 'name' = c -> 'name'
    LEFT JOIN shardwright_import.parts(t, 'not_nulls') k ON k ->> 'definition' = 'NOT NULL ' || quote_ident(c ->> 'name') ORDER BY n;
END;

-- Another table's default can draw from its sequence, which comes and goes with the identity.
CREATE FUNCTION shardwright_import.has_identity(t shardwright_import.found) RETURNS boolean
    LANGUAGE sql STABLE RETURN coalesce(t.manifest, t.facts) @? '$.columns[*].identity';

CREATE FUNCTION shardwright_import.local_schema(t shardwright_import.found) RETURNS text
    LANGUAGE sql STABLE RETURN (parse_ident(t.label))[1];

-- Tables that share a sequence on a server share it here, whichever import brings each.
CREATE TABLE shardwright_import.sequence (
    node_id int,
    remote text, -- its quoted name there
    relid regclass NOT NULL,
    PRIMARY KEY (node_id, remote)
) USING heap;

CREATE FUNCTION shardwright_import.remote_sequence(s jsonb) RETURNS text
    LANGUAGE sql STABLE RETURN format('%I.%I', s ->> 'schema', s ->> 'name');

-- A new sequence goes with its table, unless it was in another schema than that.
CREATE FUNCTION shardwright_import.sequence_name(t shardwright_import.found, s jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(
        (SELECT relid::text FROM shardwright_import.sequence q JOIN shardwright_import.found f USING (node_id)
         WHERE q.remote = shardwright_import.remote_sequence(s) AND label = t.label AND t.manifest IS NULL ORDER BY node_id LIMIT 1),
        (SELECT shardwright_import.remote_sequence(s) FROM shardwright_import.found
         WHERE (node_id, id) = (t.node_id, t.top) AND s -> 'schema' <> coalesce(t.manifest, facts) -> 'schema'
         AND s -> 'schema' <> coalesce(t.manifest, t.facts) -> 'schema'),
        format('%I.%I', shardwright_import.local_schema(t), s ->> 'name'));

-- As PostgreSQL prints it in an expression.
CREATE FUNCTION shardwright_import.sequence_literal(name text) RETURNS text
    LANGUAGE sql STABLE RETURN '''' || replace(name, '''', '''''') || '''::regclass';

CREATE FUNCTION shardwright_import.sequence_options(s jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', (s -> 'increment')::bigint,
                  (s -> 'min')::bigint, (s -> 'max')::bigint, (s -> 'start')::bigint, (s -> 'cache')::bigint,
                  CASE WHEN NOT (s -> 'cycle')::boolean THEN 'NO ' END);

CREATE FUNCTION shardwright_import.identity_clause(c jsonb, s jsonb, sequence text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', c ->> 'name',
                  CASE c ->> 'identity' WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, sequence, shardwright_import.sequence_options(s));

CREATE FUNCTION shardwright_import.vet_table(relid regclass) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardwright_import.vet(adbin) FROM pg_attrdef WHERE adrelid = relid;
    PERFORM shardwright_import.vet(conbin) FROM pg_constraint WHERE conrelid = relid;
    PERFORM shardwright_import.vet(indexprs), shardwright_import.vet(indpred) FROM pg_index WHERE indrelid = relid;
    PERFORM shardwright_import.vet(partexprs) FROM pg_partitioned_table WHERE partrelid = relid;
END $$;

-- A lost coordinator's table can do without a part whose function was lost with it.
CREATE FUNCTION shardwright_import.define_part(t shardwright_import.found, part text, statement text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF t.manifest IS NULL THEN
        PERFORM shardwright_import.define(statement);
        RETURN;
    END IF;
    BEGIN
        PERFORM shardwright_import.define(statement);
        PERFORM shardwright_import.vet_table(t.label::regclass);
    EXCEPTION WHEN undefined_function OR undefined_object OR undefined_table OR invalid_schema_name OR insufficient_privilege THEN
        RAISE WARNING 'cannot recover % of table %', part, t.label USING DETAIL = SQLERRM, HINT = 'It was: ' || statement;
    END;
END $$;

CREATE FUNCTION shardwright_import.column_clause(c jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(' ', quote_ident(c ->> 'name'), c ->> 'type',
                     CASE c ->> 'compression' WHEN 'l' THEN 'COMPRESSION lz4' WHEN 'p' THEN 'COMPRESSION pglz' END,
                     'COLLATE ' || (c ->> 'collation'),
                     'GENERATED ALWAYS AS (' || (c ->> 'default') || CASE c ->> 'generated' WHEN 's' THEN ') STORED' WHEN 'v' THEN ') VIRTUAL' END,
                     CASE WHEN (c -> 'not_null')::boolean THEN concat_ws(' ', 'CONSTRAINT ' || quote_ident(c ->> 'not_null_name'), 'NOT NULL') END);

-- Its shards say how a table is stored. "partitioning" is null for a table with rows.
CREATE FUNCTION shardwright_import.create_table(t shardwright_import.found, partitioning text) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    store jsonb := (SELECT facts FROM shardwright_import.found WHERE label = t.label ORDER BY remainder, node_id LIMIT 1);
BEGIN
    PERFORM shardwright_import.ensure_schema(shardwright_import.local_schema(t));
    PERFORM shardwright_import.define(format(
        'CREATE %sTABLE %s (%s) %s', CASE WHEN partitioning IS NULL AND (store -> 'unlogged')::boolean THEN 'UNLOGGED ' END,
        t.label, (SELECT string_agg(shardwright_import.column_clause(c), ', ') FROM shardwright_import.columns(t) c),
        coalesce('PARTITION BY ' || partitioning, 'USING ' || quote_ident(store ->> 'method'))));
    PERFORM shardwright_import.vet_table(t.label::regclass);
END $$;

CREATE FUNCTION shardwright_import.tune_table(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    store jsonb := (SELECT facts FROM shardwright_import.found WHERE label = t.label ORDER BY remainder, node_id LIMIT 1);
    action text;
BEGIN
    FOR action IN
        SELECT format('SET (%s%I = %L)', m[1], m[2], m[3])
        FROM jsonb_array_elements_text(store -> 'options') o, regexp_match(o, '^(toast\.)?(\w+)=(.*)') m
        UNION ALL
        SELECT format('ALTER COLUMN %I SET STORAGE %s', c ->> 'name', CASE c ->> 'storage' WHEN 'p' THEN 'PLAIN'
                      WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END)
        FROM jsonb_array_elements(store -> 'columns') c WHERE c ? 'storage'
        UNION ALL
        SELECT 'SET UNLOGGED' FROM pg_class
        WHERE oid = t.label::regclass AND relpersistence = 'p' AND relkind = 'r' AND (store -> 'unlogged')::boolean
        UNION ALL
        SELECT format('SET ACCESS METHOD %I', store ->> 'method') FROM pg_class c JOIN pg_am a ON a.oid = relam
        WHERE c.oid = t.label::regclass AND amname <> store ->> 'method' AND relkind = 'r'
    LOOP
        EXECUTE format('ALTER TABLE %s %s', t.label, action);
    END LOOP;
END $$;

-- These are the coordinator's alone, so a lost one's workers cannot say. They need the indexes.
CREATE FUNCTION shardwright_import.copy_settings(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE ONLY %s %s', t.label, action) FROM (
            SELECT format('ALTER COLUMN %I SET STATISTICS %s', c ->> 'name', (c -> 'statistics')::int)
            FROM shardwright_import.columns(t) c WHERE c ? 'statistics'
            UNION ALL
            SELECT format('ALTER COLUMN %I SET (%I = %L)', c ->> 'name', m[1], m[2])
            FROM shardwright_import.columns(t) c, jsonb_array_elements_text(c -> 'options') o, regexp_matches(o, '^(n_distinct\w*)=(.*)') m
            UNION ALL
            SELECT 'REPLICA IDENTITY ' || CASE t.facts ->> 'replica_identity' WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END
            UNION ALL
            SELECT format('%s %I', words, i ->> 'name') FROM shardwright_import.parts(t, 'index_tuning') i,
                   (VALUES ('is_identity', 'REPLICA IDENTITY USING INDEX'), ('is_clustered', 'CLUSTER ON')) v (flag, words)
            WHERE (i -> flag)::boolean) a (action)
        WHERE action IS NOT NULL
        UNION ALL
        SELECT format('ALTER INDEX %I.%I ALTER COLUMN %s SET STATISTICS %s', shardwright_import.local_schema(t), i ->> 'name', key::int, value::int)
        FROM shardwright_import.parts(t, 'index_tuning') i, jsonb_each_text(i -> 'statistics')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- A sequence that is here already is one that the table shares with another.
CREATE FUNCTION shardwright_import.create_sequence(t shardwright_import.found, c jsonb, s jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    name text := shardwright_import.sequence_name(t, s);
BEGIN
    IF c ? 'identity' THEN
        EXECUTE format('ALTER TABLE %s %s', t.label, shardwright_import.identity_clause(
            c, s, format('%I.%I', shardwright_import.local_schema(t), s ->> 'name')));
        RETURN;
    END IF;
    IF to_regclass(name) IS NULL THEN
        PERFORM shardwright_import.ensure_schema((parse_ident(name))[1]);
        EXECUTE format('CREATE SEQUENCE %s AS %s %s', name, CASE s ->> 'type' WHEN 'smallint' THEN 'smallint'
                       WHEN 'integer' THEN 'integer' ELSE 'bigint' END, shardwright_import.sequence_options(s));
    END IF;
    IF (s -> 'owned')::boolean AND (parse_ident(name))[1] = shardwright_import.local_schema(t) AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, name::regclass, 'a')) THEN
        EXECUTE format('ALTER SEQUENCE %s OWNED BY %s.%I', name, t.label, c ->> 'name');
    END IF;
END $$;

CREATE FUNCTION shardwright_import.add_defaults(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    c jsonb;
    s jsonb;
    expression text;
BEGIN
    FOR c IN SELECT * FROM shardwright_import.columns(t) e WHERE NOT e ? 'generated' LOOP
        expression := c ->> 'default';
        FOR s IN SELECT * FROM shardwright_import.parts(t, 'sequences') p WHERE p -> 'column' = c -> 'name' LOOP
            PERFORM shardwright_import.create_sequence(t, c, s);
            expression := replace(expression, shardwright_import.sequence_literal(shardwright_import.remote_sequence(s)),
                                  shardwright_import.sequence_literal(shardwright_import.sequence_name(t, s)));
        END LOOP;
        CONTINUE WHEN expression IS NULL;
        PERFORM shardwright_import.define_part(t, format('the default of column %I', c ->> 'name'),
                                        format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', t.label, c ->> 'name', expression));
    END LOOP;
END $$;

CREATE FUNCTION shardwright_import.constraint_statement(table_name text, c jsonb) RETURNS text
    LANGUAGE sql STABLE RETURN format('ALTER TABLE %s ADD CONSTRAINT %I %s', table_name, c ->> 'name', c ->> 'definition');

CREATE FUNCTION shardwright_import.index_statement(table_name text, i jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('CREATE %sINDEX %I ON %s %s', CASE WHEN (i -> 'unique')::boolean THEN 'UNIQUE ' END, i ->> 'name',
                  table_name, i ->> 'definition');

-- A table that was waiting for its partitions keeps its OID, and so its privileges and views.
CREATE FUNCTION shardwright_import.build_table(t shardwright_import.found) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM shardwright.partial_import WHERE relid = to_regclass(t.label);
    IF FOUND THEN
        PERFORM shardwright_import.announce(t.label::regclass);
        PERFORM shardwright_import.strip(t.label::regclass);
    ELSE
        PERFORM shardwright_import.create_table(t, CASE WHEN t.modulus IS NULL THEN t.facts ->> 'partitioning' END);
    END IF;
    PERFORM shardwright_import.tune_table(t);
    PERFORM shardwright_import.add_defaults(t);
    PERFORM shardwright_import.define_part(t, format('constraint %I', c ->> 'name'), shardwright_import.constraint_statement(t.label, c))
    FROM shardwright_import.parts(t, 'constraints') c;
    PERFORM shardwright_import.define_part(t, format('index %I', i ->> 'name'), shardwright_import.index_statement(t.label, i))
    FROM shardwright_import.parts(t, 'indexes') i;
    PERFORM shardwright_import.vet_table(t.label::regclass);
    PERFORM shardwright_import.copy_settings(t) WHERE t.manifest IS NULL;
END $$;

-- Each partition has its own indexes first, under their own names, and its parent's then adopt them.
CREATE FUNCTION shardwright_import.build_tables() RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    t shardwright_import.found;
BEGIN
    FOR t IN SELECT * FROM shardwright_import.found f WHERE is_model ORDER BY depth, shardwright_import.has_identity(f) DESC, id LOOP
        PERFORM shardwright_import.build_table(t);
    END LOOP;
    FOR t IN SELECT * FROM shardwright_import.found WHERE is_model AND depth > 0 ORDER BY depth DESC, id LOOP
        PERFORM shardwright_import.define(format('ALTER TABLE %s ATTACH PARTITION %s %s', label, t.label, t.facts ->> 'bound'))
        FROM shardwright_import.found WHERE (node_id, id) = (t.node_id, t.parent);
    END LOOP;
END $$;

-- Do the column's values come straight from the sequence?
CREATE FUNCTION shardwright_import.holds_values_of(t shardwright_import.found, s jsonb) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN EXISTS (
        SELECT FROM shardwright_import.columns(t) c JOIN pg_attribute ON attrelid = t.label::regclass AND attname = c ->> 'name'
        JOIN pg_type y ON y.oid = atttypid
        WHERE c -> 'name' = s -> 'column' AND typcategory = 'N' AND coalesce(c ->> 'default', 'nextval()') ~ '^\(*nextval\([^()]*\)\)*(::[\w ."]+)?$');

-- Servers that each issued a range of their own share one sequence now, which must reach as far.
CREATE FUNCTION shardwright_import.extend_sequence(here pg_sequence, s jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    widest numeric := 2::numeric ^ (8 * (SELECT typlen FROM pg_type WHERE oid = here.seqtypid) - 1);
BEGIN
    IF here.seqincrement > 0 AND (s -> 'max')::bigint > here.seqmax THEN
        EXECUTE format('ALTER SEQUENCE %s MAXVALUE %s', here.seqrelid::regclass, least((s -> 'max')::numeric, widest - 1)::bigint);
    ELSIF here.seqincrement < 0 AND (s -> 'min')::bigint < here.seqmin THEN
        EXECUTE format('ALTER SEQUENCE %s MINVALUE %s', here.seqrelid::regclass, greatest((s -> 'min')::numeric, -widest)::bigint);
    END IF;
END $$;

-- Takes the sequence past what the server's own has issued, and past what the column holds.
CREATE FUNCTION shardwright_import.advance_sequence(t shardwright_import.found, s jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    here pg_sequence := (SELECT q FROM pg_sequence q WHERE seqrelid = shardwright_import.sequence_name(t, s)::regclass);
    direction int := sign(here.seqincrement);
    issued CONSTANT text := 'SELECT last_value - CASE WHEN is_called THEN 0 ELSE %s::numeric END FROM %s';
    questions text[];
    reached numeric;
    used numeric;
BEGIN
    IF t.manifest IS NULL THEN
        INSERT INTO shardwright_import.sequence VALUES (t.node_id, shardwright_import.remote_sequence(s), here.seqrelid) ON CONFLICT DO NOTHING;
        PERFORM shardwright_import.extend_sequence(here, s);
        SELECT * INTO here FROM pg_sequence WHERE seqrelid = here.seqrelid;
        questions := ARRAY[format(issued, (s -> 'increment')::bigint, shardwright_import.remote_sequence(s))];
    END IF;
    IF shardwright_import.holds_values_of(t, s) AND (t.manifest IS NOT NULL OR NOT here.seqcycle) THEN
        questions := questions || format('SELECT %s(%I)::numeric FROM %s WHERE %2$I BETWEEN %4$s AND %5$s',
                                         CASE direction WHEN 1 THEN 'max' ELSE 'min' END, s ->> 'column', t.remote, here.seqmin, here.seqmax);
    END IF;
    IF questions IS NULL THEN
        IF t.is_model THEN
            RAISE WARNING 'cannot recover the position of sequence %', here.seqrelid::regclass
                USING DETAIL = 'It is at its end, so that no value is issued twice.', HINT = 'Call setval().';
        END IF;
        used := CASE direction WHEN 1 THEN here.seqmax ELSE here.seqmin END;
    ELSE
        used := (SELECT direction * max(direction * answer::numeric)
                 FROM shardwright_import.tell_worker(t.node_id, array_to_string(questions, ' UNION ALL ')) answer);
    END IF;
    EXECUTE format(issued, here.seqincrement, here.seqrelid::regclass) INTO reached;
    IF direction * used > direction * reached THEN
        PERFORM setval(here.seqrelid::regclass, greatest(here.seqmin, least(here.seqmax, used))::bigint);
    END IF;
END $$;

-- A partition's rows are among its parent's.
CREATE FUNCTION shardwright_import.advance_sequences() RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shardwright_import.advance_sequence(t, s)
    FROM shardwright_import.found t, shardwright_import.parts(t, 'sequences') s
    WHERE t.remainder IS NULL AND to_regclass(shardwright_import.sequence_name(t, s)) IS NOT NULL AND NOT EXISTS (
        SELECT FROM shardwright_import.found p, shardwright_import.parts(p, 'sequences') ps
        WHERE (p.node_id, p.id) = (t.node_id, t.parent) AND ps - 'owned' = s - 'owned');
END $$;

-- The key has the fields of pg_constraint, and the names of its columns.
CREATE FUNCTION shardwright_import.foreign_key_statement(child regclass, parent regclass, k jsonb) RETURNS text
    LANGUAGE sql STABLE
    RETURN (
        WITH list (field, names) AS (
            SELECT field, '(' || string_agg(quote_ident(name), ', ' ORDER BY n) || ')'
            FROM unnest('{columns, target_columns, set_columns}'::text[]) field,
                 jsonb_array_elements_text(k -> field) WITH ORDINALITY e (name, n) GROUP BY field),
        action (code, words) AS (VALUES ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
        SELECT concat_ws(' ', 'ALTER TABLE', child, 'ADD CONSTRAINT', quote_ident(k ->> 'name'),
            'FOREIGN KEY', (SELECT names FROM list WHERE field = 'columns'),
            'REFERENCES', parent, (SELECT names FROM list WHERE field = 'target_columns'),
            CASE k ->> 'confmatchtype' WHEN 'f' THEN 'MATCH FULL' END,
            (SELECT 'ON UPDATE ' || words FROM action WHERE code = k ->> 'confupdtype'),
            (SELECT 'ON DELETE ' || words FROM action WHERE code = k ->> 'confdeltype'),
            (SELECT names FROM list WHERE field = 'set_columns'),
            CASE WHEN (k -> 'condeferrable')::boolean THEN 'DEFERRABLE' END,
            CASE WHEN (k -> 'condeferred')::boolean THEN 'INITIALLY DEFERRED' END,
            CASE WHEN NOT (k -> 'conenforced')::boolean THEN 'NOT ENFORCED'
                 WHEN NOT (k -> 'convalidated')::boolean THEN 'NOT VALID' END));
