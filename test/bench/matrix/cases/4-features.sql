CREATE TABLE invoices (tenant_id int, invoice_id int, account_id int, product_id int, PRIMARY KEY (tenant_id, invoice_id));
CREATE TABLE owners (tenant_id int, account_id int, PRIMARY KEY (tenant_id, account_id));
CREATE TABLE goods (product_id int PRIMARY KEY);
SELECT create_distributed_table('owners', 'tenant_id');
SELECT create_reference_table('goods');
INSERT INTO owners SELECT tenant_id, account_id FROM local_accounts;
INSERT INTO goods SELECT generate_series(1, 1000);
SELECT create_distributed_table('invoices', 'tenant_id');
ALTER TABLE invoices ADD FOREIGN KEY (product_id) REFERENCES goods;
ALTER TABLE invoices ADD FOREIGN KEY (tenant_id, account_id) REFERENCES owners ON DELETE CASCADE;

CREATE TABLE readings (tenant_id int, day int, value int) PARTITION BY RANGE (day);
CREATE TABLE readings_1 PARTITION OF readings FOR VALUES FROM (1) TO (6);
CREATE TABLE readings_2 PARTITION OF readings FOR VALUES FROM (6) TO (11);
CREATE TABLE readings_3 PARTITION OF readings FOR VALUES FROM (11) TO (21);
CREATE INDEX ON readings (tenant_id);
SELECT create_distributed_table('readings', 'tenant_id');
INSERT INTO readings SELECT tenant_id, account_id, 0 FROM local_accounts;

DO $$ BEGIN EXECUTE format('CREATE TABLE wide (tenant_id int PRIMARY KEY, %s)', (
	SELECT string_agg(format('n%s int DEFAULT %1$s, t%1$s text DEFAULT %L', n, md5(n::text)), ', ' ORDER BY n)
	FROM generate_series(1, 150) n)); END $$;
CREATE TABLE documents (tenant_id int PRIMARY KEY, body text, details jsonb);
SELECT create_distributed_table('wide', 'tenant_id'), create_distributed_table('documents', 'tenant_id');
INSERT INTO wide (tenant_id) SELECT generate_series(1, 1000);
INSERT INTO documents
SELECT d, string_agg(md5(d || '/' || n), ''), jsonb_object_agg('key' || n, n) FILTER (WHERE n <= 300)
FROM generate_series(1, 20) d, generate_series(1, 3200) n GROUP BY d;
ANALYZE goods;
ANALYZE invoices, owners, readings, wide, documents;

-- case: INSERT under foreign keys
-- through: prepared simple plpgsql
-- under: 1-ms
-- check: SELECT count(*) FROM invoices
INSERT INTO invoices VALUES (:tenant, :serial, :account, :product);

-- case: DELETE that cascades
-- through: prepared simple
-- under: 1-ms
-- check: SELECT count(*) FROM invoices
BEGIN;
INSERT INTO owners VALUES (:tenant, 0);
INSERT INTO invoices VALUES (:tenant, :serial, 0, :product);
DELETE FROM owners WHERE tenant_id = :tenant AND account_id = 0;
COMMIT;

-- case: read of a partitioned table
-- through: prepared simple
SELECT count(*) FROM readings WHERE tenant_id = :tenant AND day >= :account;

-- case: INSERT into a partitioned table
-- through: prepared simple
-- check: SELECT count(*) FROM readings
INSERT INTO readings VALUES (:tenant, :account, 1);

-- case: UPDATE of a partitioned table
-- through: prepared simple
-- check: SELECT sum(value) FROM readings
UPDATE readings SET value = value + 1 WHERE tenant_id = :tenant AND day = :account;

-- case: read of 300 columns
-- through: prepared simple
SELECT * FROM wide WHERE tenant_id = :product;

-- case: 1,000 rows of 300 columns
-- through: simple copy
SELECT * FROM wide;

-- case: INSERT of 300 columns
-- through: prepared simple
INSERT INTO wide (tenant_id) VALUES (1000 + :serial);
DELETE FROM wide WHERE tenant_id = 1000 + :serial;

-- case: read of a 100 kB row
-- through: prepared simple
SELECT * FROM documents WHERE tenant_id = :account;
