-- title: one tenant's three-table join
-- goal: 3
\set tenant random(1, :tenants)
\set card_number 0
SELECT o.order_id, o.amount, a.card_number, p.name
FROM orders o JOIN accounts a USING (tenant_id, account_id) JOIN products p USING (product_id)
WHERE o.tenant_id = :tenant ORDER BY o.order_id DESC LIMIT 5 \aset
\set check 1 / CASE WHEN :card_number = :tenant * 100 + 5 THEN 1 ELSE 0 END
