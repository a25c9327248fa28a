-- Batches give PostgreSQL's results and errors: on the plain server, every table here is heap.
CREATE EXTENSION shardwright_columnar; -- @dist
SET default_table_access_method = columnar; -- @dist
SET jit = off;
SET timezone = 'America/New_York';

CREATE TABLE t (k int, s smallint, i int, l bigint, n numeric(12, 2), m numeric, f float8, r real,
	b bool, d date, ts timestamp, tz timestamptz, w text, c char(4), x text COLLATE "C", u uuid);
CREATE FUNCTION fill(low int, high int) RETURNS void LANGUAGE sql AS $$
	INSERT INTO t SELECT g, nullif(g % 300 - 100, 7), nullif(hashint4(g) / 50000, 0),
		CASE WHEN g BETWEEN 2000 AND 2100 THEN 9223372036854775807 - g ELSE g::bigint * 1000 END,
		CASE WHEN g = 2500 THEN 'NaN' WHEN g NOT BETWEEN 1200 AND 1900 THEN hashint4(g) % 10000 / 100.0 END,
		CASE WHEN g < 1200 THEN g % 9 * 1.0 WHEN g < 1900 THEN g % 9 * 1.000 WHEN g < 2600 THEN g % 9 * 1e15
			ELSE round(g % 9, g % 3) END,
		CASE g WHEN 2700 THEN 'NaN'::float8 WHEN 900 THEN '-0' ELSE nullif(g % 64 - 20, 1) / 4.0 END,
		g % 16 / 2.0, nullif(g % 3, 0) = 1,
		CASE g WHEN 100 THEN '-infinity' WHEN 2800 THEN 'infinity' ELSE date '2020-01-01' + g / 10 END,
		timestamp '1999-12-25' + g * interval '7 min 1.5 s',
		nullif(timestamptz '2020-10-30' + g * interval '3 min', '2020-10-31'),
		(ARRAY['', 'ab', 'abab', 'é%', 'ba b ', NULL])[1 + g % 6], (ARRAY['a', 'ab', NULL])[1 + g % 3],
		lpad(g::text, 5, '0') || md5(g::text), lpad(to_hex(g * 100000), 32, '0')::uuid
	FROM generate_series(low, high) g
$$;
SELECT fill(1, 600), fill(601, 1199), fill(1200, 1899), fill(1900, 2599), fill(2600, 3000);
DELETE FROM t WHERE k % 41 = 0;
CREATE TABLE p (LIKE t) PARTITION BY HASH (k);
CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 3, REMAINDER 0);
CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 3, REMAINDER 1) USING heap;
CREATE TABLE p2 (gone int, LIKE t);
ALTER TABLE p2 DROP gone;
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES WITH (MODULUS 3, REMAINDER 2);
INSERT INTO p TABLE t;
ANALYZE t, p;

CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT count(*) || '' '' || coalesce(sum(hashtext(q::text)), 0) FROM (%s OFFSET 0) q', query)
		INTO result;
	RETURN result;
EXCEPTION WHEN data_exception THEN
	RETURN SQLERRM;
END $$;

