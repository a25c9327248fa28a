-- title: one-row INSERT, two keys
-- goal: 2
-- counter: SELECT count(*) FROM sales
\set shop random(1, :tenants)
\set good random(1, 1000)
INSERT INTO sales (shop_id, good_id, sold_at) VALUES (:shop, :good, now());
