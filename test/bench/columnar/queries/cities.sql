SELECT country, city, sum(revenue), avg(revenue) FROM clicks WHERE revenue > 0
GROUP BY country, city ORDER BY 3 DESC, 1, 2 LIMIT 10;
