-- title: top 10 across all shards
-- goal: 10
\set amount 0
SELECT tenant_id, order_id, amount FROM orders ORDER BY amount DESC LIMIT 10 \aset
\set check 1 / CASE WHEN :amount = :tenants * 20 - 9 THEN 1 ELSE 0 END
