-- title: one-row INSERT, serial and now()
-- goal: 2
-- counter: SELECT count(*) FROM events
\set tenant random(1, :tenants)
INSERT INTO events (tenant_id, happened_at, kind) VALUES (:tenant, now(), 'login');
