SELECT id, url, bytes FROM clicks ORDER BY bytes DESC, id LIMIT 10;
