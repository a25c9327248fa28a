-- The tables of the workload "keys", before any is sharded or has a foreign key.
CREATE TABLE shops (shop_id int PRIMARY KEY, takings bigint NOT NULL DEFAULT 0);
CREATE TABLE goods (good_id int PRIMARY KEY);
CREATE TABLE buyers (buyer_id int PRIMARY KEY);
CREATE TABLE clerks (clerk_id int PRIMARY KEY);
CREATE TABLE sales (
	shop_id int,
	sale_id bigserial,
	good_id int NOT NULL,
	buyer_id int,
	clerk_id int,
	price numeric(15, 2),
	sold_at timestamp,
	remark text,
	PRIMARY KEY (shop_id, sale_id)
);
CREATE TABLE pending_sales (LIKE sales);
CREATE TABLE baskets (
	shop_id int,
	basket_id bigint,
	gift_id int,
	changes int NOT NULL DEFAULT 0,
	PRIMARY KEY (shop_id, basket_id)
);
CREATE TABLE items (
	shop_id int,
	basket_id bigint,
	good_id int,
	amount int NOT NULL,
	PRIMARY KEY (shop_id, basket_id, good_id)
);

INSERT INTO baskets SELECT generate_series(1, :tenants), 0;
INSERT INTO shops SELECT generate_series(1, :tenants);
INSERT INTO goods SELECT generate_series(1, 1000);
INSERT INTO buyers SELECT generate_series(1, 100000);
INSERT INTO clerks SELECT generate_series(1, 500);
