-- The benchmark's tables, before any is sharded.
CREATE TABLE accounts (
	tenant_id int,
	account_id int,
	card_number bigint NOT NULL,
	name text NOT NULL,
	balance bigint NOT NULL DEFAULT 0,
	transfers int NOT NULL DEFAULT 0,
	PRIMARY KEY (tenant_id, account_id)
);
CREATE INDEX ON accounts (card_number);

CREATE TABLE orders (
	tenant_id int,
	order_id int,
	account_id int NOT NULL,
	product_id int NOT NULL,
	amount bigint NOT NULL,
	PRIMARY KEY (tenant_id, order_id)
);
CREATE INDEX ON orders (amount);

CREATE TABLE events (
	tenant_id int,
	event_id bigserial,
	happened_at timestamptz NOT NULL,
	kind text NOT NULL,
	PRIMARY KEY (tenant_id, event_id)
);

CREATE TABLE products (product_id int PRIMARY KEY, name text NOT NULL, sold int NOT NULL DEFAULT 0);

CREATE TABLE local_accounts (LIKE accounts INCLUDING ALL);

CREATE TABLE shipments (
	shipment_id bigint, part_id int, supplier_id int, line_number int,
	quantity numeric(15, 2), price numeric(15, 2), discount numeric(15, 2), tax numeric(15, 2),
	flag char(1), status char(1), shipped_on date, promised_on date, received_on date,
	instructions text, carrier text, remark text
);
