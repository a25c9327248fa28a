-- The table that is reshaped: rows of about 130 bytes, and two indexes that suit either key.
CREATE TABLE purchases (
    purchase_id bigint NOT NULL,
    customer_id bigint NOT NULL,
    status char(1),
    total numeric(15, 2),
    placed date,
    priority char(15),
    clerk char(15),
    shipping int,
    note varchar(79)
);
INSERT INTO purchases
SELECT g, abs(hashint4(g) % 150000), chr(65 + g % 3), abs(hashint4(-g) % 50000000) / 100.0,
       date '2020-01-01' + g % 2400, g % 5 || '-NORMAL', 'Clerk ' || g % 1000, 0,
       left(md5(g::text) || md5((-g)::text), 30 + g % 35)
FROM generate_series(1, :rows) g;
ALTER TABLE purchases ADD PRIMARY KEY (purchase_id, customer_id);
CREATE INDEX ON purchases (customer_id);
VACUUM ANALYZE purchases;
