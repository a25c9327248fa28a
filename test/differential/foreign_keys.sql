\i test/lib/place.sql

-- A chain through all kinds, declared as the tables are made.
CREATE TABLE company (id int PRIMARY KEY);
CREATE TABLE campaign (id int PRIMARY KEY, company int REFERENCES company ON DELETE CASCADE);
CALL place('campaign', 'reference');
CREATE TABLE ad (id int PRIMARY KEY, campaign int REFERENCES campaign ON DELETE CASCADE);
CALL place('ad', 'id');
CREATE TABLE click (ad int REFERENCES ad ON DELETE CASCADE, id int, PRIMARY KEY (ad, id));
CALL place('click', 'ad');
CREATE TABLE audit (id int, ad int, FOREIGN KEY (id, ad) REFERENCES click (id, ad) ON DELETE SET NULL (id));
BEGIN;
INSERT INTO company VALUES (1), (2);
INSERT INTO campaign VALUES (1, 1), (2, 2);
INSERT INTO ad SELECT g, g % 2 + 1 FROM generate_series(1, 10) g;
INSERT INTO click SELECT g % 10 + 1, g FROM generate_series(1, 5000) g;
INSERT INTO audit SELECT id, ad FROM click WHERE id < 5;
DELETE FROM company WHERE id = 1;
COMMIT;
SELECT count(*), sum(id) FROM click;
SELECT * FROM audit ORDER BY ad;
SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
WHERE contype = 'f' AND connamespace = 'public'::regnamespace ORDER BY 1;
SELECT constraint_name, delete_rule FROM information_schema.referential_constraints
WHERE constraint_schema = 'public' ORDER BY 1;
COPY click FROM STDIN;
1	6001
2	6002
\.
COPY audit FROM STDIN;
2	3
7	7
\.
ALTER TABLE audit ADD COLUMN other int DEFAULT 2 REFERENCES ad;
ALTER TABLE click ADD COLUMN other int DEFAULT 2 REFERENCES ad;
ALTER TABLE click ADD COLUMN other int DEFAULT 1 REFERENCES ad;
DROP TABLE ad;
WITH new_click AS (INSERT INTO click VALUES (77, 1)) INSERT INTO ad VALUES (77, 2);
WITH new_ad AS (INSERT INTO ad VALUES (78, 2)) INSERT INTO click VALUES (78, 1);
TRUNCATE campaign CASCADE;
SELECT count(*) FROM click;
DROP TABLE ad CASCADE;
INSERT INTO click VALUES (5, 5);
DROP TABLE company, campaign, click, audit;

-- Actions spread level by level: the restriction is judged after both cascades.
CREATE TABLE top (id int PRIMARY KEY);
CREATE TABLE side (id int PRIMARY KEY, top int REFERENCES top ON DELETE CASCADE);
CREATE TABLE bottom (top int REFERENCES top ON DELETE CASCADE, side int REFERENCES side);
CALL place('top', 'id');
CALL place('side', 'id');
CALL place('bottom', 'top');
INSERT INTO top VALUES (1), (2);
INSERT INTO side VALUES (1, 1), (2, 2);
INSERT INTO bottom VALUES (1, 1), (2, 2);
DELETE FROM top WHERE id = 1;
SELECT * FROM bottom;
DROP TABLE top, side, bottom;

-- A table that refers to itself.
CREATE TABLE node (id int PRIMARY KEY, up int REFERENCES node ON DELETE CASCADE ON UPDATE CASCADE);
CALL place('node', 'id');
INSERT INTO node SELECT g, nullif(g + 1, 301) FROM generate_series(1, 300) g;
INSERT INTO node VALUES (400, 400);
INSERT INTO node VALUES (401, 402);
UPDATE node SET id = id + 1000 WHERE id IN (10, 11, 400);
SELECT * FROM node WHERE up > 1000 ORDER BY id;
DELETE FROM node WHERE id = 290;
SELECT count(*) FROM node;
DROP TABLE node;

-- MATCH FULL, and keys whose types or order differ.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN code AS varchar(5) CHECK (VALUE <> '');
CREATE TABLE item (name text, amount numeric, mood mood, tags int[] UNIQUE, PRIMARY KEY (name, amount, mood));
CREATE TABLE usage (id int, mood mood, amount int, name code, tags int[] REFERENCES item (tags) ON DELETE SET NULL,
    FOREIGN KEY (mood, amount, name) REFERENCES item (mood, amount, name) MATCH FULL ON UPDATE CASCADE DEFERRABLE);
CALL place('item', 'name');
CALL place('usage', 'id');
INSERT INTO item VALUES ('a', 1.0, 'sad', '{1}'), ('b', 2, 'glad', '{2,3}'), ('c', 3, 'glad', '{}'), ('d', 4, 'sad', '{4}');
INSERT INTO usage VALUES (1, 'sad', 1, 'a', '{}'), (2, 'glad', 2, 'b', '{4}'), (3, NULL, NULL, NULL, '{2,3}');
INSERT INTO usage VALUES (4, 'sad', 2, 'b');
INSERT INTO usage VALUES (4, 'sad', NULL, 'b');
INSERT INTO usage VALUES (4, NULL, NULL, NULL, '{9}');
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO usage VALUES (4, 'sad', NULL, 'a');
UPDATE usage SET amount = 1 WHERE id = 4;
COMMIT;
UPDATE item SET amount = amount + 10, mood = 'glad';
UPDATE item SET name = 'too long' WHERE name = 'a';
DELETE FROM item WHERE name = 'b';
DELETE FROM item WHERE name > 'b';
SELECT * FROM usage ORDER BY id;
BEGIN ISOLATION LEVEL REPEATABLE READ;
DELETE FROM usage WHERE id = 2;
DELETE FROM item WHERE name = 'b';
UPDATE item SET amount = 5;
COMMIT;
SELECT * FROM usage ORDER BY id;
DROP TABLE item, usage;

