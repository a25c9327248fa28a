#!/usr/bin/env bash
# Workers that admit only TLS and SCRAM, through a login that is no superuser and whose password the
# coordinator has only in its user mappings.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster --bare -C log_statement=all
password="it's a \\ $(od -An -N8 -tx1 /dev/urandom | tr -d ' \n')"
authority=$SW_CLUSTER/authority.crt

# make_certificate PATH: self-signed, for the workers' address.
make_certificate() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=worker \
		-addext "subjectAltName = IP:$SW_WORKER_HOST" -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

make_certificate "$SW_CLUSTER/authority"
make_certificate "$SW_CLUSTER/other"
chmod a+r "$SW_CLUSTER"/*.crt
for node in worker1 worker2; do
	data=$SW_CLUSTER/$node
	install -m 600 "$SW_CLUSTER/authority.key" "$data/server.key"
	install -m 600 "$authority" "$data/server.crt"
	chown --reference="$data" "$data"/server.{key,crt}
	echo "hostssl all all $SW_WORKER_HOST/32 scram-sha-256" >"$data/pg_hba.conf"
	sql_on $node <<-END
		CREATE ROLE shards LOGIN PASSWORD \$\$$password\$\$;
		GRANT CREATE ON DATABASE sw TO shards;
		ALTER SYSTEM SET ssl = on;
	END
	cluster restart $node
done

# add_worker NAME PORT PASSWORD OPTIONS
add_worker() {
	echo "CREATE SERVER $1 FOREIGN DATA WRAPPER shardwright
			OPTIONS (host '$SW_WORKER_HOST', port '$2', $4);
		CREATE USER MAPPING FOR PUBLIC SERVER $1 OPTIONS (user 'shards', password \$\$$3\$\$)"
}

verified="sslmode 'verify-full', sslrootcert '$authority', channel_binding 'require'"
sql 'CREATE EXTENSION shardwright'
assert_error 'no encryption' "$(add_worker one "$SW_WORKER1_PORT" "$password" "sslmode 'disable'")"
assert_error 'certificate verify failed' \
	"$(add_worker one "$SW_WORKER1_PORT" "$password" "${verified/authority/other}")"
assert_error 'password authentication failed' "$(add_worker one "$SW_WORKER1_PORT" wrong "$verified")"
sql "$(add_worker one "$SW_WORKER1_PORT" "$password" "$verified")"
sql "$(add_worker two "$SW_WORKER2_PORT" "$password" "$verified")"

# Rows go both ways in many TLS records, for a user who has no login on the workers.
sql 'CREATE ROLE app; GRANT CREATE ON SCHEMA public TO app'
export PGOPTIONS='-c role=app'
sql "CREATE TABLE t (k int PRIMARY KEY, v text); CREATE TABLE copied AS SELECT 1 AS k;
	SELECT create_distributed_table('t', 'k', shard_count => 4), create_reference_table('copied')"
seq 100000 | sed 's/.*/&\trow &/' >"$scratch/rows"
sql 'COPY t FROM STDIN' <"$scratch/rows"
sql 'COPY (SELECT * FROM t ORDER BY k) TO STDOUT' | cmp - "$scratch/rows"
sql "UPDATE t SET v = repeat('x', 3000000) WHERE k = 1; INSERT INTO copied VALUES (2)"
assert_sql 3000005 'SELECT sum(length(v || left(random()::text, 0))) FROM t JOIN copied USING (k)'
sql 'VACUUM ANALYZE t'

# A cancel reaches a worker that is waiting for a lock.
unset PGOPTIONS
sql_on worker1 'BEGIN; LOCK shardwright_public.t; SELECT pg_sleep(60)' &>/dev/null &
wait_for_sql 1 "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" worker1
assert_error 57014 'SET statement_timeout = 500; SELECT count(*) FROM t'
wait_for_sql 0 'SELECT count(*) FROM pg_locks WHERE NOT granted' worker1
sql_on worker1 "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
wait $! || true

# Recovery logs in the same way.
sql "SELECT shardwright.set_point('after_decision', 'wait')"
sql 'DELETE FROM t WHERE k > 10' &>/dev/null &
wait_for_sql 1 "SELECT shardwright.point_arrivals('after_decision')"
for node in worker1 worker2; do
	assert_sql t "SELECT bool_and(ssl AND NOT usesuper) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
		JOIN pg_user USING (usename) WHERE usename = 'shards'" $node
done
cluster crash coordinator
wait $! || true
cluster start coordinator
wait_for_sql 0 'SELECT count(*) FROM pg_prepared_xacts' worker1
wait_for_sql 0 'SELECT count(*) FROM pg_prepared_xacts' worker2
assert_sql 10 'SELECT count(*) FROM t'

# The password is in no error, plan or log of the coordinator.
sql_on worker2 "ALTER ROLE shards PASSWORD 'changed'"
shown=$(sql 'SET ROLE app; EXPLAIN VERBOSE SELECT * FROM t; SELECT * FROM t' 2>&1 || true)
assert_contains 'password authentication failed' "$shown"
[[ $shown$(cluster log) != *"${password##* }"* ]] || fail 'the password was shown'

# What hides it from the log is no way for others to hide their statements.
PGOPTIONS='-c role=app' sql "SELECT 'unhidden' /* mapping server options password */"
assert_contains unhidden "$(cluster log)"
