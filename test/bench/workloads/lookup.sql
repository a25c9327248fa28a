-- title: index lookup without the key
-- goal: 10
\set card random(1, :tenants) * 100 + random(1, 20)
SELECT tenant_id, account_id, name FROM accounts WHERE card_number = :card \gset
\set check 1 / CASE WHEN :tenant_id * 100 + :account_id = :card THEN 1 ELSE 0 END
