-- A child with a parent of each kind: co-located, sharded otherwise, found through a hidden table,
-- local and replicated.
CREATE TABLE beside (id int PRIMARY KEY, spot int DEFAULT 0);
CREATE TABLE apart (LIKE beside INCLUDING ALL);
CREATE TABLE hidden (LIKE beside INCLUDING ALL);
CREATE TABLE here (LIKE beside INCLUDING ALL);
CREATE TABLE everywhere (LIKE beside INCLUDING ALL);
CREATE TABLE child (k int, id int UNIQUE);
SELECT create_distributed_table('child', 'k', shard_count := 4),
    create_distributed_table('beside', 'id', shard_count := 4),
    create_distributed_table('apart', 'id', shard_count := 3),
    create_distributed_table('hidden', 'spot', shard_count := 3),
    create_reference_table('everywhere');
ALTER TABLE child ADD FOREIGN KEY (k) REFERENCES beside ON DELETE CASCADE,
    ADD apart int REFERENCES apart,
    ADD hidden int REFERENCES hidden ON DELETE CASCADE,
    ADD here int REFERENCES here ON DELETE SET NULL,
    ADD everywhere int REFERENCES everywhere ON DELETE CASCADE;
