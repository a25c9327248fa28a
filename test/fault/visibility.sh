#!/usr/bin/env bash
# No statement sees part of a transaction, or an effect without its cause.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off
sql <<'END' >/dev/null
CREATE TABLE account (k int PRIMARY KEY, balance int NOT NULL);
INSERT INTO account SELECT i, 100 FROM generate_series(1, 40) i;
SELECT create_distributed_table('account', 'k', shard_count => 4);
CREATE TABLE vault (k int PRIMARY KEY, balance int NOT NULL);
INSERT INTO vault SELECT i, 0 FROM generate_series(1, 4) i;
CREATE TABLE fund (k int PRIMARY KEY, balance int NOT NULL);
INSERT INTO fund VALUES (1, 0);
SELECT create_reference_table('fund');
CREATE TABLE scratch (k int);
SELECT create_distributed_table('scratch', 'k', shard_count => 4);
CREATE FUNCTION balance_of(int) RETURNS int LANGUAGE plpgsql STABLE AS
    'BEGIN RETURN (SELECT balance FROM account WHERE k = $1); END';
END

key_on() {
	sql "SELECT min(k) FROM generate_series(1, 40) k, citus_shards
		WHERE shardid = get_shard_id_for_distribution_column('account', k) AND nodeport = $1"
}
a=$(key_on "$SW_WORKER1_PORT")
b=$(key_on "$SW_WORKER2_PORT")
transfer="BEGIN; UPDATE account SET balance = balance - 1 WHERE k = $a;
	UPDATE account SET balance = balance + 1 WHERE k = $b; COMMIT"

hold_at() {
	sql "SELECT shardwright.set_point('$1', 'wait')" >/dev/null
}

await_arrival() {
	wait_for_sql t "SELECT shardwright.point_arrivals('$1') > 0"
}

release() {
	sql "SELECT shardwright.set_point('$1', 'off')" >/dev/null
}

# A commit that has reached one worker only: whoever needs the other waits, and nobody else does.
hold_at between_commits
sql "$transfer" &
await_arrival between_commits
assert_error 57014 "SET statement_timeout = 300; SELECT sum(balance) FROM account"
assert_error 57014 "SET statement_timeout = 300; SELECT balance FROM account WHERE k = $b"
assert_sql 0 "SELECT sum(balance) FROM vault"
release between_commits
wait
assert_sql 101 "SELECT balance FROM account WHERE k = $b"

# A commit left in doubt is completed by the first reader.
sql "SELECT shardwright.set_point('between_commits', 'error')" >/dev/null
assert_equal 4000 "$(sql 2>"$scratch/warning" <<<"$transfer; SELECT sum(balance) FROM account")"
assert_contains 'has not confirmed the commit' "$(<"$scratch/warning")"
release between_commits

# overtaken EXPECTED SQL COMMITS: SQL stalls between its two workers, and commits go past it.
overtaken() {
	hold_at between_snapshots
	sql <<<"$2" >"$scratch/answer" &
	await_arrival between_snapshots
	sql <<<"$3"
	release between_snapshots
	wait $!
	assert_equal "$1" "$(<"$scratch/answer")"
}
touch_both="INSERT INTO scratch VALUES ($a), ($b)"
sum='SELECT sum(balance) FROM account'
overtaken 4000 "$sum" "$transfer"
overtaken 4000 "SELECT ($sum WHERE k % 2 = 0) + ($sum WHERE k % 2 = 1)" "$transfer"
overtaken 4000 "BEGIN; $touch_both; $sum; ROLLBACK" "$transfer"
overtaken 4000 "BEGIN; $touch_both; DECLARE c CURSOR FOR $sum; FETCH c; ROLLBACK" "$transfer"
overtaken 4000 "BEGIN ISOLATION LEVEL REPEATABLE READ; $sum; COMMIT" "$transfer"
overtaken 4000 "BEGIN; DECLARE c CURSOR FOR $sum; FETCH c; COMMIT" "$transfer"
copy_sum="\\copy account (balance) TO PROGRAM 'awk \"{ sum += \\\$1 } END { print sum }\"'"
overtaken 4000 "$copy_sum" "$transfer"
overtaken 4000 "BEGIN; $touch_both;"$'\n'"$copy_sum" "$transfer"
overtaken 200 "SELECT balance_of($a) + balance_of($b)" "$transfer"

