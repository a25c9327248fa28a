-- A database with every kind of table and much that hangs on them. Marked lines do the sharding.
CREATE TYPE state AS ENUM ('open', 'closed');
CREATE FUNCTION folded(text) RETURNS text IMMUTABLE RETURN lower($1);
CREATE FUNCTION log_order() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN INSERT INTO public.notes VALUES (TG_OP); RETURN NULL; END$$;
CREATE TABLE notes (body text);
CREATE TABLE plans (id int PRIMARY KEY, name text);
CREATE TABLE accounts (id bigserial PRIMARY KEY, gone int, name text CHECK (name <> ''), plan int) WITH (fillfactor = 80);
CREATE TABLE orders (account bigint, id int GENERATED ALWAYS AS IDENTITY, state state DEFAULT 'open', note text,
    size int GENERATED ALWAYS AS (length(note)) STORED, PRIMARY KEY (account, id));
CREATE TABLE "Odd ""name""" ("the key" text, at date) WITH (toast.autovacuum_enabled = off);
CREATE TABLE single (n int UNIQUE);
CREATE TABLE events (account bigint, day int, PRIMARY KEY (account, day)) PARTITION BY RANGE (day);
CREATE TABLE events_early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE events_late PARTITION OF events DEFAULT;
CREATE SCHEMA tenant;
CREATE TABLE tenant.items (id int PRIMARY KEY, parent int);
ALTER TABLE accounts DROP COLUMN gone;

SELECT create_distributed_function('folded(text)'); -- @dist
SELECT create_reference_table('plans'); -- @dist
SELECT create_distributed_table('accounts', 'id', shard_count => 4, colocate_with => 'none'); -- @dist
SELECT create_distributed_table('orders', 'account', colocate_with => 'accounts'); -- @dist
SELECT create_distributed_table('"Odd ""name"""', 'the key', shard_count => 3); -- @dist
SELECT create_distributed_table('events', 'account', shard_count => 4); -- @dist
SELECT create_distributed_table('single', NULL); -- @dist
SELECT citus_schema_distribute('tenant'); -- @dist

CREATE INDEX ON accounts (folded(name));
CREATE UNIQUE INDEX ON orders (id);
CREATE UNIQUE INDEX ON accounts (lower(name) COLLATE "C") WHERE plan > 0;
ALTER TABLE accounts ADD FOREIGN KEY (plan) REFERENCES plans;
ALTER TABLE orders ADD FOREIGN KEY (account) REFERENCES accounts ON DELETE CASCADE;
ALTER TABLE notes ADD COLUMN account bigint REFERENCES accounts DEFERRABLE;
CREATE INDEX ON events (day);
COMMENT ON TABLE orders IS 'by account';
GRANT SELECT (name) ON accounts TO PUBLIC;
CREATE POLICY only_open ON orders USING (state = 'open');
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE VIEW totals AS SELECT a.id, a.name, count(*) FROM accounts a JOIN orders o ON o.account = a.id GROUP BY a.id;

INSERT INTO plans VALUES (1, 'free'), (2, 'paid');
INSERT INTO accounts (name, plan) SELECT 'Account ' || g, g % 2 + 1 FROM generate_series(1, 50) g;
INSERT INTO orders (account, note) SELECT g % 50 + 1, E'line\n\t\\' || g FROM generate_series(1, 300) g;
CREATE TRIGGER logged AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION log_order();
INSERT INTO orders (account, note) VALUES (1, 'the last order');
INSERT INTO "Odd ""name""" VALUES (NULL, '2020-02-02'), ('k', NULL);
INSERT INTO single VALUES (1), (2);
INSERT INTO events SELECT g % 50 + 1, g FROM generate_series(1, 40) g;
INSERT INTO tenant.items VALUES (1, NULL), (2, 1);
CREATE MATERIALIZED VIEW kept AS SELECT count(*) FROM orders;
