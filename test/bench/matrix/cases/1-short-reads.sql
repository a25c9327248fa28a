-- case: read by key
-- through: prepared simple extended plpgsql cursor copy
-- under: 64-clients new-connection 1024-shards 8-workers 1-ms
SELECT card_number, name, balance FROM accounts WHERE tenant_id = :tenant AND account_id = :account;

-- case: one tenant's join
-- through: prepared simple extended plpgsql cursor
-- under: new-connection 1024-shards
SELECT o.order_id, o.amount, a.card_number, p.name
FROM orders o JOIN accounts a USING (tenant_id, account_id) JOIN products p USING (product_id)
WHERE o.tenant_id = :tenant ORDER BY o.order_id DESC LIMIT 5;

-- case: a page of one tenant's rows
-- through: prepared simple extended
SELECT order_id, amount FROM orders WHERE tenant_id = :tenant AND amount > :card - 300000 ORDER BY order_id LIMIT 10;

-- case: one tenant's rows, FOR UPDATE
-- through: prepared simple plpgsql
SELECT order_id, amount FROM orders WHERE tenant_id = :tenant ORDER BY order_id FOR UPDATE;

-- case: next in a tenant's queue
-- through: prepared simple plpgsql
SELECT order_id FROM orders WHERE tenant_id = :tenant ORDER BY order_id LIMIT 5 FOR UPDATE SKIP LOCKED;

-- case: read of a reference table
-- through: prepared simple
SELECT name FROM products WHERE product_id = :product;

-- case: read of a local table
-- through: prepared simple
SELECT card_number, name, balance FROM local_accounts WHERE tenant_id = :tenant AND account_id = :account;

-- case: IN list of 10 keys
-- through: prepared simple extended
-- under: 1024-shards 8-workers 1-ms
SELECT tenant_id, name FROM accounts WHERE tenant_id IN (:few_tenants) AND account_id = :account;

-- case: lookup without the key
-- through: prepared simple extended plpgsql cursor
-- under: 64-clients new-connection 1024-shards 8-workers 1-ms
SELECT tenant_id, account_id, name FROM accounts WHERE card_number = :card;

-- case: top 10 across shards
-- through: prepared simple cursor
-- under: 1024-shards 8-workers
SELECT tenant_id, order_id, amount FROM orders ORDER BY amount DESC LIMIT 10;

-- case: two tenants' UNION
-- through: prepared simple
-- under: 1-ms
SELECT amount FROM orders WHERE tenant_id = :tenant UNION SELECT amount FROM orders WHERE tenant_id = :later_tenant;

-- case: one tenant's join with a local table
-- through: prepared simple
SELECT o.amount, l.name FROM orders o JOIN local_accounts l USING (tenant_id, account_id)
WHERE o.tenant_id = :tenant AND l.tenant_id = :tenant;
