-- A bad row is named by its line in the input, the first of several is named, and nothing is loaded.
\set SHOW_CONTEXT errors
CREATE TABLE t (id serial, a int, k int PRIMARY KEY, b text NOT NULL CHECK (b <> 'bad'), d date);
SELECT create_distributed_table('t', 'k'); -- @dist

-- Runs a COPY of the program's output on the fast path and on the general one.
CREATE PROCEDURE load(program text, options text = 'FORMAT csv') LANGUAGE plpgsql AS $$
DECLARE
    condition text;
    detail text;
    context text;
BEGIN
    FOREACH condition IN ARRAY ARRAY['', 'WHERE id > 0'] LOOP
        PERFORM setval('t_id_seq', 1, false);
        BEGIN
            EXECUTE format('COPY t (a, k, b, d) FROM PROGRAM %L (%s) %s', program, options, condition);
            RAISE 'loaded';
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
            RAISE NOTICE '%: % / % / %', SQLSTATE, SQLERRM, detail, split_part(context, E'\nSQL statement', 1);
        END;
    END LOOP;
END $$;

-- Good lines 1 to n, edited by a sed script.
CREATE FUNCTION lines(n int, edits text) RETURNS text LANGUAGE sql
    RETURN format($$seq %s | sed -e 's/.*/0,&,some text to fill the line,2020-01-01/' -e '%s'$$, n, edits);

CALL load(lines(20, '7s/^0/x/'));
CALL load(lines(20, '1s/^0/x/'));
CALL load(lines(20, '7s/,7,/,x,/'));
CALL load(lines(20, '7s/0,7,/x,y,/'));
CALL load(lines(20, '7s/0,7,/x,7,/; 7s/2020-01-01/nowhere/'));
CALL load(lines(20, '7s/2020-01-01/nowhere/'));
CALL load(lines(20, '7s/,7,/,,/'));
CALL load(lines(20, '7s/some.*line//'));
CALL load(lines(20, '7s/some.*line/bad/'));
CALL load(lines(20, '1s/some.*line/"bad"/'));
CALL load(lines(20, '7s/,7,/,3,/'));
CALL load(lines(20, '7s/,.*//'));
CALL load(lines(20, '7s/.*//'));
CALL load(lines(20, '7s/$/,more/'));
CALL load(lines(20, '7s/$/,ééééééééééééééééééééééééééééééééééééééééééééééééééééééééé/'));
CALL load(lines(20, '7s/some/"/'));
CALL load(lines(20, '7s/some/\xff/'));
CALL load(lines(20, '7s/$/\r/'));
CALL load(lines(20, 's/some/"a\nb"/; 7s/^0/x/'));
CALL load(lines(20, 's/some/"a\r\nb"/; s/$/\r/; 7s/,7,/,2,/'));
CALL load(lines(20, '7s/^0/x/'), 'FORMAT csv, HEADER');
CALL load(lines(20, ''), 'FORMAT csv, HEADER MATCH');
CALL load(lines(20, 's/some/a\\\nb/; 7s/$/,more/'), $$DELIMITER ','$$);

-- Several bad rows, on different workers and shards, in one round or far apart.
CALL load(lines(50, '11,$s/^0/x/'));
CALL load(lines(50, '12,$s/^0/x/'));
CALL load(lines(50, '13,$s/some.*line/bad/'));
CALL load(lines(50, '14s/^0/x/; 15s/,15,/,x,/'));
CALL load(lines(50, '15s/^0/x/; 16s/$/\r/'));
CALL load('seq 1 40 | sed s/.*/0,\&,x,/; seq 30 -1 1 | sed s/.*/0,\&,x,/');
CALL load('seq 1 40 | sed s/.*/0,\&,x,/; seq 17 35 | sed s/.*/0,\&,x,/');
CALL load(lines(70000, '69000,$s/^0/x/'));
CALL load(lines(70000, '20000s/,20000,/,5,/; 40000s/^0/x/'));
CALL load(lines(70000, '50001s/,50001,/,9,/; 69999s/,69999,/,x,/'));
SELECT count(*) FROM t;

-- From a client, in binary too, and the session goes on.
COPY t (k, b) FROM STDIN;
1	one
2	two
1	again
\.
\copy (SELECT i % 5, 'x' FROM generate_series(1, 9) i) TO 'build/copy_errors.data' (FORMAT binary)
\copy t (k, b) FROM 'build/copy_errors.data' (FORMAT binary)
\copy t (k, b, a) FROM 'build/copy_errors.data' (FORMAT binary)
\copy (VALUES (1, 'x'::bytea, '1234'::bytea), (2, 'x', '1234'), (3, 'x', '123')) TO 'build/copy_errors.data' (FORMAT binary)
\copy t (k, b, a) FROM 'build/copy_errors.data' (FORMAT binary)
\copy (VALUES (1, 'x'::bytea, '1234'::bytea), (3, '\xff', '1234'), (2, 'x', '123')) TO 'build/copy_errors.data' (FORMAT binary)
\copy t (k, b, a) FROM 'build/copy_errors.data' (FORMAT binary)
COPY t (k, b) FROM STDIN;
1	one
\.
SELECT k, b FROM t;

-- A sequence that runs out.
ALTER SEQUENCE t_id_seq RESTART 1 MAXVALUE 3;
COPY t (k, b) FROM PROGRAM 'seq 11 19 | sed s/$/,x/' (FORMAT csv);
SELECT count(*) FROM t;
