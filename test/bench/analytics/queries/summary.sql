-- One scan, few groups, many aggregates.
SELECT date_trunc('month', started_at) AS month, class, count(*), sum(fare), avg(metres),
	max(tip), count(*) FILTER (WHERE rating < 3) AS complaints
FROM trips
GROUP BY 1, 2;
