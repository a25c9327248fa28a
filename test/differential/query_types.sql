-- Pushdowns over many types, and at the edges of aggregates, limits and joins.
CREATE TYPE mood AS ENUM ('sad','ok','glad');
CREATE DOMAIN pos AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b text);
CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false);

-- t and u are co-located, o is apart, r is a reference table and l is local.
CREATE TABLE t (k int, g int, m mood, p pos, r pair, ar int[], ch char(3), f4 real, f8 float8, n
	numeric, iv interval, mo money, j jsonb, ip cidr, bt bit(3), ts timestamptz, by bytea, rg
	int4range, nm name, js json);
CREATE TABLE u (LIKE t);
CREATE TABLE o (LIKE t);
CREATE TABLE r (LIKE t);
CREATE TABLE l (LIKE t);
SELECT create_distributed_table('t','k',shard_count:=4); -- @dist
SELECT create_distributed_table('u','k',colocate_with:='t'); -- @dist
SELECT create_distributed_table('o','ch',shard_count:=3); -- @dist
SELECT create_reference_table('r'); -- @dist
INSERT INTO l SELECT nullif(i,13), i%3, (enum_range(null::mood))[1+i%4], nullif(i%5,0), CASE WHEN
	i%4>0 THEN row(nullif(i%3,0), nullif(i%2,0)::text)::pair END, CASE i%4 WHEN 0 THEN '{}' WHEN 1 THEN
	array[i%3] WHEN 2 THEN array[[i%3,1],[2,null]] END, chr(97+i%5)||' ', i/4.0, i/8.0, i*1.5,
	i*interval '1 mon 1 day 1 hour', i::numeric::money, to_jsonb(i%3), ('10.'||i%4||'.0.0/16')::cidr,
	i::bit(3), timestamptz '2024-03-30 12:00+0'+i*interval '5 hour', int4send(i%3),
	int4range(i%3,i%3+2), 'n'||i%3, to_json(i) FROM generate_series(1,24) i;

INSERT INTO t TABLE l;
INSERT INTO u TABLE l;
INSERT INTO o TABLE l;
INSERT INTO r SELECT * FROM l WHERE k<8;
ANALYZE t,u,o,r,l;

-- A false size makes it worth sending the local table to the workers.
UPDATE pg_class SET reltuples=1e7 WHERE relname IN ('t','u') AND relkind='p'; -- @dist
SELECT g, min(m), max(m), min(p), sum(p), avg(p), var_pop(p), min(ar), max(ch), min(ch)||'x',
	sum(f4), avg(f4), round(stddev(f4)::numeric,8), avg(iv), sum(iv), sum(mo), max(mo), max(ip),
	bit_or(bt), bit_xor(bt), bit_xor(k), max(ts), length(string_agg(by,'\x00')), avg(n), stddev(n),
	var_samp(n), count(r), count(js), range_agg(rg), range_intersect_agg(rg), max(nm), every(k>0) FROM
	t GROUP BY g ORDER BY g;
SELECT min(m), sum(p), avg(p), var_pop(p), min(ar), avg(iv), sum(mo), stddev(f8), var_samp(n),
	count(r), string_agg(ch,',') FROM t WHERE g>9;
SELECT stddev(f8), var_samp(n), var_pop(n), var_pop(f8), stddev_pop(k) FROM t WHERE g=1 AND p=1 AND k<5;
SELECT avg(x), variance(x), sum(x), stddev_pop(x), avg(x::float8), variance(x::float8) FROM (SELECT
	CASE WHEN k=3 THEN 'Infinity'::numeric ELSE n END x FROM t) s;
SELECT avg(x), variance(x), sum(x), var_pop(x::float8) FROM (SELECT CASE WHEN k=3 THEN
	'NaN'::numeric ELSE n END x FROM t) s;
SELECT avg(k*1e-20), variance(k*1e-20), variance(k::bigint*100000000000000000),
	avg(k::bigint*100000000000000000), stddev(k/7.0) FROM t;
