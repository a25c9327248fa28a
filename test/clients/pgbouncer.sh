#!/usr/bin/env bash
# PgBouncer in transaction mode: many clients take turns on two sessions of the coordinator.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

start_both
create_accounts

# It listens on a socket only. Under root it runs as another account, which owns its directory.
pool=$scratch/pool
mkdir -m 700 "$pool"
echo "\"app\" \"$SW_WORKER_PASSWORD\"" >"$pool/users"
cat >"$pool/pgbouncer.ini" <<END
[databases]
sw = host=$PGHOST port=$PGPORT pool_size=2
one = host=$PGHOST port=$PGPORT pool_size=1 dbname=sw
[pgbouncer]
pool_mode = transaction
unix_socket_dir = $pool
listen_port = $PGPORT
auth_type = scram-sha-256
auth_file = $pool/users
END
options=()
if ((EUID == 0)); then
	chown -R nobody "$pool"
	options=(-u nobody)
fi
PATH=$PATH:/usr/sbin pgbouncer "${options[@]}" "$pool/pgbouncer.ini" &>"$pool/pgbouncer.log" &

pooled() {
	PGHOST=$pool PGUSER=app "$@"
}
pooled wait_for_sql 20 'SELECT count(*) FROM account'

# A client that sees a wrong sum divides by zero.
cat >"$scratch/transfer.sql" <<'END'
\set low random(1, 10)
\set high random(11, 20)
\set amount random(-1, 1)
BEGIN;
UPDATE account SET balance = balance - :amount::int WHERE tenant = :low;
UPDATE account SET balance = balance + :amount::int WHERE tenant = :high;
INSERT INTO entry (tenant, amount) VALUES (:low, :amount);
COMMIT;
SELECT 1 / (sum(balance) = 2000)::int FROM account;
END
for protocol in simple extended; do
	pooled pgbench -n -c 8 -t 25 -M $protocol --random-seed 1 -f "$scratch/transfer.sql"
done
assert_sql '400|0' 'SELECT count(*), sum(amount) + (SELECT sum(balance - 100) FROM account WHERE tenant <= 10) FROM entry'

# Each client has its own settings on the workers too, though all share one session.
export PGDATABASE=one
pooled sql "INSERT INTO sample (k, at) VALUES (1, '2030-01-01 00:00+00')"
hour='SELECT extract(hour FROM at) FROM sample WHERE k = 1'
for _ in 1 2; do
	PGTZ=Asia/Tokyo pooled assert_sql 9 "$hour"
	PGTZ=Africa/Nairobi pooled assert_sql 3 "$hour"
	pooled assert_sql 0 "$hour"
done
pooled sql 'DISCARD ALL'
pooled assert_sql 0 "$hour"

# A client that goes in mid-transaction leaves neither rows nor locks.
pooled sql 'BEGIN; DELETE FROM entry; UPDATE account SET balance = 0'
pooled assert_sql 2000 'SELECT sum(balance) FROM (SELECT balance FROM account FOR UPDATE) a'

# A cancel finds its way through the pool to the worker.
PGDATABASE=sw open_session holder
run holder 'BEGIN; UPDATE account SET balance = 0'
PGHOST=$pool PGUSER=app open_session waiter
send waiter 'UPDATE account SET balance = 1'
until PGDATABASE=sw someone_waits; do sleep 0.1; done
kill -INT "${session_job[waiter]}"
assert_contains 57014 "$(answer waiter)"
run holder ROLLBACK
pooled assert_sql 2000 'SELECT sum(balance) FROM account'
PGDATABASE=sw assert_distributed account entry sample
