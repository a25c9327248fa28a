\i test/lib/shop.sql
SELECT create_reference_table('region'); -- @dist
SELECT create_distributed_table('customer', 'id'); -- @dist
SELECT create_distributed_table('purchase', 'customer'); -- @dist
SELECT create_distributed_table('product', 'code', shard_count := 5); -- @dist
SELECT create_distributed_table('setting', NULL); -- @dist

-- One shard
SELECT * FROM customer WHERE id = 3;
SELECT * FROM customer WHERE id = 3::smallint;
SELECT * FROM customer WHERE id = 3.0;
SELECT * FROM customer WHERE id = NULL;
SELECT count(*), max(id) FROM purchase WHERE customer = 1000;
SELECT * FROM product WHERE code = 'p3';
SELECT * FROM product WHERE code = 'p3'::varchar COLLATE "C";
SELECT * FROM setting ORDER BY 1;
SELECT FROM customer WHERE id = 3;
SELECT c.name, r.name, p.id FROM customer c JOIN purchase p ON p.customer = c.id
    LEFT JOIN region r ON r.id = c.region WHERE c.id = 7 ORDER BY p.at DESC LIMIT 3;
SELECT id, rank() OVER (ORDER BY amount), grouping(status) FROM purchase WHERE customer = 2
    GROUP BY id, amount, ROLLUP (status) ORDER BY 1, 2, 3;
WITH t0 AS (SELECT * FROM purchase WHERE customer = 7), customer AS (SELECT 1 AS one)
    SELECT count(*) FROM t0, customer;
SELECT id FROM customer WHERE id = 1 UNION SELECT id FROM purchase WHERE customer = 1 ORDER BY 1;
SELECT id FROM customer WHERE id = 1 UNION SELECT id FROM customer WHERE id = 2 ORDER BY 1;
SELECT DISTINCT ON (p.customer, p.product) p.customer, p.status AS product FROM purchase p
    WHERE customer = 7 AND id % 12 = 3 ORDER BY p.customer, p.product;
SELECT c, c.tableoid::regclass, to_json(c) FROM ONLY customer c WHERE id = 4;
SELECT * FROM customer WHERE id = (SELECT value FROM setting WHERE name = 'limit');
SELECT name FROM customer WHERE id = 5 FOR UPDATE;

-- Conditions that look as if they pinned a table, and do not
SELECT count(*) FROM customer c LEFT JOIN purchase p ON p.customer = c.id AND c.id = 7;
SELECT count(*) FROM customer c FULL JOIN purchase p ON p.customer = 7 AND c.id = p.customer;
SELECT count(*) FROM customer WHERE id = 1 OR name = 'c2';
SELECT count(*) FROM customer WHERE NOT id = 1;
SELECT * FROM (SELECT id FROM customer ORDER BY id LIMIT 3) s WHERE id = 9;
SELECT * FROM (SELECT id, row_number() OVER (ORDER BY id) FROM customer) s WHERE id = 9;
SELECT * FROM (SELECT DISTINCT ON (name) id FROM customer ORDER BY name, id) s WHERE id = 20;
SELECT id, (SELECT count(*) FROM purchase) FROM customer WHERE id = 1;
SELECT id FROM customer WHERE id = 41 OR id = 2 AND id NOT IN (SELECT customer FROM purchase);

-- Several shards
SELECT id FROM customer WHERE id IN (1, 2, 30, NULL) ORDER BY 1;
SELECT id FROM customer WHERE id = ANY ('{}') OR id = 4 OR id IS NULL;
SELECT id FROM customer WHERE id <> ALL ('{1,2}') AND id < 5 ORDER BY 1;
SELECT id FROM purchase WHERE customer IS NULL ORDER BY 1;
SELECT count(*) FROM customer WHERE id = 1 AND id IN (2, 3);
SELECT id FROM purchase WHERE status = 'paid' AND at > '2024-03-20' ORDER BY status, id;
SELECT id FROM purchase WHERE at > now() - interval '500 years' AND at::date = '2024-01-03' ORDER BY 1;
SELECT code FROM product WHERE price > '10.5' ORDER BY 1;
SELECT code FROM product WHERE code COLLATE "C" < 'p2' ORDER BY code COLLATE "C" DESC;
SELECT c FROM customer c ORDER BY name, id LIMIT 2;
SELECT tableoid::regclass, count(*) FROM purchase GROUP BY 1;

