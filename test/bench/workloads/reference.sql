-- title: one-row UPDATE of a reference table
-- goal: 1
-- counter: SELECT sum(sold) FROM products
\set product random(1, 1000)
UPDATE products SET sold = sold + 1 WHERE product_id = :product;
