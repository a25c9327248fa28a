-- Files as people and spreadsheets save them load as on a plain table, or fail with its error,
-- whichever column is the key. A row that loads must also be found by its key.
CREATE TABLE by_id (id int, name text, day date, amount numeric(8, 2), code char(3));
CREATE TABLE by_name (LIKE by_id);
CREATE TABLE by_day (LIKE by_id);
CREATE TABLE by_amount (LIKE by_id);
CREATE TABLE by_code (LIKE by_id);
SELECT create_distributed_table('by_' || k, k, shard_count => 4) FROM unnest('{id, name, day, amount, code}'::text[]) k; -- @dist

CREATE FUNCTION load(data bytea, options text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    file oid := lo_from_bytea(0, data);
    key text;
    context text;
BEGIN
    PERFORM lo_export(file, 'copy_files.data'), lo_unlink(file);
    FOREACH key IN ARRAY '{id, name, day, amount, code}'::text[] LOOP
        BEGIN
            EXECUTE format('DELETE FROM by_%s', key);
            EXECUTE format('COPY by_%s FROM ''copy_files.data'' (FORMAT csv %s)', key, options);
            RETURN QUERY EXECUTE format('SELECT string_agg(t::text, '' '' ORDER BY id) FROM by_%1$s t
                WHERE EXISTS (SELECT FROM by_%1$s u WHERE u.%1$s = t.%1$s OFFSET 0)', key);
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
            RETURN NEXT concat_ws(' / ', SQLSTATE, SQLERRM, split_part(context, E'\n', 1));
        END;
    END LOOP;
END $$;

CREATE FUNCTION saved(pattern text = '^', replacement text = '', encoding name = 'UTF8') RETURNS bytea LANGUAGE sql
    RETURN convert_to(regexp_replace(E'1,Zoë,2024-02-01,1234.50,A\n22,"Smith, Jo",2024-03-15,-7.25,BB\n',
                                     pattern, replacement, 'g'), encoding);

CREATE VIEW results AS SELECT form, load(data, options) FROM (VALUES
    ('plain', saved(), ''),
    ('byte order mark', '\xefbbbf' || saved(), ''),
    ('byte order mark and header', '\xefbbbf' || saved('^', E'id,name,day,amount,code\n'), ', HEADER'),
    ('byte order mark and checked header', '\xefbbbf' || saved('^', E'id,name,day,amount,code\n'), ', HEADER MATCH'),
    ('UTF-16', '\xfffe31002c000a00', ''),
    ('Windows 1252', saved('Jo', '€', 'WIN1252'), ', ENCODING WIN1252'),
    ('Windows 1252, undeclared', saved('Jo', '€', 'WIN1252'), ''),
    ('Shift JIS with a backslash byte', saved('Zoë|Jo', '表', 'SJIS'), $$, ENCODING SJIS, ESCAPE '\'$$),
    ('CRLF', saved('\n', E'\r\n'), ''),
    ('CR', saved('\n', E'\r'), ''),
    ('mixed line ends', saved('A\n', E'A\r\n'), ''),
    ('no last line end', saved('\n$'), ''),
    ('blank last line', saved('$', E'\n'), ''),
    ('semicolons', saved(',(?! )', ';'), $$, DELIMITER ';'$$),
    ('semicolons, undeclared', saved(',(?! )', ';'), ''),
    ('trailing commas', saved('\n', E',\n'), ''),
    ('all quoted', saved('"?([^,"\n]+(, Jo)?)"?', '"\1"'), ''),
    ('spaces round values', saved('([^,"\n]+(, Jo)?)', ' \1 '), ''),
    ('no-break space', saved('22', U&'22\00a0'), ''),
    ('day first', saved('(\d{4})-(\d\d)-(\d\d)', '\3/\2/\1'), ''),
    ('month first', saved('(\d{4})-(\d\d)-(\d\d)', '\2/\3/\1'), ''),
    ('month names', saved('2024-02-01', '1 Feb 2024'), ''),
    ('exponent', saved('1234.50', '1.2345E+03'), ''),
    ('thousands', saved('1234.50', '"1,234.50"'), ''),
    ('whole number with a point', saved('22', '22.0'), ''),
    ('not available', saved('-7.25', 'N/A'), $$, NULL 'N/A'$$)
) files (form, data, options);

\pset format unaligned
TABLE results;
SET datestyle = 'German, DMY';
SELECT * FROM results WHERE form LIKE '% first';