SELECT count(DISTINCT r), count(DISTINCT ar), count(DISTINCT (g,p)), count(DISTINCT j),
	array_agg(DISTINCT m), array_agg(DISTINCT ch), count(DISTINCT t.*::text), string_agg(DISTINCT ch,
	g::text) FROM t;

SELECT r, count(*) FROM t GROUP BY r ORDER BY r;
SELECT ar, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT m, count(*) FROM t GROUP BY 1 ORDER BY 1 DESC LIMIT 3;

SELECT (g,p), count(*) FROM t GROUP BY 1 ORDER BY 1 LIMIT 4;
SELECT DISTINCT (g,p) FROM t ORDER BY 1 LIMIT 4;
SELECT k FROM t ORDER BY (g,k) LIMIT 3;

SELECT k FROM t ORDER BY r, k LIMIT 5;
SELECT k FROM t ORDER BY ar DESC, k LIMIT 9;
SELECT k FROM t ORDER BY ch::text USING ~>~, k LIMIT 4;

SELECT count(*) FROM t WHERE r IS NULL;
SELECT count(*) FROM t WHERE r IS NOT NULL;
SELECT count(*) FROM t WHERE r IS DISTINCT FROM NULL;
SELECT count(*) FROM t WHERE t IS NOT NULL;

SELECT count(*) FROM t JOIN l USING (r);
SELECT count(*) FROM t JOIN l USING (ar);
SELECT count(*) FROM t JOIN l USING (m);
SELECT count(*) FROM t JOIN l USING (p);
SELECT count(*) FROM t JOIN l USING (ch);
SELECT count(*) FROM t JOIN l USING (bt);
SELECT count(*) FROM t JOIN l USING (ip);
SELECT count(*) FROM t JOIN l USING (nm);
SELECT count(*) FROM t JOIN l USING (rg);
SELECT count(*) FROM t JOIN l USING (mo);
SELECT count(*) FROM t JOIN l USING (j);
SELECT t.k, l.r, l.ar, l.ch, l.bt, l.js, l.m, l.p, l.nm FROM t LEFT JOIN l ON l.k=t.k+1 ORDER BY 1 LIMIT 6;
SELECT t.k, l.r, (l.r).a, l.r IS NULL, l.r IS DISTINCT FROM NULL FROM t LEFT JOIN l ON l.k=t.k+1
	WHERE (l.r).b IS NULL OR t.g=1 ORDER BY 1 LIMIT 9;
SELECT l.r, count(*), max(l.bt::text), max(l.ch) FROM t JOIN l ON l.k=t.g GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM t JOIN l ON l.ch = t.nm::text OR l.nm=t.nm;

SELECT count(*) FROM o WHERE ch='a';
SELECT count(*) FROM o WHERE ch='a    ';
SELECT count(*) FROM o WHERE ch='a '::text;
SELECT count(*) FROM o WHERE ch='a '::varchar;
SELECT count(*) FROM o WHERE ch::text='a';
SELECT count(*) FROM o WHERE ch IN ('a','b  ');
SELECT count(*) FROM o a JOIN o b ON a.ch::text=b.ch::text;

SELECT nm::text COLLATE ci, count(*) FROM t GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM o WHERE ch='A' COLLATE ci;
SELECT count(DISTINCT (CASE WHEN g=1 THEN upper(ch) ELSE ch::text END) COLLATE ci) FROM o;

SELECT count(*) FROM t WHERE k::oid = 3::oid;
SELECT count(*) FROM t WHERE k = 3.0;
SELECT count(*) FROM t WHERE k = 5000000000;
SELECT g, (SELECT max(t.k)+count(*) FROM u WHERE u.g=t.g) FROM t GROUP BY g ORDER BY 1;
SELECT (SELECT sum(t.k) FILTER (WHERE t.g=1)) FROM t;
SELECT g FROM t GROUP BY g HAVING EXISTS (SELECT FROM u WHERE u.k=min(t.k) AND u.g=1);
SELECT g, sum(count(*)) OVER (ORDER BY g), rank() OVER (ORDER BY sum(k)) FROM t GROUP BY g ORDER BY 1;
SELECT g, unnest(array[min(k),max(k)]) FROM t GROUP BY g ORDER BY 1,2;

