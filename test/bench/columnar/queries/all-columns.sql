SELECT sum(num_nulls(id, at, site, visitor, session, kind, url, referrer, title, search, country, city,
	browser, system, is_mobile, width, height, status, bytes, seconds, revenue, address, details))
FROM clicks;