-- Sorting and limits
SELECT id, amount FROM purchase ORDER BY amount DESC NULLS LAST, id LIMIT 5 OFFSET 3;
SELECT id FROM purchase ORDER BY status NULLS FIRST, -id LIMIT 4;
SELECT amount FROM purchase ORDER BY amount FETCH FIRST 2 ROWS WITH TIES;
SELECT id FROM purchase ORDER BY id LIMIT 9223372036854775807 OFFSET 298;
SELECT id FROM purchase ORDER BY id LIMIT NULL OFFSET 298;
SELECT id FROM purchase ORDER BY now(), id LIMIT (SELECT 2);
SELECT id FROM purchase ORDER BY id LIMIT -1;
SELECT count(*) FROM (SELECT FROM purchase LIMIT 17 OFFSET 2) s;
SELECT id, generate_series(1, 2) FROM customer ORDER BY 1, 2 LIMIT 3;
SELECT DISTINCT status FROM purchase ORDER BY 1 LIMIT 2;

-- Joins
SELECT c.id, p.id FROM customer c JOIN purchase p ON p.customer = c.id ORDER BY 2 LIMIT 4;
SELECT c.id, count(p.id) FROM customer c LEFT JOIN purchase p ON p.customer = c.id AND p.amount > 27
    GROUP BY 1 ORDER BY 2, 1 LIMIT 5;
SELECT p.customer, count(*) FROM customer c LEFT JOIN purchase p ON p.customer = c.id
    GROUP BY 1 ORDER BY 1 DESC LIMIT 2;
SELECT count(*), count(c.id), count(p.id) FROM customer c FULL JOIN purchase p ON p.customer = c.id;
SELECT count(*) FROM (SELECT * FROM customer WHERE id < 9) c FULL JOIN purchase p ON p.customer = c.id;
SELECT r.name, count(c.id) FROM region r LEFT JOIN customer c ON c.region = r.id GROUP BY 1 ORDER BY 1;
SELECT r.name, c.id FROM region r LEFT JOIN customer c ON c.region = r.id AND c.id = 2 ORDER BY 1;
SELECT name FROM region r WHERE EXISTS (SELECT FROM customer WHERE region = r.id) ORDER BY 1;
SELECT id FROM customer c WHERE NOT EXISTS (SELECT FROM purchase WHERE customer = c.id) ORDER BY 1;
SELECT id FROM customer WHERE id IN (SELECT customer FROM purchase p JOIN region r ON r.id = p.id)
    ORDER BY 1;
SELECT c.id, s.one FROM customer c LEFT JOIN (SELECT customer, 1 AS one FROM purchase WHERE id < 3) s
    ON s.customer = c.id ORDER BY 1 LIMIT 4;
SELECT c.id, p, p.tableoid::regclass FROM customer c LEFT JOIN purchase p ON p.customer = c.id AND p.id = 2
    ORDER BY 1 LIMIT 3;
SELECT sum(p.amount * d.stock) FROM purchase p JOIN product d ON d.code = p.product;
SELECT n.body, count(*) FROM note n JOIN purchase p USING (customer) GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM customer a JOIN customer b ON a.name = b.name;
SELECT c.id, l.id FROM customer c, LATERAL (SELECT id FROM purchase WHERE customer = c.id
    ORDER BY id DESC LIMIT 1) l ORDER BY 1 LIMIT 3;
