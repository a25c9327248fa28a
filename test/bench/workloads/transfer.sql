-- title: transfer between two tenants
-- goal: 2
-- counter: SELECT sum(transfers) / 2 FROM accounts
-- counter: SELECT sum(transfers) / 2 + sum(balance) FROM accounts
-- The lower tenant is locked first, so that clients cannot deadlock.
\set payer random(1, :tenants - 1)
\set payee random(:payer + 1, :tenants)
\set account random(1, 20)
BEGIN;
UPDATE accounts SET balance = balance - 10, transfers = transfers + 1
WHERE tenant_id = :payer AND account_id = :account;
UPDATE accounts SET balance = balance + 10, transfers = transfers + 1
WHERE tenant_id = :payee AND account_id = :account;
COMMIT;
