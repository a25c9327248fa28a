\i test/lib/place.sql

CREATE TABLE person (
    tenant int, id bigserial PRIMARY KEY, email text, phone text, area int, active boolean DEFAULT true,
    CONSTRAINT number UNIQUE NULLS NOT DISTINCT (area, phone));
INSERT INTO person (tenant, email, phone, area) SELECT g % 7, 'p' || g, g, 1 FROM generate_series(1, 40) g;
CALL place('person', 'tenant');
CREATE UNIQUE INDEX mail ON person (lower(email)) WHERE active;
CREATE UNIQUE INDEX ON person ((id / 40));
ALTER TABLE person ADD UNIQUE (area);

INSERT INTO person (tenant, id, phone) VALUES (1, 2, 'x');
INSERT INTO person (tenant, id, phone) VALUES (1, 50, 'x'), (2, 50, 'y');
INSERT INTO person (tenant, id, email, phone) VALUES (3, 50, 'P1', 'x');
INSERT INTO person (tenant, id, email, phone, active) VALUES (3, 50, 'P1', 'x', false);
UPDATE person SET active = true WHERE id = 50;
UPDATE person SET active = NOT active WHERE id = 1;
UPDATE person SET active = true WHERE id = 50;
INSERT INTO person (tenant, id) VALUES (4, 51);
INSERT INTO person (tenant, id) VALUES (5, 52);
INSERT INTO person (tenant, id, phone) VALUES (5, 52, 'x');
DELETE FROM person WHERE area IS NULL;
INSERT INTO person (tenant, id, phone) VALUES (5, 52, 'x'), (6, 51, NULL);
UPDATE person SET id = 3 WHERE id = 2;
UPDATE person SET id = id + 100, email = upper(email), tenant = tenant + 1 WHERE id < 10;
INSERT INTO person (tenant, id, phone) VALUES (1, 2, 'z');
SELECT id, email, count(*) FROM person WHERE id > 50 GROUP BY id ORDER BY id;
SELECT id, email, count(*) FROM person WHERE tenant = 2 GROUP BY id ORDER BY id;

-- Many at once, and after a rollback.
INSERT INTO person (tenant, id, phone) SELECT g % 5, g, g FROM generate_series(1000, 5000) g;
INSERT INTO person (tenant, id, phone) SELECT g % 5, g, -g FROM generate_series(5000, 9000) g;
BEGIN;
DELETE FROM person WHERE id >= 1000;
SAVEPOINT s;
INSERT INTO person (tenant, id, phone) VALUES (1, 1000, 'a'), (2, 1001, 'b');
ROLLBACK TO s;
INSERT INTO person (tenant, id, phone) VALUES (3, 1000, 'b');
COMMIT;
COPY person (tenant, id, phone) FROM STDIN;
1	1001	c
2	1000	d
\.

-- A trigger may remove the row that fired it, even in a subtransaction that fails.
CREATE FUNCTION undo() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM person WHERE id = NEW.id - 1;
    PERFORM 1 / (NEW.id % 2);
    RETURN NEW;
EXCEPTION WHEN division_by_zero THEN
    RETURN NEW;
END
$$;
CREATE TRIGGER undo AFTER INSERT ON person FOR EACH ROW EXECUTE FUNCTION undo();
INSERT INTO person (tenant, id, phone) SELECT g, g, g FROM generate_series(200, 204) g;
ALTER TABLE person DISABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO person (tenant, id, phone) VALUES (9, 200, 'e');
INSERT INTO person (tenant, id, phone) VALUES (9, 201, 'f');
RESET session_replication_role;
DROP TRIGGER undo ON person;

-- DDL
ALTER TABLE person RENAME CONSTRAINT person_pkey TO identity;
ALTER TABLE person RENAME id TO number;
INSERT INTO person (tenant, number, phone) VALUES (1, 200, 'g');
TRUNCATE person;
INSERT INTO person (tenant, number, phone, email) VALUES (1, 200, 'g', 'a');
DROP INDEX mail;
ALTER TABLE person DROP COLUMN phone;
INSERT INTO person (tenant, number, email) VALUES (2, 201, 'a');
CREATE ROLE unique_writer;
GRANT INSERT ON person TO unique_writer;
SET ROLE unique_writer;
INSERT INTO person (tenant, number) VALUES (3, 201);
RESET ROLE;
ALTER TABLE person OWNER TO unique_writer;
SET ROLE unique_writer;
ALTER TABLE person DISABLE TRIGGER ALL;
INSERT INTO person (tenant, number) VALUES (3, 201);
RESET ROLE;
DROP TABLE person;
DROP ROLE unique_writer;

-- Deferrable, with and without the key; exclusion with it.
CREATE EXTENSION btree_gist;
CREATE TABLE seat (
    hall int, place int, ticket int, during int4range,
    CONSTRAINT one_place UNIQUE (hall, place) DEFERRABLE,
    CONSTRAINT one_ticket UNIQUE (ticket) DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT one_time EXCLUDE USING gist (hall WITH =, during WITH &&) DEFERRABLE);