SELECT id FROM customer c WHERE 8 < (SELECT count(*) FROM purchase WHERE id % 37 = c.id) ORDER BY 1;
WITH RECURSIVE chain AS (SELECT id FROM customer WHERE id = 40
    UNION SELECT c.id FROM customer c JOIN chain ON c.id = chain.id / 2) SELECT * FROM chain ORDER BY 1;

-- Aggregates
SELECT count(*), count(amount), sum(id), sum(customer), sum(amount), sum(weight), sum(took),
    avg(id), avg(customer), avg(amount), avg(weight), avg(took) FROM purchase;
SELECT min(product), max(at), min(status), bool_and(id > 0), bit_xor(id) FROM purchase;
SELECT count(*), sum(id), avg(amount), count(DISTINCT product) FROM purchase WHERE id < 0;
SELECT status, count(*) FILTER (WHERE id % 2 = 0), avg(amount) FILTER (WHERE id > 100) FROM purchase
    GROUP BY 1 HAVING sum(amount) > 900 ORDER BY 1;
SELECT count(DISTINCT customer), count(*) FROM purchase;
SELECT status, count(DISTINCT customer), count(DISTINCT product) FILTER (WHERE id < 20), sum(id)
    FROM purchase GROUP BY 1 ORDER BY 1;
SELECT customer, string_agg(product, ',' ORDER BY id), stddev(amount) FROM purchase GROUP BY 1
    HAVING count(*) < 6 ORDER BY 1 LIMIT 3;
SELECT c.*, count(*) FROM customer c JOIN purchase p ON p.customer = c.id GROUP BY c.id ORDER BY 1 LIMIT 2;
SELECT variance(id), stddev_pop(amount), round(stddev(weight)::numeric, 9),
    percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM purchase;
SELECT lower(product), count(*) FROM purchase WHERE lower(product) = 'p1' GROUP BY 1;
SELECT 1 FROM purchase HAVING count(*) > 0;
SELECT 'x', count(*) FROM purchase GROUP BY 1;
SELECT status, customer IS NULL, sum(id) FROM purchase GROUP BY CUBE (1, 2) ORDER BY 1, 2, 3;
SELECT status, sum(count(*)) OVER (ORDER BY status) FROM purchase GROUP BY 1 ORDER BY 1;
SELECT sum(price) FROM product;

-- Functions that only the coordinator has
CREATE FUNCTION is_odd(bigint) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 % 2 = 1; END';
CREATE FUNCTION chosen() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN 7; END';
CREATE FUNCTION purchases_of(bigint) RETURNS SETOF purchase LANGUAGE sql STABLE
    AS 'SELECT * FROM purchase WHERE customer = $1';
SELECT count(*) FROM purchase WHERE customer = chosen();
SELECT id FROM customer WHERE is_odd(id) ORDER BY id DESC LIMIT 3;
SELECT count(*) FROM customer c JOIN purchase p ON p.customer = c.id WHERE is_odd(p.id + c.id);
SELECT count(*) FROM customer c LEFT JOIN purchase p ON p.customer = c.id AND is_odd(p.id);
SELECT count(*) FROM purchases_of(7);
SELECT id FROM customer WHERE id = 1 AND CASE WHEN id > 1 THEN 1 / (chosen() - 7) = 0 ELSE true END;
SELECT 1 / (id - 30) FROM customer ORDER BY 1;

-- Settings
SET TimeZone = 'Asia/Kolkata';
SET DateStyle = 'SQL, DMY';
SET extra_float_digits = -3;
SELECT date_trunc('day', at), at::text, weight FROM purchase WHERE customer = 1 AND at > '02/01/2024' ORDER BY 1;
SELECT count(*) FROM purchase WHERE weight < 0.25000000000001::float8;
SET client_encoding = 'LATIN1';
SELECT length(to_jsonb(chr(233) || name)::text) FROM customer WHERE id = 1 AND ARRAY[chr(233)] <> tags;
RESET ALL;

