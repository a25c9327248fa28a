-- Distinct counts of the key and of another column.
SELECT class, count(DISTINCT rider_id) AS riders, count(DISTINCT driver_id) AS drivers
FROM trips
WHERE started_at < '2024-04-01'
GROUP BY class;
