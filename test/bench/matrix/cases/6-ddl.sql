CREATE TABLE altered (tenant_id int, n int, PRIMARY KEY (tenant_id, n));
CREATE TABLE emptied (tenant_id int PRIMARY KEY);
SELECT create_distributed_table('altered', 'tenant_id'), create_distributed_table('emptied', 'tenant_id');
INSERT INTO altered SELECT tenant_id, account_id FROM local_accounts;

-- case: create, distribute and drop
-- through: simple
-- under: 8-workers 1-ms
CREATE TABLE fresh (tenant_id int PRIMARY KEY, note text);
SELECT count(*) FROM create_distributed_table('fresh', 'tenant_id');
DROP TABLE fresh;

-- case: ADD and DROP COLUMN
-- through: simple
-- under: 1024-shards 8-workers 1-ms
ALTER TABLE events ADD COLUMN extra int;
ALTER TABLE events DROP COLUMN extra;

-- case: CREATE and DROP INDEX
-- through: simple
-- under: 1-ms
CREATE INDEX altered_n ON altered (n);
DROP INDEX altered_n;

-- case: ADD and DROP CHECK
-- through: simple
ALTER TABLE altered ADD CONSTRAINT positive CHECK (n > 0);
ALTER TABLE altered DROP CONSTRAINT positive;

-- case: change a column's type
-- through: simple
ALTER TABLE altered ALTER n TYPE bigint;
ALTER TABLE altered ALTER n TYPE int;

-- case: TRUNCATE
-- through: simple
TRUNCATE emptied;

-- case: ANALYZE
-- through: simple
ANALYZE altered;

-- case: VACUUM
-- through: simple
VACUUM altered;
