-- array_agg and the JSON aggregates, whose parts the coordinator joins. Their order is not fixed.
\i test/lib/shop.sql
SELECT create_distributed_table('customer', 'id'); -- @dist
SELECT create_distributed_table('purchase', 'customer'); -- @dist
ANALYZE;
CREATE FUNCTION sorted(items anyarray) RETURNS anyarray LANGUAGE sql STRICT
    AS 'SELECT array_agg(item ORDER BY item) FROM unnest(items) item';
CREATE FUNCTION sorted(items jsonb) RETURNS jsonb LANGUAGE sql STRICT
    AS 'SELECT jsonb_agg(item ORDER BY item) FROM jsonb_array_elements(items) item';

SELECT status, sorted(array_agg(amount)), sorted(array_agg(status)), sorted(jsonb_agg(took)),
    sorted(json_agg(at)::jsonb), json_object_agg(id, amount)::jsonb, jsonb_object_agg(id, product)
FROM purchase WHERE id < 20 GROUP BY ROLLUP (status) ORDER BY 1, count(*);
SELECT array_agg(id), json_agg(id), jsonb_agg(id), json_object_agg(id, 1) FROM purchase WHERE id < 0;
SELECT count(DISTINCT product), sorted(array_agg(id) FILTER (WHERE id < 9)),
    sorted(jsonb_agg(id) FILTER (WHERE id < 9)), json_agg(id) FILTER (WHERE id = 4) FROM purchase;
SELECT sorted(array_agg(upper(product) COLLATE "C")), array_agg(id) = array_agg(id + 0) FROM purchase WHERE id < 9;

-- White space, bounds and errors
SELECT json_agg(region), json_agg(ARRAY[region]), json_agg(nullif(tags, tags)), json_object_agg(region, 'é'),
    jsonb_object_agg(region, ' '), array_agg('[0:1][3:3]={{1},{NULL}}'::int[]), array_agg(tags[2:])
FROM customer WHERE region = 1;
SELECT array_agg(CASE WHEN id = 1 THEN ARRAY[1] ELSE ARRAY[1, 2] END) FROM customer WHERE id < 9;
SELECT array_agg(CASE WHEN id = 1 THEN ARRAY[1] ELSE ARRAY[[1]] END) FROM customer WHERE id IN (1, 3);
SELECT json_object_agg(region, id) FROM customer;
SELECT cardinality(array_agg(c)), cardinality(array_agg((id, name))), json_array_length(json_agg(c)) FROM customer c;

-- A sorted subquery gives its order, and the aggregates of one query agree on theirs.
SELECT array_agg(id), json_agg(id) FROM (SELECT id FROM customer ORDER BY id DESC) s;
SELECT region, array_agg(id) FROM (SELECT * FROM customer ORDER BY region, id) s GROUP BY 1 ORDER BY 1;
SELECT to_jsonb(array_agg(id)) = jsonb_agg(id), array_to_string(array_agg(id), ',') = string_agg(id::text, ',')
FROM purchase;

-- Unmatched rows count, and rows that a join drops cannot fail.
SELECT g, cardinality(array_agg(p.id)) FROM generate_series(1, 900) g LEFT JOIN purchase p ON length(p.product) = g
GROUP BY 1 ORDER BY 1 LIMIT 4;
SELECT jsonb_object_agg(p.customer, 1) FROM generate_series(1, 900) g JOIN purchase p ON p.customer = g;

-- Columns that workers cannot group by together, since one only sorts and the other only hashes
CREATE TABLE flags (k int, sorts bit(2), hashes xid);
SELECT create_distributed_table('flags', 'k'); -- @dist
INSERT INTO flags SELECT g, (g % 3)::bit(2), (g % 2)::text::xid FROM generate_series(1, 20) g;
SELECT sorts, hashes::text, count(*) FROM flags GROUP BY GROUPING SETS (sorts, hashes) ORDER BY 1, 2;
