SELECT date_bin('5 minutes', at, '2024-01-01'), avg(seconds) FROM clicks
WHERE at >= '2024-01-10' AND at < '2024-01-11' GROUP BY 1;