SELECT 1 FROM t HAVING count(*)>3;
SELECT 1 FROM t HAVING true;
SELECT 1 FROM t WHERE k=1 HAVING true;
SELECT count(*) FROM t GROUP BY ();
SELECT FROM t GROUP BY g;
SELECT DISTINCT 1 FROM t;
SELECT count(*) FROM t WHERE g=9 GROUP BY 1+1;

SELECT g, count(*) FROM t WHERE g=9 GROUP BY g;
SELECT g, count(*) FROM t WHERE g=1 GROUP BY g;
SELECT k,count(*) FROM t WHERE k=99 GROUP BY k;
SELECT DISTINCT g FROM t WHERE g=1;
SELECT DISTINCT k FROM t WHERE k=1;
SELECT l.g, count(*) FROM l JOIN t ON t.g=l.g WHERE l.g=9 GROUP BY l.g;
SELECT l.g, count(t.r), count((t.r).a), sum(t.k), avg(t.f8), stddev(t.n), max(t.m), count(t.ar[1]),
	count(t.k) FILTER (WHERE t.p IS NULL) FROM l LEFT JOIN t ON t.g=l.k GROUP BY l.g ORDER BY 1;
SELECT l.g, count(t), count(t.k IS NULL), count(t.k IN (1,2)), count(t.k = ANY('{}')), count(t.k <>
	ALL('{}')) FROM l LEFT JOIN t ON t.g=l.k GROUP BY l.g ORDER BY 1;
SELECT l.g, count(t.k = ANY('{}')) FROM l LEFT JOIN t ON t.g=l.k GROUP BY l.g ORDER BY 1;
SELECT l.g, count(t.k = ANY(array[]::int[])), round(stddev(t.f8)::numeric,6) FROM l LEFT JOIN t ON
	t.g=l.k GROUP BY l.g ORDER BY 1;

SELECT k FROM t ORDER BY k LIMIT NULL OFFSET 21;
SELECT k FROM t ORDER BY k LIMIT 2 OFFSET NULL;
SELECT k FROM t ORDER BY k LIMIT -1;
SELECT k FROM t ORDER BY k LIMIT 1 OFFSET -1;
SELECT k FROM t ORDER BY k LIMIT 9223372036854775807 OFFSET 22;
SELECT k FROM t ORDER BY k LIMIT (SELECT count(*) FROM r WHERE g=1);

SELECT g FROM t ORDER BY g OFFSET 7 FETCH FIRST 2 ROWS WITH TIES;
SELECT g FROM t WHERE g=1 ORDER BY g FETCH FIRST 2 ROWS WITH TIES;
SELECT g FROM t ORDER BY g FETCH FIRST 0 ROWS WITH TIES;
SELECT l.k, x.k FROM l, LATERAL (SELECT k FROM t ORDER BY k LIMIT l.g OFFSET l.p) x WHERE l.k<5 ORDER BY 1,2;

SET timezone='Europe/Berlin';
SELECT date_trunc('day',ts), ts::date, count(*) FROM t GROUP BY 1,2 ORDER BY 1;
SELECT count(*) FROM t WHERE ts > '2024-04-01'::date;
SELECT max(mo::text), max(ts::text), max(iv::text), max(by::text) FROM t;

SELECT k, count(*) FROM t FULL JOIN u USING (k) GROUP BY k ORDER BY k DESC LIMIT 3;
SELECT count(*) FROM t NATURAL JOIN (SELECT k,g FROM u) s;
SELECT j.k FROM (t JOIN u USING (k)) j(k) WHERE j.k=2;

SELECT k FROM t WHERE (k,g) > (20,1) ORDER BY 1;
SELECT k FROM t WHERE (g,k) < ALL (SELECT g,k FROM u WHERE g>0) ORDER BY 1;
SELECT k FROM t WHERE (k,g) = (SELECT k,g FROM u WHERE k=4);

