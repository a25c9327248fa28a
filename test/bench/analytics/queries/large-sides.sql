-- A join off the key between the two large tables.
SELECT p.method, t.class, count(*), sum(p.amount - t.fare)
FROM trips t JOIN payments p USING (trip_id)
WHERE t.started_at >= '2024-10-01'
GROUP BY 1, 2;
