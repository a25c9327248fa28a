-- title: one-row UPDATE of a key
-- goal: 2
-- counter: SELECT sum(changes) FROM baskets
\set shop random(1, :tenants)
\set good random(1, 1000)
UPDATE baskets SET gift_id = :good, changes = changes + 1 WHERE shop_id = :shop AND basket_id = 0;
