-- Tables of each kind for the tests of clients. The variable "sharded" says whether to shard them.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE currency (code text PRIMARY KEY);
CREATE TABLE account (tenant int PRIMARY KEY, balance int NOT NULL DEFAULT 100 CHECK (balance >= 0));
CREATE TABLE entry (id serial PRIMARY KEY, tenant int REFERENCES account, amount int,
                    code text REFERENCES currency DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE sample (k bigint, t text, n numeric(9, 3), f float8, b bytea, d date, at timestamptz, u uuid,
                     j jsonb, a int[], m mood);
CREATE TABLE note (body text);
INSERT INTO currency VALUES ('EUR'), ('KES');
INSERT INTO account SELECT generate_series(1, 20);
\if :sharded
SELECT create_reference_table('currency'), create_distributed_table('account', 'tenant'),
       create_distributed_table('entry', 'tenant'), create_distributed_table('sample', 'k');
\endif