-- Prepared statements, with generic plans
SET plan_cache_mode = force_generic_plan;
PREPARE by_key(int) AS SELECT name FROM customer WHERE id = $1;
EXECUTE by_key(1);
EXECUTE by_key(2);
EXECUTE by_key(NULL);
PREPARE by_two(int, int) AS SELECT count(*) FROM customer c, purchase p WHERE c.id = $1 AND p.customer = $2;
EXECUTE by_two(1, 7);
EXECUTE by_two(2, 4);
PREPARE page(bigint[], status, int, int) AS
    SELECT id FROM purchase WHERE customer = ANY ($1) AND status = $2 ORDER BY id LIMIT $3 OFFSET $4;
EXECUTE page('{7,8,9}', 'paid', 3, 2);
EXECUTE page('{1}', 'new', NULL, NULL);
RESET plan_cache_mode;

-- Views and cursors
CREATE VIEW spend AS SELECT customer AS who, sum(amount) FROM purchase GROUP BY 1;
SELECT * FROM spend WHERE who = 7;
SELECT * FROM spend JOIN customer ON id = who ORDER BY sum DESC, id LIMIT 2;
BEGIN;
DECLARE one SCROLL CURSOR FOR SELECT id FROM purchase WHERE customer = 7 ORDER BY id;
DECLARE every CURSOR WITH HOLD FOR SELECT id FROM purchase ORDER BY id;
FETCH 2 FROM one;
FETCH 2 FROM every;
SELECT count(*) FROM purchase;
FETCH BACKWARD 1 FROM one;
FETCH LAST FROM one;
COMMIT;
FETCH 2 FROM every;

-- Subqueries, DISTINCT and more aggregates on the workers
SELECT count(*), max(n) FROM (SELECT customer, count(*) AS n FROM purchase GROUP BY 1) s;
SELECT name, n FROM customer JOIN (SELECT customer, count(*) AS n FROM purchase GROUP BY 1) s
    ON customer = id ORDER BY n DESC, id LIMIT 3;
SELECT count(*) FROM customer WHERE id IN (SELECT customer FROM purchase GROUP BY 1 HAVING sum(amount) > 70);
SELECT c.id, s.n FROM customer c, (SELECT count(*) AS n FROM purchase WHERE customer = 7) s
    WHERE c.id IN (7, 8) AND is_odd(c.id + 1);
SELECT count(*) FROM (SELECT DISTINCT customer, status FROM purchase) s;
SELECT DISTINCT product, status IS NULL FROM purchase ORDER BY 1, 2 LIMIT 3;
SELECT status, variance(id), var_pop(amount), stddev(customer), stddev_pop(amount),
    round(var_samp(weight + 1e9)::numeric, 3), length(string_agg(product, '--')) FROM purchase GROUP BY 1 ORDER BY 1;
SELECT variance(id), var_pop(amount), stddev(weight), stddev_pop(amount) FROM purchase WHERE id = 5;
SELECT variance(id), stddev(weight), stddev(nullif(amount, 0) * 'NaN') FROM purchase WHERE id IN (0, 4, 5);

-- Joins that send the workers a small side, or its keys
ANALYZE customer, purchase, product, note;
SELECT n.body, sum(p.amount) FROM purchase p JOIN note n USING (customer) GROUP BY 1 ORDER BY 1;
SELECT n.body, count(p.id) FROM note n LEFT JOIN purchase p ON p.id = n.customer GROUP BY 1 ORDER BY 1;
SELECT body FROM note n WHERE NOT EXISTS (SELECT FROM purchase WHERE customer = n.customer);
SELECT count(*) FROM purchase WHERE NOT EXISTS (SELECT FROM note WHERE customer = purchase.id);
SELECT count(*), count(d.code) FROM purchase p LEFT JOIN product d ON d.code = p.product AND d.stock = 1;
SELECT v.k, p.id FROM (VALUES ('paid'::status, 2), ('sent', 3), (NULL, 4)) v (k, n)
    JOIN purchase p ON p.status = v.k AND p.id = v.n ORDER BY 2;
SELECT g, (SELECT count(*) FROM purchase p JOIN generate_series(1, g) AS i ON p.id = i)
    FROM generate_series(2, 4) g;

