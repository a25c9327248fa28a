-- A window by the key, then an aggregate off it.
SELECT class, avg(gap), count(*)
FROM (SELECT class, started_at - lag(started_at) OVER (PARTITION BY rider_id ORDER BY started_at, trip_id) AS gap
	FROM trips) gaps
WHERE gap < '1 day'
GROUP BY class;
