-- Subqueries correlated on the key, which workers run shard by shard below any grouping.
\i test/lib/shop.sql
SELECT create_reference_table('region'); -- @dist
SELECT create_distributed_table('customer', 'id'); -- @dist
SELECT create_distributed_table('purchase', 'customer'); -- @dist

CREATE VIEW large AS SELECT * FROM purchase p
WHERE amount > (SELECT avg(amount) FROM purchase o WHERE o.customer = p.customer);

SELECT id FROM large ORDER BY amount DESC, id LIMIT 7;
SELECT id FROM large WHERE customer IN (1, 2, 7) AND id < 60 ORDER BY 1;
SELECT count(*) FROM purchase p WHERE id = (SELECT max(id) FROM purchase o WHERE o.customer = p.customer);
SELECT status, left(product, 2), sum(amount), count(DISTINCT customer), grouping(status)
FROM purchase p WHERE amount < (SELECT avg(amount) FROM purchase o WHERE o.customer = p.customer)
GROUP BY ROLLUP (status, left(product, 2)) HAVING count(*) > 3 ORDER BY 1, 2, 5;
SELECT DISTINCT r.name, count(*) OVER (PARTITION BY r.name)
FROM customer c LEFT JOIN region r ON r.id = c.region
WHERE c.name = 'c3' OR EXISTS (SELECT FROM purchase WHERE customer = c.id AND amount > 26) ORDER BY 1;
SELECT id, count(*), (SELECT count(*) FROM note) FROM purchase p JOIN region USING (id)
WHERE 1 < (SELECT count(*) FROM purchase o WHERE o.customer = p.customer) GROUP BY id ORDER BY 1;
WITH wanted AS MATERIALIZED (SELECT id FROM region)
SELECT count(c), min(c.name) FROM customer c
WHERE region IN (TABLE wanted) AND 5 > (SELECT count(*) FROM purchase WHERE customer = c.id);

-- Beside other tables, in batches of lookups, and as the source of a write
SELECT n.body, count(*) FROM large l JOIN note n USING (customer) GROUP BY 1 ORDER BY 1;
SELECT g, (SELECT count(*) FROM large WHERE id % 5 = g) FROM generate_series(0, 5) g;
SELECT g, (SELECT count(*) FROM large WHERE customer = g) FROM generate_series(1, 9) g;
INSERT INTO purchase (customer, id) SELECT customer, -id FROM large;
SELECT count(*), sum(id) FROM purchase;

-- The alias that marks such a subquery in our SQL is the user's to take.
SELECT count(*) FROM purchase p
WHERE id > (SELECT n FROM (SELECT count(*) AS n FROM region) per_shard)
    AND product <> ') per_shard' AND id = (SELECT min(id) FROM purchase o WHERE o.customer = p.customer);

-- Lookups are made only for the rows that pass the tests before them.
CREATE FUNCTION noisy(n int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', n; RETURN n > 2; END $$;
SELECT g, CASE WHEN g = 0 THEN -1 WHEN g % 2 = 0 THEN (SELECT count(*) FROM purchase WHERE id < 60 / g)
        ELSE (SELECT max(id) FROM purchase WHERE id < 9 / (g % 2)) END,
    CASE g % 3 WHEN 0 THEN 0 WHEN (SELECT min(id) FROM purchase WHERE id >= 2 / (g % 3)) THEN 1 END,
    coalesce(nullif(g % 2, 0), (SELECT min(id) FROM purchase WHERE id > 9 / (1 - g % 2))),
    nullif(g, 4) > 0 AND (SELECT count(*) > 9 FROM purchase WHERE id < 60 / g)
FROM generate_series(0, 20) g;
SELECT g FROM generate_series(0, 40) g
WHERE g = 0 OR (SELECT count(*) FROM purchase WHERE id BETWEEN g / g AND g - 1) % 5 = 0
    OR 3 > (SELECT count(*) FROM purchase WHERE id < 99 / ((g - 1) % 5));
SELECT g FROM generate_series(1, 4) g WHERE noisy(g) OR (SELECT count(*) FROM purchase WHERE id < g) = 1;
SELECT g FROM generate_series(1, 4) g WHERE (SELECT noisy(g)) OR (SELECT count(*) FROM purchase WHERE id < g) = 1;
SELECT region, CASE WHEN count(*) > 7 AND region > 1 THEN (SELECT count(*) FROM purchase WHERE id < 9 / (c.region - 1)) END
FROM customer c GROUP BY 1 ORDER BY 1;
