-- Many groups off the key.
SELECT driver_id, sum(tip) AS tips
FROM trips
WHERE started_at >= '2024-07-01'
GROUP BY driver_id
HAVING count(*) > 5
ORDER BY tips DESC, driver_id
LIMIT 20;
