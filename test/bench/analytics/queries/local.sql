-- A join with a table of the coordinator's own.
SELECT o.name, count(*), sum(t.fare * o.discount)
FROM trips t JOIN offers o ON o.city_id = t.city_id AND t.started_at BETWEEN o.opens_at AND o.closes_at
GROUP BY 1;
