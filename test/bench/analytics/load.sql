-- :trips trips, with a rider for every 10 and a driver for every 100. Values are hashes of the row
-- number, so every system gets the same ones. Squaring them skews the riders and the cities.
SET client_min_messages = error; -- Citus warns that it keeps these functions local

CREATE FUNCTION pg_temp.draw(n int, salt int) RETURNS float8 IMMUTABLE
RETURN (hashint4extended(n, salt) & 1073741823) / 1073741824::float8;

CREATE FUNCTION pg_temp.pick(n int, salt int, choices int) RETURNS int IMMUTABLE
RETURN 1 + floor(pg_temp.draw(n, salt) * choices);

INSERT INTO cities SELECT n, 'city ' || n, 'country ' || n % 12 FROM generate_series(1, 200) n;

INSERT INTO riders
SELECT n, 'rider ' || n, (ARRAY['free', 'free', 'plus', 'business'])[pg_temp.pick(n, 1, 4)],
	date '2020-01-01' + pg_temp.pick(n, 2, 1460)
FROM generate_series(1, :trips / 10) n;

INSERT INTO drivers
SELECT n, 'driver ' || n, (ARRAY['saloon', 'estate', 'van', 'electric'])[pg_temp.pick(n, 3, 4)],
	date '2014-01-01' + pg_temp.pick(n, 4, 3650)
FROM generate_series(1, :trips / 100) n;

INSERT INTO trips
SELECT 1 + floor(pg_temp.draw(n, 5) ^ 2 * (:trips / 10)), n, pg_temp.pick(n, 6, :trips / 100),
	1 + floor(pg_temp.draw(n, 7) ^ 2 * 200),
	timestamptz '2024-01-01' + make_interval(secs => n * 31536000::bigint / :trips),
	(ARRAY['shared', 'standard', 'standard', 'large', 'premium'])[pg_temp.pick(n, 8, 5)],
	pg_temp.pick(n, 9, 30000), 3 + pg_temp.pick(n, 9, 6000) / 100.0, pg_temp.pick(n, 10, 500) / 100.0,
	nullif(pg_temp.pick(n, 11, 6), 6), md5(n::text)
FROM generate_series(1, :trips) n;

INSERT INTO payments
SELECT n, (ARRAY['card', 'card', 'cash', 'voucher'])[pg_temp.pick(n, 12, 4)],
	4 + pg_temp.pick(n, 9, 6000) / 100.0
FROM generate_series(1, :trips) n
WHERE n % 50 <> 0;

INSERT INTO offers
SELECT 'offer ' || n, pg_temp.pick(n, 13, 200), timestamptz '2024-01-01' + n * interval '7 days',
	timestamptz '2024-01-15' + n * interval '7 days', n % 5 / 10.0
FROM generate_series(1, 50) n;
