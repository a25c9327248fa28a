#!/usr/bin/env bash
# Clients that take the same tables in opposite orders, while shards move and layouts change.
# shellcheck source=test/lib/online.sh
source "$(dirname "$0")/../lib/online.sh"

start_cluster --upkeep -C client_min_messages=warning
sql >/dev/null <<'END'
	CREATE TABLE account (k int PRIMARY KEY, code int NOT NULL UNIQUE, balance int NOT NULL);
	CREATE TABLE entry (k int REFERENCES account, client int, amount int);
	CREATE TABLE witness (LIKE entry);
	INSERT INTO account SELECT g, g, 0 FROM generate_series(0, 399) g;
	CREATE FUNCTION imbalance() RETURNS bigint LANGUAGE plpgsql STABLE AS
		'DECLARE total bigint := (SELECT sum(balance) FROM account);
		BEGIN RETURN total - (SELECT coalesce(sum(amount), 0) FROM entry); END';
END
declare -A steps=([account]='UPDATE account SET balance = balance + :amount WHERE k = :k;'
	[entry]='INSERT INTO entry VALUES (:k, :client_id, :amount);')

# script FIRST SECOND: each client has accounts of its own, so none waits for another.
script() {
	printf '%s\n' '\set k random(0, 99) * 4 + :client_id' '\set amount random(1, 3)' 'BEGIN;' "${steps[$1]}" "${steps[$2]}" \
		'INSERT INTO witness VALUES (:k, :client_id, :amount);' 'COMMIT;' >"$scratch/$1"
}
script account entry
script entry account
cat >"$scratch/check" <<'END'
	SELECT 1 / (imbalance() = 0)::int;
	SELECT 1 / (count(*) = 400)::int FROM account;
END

load() {
	until [[ -e $scratch/stop ]]; do
		pgbench -n -M prepared -c 4 -T 1 -f "$scratch/account@10" -f "$scratch/entry@10" -f "$scratch/check@1" \
			>>"$scratch/load" 2>&1 || return
	done
}
load &
clients=$!

sql "SELECT create_distributed_table_concurrently('account', 'k', shard_count => 4)"
sql "SELECT create_distributed_table_concurrently('entry', 'k', colocate_with => 'account')"
for worker in worker2 worker1 worker2; do
	sql "$(move account 1 $worker)"
done
sql "SELECT shardwright.alter_distributed_table_concurrently('account', shard_count => 3, cascade_to_colocated => true)"
sql "SELECT shardwright.alter_distributed_table_concurrently('account', 'code')"
touch "$scratch/stop"
wait "$clients" || fail "a client failed: $(grep -i error "$scratch/load")"
assert_equal '' "$(grep 'failed transactions: [1-9]' "$scratch/load")"

assert_sql '0|t' 'SELECT imbalance(), count(*) > 20 FROM entry'
assert_sql '' '(TABLE entry EXCEPT ALL TABLE witness) UNION ALL (TABLE witness EXCEPT ALL TABLE entry)'
assert_tidy worker1 worker2
