-- One pair of tables with a key between them, placed as :parent and :child say.
\echo :parent :child
CREATE TABLE parent (id int PRIMARY KEY, spot int NOT NULL DEFAULT 0);
CREATE TABLE child (id int PRIMARY KEY, parent_id bigint DEFAULT 1 CONSTRAINT link REFERENCES parent);
INSERT INTO parent SELECT g, g % 3 FROM generate_series(1, 20) g;
INSERT INTO child SELECT g, g / 2 + 1 FROM generate_series(1, 29) g;
CALL place('parent', :'parent');
CALL place('child', :'child');
\set show 'SELECT string_agg(id || '':'' || coalesce(parent_id, 0), '' '' ORDER BY id) FROM child'

INSERT INTO child VALUES (30, 99);
INSERT INTO child VALUES (30, 16), (31, 98), (32, 17);
INSERT INTO child VALUES (30, 16);
INSERT INTO child VALUES (31, NULL), (32, 16), (33, 2);
UPDATE child SET parent_id = 97 WHERE id = 1;
UPDATE child SET parent_id = parent_id + 1 WHERE id < 4;
DELETE FROM parent WHERE id = 2;
DELETE FROM parent WHERE id >= 16;
UPDATE parent SET id = 50 WHERE id = 3;
UPDATE parent SET id = id + 10, spot = 7 WHERE id > 18;
UPDATE parent SET spot = spot + 1;
DELETE FROM parent WHERE id > 29;
TRUNCATE parent;

ALTER TABLE child ALTER CONSTRAINT link DEFERRABLE INITIALLY DEFERRED;
BEGIN;
INSERT INTO child VALUES (40, 40), (41, 41), (42, 42);
INSERT INTO parent VALUES (40);
DELETE FROM child WHERE id = 41;
UPDATE child SET parent_id = 40 WHERE id = 42;
DELETE FROM parent WHERE id = 5;
INSERT INTO parent VALUES (5);
COMMIT;
BEGIN;
INSERT INTO child VALUES (43, 43);
SAVEPOINT s;
SET CONSTRAINTS link IMMEDIATE;
ROLLBACK TO s;
COMMIT;
BEGIN;
DELETE FROM parent WHERE id = 40;
COMMIT;

ALTER TABLE child DROP CONSTRAINT link,
    ADD CONSTRAINT link FOREIGN KEY (parent_id) REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE;
DELETE FROM parent WHERE id = 4;
DELETE FROM parent WHERE id IN (5, 6, 17);
UPDATE parent SET id = 107 WHERE id = 7;
UPDATE parent SET id = id + 100 WHERE id IN (8, 9);
:show;
ALTER TABLE child DROP CONSTRAINT link,
    ADD CONSTRAINT link FOREIGN KEY (parent_id) REFERENCES parent ON DELETE SET DEFAULT ON UPDATE SET NULL;
DELETE FROM parent WHERE id IN (10, 11);
UPDATE parent SET id = -id WHERE id IN (12, 13);
DELETE FROM parent WHERE id = 1;
:show;

ALTER TABLE child DROP CONSTRAINT link;
INSERT INTO child VALUES (60, 60);
ALTER TABLE child ADD CONSTRAINT link FOREIGN KEY (parent_id) REFERENCES parent;
ALTER TABLE child ADD CONSTRAINT link FOREIGN KEY (parent_id) REFERENCES parent ON DELETE RESTRICT NOT VALID;
ALTER TABLE child RENAME CONSTRAINT link TO bond;
INSERT INTO child VALUES (61, 61);
ALTER TABLE child VALIDATE CONSTRAINT bond;
INSERT INTO parent VALUES (60);
ALTER TABLE child VALIDATE CONSTRAINT bond;
DELETE FROM parent WHERE id = 60;
TRUNCATE parent CASCADE;
:show;
DROP TABLE child, parent;
