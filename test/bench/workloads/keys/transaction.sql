-- title: one tenant's transaction, two keys
-- goal: 2
-- counter: SELECT count(*) FROM sales
-- counter: SELECT sum(takings) FROM shops
\set shop random(1, :tenants)
\set good random(1, 1000)
BEGIN;
UPDATE shops SET takings = takings + 1 WHERE shop_id = :shop;
SELECT takings FROM shops WHERE shop_id = :shop \gset
INSERT INTO sales (shop_id, good_id, sold_at) VALUES (:shop, :good, now());
COMMIT;