-- Each condition alone, through the scan and through the aggregation.
CREATE TABLE conditions USING heap AS
SELECT concat_ws(' ', c, op, v) AS condition
FROM (VALUES ('s', '{0,-100,199,40000,2.5,5000000000}'::text[]), ('k', '{1,664,665,3000,"NULL"}'),
	('l', '{1000,9223372036854773807,k,i}'), ('n', '{0,12.345,-99.99,1e30,''NaN'',''-Infinity'',m,s}'),
	('m', '{1,8.000,1e15}'), ('f', '{0,''NaN'',10.75,r,''-Infinity'',2::real}'), ('r', '{7.5,0.1::real}'),
	('b', '{true}'),
	('d', '{''2020-03-01'',''infinity'',''-infinity'',"timestamp ''2020-03-01 12:00''","timestamptz ''2020-07-01 04:00+00''"}'),
	('ts', '{"date ''2000-01-01''","timestamptz ''2000-01-01''"}'),
	('tz', '{"timestamp ''2020-11-01 01:30''","now() - interval ''1 year''"}'),
	('w', '{'''',''ab'',"''ba b''"}'), ('c', '{"''a  ''",''ab''}'), ('x', '{''00700'',''01199zzzzz''}'),
	('u', '{''00000000-0000-0000-0000-000005f5e100''}')) AS cases (c, constants),
	unnest(constants) v, unnest('{<,<=,=,<>,>=,>}'::text[]) op
UNION ALL SELECT unnest(ARRAY['700 > k', '''ab'' = w', 'k IN (5, 700, 9999)', 'k NOT IN (5, 700)',
	'k IN (5, NULL)', 'k NOT IN (5, NULL)', 'k < ANY (''{5,9}'')', 'k <> ANY (''{5,9}'')',
	'k = ALL (''{5}'')', 'k = ANY (''{}'')', 'w IN (''ab'', '''')', 'c NOT IN (''a'', ''z'')',
	'n IN (1.5, 2.25, -3)', 'w LIKE ''ab%''', 'w LIKE ''%ab%ab''', 'w LIKE ''ab%b''', 'w NOT LIKE ''%b%''',
	'w LIKE ''''', 'w LIKE ''%%''', 'w LIKE ''_\%''', 'c LIKE ''a''', 'c LIKE ''a% ''', 'x LIKE ''%abc%''',
	'x ILIKE ''%ABC%''', 'n IS NULL', 'n IS NOT NULL', 'k IS NULL', 'b', 'NOT b', 'b IS NOT TRUE',
	'b OR s > 0', 'NOT (b OR s > 0)', 'NOT (b AND n > 0)', '(b AND s > 0) IS NULL', 'k < 5 OR k > 2990',
	's = 0 OR 100 / s > 2', '100 / s > 2', 's * s > 100', 's * s * 1000000 > 0', 'l + 2050 > 0',
	'k % 7 = 3', 's % 7 < 0', 's / 3 = -1', 'n * m > 100', 'm * m > 1', 'f * 1e308 > 0', 'length(w) = 2',
	'CASE WHEN s <> 0 THEN 100 / s > 2 END', 'k IN (SELECT 5 UNION SELECT 6) OR b', 't IS NULL',
	'k > (SELECT 2900)', 'tableoid > 0']);
SELECT condition, digest('SELECT k FROM t WHERE ' || condition),
	digest('SELECT count(*), sum(k) FROM t WHERE ' || condition)
FROM conditions;

-- Each expression as a key, and under each aggregate that takes it.
CREATE TABLE expressions USING heap AS
SELECT unnest(ARRAY['s', 'i', 'l', 'n', 'm', 'f', 'r', 's + s', 'i * 2', 'i * i * i', 'l - k', 'l + l',
	'k / 100', 'i % 10', '-s', 'n * (1 - n)', 'n * n * n * n * n', 'n + m', 'm * 1.50', 'n - s', 'l * 1.5',
	'n / 3', 'k::bigint * 5000000', 'f * f + 1', 'coalesce(s, 0)', 'CASE WHEN b THEN n END',
	'CASE WHEN b THEN n ELSE 0 END', 'CASE WHEN s > 50 THEN 1 WHEN b THEN i ELSE 0 END',
	'CASE w WHEN ''ab'' THEN 1 END', 'extract(hour FROM tz)', 'extract(year FROM d)',
	'date_part(''dow'', ts)', 'extract(second FROM ts)']) AS e, true AS is_number
UNION ALL SELECT unnest(ARRAY['d', 'tz', 'w', 'c', 'x', 'upper(w)', 'coalesce(w, ''none'')',
	'CASE WHEN b THEN w ELSE ''no'' END', 'date_trunc(''hour'', tz)', 'date_trunc(''day'', tz)',
	'date_trunc(''minute'', ts)', 'date_trunc(''MONTH'', ts)', 'date_trunc(''second'', ts)', 'tz::date',
	'ts::date', 'date_bin(''25 min'', ts, ''2000-01-01 00:03'')', 'date_bin(''1 day 1 hour'', tz, ''2030-01-01'')',
	'date_trunc(''fortnight'', ts)', 'ts - tz', 'ARRAY[s]']), false;
