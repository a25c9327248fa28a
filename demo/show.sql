-- Prints :query, its plan, its rows and its time.
\echo :query;
EXPLAIN (COSTS OFF) :query;
\timing on
:query;
\timing off
\echo
