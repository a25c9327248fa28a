-- Prints :rows rows for the COPY workload, four to a shipment.
COPY (
	SELECT n / 4, 1 + n * 7919 % 200000, 1 + n * 31 % 10000, 1 + n % 4,
		1 + n % 50, round((90000 + n * 37 % 9000000) / 100.0, 2),
		round(n % 11 / 100.0, 2), round(n % 9 / 100.0, 2),
		chr(65 + day % 3), chr(70 + day % 2),
		date '2020-01-01' + day, date '2020-01-15' + day, date '2020-01-20' + day,
		(ARRAY['deliver in person', 'leave at the door', 'none'])[1 + n % 3],
		(ARRAY['air', 'rail', 'ship', 'truck'])[1 + n % 4],
		left(md5(n::text), 10 + day % 22)
	FROM (SELECT n, (n % 2500)::int AS day FROM (SELECT generate_series(0::bigint, :rows - 1) n) s) s
) TO STDOUT (FORMAT csv);