SELECT e, digest(format('SELECT %s, count(*) FROM t GROUP BY 1', e)) AS key,
	digest(format('SELECT b, count(%1$s), min(%1$s), max(%1$s) FILTER (WHERE s > 0) FROM t GROUP BY b', e)) AS extremes
FROM expressions;
SELECT e, digest(format('SELECT sum(%1$s), avg(%1$s), stddev(%1$s)::real FROM t WHERE k < 2000', e)) AS plain,
	digest(format('SELECT w, c, sum(%1$s), avg(%1$s) FILTER (WHERE b) FROM t GROUP BY w, c', e)) AS grouped
FROM expressions WHERE is_number;
SET timezone = 'Asia/Kathmandu';
SELECT digest('SELECT date_trunc(''hour'', tz), tz::date, count(*) FROM t GROUP BY 1, 2');
SET timezone = 'Australia/Lord_Howe';
SELECT digest('SELECT extract(hour FROM tz - interval ''28 days''), count(*) FROM t GROUP BY 1');

-- Seeded mixes, under a partitioned parent: serial, with too little memory, and in parallel.
DELETE FROM expressions WHERE e ~ '\m(m|r|f)\M|fortnight|i \* i|l \+ l|date_part';
DELETE FROM conditions WHERE condition ~ '\* 1000000|^100 /|2050|1e308|tableoid';
CREATE FUNCTION pick(choices text[]) RETURNS text LANGUAGE sql
	AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';
SELECT setseed(0.5);
CREATE TABLE mixes USING heap AS
SELECT g, format('SELECT %s, %s, sum(%s), avg(%s), max(%s), count(*) FILTER (WHERE %s) FROM p t WHERE (%s) %s (%s) GROUP BY 1, 2',
	pick(keys), pick(keys), pick(numbers), pick(numbers), pick(keys), pick(tests), pick(tests), pick('{AND,OR}'), pick(tests)) AS query
FROM generate_series(1, 90) g,
	(SELECT array_agg(e), array_agg(e) FILTER (WHERE is_number) FROM expressions WHERE e !~ 'ELSE 0|/ 3') e (keys, numbers),
	(SELECT array_agg(condition) FROM conditions) c (tests);
SELECT g, digest(query) FROM mixes WHERE g <= 50;
SET work_mem = '64kB';
SELECT g, digest(query) FROM mixes WHERE g BETWEEN 51 AND 75;
RESET work_mem;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT g, digest(query) FROM mixes WHERE g > 75;
SELECT count(*), sum(n) FILTER (WHERE n < 'NaN'), bool_and(b), corr(k, i)::real FROM t;
RESET parallel_setup_cost;

-- More groups than fit in memory, with keys and inputs of each kind; and rows that only repeat.
CREATE TABLE many AS SELECT t.*, hashint4(k * 40 + g) % 30000 AS h FROM t, generate_series(1, 20) g;
ANALYZE many;
SET work_mem = '64kB';
SELECT key, digest(format('SELECT %s, count(*), sum(n), max(x), min(tz), sum(l) FROM many GROUP BY %1$s', key))
FROM unnest(ARRAY['h', 'x, w', 'u, c', 'trim_scale(n), b', 'h % 5000, i', 'w || h']) key;
SELECT digest('SELECT x, i, count(*) FROM p GROUP BY 1, 2');
SELECT k / 1000, b, count(*) FROM t WHERE k / 1000 = 1 GROUP BY 1, 2 ORDER BY 2;
SELECT g, (SELECT count(*) FROM (SELECT h / g FROM many GROUP BY 1 HAVING sum(k) > 0) s) FROM generate_series(1, 2) g;
SELECT count(DISTINCT h), count(DISTINCT w) FILTER (WHERE b), sum(DISTINCT s), count(DISTINCT m) FROM many;
SELECT c, count(DISTINCT f), array_agg(DISTINCT w) FROM many GROUP BY c HAVING count(DISTINCT k) > 0 ORDER BY c;
SELECT count(DISTINCT w), count(w), count(DISTINCT k + random() * 1e9) > 50000 FROM many;
RESET work_mem;

