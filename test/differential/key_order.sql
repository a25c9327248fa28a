\i test/lib/place.sql

-- Keys whose outcome depends on their order take turns, a row at a time.
CREATE PROCEDURE make(parent_place text, first text, second text) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS person, letter;
    CREATE TABLE person (k int DEFAULT 0, id int, PRIMARY KEY (k, id));
    EXECUTE format('CREATE TABLE letter (id int, k int, a int, b int,
        FOREIGN KEY (k, a) REFERENCES person %s, FOREIGN KEY (k, b) REFERENCES person %s)', first, second);
    CALL place('person', parent_place);
    CALL place('letter', 'id');
    INSERT INTO person (id) SELECT generate_series(1, 4);
    INSERT INTO letter VALUES (1, 0, 1, 2), (2, 0, 4, 3);
END $$;
CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RAISE '%', (SELECT string_agg(letter::text, ' ' ORDER BY id) FROM letter);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
CREATE PROCEDURE try(first text, second text) LANGUAGE plpgsql AS $$
DECLARE
    place text;
BEGIN
    FOREACH place IN ARRAY '{k,local,reference}'::text[] LOOP
        SET client_min_messages = warning;
        CALL make(place, first, second);
        RESET client_min_messages;
        RAISE INFO '% | % | %', outcome('DELETE FROM person WHERE id <= 2'),
            outcome('DELETE FROM person WHERE id > 2'), outcome('UPDATE person SET id = id - 1');
        COMMIT;
    END LOOP;
END $$;
CALL try('ON DELETE CASCADE ON UPDATE CASCADE', 'ON UPDATE CASCADE');
CALL try('ON DELETE RESTRICT', 'ON DELETE CASCADE');
CALL try('ON DELETE SET NULL', 'ON DELETE CASCADE');
DROP TABLE person, letter;

-- The same, when they meet a level further down.
CREATE TABLE top (id int PRIMARY KEY);
CREATE TABLE lhs (id int PRIMARY KEY REFERENCES top ON DELETE CASCADE);
CREATE TABLE rhs (id int PRIMARY KEY REFERENCES top ON DELETE CASCADE);
CREATE TABLE bottom (lhs int REFERENCES lhs, rhs int REFERENCES rhs ON DELETE CASCADE);
CALL place('lhs', 'id');
CALL place('rhs', 'id');
CALL place('bottom', 'lhs');
INSERT INTO top SELECT generate_series(1, 4);
INSERT INTO lhs TABLE top;
INSERT INTO rhs TABLE top;
INSERT INTO bottom VALUES (2, 1), (3, 4);
DELETE FROM top WHERE id <= 2;
DELETE FROM top WHERE id > 2;
TABLE bottom;
DROP TABLE top, lhs, rhs, bottom;

-- Rows come from the shards in any order, yet each child follows its own parent.
CREATE TABLE seat (id int PRIMARY KEY);
CREATE TABLE swap (id int, a int REFERENCES seat ON UPDATE CASCADE, FOREIGN KEY (a) REFERENCES seat);
CALL place('seat', 'id');
CALL place('swap', 'id');
INSERT INTO seat SELECT generate_series(1, 20);
INSERT INTO swap SELECT id, id FROM seat;
UPDATE seat SET id = id - 1;
SELECT count(*) FROM swap WHERE a = id - 1;
DROP TABLE seat, swap;

-- A row that changes partitions is checked as a new child before its own children follow it.
CREATE TABLE node (k int DEFAULT 0, id int, up int, PRIMARY KEY (k, id),
    FOREIGN KEY (k, up) REFERENCES node ON UPDATE CASCADE) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF node FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF node FOR VALUES FROM (100) TO (200);
CALL place('node', 'k');
INSERT INTO node (id, up) VALUES (1, 1), (2, NULL), (3, 2), (4, 5), (5, NULL);
UPDATE node SET id = id + 100 WHERE id = 1;
UPDATE node SET id = id + 100 WHERE id IN (2, 3);
UPDATE node SET id = id + 100 WHERE id IN (4, 5);
SELECT * FROM node ORDER BY id;
DROP TABLE node;

-- To MERGE's transition tables, such a row is deleted and inserted.
CREATE TABLE item (k int, id int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF item FOR VALUES FROM (100) TO (200);
CALL place('item', 'k');
CREATE FUNCTION show() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%: %', TG_NAME, (SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM r);
    RETURN NULL;
END $$;
CREATE TRIGGER inserted AFTER INSERT ON item REFERENCING NEW TABLE r EXECUTE FUNCTION show();
CREATE TRIGGER deleted AFTER DELETE ON item REFERENCING OLD TABLE r EXECUTE FUNCTION show();
CREATE TRIGGER replaced AFTER UPDATE ON item REFERENCING OLD TABLE r EXECUTE FUNCTION show();
CREATE TRIGGER updated AFTER UPDATE ON item REFERENCING NEW TABLE r EXECUTE FUNCTION show();
INSERT INTO item SELECT g, g FROM generate_series(1, 5) g;
MERGE INTO item USING (VALUES (1, 101), (2, 20), (3, NULL), (6, 6)) v (k, id) ON item.k = v.k
    WHEN MATCHED AND v.id IS NULL THEN DELETE
    WHEN MATCHED THEN UPDATE SET id = v.id
    WHEN NOT MATCHED THEN INSERT VALUES (v.k, v.id);
MERGE INTO item USING (VALUES (4, 104)) v (k, id) ON item.k = v.k WHEN MATCHED THEN UPDATE SET id = v.id;
UPDATE item SET id = 105 WHERE k = 5;
