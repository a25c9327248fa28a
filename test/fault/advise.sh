#!/usr/bin/env bash
# The plans of shardwright.advise() are those that one would choose, run as printed, and change no answer.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
export PGOPTIONS='-c citus.shard_count=4'
sql <"$root/test/lib/advice.sql"

answers() {
	sql <<'END'
SELECT country, sum(n), count(DISTINCT note) FROM tenants.line l JOIN tenants.sale s ON s.id = sale_id
	JOIN tenants.store ON store.id = l.store_id GROUP BY 1;
SELECT day, count(*) FROM tenants.visit JOIN tenants.store ON id = store_id GROUP BY 1 ORDER BY 1;
SELECT brand, sum(n) FROM star.fact JOIN star.product p ON p.id = product JOIN star.day USING (day) GROUP BY 1 ORDER BY 1;
SELECT c_nationkey, sum(l_partkey) FROM trade.lineitem, trade.orders, trade.customer
	WHERE l_orderkey = o_orderkey AND o_custkey = c_custkey GROUP BY 1 ORDER BY 1;
SELECT bid, sum(abalance), count(delta) FROM bank.accounts LEFT JOIN bank.history USING (aid, bid) GROUP BY 1 ORDER BY 1;
SELECT sum("k""; --") FROM "odd ' one"."none";
END
}

# follow SCHEMA [ARGUMENTS]: runs the plan, and keeps it in $plan.
follow() {
	plan=$(sql "SELECT shardwright.advise(ARRAY[\$\$$1\$\$]::regnamespace[]${2:+, $2})")
	sql <<<"$plan" >/dev/null
}

# assert_layout SCHEMA EXPECTED: each group's tables and keys, then the reference tables.
assert_layout() {
	assert_sql "$2" "SELECT string_agg(tables, '; ' ORDER BY colocation_id = 0, tables) FROM (
		SELECT colocation_id, string_agg(left(relname, 8) || coalesce('.' || nullif(distribution_column, '<none>'), ''), ' ' ORDER BY relname) tables
		FROM citus_tables JOIN pg_class ON oid = table_name
		WHERE relnamespace = \$\$$1\$\$::regnamespace AND NOT relispartition GROUP BY 1) g"
}

before=$(answers)

follow tenants
assert_layout tenants 'line.store_id sale.store_id store.id visit.store_id; country'
assert_equal '-- Cross-node check: foreign key line_sale_id_fkey from tenants.line to tenants.sale lacks store_id.
-- Cross-node check: unique index tenants.line_pkey of tenants.line lacks store_id.
-- Cross-node check: unique index tenants.sale_pkey of tenants.sale lacks store_id.' "$(grep Cross-node <<<"$plan")"
assert_contains 'Leave tenants.migration' "$plan"
assert_contains 'tenants.store refers to it' "$plan"

follow star
assert_layout star 'fact.id; brand day product'
follow trade
assert_layout trade 'lineitem.l_orderkey orders.o_orderkey; customer nation part'
follow bank
assert_layout bank 'accounts.aid history.aid; branches'

follow "\"odd ' one\""
assert_layout "\"odd ' one\"" $'a\nDROP T.a\\b none.k"; --'
assert_contains 'no column would spread its rows evenly' "$(grep skewed <<<"$plan")"
assert_contains 'cannot take part in inheritance' "$plan"

follow tiny
assert_contains 'Nothing is worth sharding' "$plan"
assert_layout tiny ''
follow tiny 'min_size => 0'
assert_layout tiny 'goal.team player.team team.id; colour'

assert_equal "$before" "$(answers)"

echo 'A new table joins its family, and then nothing is left to do.'
sql 'CREATE TABLE tenants.refund (store_id int REFERENCES tenants.store)'
follow tenants
assert_layout tenants 'line.store_id refund.store_id sale.store_id store.id visit.store_id; country'
follow tenants
assert_contains 'Nothing is worth sharding' "$plan"

echo 'A user is told only of their own tables, also in a read-only transaction.'
assert_sql 1 'CREATE ROLE guest; SET ROLE guest; SET transaction_read_only = on; SELECT count(*) FROM shardwright.advise()'
assert_error 22023 'SELECT shardwright.advise(min_size => -1)'
