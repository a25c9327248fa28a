-- title: local table, prepared
-- goal: 0.98
-- against: plain
\set tenant random(1, :tenants)
\set account random(1, 20)
SELECT card_number, name, balance FROM local_accounts
WHERE tenant_id = :tenant AND account_id = :account \gset
\set check 1 / CASE WHEN :card_number = :tenant * 100 + :account THEN 1 ELSE 0 END
