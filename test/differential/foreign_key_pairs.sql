-- Every action, timing and way to declare a foreign key, between each pair of kinds of table.
\i test/lib/place.sql

\set parent local
\set child local
\i test/lib/key_pair.sql

\set parent local
\set child reference
\i test/lib/key_pair.sql

\set parent local
\set child id
\i test/lib/key_pair.sql

\set parent reference
\set child local
\i test/lib/key_pair.sql

\set parent reference
\set child reference
\i test/lib/key_pair.sql

\set parent reference
\set child id
\i test/lib/key_pair.sql

\set parent id
\set child local
\i test/lib/key_pair.sql

\set parent id
\set child reference
\i test/lib/key_pair.sql

\set parent id
\set child id
\i test/lib/key_pair.sql

\set parent id
\set child parent_id
\i test/lib/key_pair.sql

\set parent spot
\set child id
\i test/lib/key_pair.sql

\set parent spot
\set child local
\i test/lib/key_pair.sql

\set parent single
\set child single
\i test/lib/key_pair.sql
