CREATE TABLE large (tenant_id int, n int, note text);
SELECT create_distributed_table('large', 'tenant_id');
INSERT INTO large SELECT n % 10000, n, md5(n::text) FROM generate_series(1, 1000000) n;

-- case: ANALYZE of a million rows
-- through: simple
ANALYZE large;
