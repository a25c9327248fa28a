-- A co-located join, with a reference table.
SELECT c.country, r.plan, count(*), sum(t.fare)
FROM trips t JOIN riders r USING (rider_id) JOIN cities c ON c.city_id = t.city_id
WHERE r.joined_on < '2023-01-01'
GROUP BY 1, 2;
