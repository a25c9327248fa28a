-- A join off the key, with one side cut down by a filter.
SELECT d.vehicle, count(*), avg(t.fare)
FROM trips t JOIN drivers d USING (driver_id)
WHERE d.licensed_on >= '2023-10-01'
GROUP BY 1;
