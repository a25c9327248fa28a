-- 20 accounts and 20 orders for each of :tenants tenants. The values follow from the keys, so
-- that a workload can work out the right answer.
INSERT INTO products SELECT p, 'product ' || p FROM generate_series(1, 1000) p;

INSERT INTO accounts (tenant_id, account_id, card_number, name)
SELECT t, a, t * 100 + a, 'account ' || t || '/' || a
FROM generate_series(1, :tenants) t, generate_series(1, 20) a;

INSERT INTO orders
SELECT t, o, 21 - o, 1 + (t + o) % 1000, (o - 1) * :tenants + t
FROM generate_series(1, :tenants) t, generate_series(1, 20) o;

INSERT INTO local_accounts SELECT * FROM accounts ORDER BY tenant_id, account_id;
