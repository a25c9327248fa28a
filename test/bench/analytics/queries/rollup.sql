-- Grouping sets.
SELECT c.country, t.class, count(*), sum(t.fare)
FROM trips t JOIN cities c USING (city_id)
GROUP BY ROLLUP (1, 2);
