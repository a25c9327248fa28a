-- Each foreign partition gives its shard's rows. A marked line fails by dividing by zero.
CREATE TABLE item (gone int, k int, v text);
ALTER TABLE item DROP COLUMN gone;
INSERT INTO item SELECT nullif(g, 0), 'v' || g FROM generate_series(0, 99) g;
CREATE TABLE seen (shard text, k int, v text);
SELECT create_distributed_table('item', 'k', shard_count := 4); -- @dist
DO $$ DECLARE s regclass; BEGIN FOR s IN SELECT inhrelid FROM pg_inherits WHERE inhparent = 'item'::regclass LOOP EXECUTE format('INSERT INTO seen SELECT %L, * FROM %s', s, s); END LOOP; END $$; -- @dist
SELECT 1 / (count(*) = 100 AND count(DISTINCT v) = 100 AND count(DISTINCT shard) = 4)::int FROM seen; -- @dist
SELECT 1 / bool_and(shard LIKE '%\_' || get_shard_id_for_distribution_column('item', k))::int FROM seen WHERE k IS NOT NULL; -- @dist
SELECT count(*) FROM item;
