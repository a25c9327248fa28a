-- title: one-row upsert, two keys
-- goal: 2
-- counter: SELECT coalesce(sum(amount), 0) FROM items
\set shop random(1, :tenants)
\set good random(1, 2)
INSERT INTO items VALUES (:shop, 0, :good, 1)
ON CONFLICT (shop_id, basket_id, good_id) DO UPDATE SET amount = items.amount + 1;