# The function names a distributed table, so its queries share its caller's view.
overtaken 0 "SELECT sum(balance_of(k) - balance) FROM account WHERE k = $a OR k = $b" "$transfer"
difference_by() {
	sql 2>&1 <<END
BEGIN;
DECLARE c CURSOR FOR SELECT $1(k) - balance FROM account WHERE k = $b;
\\! psql -Xqc "$(tr '\n' ' ' <<<"$transfer")"
FETCH c;
COMMIT;
END
}
sql "CREATE VIEW hidden AS TABLE account;
	CREATE FUNCTION unused(int) RETURNS int LANGUAGE plpgsql STABLE AS
		'BEGIN RETURN (SELECT balance FROM public.Account WHERE k = \$1); END';
	CREATE FUNCTION roundabout(int) RETURNS int LANGUAGE plpgsql STABLE AS
		'BEGIN RETURN (SELECT balance FROM hidden WHERE k = \$1); END'"
assert_equal 0 "$(difference_by unused)"
assert_equal 0 "$(difference_by roundabout)"

# One that gets there through a cast fails rather than see two views, and only once.
sql "CREATE TYPE wrapped AS (balance int);
	CREATE FUNCTION wrap(int) RETURNS wrapped STABLE RETURN ROW(balance_of(\$1))::wrapped;
	CREATE CAST (int AS wrapped) WITH FUNCTION wrap;
	CREATE FUNCTION obscure(int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (\$1::wrapped).balance; END'"
assert_contains 40001 "$(difference_by obscure || true)"
assert_equal 0 "$(difference_by obscure)"

# Two commits on one worker each, in either order: the second is never seen without the first.
overtaken 2 "SELECT count(*) FROM scratch" "INSERT INTO scratch VALUES ($a); INSERT INTO scratch VALUES ($b)"
overtaken 4 "SELECT count(*) FROM scratch" "INSERT INTO scratch VALUES ($b); INSERT INTO scratch VALUES ($a)"

# A write that has to start again takes effect once, and on all of a transaction's rows.
overtaken '' "DELETE FROM scratch" "$touch_both"
assert_sql 0 "SELECT count(*) FROM scratch"
overtaken 4040 "BEGIN; UPDATE account SET balance = balance + 1; $sum; ROLLBACK" "$touch_both"

# Under load. A wrong sum divides by zero, which stops pgbench with an error.
script() {
	cat >"$scratch/$1.sql"
	scripts+=(-f "$scratch/$1.sql@$2")
}
scripts=()
script transfer 6 <<'END'
\set x random(1, 20)
\set y random(21, 40)
BEGIN;
UPDATE account SET balance = balance - 3 WHERE k = :x;
UPDATE account SET balance = balance + 3 WHERE k = :y;
COMMIT;
END
script deposit 3 <<'END'
\set x random(1, 40)
\set y random(1, 4)
BEGIN;
UPDATE account SET balance = balance - 2 WHERE k = :x;
UPDATE vault SET balance = balance + 1 WHERE k = :y;
UPDATE fund SET balance = balance + 1;
COMMIT;
END
whole='(SELECT sum(balance) FROM vault) + (SELECT balance FROM fund)'
script mixed 2 <<<"SELECT 1 / (($sum) + $whole = 4000)::int;"
script replica 2 <<END
SELECT 1 / (sum(a.balance) + 2 * min(f.balance) = 4000 AND min(f.balance) = max(f.balance))::int
    FROM account a, fund f;
END
script function 1 <<END
SELECT 1 / ((SELECT sum(balance_of(i)) FROM generate_series(1, 40) i) + $whole = 4000)::int;
END
script written 1 <<END
BEGIN;
$touch_both;
SELECT 1 / (($sum WHERE k <= 20) + ($sum WHERE k > 20) + $whole = 4000)::int;
ROLLBACK;
END
script repeatable 1 <<END
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT $whole AS here \\gset
SELECT sum(balance) AS low FROM account WHERE k <= 20 \\gset
SELECT 1 / (sum(balance) + :low::int + :here::int = 4000)::int FROM account WHERE k > 20;
COMMIT;
END
for mode in simple prepared; do
	pgbench -n -M $mode -c 6 -t 400 --random-seed=1 "${scripts[@]}" >"$scratch/pgbench" 2>&1 ||
		fail "$(<"$scratch/pgbench")"
	assert_contains 'processed: 2400/2400' "$(<"$scratch/pgbench")"
done
