-- title: one tenant's transaction
-- goal: 2
-- counter: SELECT count(*) FROM events
-- counter: SELECT sum(balance) FROM accounts
\set tenant random(1, :tenants)
\set account random(1, 20)
BEGIN;
UPDATE accounts SET balance = balance + 1 WHERE tenant_id = :tenant AND account_id = :account;
SELECT balance FROM accounts WHERE tenant_id = :tenant AND account_id = :account \gset
INSERT INTO events (tenant_id, happened_at, kind) VALUES (:tenant, now(), 'deposit');
COMMIT;
