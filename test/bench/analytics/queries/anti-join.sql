-- A co-located anti join.
SELECT plan, count(*)
FROM riders r
WHERE NOT EXISTS (SELECT FROM trips t WHERE t.rider_id = r.rider_id AND t.started_at >= '2024-11-01')
GROUP BY plan;
