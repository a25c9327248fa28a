-- Numerics of every size and scale keep their digits and their stored form on the way to workers and back.
CREATE TABLE sent (id int, n numeric);
SELECT setseed(0.25);
INSERT INTO sent
SELECT g, round(((random() - 0.5)::numeric || 'e' || (g % 541 - 270))::numeric, (random() * 70)::int) FROM generate_series(1, 6000) g;
INSERT INTO sent SELECT -id, n FROM unnest('{0, -0.00, NaN, Infinity, -Infinity, 1e-63, 1e-64, 9e255, 1e256, -1e1000, 1e-1000}'::numeric[])
    WITH ORDINALITY AS special (n, id);
CREATE TABLE kept (LIKE sent);
SELECT create_distributed_table('kept', 'n'); -- @dist
INSERT INTO kept TABLE sent;
SELECT count(*), md5(string_agg(n::text, ' ' ORDER BY id)) FROM (SELECT id, n::text FROM kept OFFSET 0) printed_there;
CREATE TABLE fetched AS TABLE kept;
SELECT count(*), count(*) FILTER (WHERE numeric_send(sent.n) = numeric_send(fetched.n)
    AND pg_column_size(sent.n) = pg_column_size(fetched.n))
FROM sent JOIN fetched USING (id);
