\i test/lib/place.sql

-- One-row writes whose keys a worker enforces alone.
CREATE TABLE colour (name text PRIMARY KEY);
CREATE TABLE shelf (shop int, name text, code numeric, PRIMARY KEY (shop, name), UNIQUE (code, shop));
CREATE TABLE box (shop int, id int, shelf varchar(9), colour text REFERENCES colour ON UPDATE CASCADE,
    size int DEFAULT 0, PRIMARY KEY (shop, id), FOREIGN KEY (shop, shelf) REFERENCES shelf ON DELETE CASCADE);
CREATE TABLE label (shop int, code int,
    FOREIGN KEY (shop, code) REFERENCES shelf (shop, code) ON DELETE RESTRICT);
CALL place('colour', 'reference');
CALL place('shelf', 'shop');
CALL place('box', 'shop');
CALL place('label', 'shop');
INSERT INTO colour VALUES ('red'), ('blue');
INSERT INTO shelf VALUES (1, 'a', 1.0), (1, '', 2), (1, 'it''s, "b"', NULL), (2, 'a', 1), (1, 'c', 3), (1, 'd', 4);
INSERT INTO box SELECT shop, row_number() OVER (ORDER BY shop, name COLLATE "C"), name, 'red' FROM shelf;
INSERT INTO label VALUES (1, 1);

DELETE FROM shelf WHERE shop = 1 AND name = 'a';
DELETE FROM shelf WHERE shop = 1 AND name = 'a' RETURNING *;
DELETE FROM shelf WHERE shop = 1 AND name = '' AND code = 7;
DELETE FROM shelf WHERE shop = 1 AND name = '' RETURNING code;
DELETE FROM shelf WHERE shop = 1 AND name = 'it''s, "b"';
BEGIN;
DELETE FROM shelf WHERE shop = 1 AND code = 3;
INSERT INTO shelf VALUES (1, 'c', 3);
INSERT INTO box VALUES (1, 10, 'c');
DELETE FROM shelf WHERE shop = 1 AND name = 'none';
SAVEPOINT s;
DELETE FROM shelf WHERE shop = 1 AND name = 'a';
ROLLBACK TO s;
DELETE FROM shelf WHERE shop = 1 AND name = 'none';
COMMIT;
SELECT * FROM box ORDER BY shop, id;

UPDATE box SET colour = 'blue', size = size + 1 WHERE shop = 1 AND id = 2 RETURNING *;
UPDATE box SET colour = 'green' WHERE shop = 1 AND id = 2;
SELECT current_setting('server_version_num')::int >= 180000 AS has_old \gset
\if :has_old
UPDATE box SET colour = 'red' WHERE shop = 1 AND id = 2 RETURNING WITH (OLD AS was) was.colour;
UPDATE box AS old SET colour = 'blue' WHERE shop = 1 AND id = 2 RETURNING old.colour;
UPDATE box SET colour = 'green' WHERE shop = 1 AND id = 2 RETURNING WITH (OLD AS was, NEW AS old) old.colour;
UPDATE box AS old SET colour = 'green' WHERE shop = 1 AND id = 2 RETURNING old.colour;
UPDATE box SET colour = 'green' WHERE shop = 1 AND id = 2 RETURNING WITH (NEW AS old) old.colour;
\endif
UPDATE box SET colour = 'green' WHERE shop = 1 AND id = 99;
UPDATE box SET colour = NULL, shelf = 'c' WHERE shop = 1 AND id = 2;
UPDATE box SET colour = 'red', shelf = 'd' WHERE shop = 2 AND id = 6;
UPDATE box SET id = 3, shelf = 'x' WHERE shop = 1 AND id = 2;

INSERT INTO box VALUES (1, 2, 'x', 'x'), (2, 20, 'a', 'red') ON CONFLICT (shop, id) DO UPDATE SET size = 5;
INSERT INTO box VALUES (1, 2, 'a'), (2, 21, 'x') ON CONFLICT (shop, id) DO UPDATE SET size = 6;
INSERT INTO box VALUES (1, 2, 'a', 'blue'), (1, 22, 'a', 'blue'), (2, 20, 'a', 'blue')
    ON CONFLICT (shop, id) DO UPDATE SET shelf = excluded.shelf, colour = excluded.colour;