CALL place('seat', 'hall');
INSERT INTO seat SELECT g % 4, g / 4, g, int4range(g, g + 1) FROM generate_series(0, 19) g;
UPDATE seat SET place = place + 1, ticket = ticket + 1;
INSERT INTO seat VALUES (1, 1, 50);
INSERT INTO seat VALUES (1, 50, 1);
INSERT INTO seat VALUES (1, 50, 50, '[1,2)');
BEGIN;
SET CONSTRAINTS one_place, one_time DEFERRED;
INSERT INTO seat VALUES (1, 1, 1, '[1,3)');
SAVEPOINT s;
SET CONSTRAINTS one_ticket IMMEDIATE;
ROLLBACK TO s;
SET CONSTRAINTS one_place IMMEDIATE;
ROLLBACK TO s;
DELETE FROM seat WHERE during = '[1,2)';
UPDATE seat SET ticket = 2 WHERE hall = 0 AND place = 1;
SAVEPOINT s;
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
COMMIT;
INSERT INTO seat VALUES (3, 50, 1);
INSERT INTO seat VALUES (3, 50, 2);
SELECT * FROM seat WHERE ticket < 4 ORDER BY ticket;
INSERT INTO seat VALUES (3, 50, 2) ON CONFLICT (ticket) DO NOTHING;

-- Only a duplicate that is waiting stands in the way of DDL, and the constraints stay deferred.
BEGIN;
SET CONSTRAINTS one_place DEFERRED;
INSERT INTO seat VALUES (5, 1, 101);
ALTER TABLE seat ADD note varchar(5);
DELETE FROM seat WHERE ticket = 101;
ALTER TABLE seat ALTER note TYPE varchar(3);
INSERT INTO seat VALUES (5, 1, 101);
CREATE INDEX ON seat (note);
SAVEPOINT s;
INSERT INTO seat VALUES (5, 1, 102);
ALTER TABLE seat DROP note;
ROLLBACK TO s;
INSERT INTO seat VALUES (6, 1, 101);
TRUNCATE seat;
ROLLBACK TO s;
INSERT INTO seat VALUES (6, 1, 102);
TRUNCATE seat;
ROLLBACK TO s;
INSERT INTO seat VALUES (6, 1, 101);
CREATE TABLE unrelated ();
COMMIT;
BEGIN;
INSERT INTO seat VALUES (5, 1, 101);
DROP TABLE seat;
COMMIT;

-- ON CONFLICT
CREATE TABLE stock (
    shop int, id int PRIMARY KEY, slot int, code text UNIQUE, amount int DEFAULT 0, UNIQUE (shop, slot));
CALL place('stock', 'shop');
INSERT INTO stock SELECT g % 3, g, g, 'c' || g FROM generate_series(1, 9) g;
INSERT INTO stock VALUES (7, 1, 1, 'x') ON CONFLICT (id) DO NOTHING;
INSERT INTO stock VALUES (7, 1, 1, 'x'), (7, 10, 1, 'x'), (8, 10, 1, 'y') ON CONFLICT (id) DO NOTHING RETURNING *;
INSERT INTO stock VALUES (7, 11, 2, 'x') ON CONFLICT (id) DO NOTHING;
INSERT INTO stock VALUES (7, 11, 1, 'z') ON CONFLICT (id) DO NOTHING;
INSERT INTO stock VALUES (7, 1, 5, 'z') ON CONFLICT (shop, slot) DO NOTHING;
INSERT INTO stock VALUES (7, 11, 1, 'z'), (7, 11, 2, 'c1'), (7, 11, 2, 'z'), (8, 12, 1, 'z'), (8, 12, 1, NULL),
    (8, 13, 2, NULL) ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO stock AS s VALUES (9, 2, 9, 'q', 5), (9, 14, 9, 'r', 6), (9, 3, 9, 's', 7)
ON CONFLICT ON CONSTRAINT stock_pkey DO UPDATE SET amount = s.amount + excluded.amount WHERE s.id <> 3
RETURNING *;
INSERT INTO stock VALUES (9, 20, 20, 'c4') ON CONFLICT (code) DO UPDATE SET shop = excluded.shop, id = excluded.id
RETURNING *;
INSERT INTO stock VALUES (9, 21, 21, 'c5') ON CONFLICT (code) DO UPDATE SET id = 1;
INSERT INTO stock VALUES (1, 1), (2, 1) ON CONFLICT (id) DO UPDATE SET amount = 1;
INSERT INTO stock VALUES (1, 1), (2, 31) ON CONFLICT (id) DO UPDATE SET id = 31;
INSERT INTO stock VALUES (1, 1), (2, 32), (3, 31) ON CONFLICT (id) DO UPDATE SET id = 31, shop = 8;
INSERT INTO stock VALUES (1, 30), (2, 30) ON CONFLICT (id) DO UPDATE SET amount = 1;
INSERT INTO stock VALUES (1, 1, 1, 'u') ON CONFLICT (shop, slot) DO UPDATE SET code = 'c2';
INSERT INTO stock VALUES (1, 1, 1, 'u') ON CONFLICT (shop, slot) DO UPDATE SET code = excluded.code;
INSERT INTO stock VALUES (1, 4, 40, 'c1');
SELECT * FROM stock ORDER BY id;
INSERT INTO stock (shop, id) SELECT g % 5, g FROM generate_series(1, 6000) g
ON CONFLICT (id) DO UPDATE SET amount = stock.amount + 1;
INSERT INTO stock (shop, id) SELECT g % 5, g / 2 * 7 FROM generate_series(1, 3000) g ON CONFLICT DO NOTHING;
SELECT count(*), sum(amount), sum(shop) FROM stock;
