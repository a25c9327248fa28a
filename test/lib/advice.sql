-- Schemas of several kinds, with rows, for which shardwright.advise() is asked.
CREATE SCHEMA tenants;
CREATE TABLE tenants.country (code text PRIMARY KEY, part_of text REFERENCES tenants.country);
CREATE TABLE tenants.store (id int PRIMARY KEY, country text REFERENCES tenants.country);
CREATE TABLE tenants.sale (id int PRIMARY KEY, store_id int REFERENCES tenants.store, note text);
CREATE TABLE tenants.line (id int PRIMARY KEY, store_id int REFERENCES tenants.store, sale_id int REFERENCES tenants.sale, n int);
CREATE TABLE tenants.visit (store_id int, day date) PARTITION BY RANGE (day);
CREATE TABLE tenants.visit_all PARTITION OF tenants.visit DEFAULT;
CREATE TABLE tenants.migration (version int PRIMARY KEY);
INSERT INTO tenants.country VALUES ('nl'), ('fr');
INSERT INTO tenants.store SELECT g, 'nl' FROM generate_series(0, 39) g;
INSERT INTO tenants.sale SELECT g, g % 40, md5(g::text) FROM generate_series(0, 1999) g;
INSERT INTO tenants.line SELECT g, g % 40, g % 2000, g % 7 FROM generate_series(1, 8000) g;
INSERT INTO tenants.visit SELECT g % 40, date '2020-01-01' + g % 9 FROM generate_series(1, 4000) g;

CREATE SCHEMA star;
CREATE TABLE star.brand (id int PRIMARY KEY);
CREATE TABLE star.product (id int PRIMARY KEY, brand int REFERENCES star.brand);
CREATE TABLE star.day (day date PRIMARY KEY);
CREATE TABLE star.fact (id bigint PRIMARY KEY, product int REFERENCES star.product, day date REFERENCES star.day, n int);
INSERT INTO star.brand SELECT generate_series(0, 4);
INSERT INTO star.product SELECT g, g % 5 FROM generate_series(0, 99) g;
INSERT INTO star.day SELECT date '2020-01-01' + generate_series(0, 29);
INSERT INTO star.fact SELECT g, g % 100, date '2020-01-01' + g % 30, g % 11 FROM generate_series(1, 6000) g;

-- No foreign keys: only names tell what joins.
CREATE SCHEMA trade;
CREATE TABLE trade.nation (n_nationkey int PRIMARY KEY);
CREATE TABLE trade.customer (c_custkey int PRIMARY KEY, c_nationkey int);
CREATE TABLE trade.part (p_partkey int PRIMARY KEY);
CREATE TABLE trade.orders (o_orderkey int PRIMARY KEY, o_custkey int, o_comment text);
CREATE TABLE trade.lineitem (l_orderkey int, l_linenumber int, l_partkey int, PRIMARY KEY (l_orderkey, l_linenumber));
INSERT INTO trade.nation SELECT generate_series(0, 24);
INSERT INTO trade.customer SELECT g, g % 25 FROM generate_series(0, 199) g;
INSERT INTO trade.part SELECT generate_series(0, 299);
INSERT INTO trade.orders SELECT g, g % 200, md5(g::text) FROM generate_series(0, 1999) g;
INSERT INTO trade.lineitem SELECT g / 4, g % 4, g % 300 FROM generate_series(0, 7999) g;

CREATE SCHEMA bank;
CREATE TABLE bank.branches (bid int PRIMARY KEY, bbalance int);
CREATE TABLE bank.accounts (aid int PRIMARY KEY, bid int REFERENCES bank.branches, abalance int);
CREATE TABLE bank.history (aid int REFERENCES bank.accounts, bid int REFERENCES bank.branches, delta int);
INSERT INTO bank.branches SELECT generate_series(0, 19), 0;
INSERT INTO bank.accounts SELECT g, g % 20, g FROM generate_series(1, 6000) g;

CREATE SCHEMA "odd ' one";
CREATE TABLE "odd ' one"."none" ("k""; --" int PRIMARY KEY);
CREATE TABLE "odd ' one".U&"a\000ADROP TABLE bank.history; --" ("a\b" int REFERENCES "odd ' one"."none");
CREATE TABLE "odd ' one".skewed (tenant_id int, flag boolean);
CREATE TABLE "odd ' one".booked (id int, during int4range, EXCLUDE USING gist (during WITH &&));
CREATE TABLE "odd ' one".base (id int PRIMARY KEY);
CREATE TABLE "odd ' one".heir () INHERITS ("odd ' one".base);
INSERT INTO "odd ' one"."none" SELECT generate_series(1, 5000);
INSERT INTO "odd ' one".U&"a\000ADROP TABLE bank.history; --" SELECT generate_series(1, 4000);
INSERT INTO "odd ' one".skewed SELECT greatest(g - 3000, 0), true FROM generate_series(1, 5000) g;
INSERT INTO "odd ' one".booked SELECT g, int4range(g, g + 1) FROM generate_series(1, 3000) g;
INSERT INTO "odd ' one".base SELECT generate_series(1, 5000);

CREATE SCHEMA tiny;
CREATE TABLE tiny.colour (id int PRIMARY KEY);
CREATE TABLE tiny.team (id int PRIMARY KEY);
CREATE TABLE tiny.player (team int REFERENCES tiny.team, n int, shirt int REFERENCES tiny.colour, PRIMARY KEY (team, n));
CREATE TABLE tiny.goal (team int, player int, FOREIGN KEY (team, player) REFERENCES tiny.player);
ANALYZE;