-- The first rows in an order: with nulls, ties, NaN, offsets, and conditions of both kinds.
SELECT key, direction, digest(format('SELECT k FROM t ORDER BY %s %s, k LIMIT 7 OFFSET 2', key, direction)),
	digest(format('SELECT k FROM p WHERE b ORDER BY %s %s FETCH FIRST 3 ROWS WITH TIES', key, direction)),
	digest(format('SELECT k FROM t WHERE w ~ ''b$'' ORDER BY %s %s, k LIMIT 700', key, direction))
FROM unnest('{k,s,l,n,m,f,r,b,d,tz,w}'::text[]) key,
	unnest('{ASC,DESC,ASC NULLS FIRST,DESC NULLS LAST}'::text[]) direction;
SELECT g, (SELECT k FROM t WHERE k > g * 900 ORDER BY k LIMIT 1) FROM generate_series(1, 4) g;
SELECT k FROM (SELECT k FROM t UNION ALL SELECT -k FROM p UNION ALL SELECT s FROM t) u ORDER BY k LIMIT 2;
SELECT t.k FROM t JOIN p ON p.k = t.k - 2000 ORDER BY t.k LIMIT 2;

-- Shapes of queries.
SELECT count(*), sum(k), avg(n), min(w) FROM t WHERE k < 0;
SELECT count(*) FROM t WHERE s = 1000 GROUP BY s;
SELECT w FROM t GROUP BY w HAVING sum(k) > 732000 ORDER BY w;
SELECT b, count(DISTINCT s), string_agg(w, '' ORDER BY k) = '', rank() OVER (ORDER BY sum(k)) FROM p GROUP BY b ORDER BY b;
SELECT b, c, count(*) FROM p GROUP BY ROLLUP (b, c) ORDER BY 1, 2, 3;
SELECT g, (SELECT sum(k * g) FROM p WHERE s = g), (SELECT max(k + g) FROM t), (SELECT count(*) FROM p WHERE k = g)
FROM generate_series(1, 4) g;
SELECT g, q.* FROM generate_series(1, 2) g, LATERAL (SELECT b, sum(k + g) FROM t GROUP BY b) q ORDER BY 1, 2;
SELECT sum(k) FROM (SELECT k FROM t UNION ALL SELECT k FROM p UNION ALL SELECT 1) u;
SELECT count(*), sum(t.n - p.n) FROM t JOIN p USING (k) WHERE t.k < 1000 AND p.w = 'ab';
SELECT k FROM t WHERE 100 / (k - 500) < 1 LIMIT 2;
SELECT t FROM t WHERE k = 777;
SET plan_cache_mode = force_generic_plan;
PREPARE by_key (int[], text) AS SELECT count(*), sum(i) FROM p WHERE k = ANY ($1) AND w LIKE $2;
EXECUTE by_key('{1,2,3,700,701}', 'a%');
EXECUTE by_key('{8}', NULL);
PREPARE guarded (int) AS SELECT count(*) FROM t WHERE k = 9999 OR ($1 <> 0 AND k > 100 / $1);
EXECUTE guarded(0);

-- Columns that segments lack, and a type that changed under their minimum and maximum.
ALTER TABLE t ADD late numeric DEFAULT 2.50, ADD later text DEFAULT 'x', ADD never int, ALTER i TYPE oid;
SELECT later, sum(late), count(never), count(*) FILTER (WHERE i > 4000000000::oid) FROM t
WHERE late = 2.5 AND later = 'x' AND never IS NULL GROUP BY later;
SELECT count(*) FROM t WHERE i > 4000000000::oid;

-- A function that is not leakproof sees no row that a policy hides.
CREATE ROLE columnar_reader;
GRANT SELECT ON t TO columnar_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY short ON t USING (length(w) = 2);
CREATE FUNCTION leak(text) RETURNS bool STABLE COST 0.001 LANGUAGE plpgsql
	AS $$BEGIN ASSERT length($1) = 2; RETURN true; END$$;
SET ROLE columnar_reader;
SELECT count(*) FROM t WHERE leak(w);
SELECT digest('SELECT k FROM t WHERE leak(w)');
RESET ROLE;