INSERT INTO box VALUES (1, 2, 'a', 'red') ON CONFLICT (shop, id) DO UPDATE SET colour = 'green' RETURNING *;
INSERT INTO box VALUES (1, 23, 'a', 'green') ON CONFLICT (shop, id) DO UPDATE SET colour = 'red';
INSERT INTO box VALUES (1, 2, 'a', 'green') ON CONFLICT (shop, id) DO UPDATE SET colour = 'red' RETURNING *;

-- An orphan may keep its key, and outlasts the deletion of a parent that is not there.
SET session_replication_role = replica;
INSERT INTO box VALUES (1, 30, 'gone', 'green');
RESET session_replication_role;
UPDATE box SET shelf = 'gone', colour = 'green', size = 1 WHERE shop = 1 AND id = 30;
INSERT INTO box VALUES (1, 30, 'gone') ON CONFLICT (shop, id) DO UPDATE SET shelf = excluded.shelf;
UPDATE box SET shelf = 'gone' WHERE shop = 1 AND id = 2;
DELETE FROM shelf WHERE shop = 1 AND name = 'gone';
SELECT * FROM box ORDER BY shop, id;

-- A kept plan gives way when the worker can no longer do it all.
PREPARE paint (text) AS UPDATE box SET colour = $1 WHERE shop = 1 AND id = 2;
PREPARE clear (text) AS DELETE FROM shelf WHERE shop = 1 AND name = $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE paint('blue');
EXECUTE clear('none');
CREATE FUNCTION repaint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.name = 'white' THEN
        EXECUTE 'EXECUTE paint(''black'')';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER repaint BEFORE INSERT ON colour FOR EACH ROW EXECUTE FUNCTION repaint();
EXECUTE paint('blue');
INSERT INTO colour VALUES ('black'), ('white');
UPDATE colour SET name = 'jet' WHERE name = 'black';
BEGIN ISOLATION LEVEL REPEATABLE READ;
EXECUTE paint('white');
EXECUTE clear('c');
COMMIT;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', OLD; RETURN OLD; END $$;
CREATE TRIGGER tell AFTER DELETE ON box FOR EACH ROW EXECUTE FUNCTION tell();
EXECUTE clear('d');
SELECT * FROM box ORDER BY shop, id;

-- A row may be its own parent.
CREATE TABLE part (shop int, id int, whole int, PRIMARY KEY (shop, id), FOREIGN KEY (shop, whole) REFERENCES part);
CALL place('part', 'shop');
INSERT INTO part VALUES (1, 1, 1);
INSERT INTO part VALUES (1, 2, 1);
INSERT INTO part VALUES (1, 3, 4);
INSERT INTO part VALUES (1, 3, 4), (1, 4, 3);
UPDATE part SET whole = 2 WHERE shop = 1 AND id = 2;
UPDATE part SET whole = 5 WHERE shop = 1 AND id = 2;
DELETE FROM part WHERE shop = 1 AND id = 1;
DELETE FROM part WHERE shop = 1 AND id = 3;
SELECT * FROM part ORDER BY id;
CREATE TABLE tree (shop int, id int, up int, PRIMARY KEY (shop, id), FOREIGN KEY (shop, up) REFERENCES tree)
    PARTITION BY RANGE (id);
CREATE TABLE twig PARTITION OF tree DEFAULT;
CALL place('tree', 'shop');
INSERT INTO twig VALUES (1, 1, 1);
INSERT INTO twig VALUES (1, 2, 3), (1, 3, 2);
DELETE FROM twig WHERE shop = 1 AND id = 2;