-- The user needs no right to the other table, and is shown no key that they may not read.
CREATE ROLE keys_writer;
CREATE TABLE secret (id int PRIMARY KEY);
CREATE TABLE mention (id int, secret int REFERENCES secret ON UPDATE CASCADE);
ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CALL place('secret', 'id');
CALL place('mention', 'secret');
INSERT INTO secret VALUES (1), (2);
GRANT INSERT ON mention TO keys_writer;
GRANT REFERENCES ON secret TO keys_writer;
GRANT CREATE ON SCHEMA public TO keys_writer;
SET ROLE keys_writer;
INSERT INTO mention VALUES (1, 1);
INSERT INTO mention VALUES (2, 3);
INSERT INTO mention VALUES (2, 2), (3, 3);
CREATE TABLE own (secret int);
INSERT INTO own VALUES (1), (NULL), (3);
CALL place('own', 'secret');
ALTER TABLE own ADD FOREIGN KEY (secret) REFERENCES secret;
DELETE FROM own WHERE secret = 3;
ALTER TABLE own ADD FOREIGN KEY (secret) REFERENCES secret;
DROP TABLE own;
RESET ROLE;

-- Keys rest with the triggers.
SET session_replication_role = replica;
INSERT INTO mention VALUES (4, 4);
RESET session_replication_role;
ALTER TABLE mention DISABLE TRIGGER ALL;
INSERT INTO mention VALUES (5, 5);
ALTER TABLE mention ENABLE TRIGGER ALL;
INSERT INTO mention VALUES (6, 6);
UPDATE mention SET id = id + 1, secret = secret;
DROP TABLE mention;
DROP OWNED BY keys_writer;
DROP ROLE keys_writer;

-- A local table may be partitioned, at either end.
CREATE TABLE day (id int PRIMARY KEY, secret int REFERENCES secret ON DELETE CASCADE) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF day FOR VALUES FROM (0) TO (10);
CREATE TABLE late (LIKE day);
INSERT INTO late VALUES (11, 9);
ALTER TABLE day ATTACH PARTITION late FOR VALUES FROM (10) TO (20);
UPDATE late SET secret = 1;
ALTER TABLE day ATTACH PARTITION late FOR VALUES FROM (10) TO (20);
INSERT INTO day VALUES (1, 1), (2, 2), (12, 2);
INSERT INTO day VALUES (13, 3);
CREATE TABLE shift (id int, day int);
CALL place('shift', 'id');
INSERT INTO shift VALUES (1, 1), (2, 12);
ALTER TABLE shift ADD FOREIGN KEY (day) REFERENCES day ON UPDATE CASCADE ON DELETE SET NULL;
INSERT INTO shift VALUES (3, 3);
UPDATE day SET id = 15 WHERE id = 1;
DELETE FROM secret WHERE id = 2;
SELECT * FROM shift ORDER BY id;
ALTER TABLE day DETACH PARTITION late;
ALTER TABLE day DETACH PARTITION early;
INSERT INTO early VALUES (3, 3);

-- Collations, domains and extensions' types, where the parent lies beside the child.
CREATE EXTENSION citext;
CREATE TABLE word (spelling citext, sound text COLLATE "C", mood mood, PRIMARY KEY (spelling, sound, mood));
CREATE TABLE tongue (name varchar(5) PRIMARY KEY);
CREATE TABLE saying (
    spelling citext, sound code COLLATE "POSIX", mood mood, tongue code REFERENCES tongue,
    FOREIGN KEY (spelling, sound, mood) REFERENCES word ON DELETE CASCADE);
CALL place('word', 'spelling');
CALL place('tongue', 'reference');
CALL place('saying', 'spelling');
INSERT INTO word VALUES ('Ah', 'a', 'sad'), ('Oh', 'o', 'glad'), ('Eh', 'e', 'glad');
INSERT INTO tongue VALUES ('en');
INSERT INTO saying VALUES ('AH', 'a', 'sad', 'en') RETURNING *;
INSERT INTO saying VALUES ('oh', 'o', 'glad', NULL), ('eH', 'e', 'glad', 'en'), ('x', NULL, 'sad', 'en');
INSERT INTO saying VALUES ('AH', 'A', 'sad', 'en');
INSERT INTO saying VALUES ('AH', 'a', 'sad', 'fr') ON CONFLICT DO NOTHING;
ALTER TABLE saying RENAME sound TO noise;
INSERT INTO saying SELECT * FROM saying;
INSERT INTO saying VALUES ('AH', 'a', 'glad');
DELETE FROM word WHERE spelling < 'o';
SELECT * FROM saying ORDER BY 1;

-- A rule that replaces an action would leave orphans.
CREATE TABLE ruled_parent (id int PRIMARY KEY);
CREATE TABLE ruled (id int REFERENCES ruled_parent ON DELETE CASCADE ON UPDATE CASCADE, gone bool);
CALL place('ruled', 'id');
INSERT INTO ruled_parent VALUES (1);
INSERT INTO ruled VALUES (1);
CREATE RULE soft AS ON DELETE TO ruled DO INSTEAD UPDATE ruled SET gone = true WHERE id = old.id;
DELETE FROM ruled_parent;
CREATE RULE never AS ON UPDATE TO ruled DO INSTEAD NOTHING;
UPDATE ruled_parent SET id = 2;
SELECT * FROM ruled_parent, ruled;
