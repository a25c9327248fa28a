-- A hosted shop: every store is a tenant, and all its rows live on one worker.
\set ECHO all
CREATE TABLE stores (store_id int PRIMARY KEY, name text NOT NULL, country_code text NOT NULL);
CREATE TABLE products (
	store_id int,
	product_id int,
	name text NOT NULL,
	price numeric(8, 2) NOT NULL,
	stock int NOT NULL DEFAULT 100,
	PRIMARY KEY (store_id, product_id)
);
CREATE TABLE orders (
	store_id int,
	order_id bigserial,
	product_id int NOT NULL,
	total numeric(10, 2) NOT NULL,
	placed_at timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (store_id, order_id)
);
CREATE INDEX ON orders (total);
CREATE TABLE countries (country_code text PRIMARY KEY, name text NOT NULL);

INSERT INTO countries VALUES ('BR', 'Brazil'), ('DE', 'Germany'), ('JP', 'Japan'), ('KE', 'Kenya');
INSERT INTO stores
SELECT s, 'Store ' || s, (ARRAY['BR', 'DE', 'JP', 'KE'])[1 + s % 4] FROM generate_series(1, 1000) s;

-- Shard by store, rows that are already there included. Every worker gets a copy of countries.
SELECT create_distributed_table('stores', 'store_id', shard_count => 4),
	create_distributed_table('products', 'store_id', colocate_with => 'stores'),
	create_distributed_table('orders', 'store_id', colocate_with => 'stores'),
	create_reference_table('countries') \gset

-- Load 20,000 products and 200,000 orders.
\timing on
INSERT INTO products
SELECT s, p, 'Product ' || p, 5 + s * p % 95 FROM generate_series(1, 1000) s, generate_series(1, 20) p;
INSERT INTO orders (store_id, product_id, total)
SELECT 1 + n % 1000, 1 + n / 1000 % 20, 5 + random() * 500 FROM generate_series(1, 200000) n;
\set ECHO none
\timing off

-- Statistics now, so that the tour shows the plans that autovacuum would lead to.
ANALYZE stores, products, orders, countries;
