-- title: INSERT, then DELETE of a parent
-- goal: 2
\set shop random(1, :tenants)
\set basket :client_id + 1
INSERT INTO baskets VALUES (:shop, :basket);
DELETE FROM baskets WHERE shop_id = :shop AND basket_id = :basket;