-- An upsert carries one check, and leaves the other to its row's event.
CREATE TABLE mixed (shop int, id int, now int, later int, n int, PRIMARY KEY (shop, id),
    FOREIGN KEY (shop, now) REFERENCES part, FOREIGN KEY (shop, later) REFERENCES part DEFERRABLE);
CALL place('mixed', 'shop');
BEGIN;
INSERT INTO mixed VALUES (1, 1, 1, 99, 0) ON CONFLICT (shop, id) DO UPDATE SET n = mixed.n + 1 RETURNING n;
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO mixed VALUES (1, 2, 1, 99, 0) ON CONFLICT (shop, id) DO UPDATE SET n = mixed.n + 1;
COMMIT;
SELECT * FROM mixed;

-- An immediate key fails before a deferred one, whether it rides or not.
CREATE TABLE unsharded (id int PRIMARY KEY);
CREATE TABLE both_kinds (shop int, later int, now int, here int,
    FOREIGN KEY (shop, later) REFERENCES part INITIALLY DEFERRED,
    FOREIGN KEY (shop, now) REFERENCES part, FOREIGN KEY (here) REFERENCES unsharded);
CALL place('both_kinds', 'shop');
INSERT INTO both_kinds VALUES (1, 98, 99, NULL);
INSERT INTO both_kinds VALUES (1, 98, NULL, 99);
INSERT INTO both_kinds VALUES (1, 98, NULL, NULL);

-- Writes of many rows that workers run whole, returning their keys.
CREATE TABLE crate (gone int, note text, id int, shop int, colour text DEFAULT 'red',
    twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (shop, id));
CREATE TABLE bottle (shop int, crate int,
    FOREIGN KEY (shop, crate) REFERENCES crate ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE shade (name text PRIMARY KEY);
ALTER TABLE crate DROP gone;
CALL place('shade', 'reference');
CALL place('crate', 'shop');
CALL place('bottle', 'shop');
INSERT INTO shade VALUES ('red'), ('blue');
INSERT INTO crate (shop, id) SELECT shop, id FROM generate_series(1, 6) shop, generate_series(1, 4) id;
INSERT INTO bottle SELECT shop, id FROM crate;
UPDATE crate SET colour = 'none' WHERE id = 1;
ALTER TABLE crate ADD FOREIGN KEY (colour) REFERENCES shade NOT VALID;
UPDATE crate SET colour = replace(colour, 'red', 'blue');
UPDATE crate SET colour = CASE WHEN (shop, id) = (5, 2) THEN 'green' ELSE colour END;
CREATE VIEW high AS SELECT id AS number, shop AS old FROM crate WHERE id > 2;
UPDATE high SET number = number + 10 WHERE old < 4;
DELETE FROM high USING bottle b WHERE b.shop = old AND b.crate = number AND number IN (4, 13);
CREATE TABLE orders (shop int);
CALL place('orders', 'shop');
CREATE RULE clear AS ON DELETE TO orders DO ALSO DELETE FROM crate WHERE shop = old.shop;
INSERT INTO orders VALUES (2), (6);
DELETE FROM orders;
SELECT * FROM crate FULL JOIN bottle ON (crate.shop, id) = (bottle.shop, crate) ORDER BY 3, 2;

-- A generated column counts as assigned, and a cascade that rides counts as the trigger's own write.
CREATE FUNCTION show_new() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN RAISE NOTICE '%', NEW; RETURN NEW; END$$;
CREATE TRIGGER show AFTER UPDATE OF twice ON crate FOR EACH ROW EXECUTE FUNCTION show_new();
UPDATE crate SET twice = DEFAULT, note = 'seen' WHERE shop = 1 AND id = 2;
CREATE FUNCTION drop_crate() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN DELETE FROM crate WHERE shop = OLD.shop AND id = OLD.crate; RETURN NEW; END$$;
CREATE TRIGGER drop_crate BEFORE UPDATE ON bottle FOR EACH ROW EXECUTE FUNCTION drop_crate();
UPDATE bottle SET crate = 1 WHERE shop = 1 AND crate = 2;
