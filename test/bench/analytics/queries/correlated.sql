-- A subquery correlated off the key.
SELECT count(*), sum(fare)
FROM trips t
WHERE t.city_id = 7 AND t.started_at >= '2024-12-20'
	AND t.fare > (SELECT 1.5 * avg(o.fare) FROM trips o WHERE o.driver_id = t.driver_id);