-- Samples and row locks
SELECT count(*) FROM purchase TABLESAMPLE BERNOULLI (100);
SELECT count(*) FROM purchase TABLESAMPLE SYSTEM (0) WHERE customer = 7;
SELECT count(*) BETWEEN 90 AND 210 FROM purchase TABLESAMPLE BERNOULLI (50) REPEATABLE (4);
SELECT count(*) FROM purchase TABLESAMPLE BERNOULLI (101);
SELECT id FROM purchase WHERE status = 'paid' ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED;
SELECT c.id, r.name, n.body FROM customer c JOIN region r ON r.id = c.region JOIN note n ON n.customer = c.id
    ORDER BY 1, 3 FOR SHARE NOWAIT;
SELECT * FROM setting WHERE is_odd(value) FOR KEY SHARE;
SELECT n.body FROM note n JOIN customer c ON c.id = n.customer ORDER BY 1 FOR UPDATE OF n;

-- Aggregates below a join
SELECT c, count(p.id), sum(p.amount), avg(p.weight) FROM generate_series(1, 900) c
    LEFT JOIN purchase p ON length(p.product) = c GROUP BY 1 ORDER BY 1 LIMIT 4;
SELECT c % 2, count(*), max(p.at), count(coalesce(p.id, 0)) FROM generate_series(1, 900) c
    LEFT JOIN purchase p ON length(p.product) = c GROUP BY 1 ORDER BY 1;
SELECT p.status, count(*), min(p.id) FROM generate_series(1, 900) c JOIN purchase p ON length(p.product) = c % 4
    GROUP BY 1 HAVING sum(p.id) > 0 ORDER BY 1;

-- Correlated lookups, in batches
SELECT sum((SELECT max(id) FROM purchase WHERE id < g)), count((SELECT name FROM customer WHERE id = g))
    FROM generate_series(1, 100) g;
SELECT g, (SELECT count(*) FROM purchase WHERE customer = nullif(g % 9, 0)),
    ARRAY(SELECT id FROM purchase WHERE id % 20 = g ORDER BY amount DESC, id LIMIT g % 4)
    FROM generate_series(1, 20) g ORDER BY 1;
SELECT p.id FROM purchase p WHERE amount > (SELECT avg(amount) * 1.9 FROM purchase WHERE product = p.product)
    AND 20 < (SELECT count(*) FROM purchase WHERE status = p.status AND id < p.id) ORDER BY 1;
SELECT n.body, l.* FROM note n LEFT JOIN LATERAL (SELECT id, at FROM purchase WHERE customer = n.customer
    ORDER BY at DESC LIMIT 2) l ON true ORDER BY 1, 2;
SELECT status, (SELECT sum(id) FROM customer WHERE id < count(p.id) / 9)
    FROM purchase p GROUP BY 1 ORDER BY 1;
SELECT g, CASE WHEN g <> 0 THEN (SELECT count(*) FROM purchase WHERE id < 10 / g) END FROM generate_series(0, 2) g;
SELECT g, (SELECT sum(g + 0 * id) + sum((SELECT stock FROM product WHERE code = p.product AND stock < g))
    FROM purchase p WHERE id < g * 5) FROM generate_series(1, 4) g;
SET work_mem = '64kB';
SELECT sum(length(l.product)) FROM generate_series(1, 70) g,
    LATERAL (SELECT product FROM purchase WHERE id <> g OFFSET 0) l;
RESET work_mem;
BEGIN;
UPDATE note n SET body = (SELECT max(product) FROM purchase WHERE customer = n.customer);
DELETE FROM purchase WHERE id > 200;
SELECT body, (SELECT count(*) FROM purchase WHERE id % 50 = n.customer) FROM note n ORDER BY 1, 2;
SELECT count(*) FROM purchase p JOIN note n ON n.customer = p.id;
ROLLBACK;

