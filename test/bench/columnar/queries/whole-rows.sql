SELECT * FROM clicks WHERE status = 500 AND search LIKE 'word1%' ORDER BY id LIMIT 20;
