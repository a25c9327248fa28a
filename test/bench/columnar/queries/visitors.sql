SELECT visitor, count(*), sum(bytes) FROM clicks GROUP BY visitor ORDER BY 2 DESC, 1 LIMIT 10;