-- Windows, DISTINCT ON, set operations and subqueries that stay within a key, and some that do not
SELECT id, sum(amount) OVER (PARTITION BY customer ORDER BY id) FROM purchase ORDER BY 2 DESC NULLS LAST, at LIMIT 3;
SELECT count(*), max(id) FROM (SELECT id, row_number() OVER (PARTITION BY customer, status ORDER BY id) AS n
    FROM purchase) s WHERE n <= 2;
SELECT * FROM (SELECT customer, id, rank() OVER w, count(*) OVER () FROM purchase
    WINDOW w AS (PARTITION BY customer ORDER BY id)) s WHERE customer = 2 ORDER BY 2;
SELECT * FROM (SELECT customer, id, lag(id) OVER (PARTITION BY customer ORDER BY id) FROM purchase) s
    WHERE customer IN (1, 2) AND is_odd(id) ORDER BY 2;
SELECT DISTINCT ON (customer) id FROM purchase ORDER BY customer DESC, at DESC LIMIT 3 OFFSET 1;
SELECT DISTINCT ON (status) id FROM purchase ORDER BY status, at DESC;
SELECT customer FROM purchase EXCEPT SELECT id FROM customer ORDER BY 1;
SELECT count(*) FROM (SELECT customer, 1 FROM purchase INTERSECT ALL SELECT id, 1 FROM customer) s;
SELECT count(*) FROM (SELECT customer, id FROM purchase UNION SELECT region, id FROM customer) s;
SELECT name, (SELECT max(at) FROM purchase WHERE customer = c.id AND at < now()) FROM customer c ORDER BY 2, id LIMIT 2;
SELECT r.id, (SELECT count(*) FROM customer WHERE id = r.id) FROM region r ORDER BY 1;
SELECT p.customer, count(*) OVER (PARTITION BY p.customer) FROM customer c LEFT JOIN purchase p ON p.customer = c.id
    ORDER BY 1 DESC LIMIT 1;
SELECT c.name, l.id FROM customer c JOIN (SELECT DISTINCT ON (customer) customer, id FROM purchase
    ORDER BY customer, id DESC) l ON l.customer = c.id ORDER BY 2 LIMIT 2;

-- The tables of a subquery that workers run are checked like any others
CREATE ROLE outsider;
SET ROLE outsider;
SELECT max(n) FROM (SELECT count(*) AS n FROM purchase GROUP BY customer) s;
SELECT rank() OVER (PARTITION BY customer) FROM purchase;
SELECT id FROM customer UNION SELECT customer FROM purchase;
RESET ROLE;

-- A fed column that looks unique, and is or is not
SELECT count(*), sum(n) FROM purchase JOIN (VALUES (1, 1), (2, 2), (3, 3), (NULL, 4)) v (k, n) ON id = k;
SELECT count(*), sum(n) FROM purchase JOIN (VALUES (1, 1), (2, 2), (1, 3)) v (k, n) ON id = k;
SELECT count(*) FROM purchase JOIN (VALUES (1), (2), (1)) v (k) ON id = k;

-- Grouping sets
SELECT status, id % 2, grouping(id % 2, status), count(*), avg(amount) FROM purchase
    GROUP BY ROLLUP (status, id % 2) HAVING grouping(status) = 1 OR count(*) > 70 ORDER BY 1, 2, 3;
SELECT customer < 5, count(DISTINCT customer), count(DISTINCT product) FROM purchase
    GROUP BY GROUPING SETS ((customer < 5), (status), ()) ORDER BY 1, 2, 3;
SELECT count(*), sum(id) FROM purchase WHERE id < 0 GROUP BY GROUPING SETS ((), (status), ());
SELECT count(one), count(status), count(again), sum(n)
    FROM (SELECT 1 AS one, status, status AS again, count(*) AS n FROM purchase GROUP BY CUBE (1, 2, 3)) s;
SELECT id + 1, id, count(*) FROM customer WHERE id < 3 GROUP BY GROUPING SETS ((id + 1), (id)) ORDER BY 1, 2;
