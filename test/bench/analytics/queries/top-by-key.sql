-- Many groups by the key, of which few are wanted.
SELECT rider_id, count(*), sum(fare + tip) AS spent
FROM trips
GROUP BY rider_id
ORDER BY spent DESC, rider_id
LIMIT 20;
