SELECT title, count(*) FROM clicks WHERE kind = 'view' GROUP BY title ORDER BY 2 DESC, 1 LIMIT 10;
