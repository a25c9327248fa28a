-- A condition without columns keeps the values after it from being worked out.
CREATE TABLE t (k int PRIMARY KEY, day date);
CREATE TABLE u (k int PRIMARY KEY);
SELECT create_distributed_table('t', 'k'), create_distributed_table('u', 'k'); -- @dist
INSERT INTO t SELECT g, date '2020-01-01' + g FROM generate_series(1, 9) g;
INSERT INTO u SELECT k FROM t;

PREPARE by_key(text) AS SELECT k FROM t WHERE $1 ~ '^\d+$' AND k = $1::int;
PREPARE by_keys(text) AS SELECT k FROM t WHERE $1 ~ '^\d+$' AND k IN (2, $1::int) ORDER BY k;
PREPARE joined(text) AS SELECT k FROM t JOIN u USING (k) WHERE $1 ~ '^\d+$' AND k = $1::int;
PREPARE change(int) AS UPDATE t SET day = day WHERE $1 <> 0 AND k = 10 / $1;
PREPARE since(text) AS SELECT count(*) FROM t WHERE $1 = '' OR day >= $1::date;
PREPARE own_since(text) AS SELECT count(*) FROM t WHERE k = 1 AND ($1 = '' OR day >= $1::date);

SELECT 'SET plan_cache_mode = ' || mode, 'EXECUTE by_key(''1'')', 'EXECUTE by_key(''x'')',
    'EXECUTE by_keys(''1'')', 'EXECUTE by_keys(''x'')', 'EXECUTE joined(''1'')', 'EXECUTE joined(''x'')',
    'EXECUTE change(5)', 'EXECUTE change(0)', 'EXECUTE since(''2020-01-05'')', 'EXECUTE since('''')',
    'EXECUTE own_since(''2020-01-05'')', 'EXECUTE own_since('''')'
FROM unnest('{auto, force_generic_plan}'::text[]) mode \gexec
