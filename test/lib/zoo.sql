-- Tables that are hard to move, in the first schema of the search path, and writes to all of them.
CREATE TABLE kind (id int PRIMARY KEY);
CREATE TABLE owner (
    id int PRIMARY KEY, gone int, email text UNIQUE, team int NOT NULL, kind int REFERENCES kind,
    twice int GENERATED ALWAYS AS (id * 2) STORED, CHECK (id > 0),
    UNIQUE (id, team) DEFERRABLE INITIALLY DEFERRED
);
ALTER TABLE owner DROP gone;
CREATE UNIQUE INDEX ON owner (id, lower(email)) WHERE team > 1;
CREATE TABLE "odd ""row"" $$" (
    id int REFERENCES owner ON DELETE CASCADE, r float8, n numeric, c timestamptz, t interval,
    image bytea, cash money, doc json, mood public.mood, moods public.mood[], pair public.pair, big text
);
CREATE TABLE event (id int, team int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE event_rest PARTITION OF event DEFAULT;
CREATE TABLE event_early PARTITION OF event FOR VALUES FROM (0) TO (4) PARTITION BY LIST (day);
CREATE TABLE event_first (note text, day int NOT NULL, team int, id int NOT NULL);
ALTER TABLE event_early ATTACH PARTITION event_first FOR VALUES IN (0, 1, 2, 3);
CREATE TABLE click (id int, team int, url text) USING columnar;
CREATE UNLOGGED TABLE scratch (id int, team int, page xml, pages xml[]);
INSERT INTO kind VALUES (0), (1);

CREATE PROCEDURE churn(round int) LANGUAGE sql SET search_path FROM CURRENT AS $body$
    INSERT INTO owner (id, email, team, kind)
        SELECT g, 'o' || g, g % 7, g % 2 FROM generate_series(round * 20 + 1, round * 20 + 20) g;
    INSERT INTO "odd ""row"" $$"
        SELECT id, id / 3.0::float8, id * 1.10, '2001-02-03 04:05:06.789+00', '-1 day +2:00', '\x00ff5c', 1.5,
               '{"a":  "\"(,)\\"}', 'glad', '{glad,NULL}', '(1,"a b")', CASE WHEN id % 9 = 0
               THEN (SELECT string_agg(md5(g::text), '') FROM generate_series(id, id + 300) g) END
        FROM owner, generate_series(1, 3) WHERE id > round * 20;
    INSERT INTO event SELECT id, team, id % 8, '' FROM owner WHERE id > round * 20;
    INSERT INTO click SELECT id, team, NULL FROM owner, generate_series(1, 2) WHERE id > round * 20;
    INSERT INTO scratch SELECT id, team, (prolog || '<a/>')::xml, ARRAY[(prolog || '<b/>')::xml]
        FROM owner, unnest(ARRAY['', E'\n\n\n', '<?xml version="1.0"?>']) prolog WHERE id > round * 20;
    DELETE FROM owner WHERE id % 11 = round % 11;
    UPDATE owner SET email = 'swap' WHERE id = round * 20 - 1;
    UPDATE owner SET email = 'o' || id - 1 || '.' || round WHERE id = round * 20 - 1;
    UPDATE owner SET team = team + 1 WHERE id % 3 = round % 3;
    UPDATE "odd ""row"" $$" SET r = -r, n = n * 1.0 WHERE id % 2 = round % 2;
    UPDATE event SET day = (day + 3) % 8, note = note || round WHERE id % 4 = round % 4;
    UPDATE click SET url = round, id = id + 1 WHERE id % 5 = round % 5;
    DELETE FROM scratch WHERE id % 6 = round % 6;
    UPDATE scratch SET team = team + 1 WHERE id % 2 = round % 2 AND page::text <> '<a/>';
$body$;