SELECT (SELECT k FROM u WHERE u.g=t.g) FROM t;
SELECT (SELECT k FROM u WHERE u.k=t.k) FROM t ORDER BY 1 LIMIT 2;
SELECT k FROM t WHERE g=(SELECT g FROM u);

SELECT count(*) FROM t JOIN r ON r.g<>0 AND t.k/r.g>3;
SELECT count(*) FROM t WHERE CASE WHEN g>0 THEN k/g ELSE 0 END>3;
SELECT sum(k/g) FILTER (WHERE g>0) FROM t;
SELECT count(DISTINCT k/g) FILTER (WHERE g>0) FROM t;
SELECT avg(k/g) FILTER (WHERE g>0), stddev(k/g) FILTER (WHERE g>0) FROM t;
SELECT l.g, sum(t.k/t.g) FROM l JOIN t ON t.g=l.k GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM t JOIN u ON t.k=u.k JOIN l ON l.k=t.g WHERE t.k/(t.g+u.g*0)>0 AND t.g>0;
SELECT t.k, t.tableoid::regclass, count(*) FROM t JOIN u USING (k) GROUP BY 1,2 ORDER BY 1 LIMIT 2;
SELECT tableoid::regclass, count(*) FROM t GROUP BY 1;
SELECT to_jsonb(u)->>'k', (u.*).g FROM t LEFT JOIN u ON u.k=t.k AND u.g=1 ORDER BY t.k LIMIT 3;
SELECT mode() WITHIN GROUP (ORDER BY p), rank(3) WITHIN GROUP (ORDER BY k),
	percentile_cont(array[.2,.5]) WITHIN GROUP (ORDER BY f8) FROM t;
SELECT k, rank(k) WITHIN GROUP (ORDER BY g) FROM t GROUP BY k ORDER BY 1 LIMIT 2;
SELECT jsonb_object_agg(nm, g), round(corr(k,g)::numeric,8) FROM t;
WITH RECURSIVE w(k) AS (SELECT 1 UNION ALL SELECT t.k FROM t JOIN w ON t.k=w.k*2) CYCLE k SET c
	USING pth SELECT * FROM w;
CREATE TABLE z AS SELECT g, max(ch) ch, min(m) m, sum(p) FROM t GROUP BY g;
SELECT * FROM z ORDER BY 1;

CREATE MATERIALIZED VIEW mv AS SELECT g, count(*) FROM t JOIN l USING (g) GROUP BY g;
CREATE UNIQUE INDEX ON mv(g);
REFRESH MATERIALIZED VIEW CONCURRENTLY mv;
SELECT * FROM mv ORDER BY 1;

-- After a write, values reach the workers as text.
BEGIN;
UPDATE t SET g=g;
SELECT t.k, l.r, l.ar, l.ch, l.bt, l.js, l.m, l.p, l.nm FROM t LEFT JOIN l ON l.k=t.k+1 ORDER BY 1 LIMIT 6;

SET extra_float_digits=-3;
SET datestyle='SQL, DMY';
SET timezone='Asia/Kolkata';
SET intervalstyle=sql_standard;
SELECT count(*) FROM t JOIN (SELECT f8+1e-15 f8, ts, -iv iv FROM l OFFSET 0) l ON l.f8=t.f8+1e-15;
SELECT count(*) FROM t JOIN l USING (ts);

SELECT count(*) FROM t JOIN l USING (r);
SELECT count(*) FROM t JOIN l USING (m);
SELECT count(*) FROM t JOIN l USING (ch);SELECT count(*) FROM t JOIN l USING (bt);SELECT count(*)
	FROM t JOIN l USING (iv);
SELECT k, (SELECT count(*) FROM t WHERE t.ts=l.ts AND t.iv=l.iv AND t.f8/3=l.f8/3 AND t.bt=l.bt AND
	t.ch=l.ch) FROM l ORDER BY 1 LIMIT 3;
COMMIT;
