CREATE TABLE notes (tenant_id int, note_id int, n int, PRIMARY KEY (tenant_id, note_id, n));
SELECT create_distributed_table('notes', 'tenant_id');

-- case: INSERT of a row
-- through: prepared simple extended plpgsql
-- under: 64-clients new-connection 1024-shards 8-workers 1-ms
-- check: SELECT count(*), sum(tenant_id) FROM events
INSERT INTO events (tenant_id, happened_at, kind) VALUES (:tenant, now(), 'login');

-- case: INSERT of 10 rows
-- through: prepared simple extended
-- under: 1024-shards 8-workers 1-ms
-- check: SELECT count(*), sum(tenant_id) FROM notes
INSERT INTO notes VALUES :few_rows;

-- case: INSERT RETURNING, then DELETE
-- through: prepared simple plpgsql
INSERT INTO notes VALUES (:tenant, :serial, -1) RETURNING *;
DELETE FROM notes WHERE tenant_id = :tenant AND note_id = :serial;

-- case: upsert
-- through: prepared simple extended plpgsql
-- under: 1-ms
-- check: SELECT sum(transfers) FROM accounts
INSERT INTO accounts (tenant_id, account_id, card_number, name) VALUES (:tenant, :account, 0, '')
ON CONFLICT (tenant_id, account_id) DO UPDATE SET transfers = accounts.transfers + 1;

-- case: UPDATE by key
-- through: prepared simple extended plpgsql
-- under: 1024-shards
-- check: SELECT sum(balance) FROM accounts
UPDATE accounts SET balance = balance + 1 WHERE tenant_id = :tenant AND account_id = :account;

-- case: UPDATE without the key
-- through: prepared simple
-- under: 1024-shards 8-workers 1-ms
-- check: SELECT sum(balance) FROM accounts
UPDATE accounts SET balance = balance + 1 WHERE card_number = :card;

-- case: MERGE of one tenant
-- through: prepared simple
-- check: SELECT sum(balance) FROM accounts
MERGE INTO accounts a USING orders o ON a.tenant_id = o.tenant_id AND a.account_id = o.account_id AND a.tenant_id = :tenant
WHEN MATCHED THEN UPDATE SET balance = balance + 1;

-- case: write in WITH
-- through: prepared simple
-- under: 1-ms
WITH charged AS (
	UPDATE accounts SET balance = balance - 1 WHERE tenant_id = :tenant AND account_id = :account RETURNING balance)
SELECT * FROM charged;

-- case: UPDATE of a reference table
-- through: prepared simple
-- under: 8-workers 1-ms
-- check: SELECT sum(sold) FROM products
UPDATE products SET sold = sold + 1 WHERE product_id = :product;

-- case: one tenant's transaction
-- through: prepared simple extended plpgsql
-- under: 64-clients 1-ms
-- check: SELECT sum(balance) FROM accounts
BEGIN;
UPDATE accounts SET balance = balance + 1 WHERE tenant_id = :tenant AND account_id = :account;
SELECT balance FROM accounts WHERE tenant_id = :tenant AND account_id = :account;
INSERT INTO events (tenant_id, happened_at, kind) VALUES (:tenant, now(), 'deposit');
COMMIT;

-- case: transfer between tenants
-- through: prepared simple plpgsql
-- under: 64-clients 8-workers 1-ms
-- check: SELECT sum(balance), sum(balance * tenant_id) FROM accounts
BEGIN;
UPDATE accounts SET balance = balance - 10 WHERE tenant_id = :tenant AND account_id = :account;
UPDATE accounts SET balance = balance + 10 WHERE tenant_id = :later_tenant AND account_id = :account;
COMMIT;

-- case: savepoints
-- through: simple
-- under: 1-ms
-- check: SELECT sum(balance) FROM accounts
BEGIN;
SAVEPOINT undone;
UPDATE accounts SET balance = balance + 100 WHERE tenant_id = :tenant AND account_id = :account;
ROLLBACK TO undone;
SAVEPOINT kept;
UPDATE accounts SET balance = balance + 1 WHERE tenant_id = :tenant AND account_id = :account;
RELEASE kept;
COMMIT;

-- case: REPEATABLE READ, one tenant
-- through: prepared
-- under: 8-workers 1-ms
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT balance FROM accounts WHERE tenant_id = :tenant AND account_id = :account;
SELECT sum(amount) FROM orders WHERE tenant_id = :tenant;
COMMIT;

-- case: COPY of 10 rows, in
-- through: copy
-- under: 1024-shards 1-ms
-- check: SELECT count(*) FROM events
COPY events (tenant_id, happened_at, kind) FROM STDIN;
SELECT n, timestamptz '2020-01-01', 'import' FROM generate_series(1, 10) n;
