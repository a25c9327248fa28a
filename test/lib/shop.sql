-- A small shop with NULL keys, skew and empty shards. The including test shards it.
CREATE TYPE status AS ENUM ('new', 'paid', 'sent');
CREATE TABLE region (id int PRIMARY KEY, name text);
CREATE TABLE customer (id bigint PRIMARY KEY, gone int, name text, region int, tags text[], profile json);
ALTER TABLE customer DROP COLUMN gone;
CREATE TABLE purchase (customer bigint, id int, product text, amount numeric(8, 2), weight float8,
    status status, at timestamptz, took interval);
CREATE TABLE product (code text PRIMARY KEY, price money, stock int);
CREATE TABLE note (customer bigint, body text);
CREATE TABLE setting (name text, value int);

INSERT INTO region VALUES (1, 'north'), (2, 'south'), (3, 'east'), (9, 'nowhere');
INSERT INTO customer
SELECT g, 'c' || g % 17, nullif(g % 5, 0), ARRAY['t' || g % 2, NULL], json_build_object('n', g)
FROM generate_series(1, 40) g;
INSERT INTO purchase
SELECT CASE WHEN g % 31 = 0 THEN NULL WHEN g % 3 = 0 THEN 7 ELSE g % 45 END, g, 'p' || g % 11,
    nullif(g % 23, 0) * 1.25, g / 4.0, (enum_range(NULL::status))[g % 4],
    timestamptz '2024-01-01 00:00+00' + g * interval '7 hours', g * interval '1 day 1 second'
FROM generate_series(1, 300) g;
INSERT INTO product SELECT 'p' || g, g::numeric::money, g % 3 FROM generate_series(0, 12) g;
INSERT INTO note VALUES (1, 'local'), (7, 'busy'), (7, 'again'), (99, 'nobody');
INSERT INTO setting VALUES ('limit', 7), ('other', 2);
