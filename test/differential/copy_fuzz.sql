-- Seeded random files, mostly well formed, in random dialects. Each must give the rows that core's
-- parser gives, or its error on the same line.
CREATE TABLE keyed (a text, k text, b text);
SELECT create_distributed_table('keyed', 'k', shard_count => 4); -- @dist
CREATE TABLE mixed (a text, fixed text DEFAULT E'x,"\t\\\n;', d date, k int, b varchar(3) NOT NULL);
SELECT create_distributed_table('mixed', 'k', shard_count => 4); -- @dist

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
    RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION noise() RETURNS text LANGUAGE sql
    RETURN pick('\', '\.', E'\\.\n', E'\n', E'\r', E'\r\n', '"', '''', ',', ';', E'\t', '\N', '\x', '\0',
                '\377', E'\\\n', 'long');

CREATE FUNCTION field(kind text, csv boolean, quote text, escape text, marker text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    value text := CASE kind
        WHEN 'int' THEN pick('1', '22', ' 3 ', '-4', '+5', '2147483647')
        WHEN 'date' THEN pick('2020-01-02', 'Nov 3 1999', 'epoch', '20010203')
        ELSE pick('', 'a', 'é', 'N', '.', 'nil', ' ') || CASE kind WHEN 'short' THEN '' ELSE pick('', 'b') END
    END;
BEGIN
    IF random() < 0.1 AND kind <> 'short' THEN
        RETURN marker;
    ELSIF random() < 0.3 AND kind = 'text' AND csv THEN
        RETURN pick('', value) || quote || value || pick(',', ';', E'\n', E'\r', E'\r\n', escape || quote,
            escape || escape, E'\n\\.\n', '') || quote || pick('', '', '\');
    ELSIF random() < 0.3 AND kind = 'text' THEN
        RETURN value || pick('\\', '\t', '\n', '\,', '\;', E'\\\t', '\101', '\x41', '\q', '\\.', '\303\251', '"');
    ELSIF random() < 0.2 AND csv THEN
        RETURN quote || value || quote;
    END IF;
    RETURN value;
END $$;

CREATE FUNCTION load(target text, columns text, options text, data bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    file oid := lo_from_bytea(0, data);
    result text;
    detail text;
    context text;
BEGIN
    PERFORM lo_export(file, 'copy_fuzz.data'), lo_unlink(file);
    BEGIN
        EXECUTE format('COPY %I (%s) FROM ''copy_fuzz.data'' (%s)', target, columns, options);
        EXECUTE format('SELECT array_agg(t::text ORDER BY t::text COLLATE "C")::text FROM %I t', target) INTO result;
        RAISE query_canceled;
    EXCEPTION
        WHEN query_canceled THEN NULL;
        WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
            result := concat_ws(' / ', SQLSTATE, SQLERRM, detail, split_part(context, E'\nSQL statement', 1));
    END;
    RETURN result;
END $$;

CREATE FUNCTION try_one(target text, columns text, kinds text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    csv boolean := random() < 0.6;
    delimiter text := pick(',', ';', E'\t');
    quote text := pick('"', '"', '''');
    escape text := pick(quote, quote, '\');
    marker text := pick('', '\N', 'nil');
    ending text := pick(E'\n', E'\n', E'\r\n', E'\r');
    options text := format('DELIMITER %L, NULL %L', delimiter, marker) || pick('', '', ', HEADER');
    encoding text := pick('UTF8', 'UTF8', 'LATIN1', 'GB18030');
    data text := '';
    padding text := '';
BEGIN
    IF csv THEN
        options := options || format(', FORMAT csv, QUOTE %L, ESCAPE %L', quote, escape)
            || pick('', '', ', FORCE_NULL (k, a)') || pick('', '', ', FORCE_NOT_NULL (k, b)');
    END IF;
    FOR line IN 1 .. 1 + floor(random() * 8) LOOP
        data := data || (SELECT string_agg(field(kind, csv, quote, escape, marker), delimiter)
                         FROM unnest(kinds) kind) || ending;
    END LOOP;
    WHILE random() < 0.3 LOOP
        data := overlay(data PLACING noise() FROM 1 + floor(random() * length(data))::int FOR (random() < 0.5)::int);
    END LOOP;
    IF random() < 0.2 THEN
        data := left(data, -1);
    END IF;
    -- In GB18030, this character's second byte is a backslash.
    IF encoding = 'GB18030' THEN
        data := replace(data, 'é', '乗');
    END IF;
    -- COPY's buffer of 64 kB then ends somewhere in the data.
    IF random() < 0.2 THEN
        padding := repeat('p', 65536 - floor(random() * length(data))::int);
    END IF;
    options := options || format(', ENCODING %L', encoding);
    RETURN to_json(ARRAY[options, data, replace(
        load(target, columns, options, convert_to(padding || data, encoding)), padding, '')]);
END $$;

-- A good binary file with up to two bytes changed, or cut short.
CREATE FUNCTION try_binary(target text, columns text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    data bytea;
BEGIN
    EXECUTE format('COPY (%s) TO PROGRAM ''cat >copy_fuzz.data'' (FORMAT binary)', query);
    data := pg_read_binary_file('copy_fuzz.data');
    FOR change IN 1 .. floor(random() * 3) LOOP
        data := set_byte(data, 19 + floor(random() * (length(data) - 19))::int, pick('0', '1', '3', '255')::int);
    END LOOP;
    IF random() < 0.1 THEN
        data := substr(data, 1, 19 + floor(random() * (length(data) - 19))::int);
    END IF;
    RETURN load(target, columns, 'FORMAT binary', data);
END $$;

\pset format unaligned
SELECT setseed(0.25);
SELECT try_one('keyed', 'a, k, b', '{text, text, text}') FROM generate_series(1, 700);
SELECT try_one('mixed', 'a, d, k, b', '{text, date, int, short}') FROM generate_series(1, 700);
SELECT try_binary('keyed', 'a, k, b', $$VALUES ('a', 'é', 'b'), ('c', NULL, ''), ('d', 'key', NULL), ('', '', 'e')$$)
FROM generate_series(1, 150);
SELECT try_binary('mixed', 'd, k, b', $$SELECT date '2020-01-01' + i, nullif(i, 3), 'ab' FROM generate_series(1, 5) i$$)
FROM generate_series(1, 150);
