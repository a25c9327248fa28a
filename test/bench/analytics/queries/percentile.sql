-- An aggregate that cannot be split.
SELECT class, percentile_disc(0.9) WITHIN GROUP (ORDER BY metres)
FROM trips
WHERE started_at >= '2024-10-01'
GROUP BY class;
