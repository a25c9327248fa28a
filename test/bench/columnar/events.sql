-- A wide table of web events, in the order of time, with skew and NULLs.
CREATE TABLE clicks (
	id bigint NOT NULL,
	at timestamptz NOT NULL,
	site int NOT NULL,
	visitor bigint NOT NULL,
	session uuid NOT NULL,
	kind text NOT NULL,
	url text NOT NULL,
	referrer text,
	title text NOT NULL,
	search text,
	country char(2) NOT NULL,
	city text,
	browser text NOT NULL,
	system text NOT NULL,
	is_mobile bool NOT NULL,
	width smallint NOT NULL,
	height smallint NOT NULL,
	status smallint NOT NULL,
	bytes int NOT NULL,
	seconds float8 NOT NULL,
	revenue numeric(10, 2),
	address inet NOT NULL,
	details jsonb
);

CREATE VIEW generated_clicks (id, at, site, visitor, session, kind, url, referrer, title, search, country,
	city, browser, system, is_mobile, width, height, status, bytes, seconds, revenue, address, details) AS
SELECT id, timestamptz '2024-01-01 00:00+00' + (id + a % 100) * interval '1.3 s', 1 + a % 40 * (b % 25),
	visitor, md5((visitor + id / 5000)::text)::uuid,
	(ARRAY['view', 'view', 'view', 'click', 'scroll', 'search', 'cart', 'purchase'])[1 + a % 8],
	'https://shop.example/' || (ARRAY['books', 'garden', 'music', 'toys', 'tools'])[1 + b % 5]
		|| '/item/' || c % 100000,
	CASE WHEN b % 3 > 0 THEN 'https://site' || c % 700 || '.example/' END,
	'Product number ' || c % 100000, CASE WHEN a % 8 = 5 THEN 'word' || b % 20000 END,
	(ARRAY['US', 'US', 'DE', 'FR', 'JP', 'BR', 'IN', 'GB', 'SE'])[1 + visitor % 9],
	nullif('city ' || visitor % 1500, 'city 0'),
	(ARRAY['Chrome', 'Firefox', 'Safari', 'Edge'])[1 + visitor % 4],
	(ARRAY['Linux', 'Windows', 'macOS', 'Android', 'iOS'])[1 + visitor % 5], visitor % 5 > 2,
	320 * (1 + visitor % 6), 240 * (1 + visitor % 5),
	CASE WHEN c % 50 = 0 THEN 404 WHEN c % 333 = 0 THEN 500 ELSE 200 END, b % 200000,
	c % 4096 / 1024.0, CASE WHEN a % 8 = 7 THEN b % 50000 / 100.0 END,
	inet '10.0.0.0' + visitor, CASE WHEN a % 4 = 0 THEN jsonb_build_object('variant', b % 3) END
FROM generate_series(1, :clicks) id,
	LATERAL (SELECT abs(hashint4(id) / 2) a, abs(hashint4(-id) / 2) b, abs(hashint4(id + 1000000000) / 2) c) dice,
	LATERAL (SELECT (a / 8) % (1 + b % 200000) AS visitor) v;
