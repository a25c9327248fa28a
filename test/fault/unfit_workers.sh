#!/usr/bin/env bash
# A server that cannot be a worker is refused with the cause, and leaves nothing behind.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster --bare
sql 'CREATE EXTENSION shardwright'

# add NAME PORT DATABASE: prints the SQL that makes it a worker.
add() {
	echo "CREATE SERVER $1 FOREIGN DATA WRAPPER shardwright
		OPTIONS (host '$SW_WORKER_HOST', port '$2', dbname '$3');
		CREATE USER MAPPING FOR PUBLIC SERVER $1
		OPTIONS (user '$SW_WORKER_USER', password '$SW_WORKER_PASSWORD')"
}

# refused CAUSE DATABASE
refused() {
	assert_error "$1" "$(add unfit "$SW_WORKER1_PORT" "$2")"
	assert_error HINT "$(add unfit "$SW_WORKER1_PORT" "$2")"
}

sql_on worker1 <<END
CREATE DATABASE closed;
CREATE DATABASE latin OWNER $SW_WORKER_USER TEMPLATE template0 ENCODING LATIN1 LOCALE 'C';
CREATE DATABASE swedish OWNER $SW_WORKER_USER TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv';
CREATE DATABASE spare OWNER $SW_WORKER_USER;
END
refused 'does not exist' absent
refused 'GRANT CREATE ON DATABASE closed' closed
refused 'encoding LATIN1' latin
refused 'another collation' swedish
assert_error "coordinator's own database" "$(add unfit "$PGPORT" sw)"

cluster stop worker2
assert_error 'Check that the server is running' "$(add unfit "$SW_WORKER2_PORT" sw)"
cluster start worker2
sql_on worker2 'ALTER SYSTEM SET max_prepared_transactions = 0'
cluster restart worker2
assert_error 'max_prepared_transactions is 0' "$(add unfit "$SW_WORKER2_PORT" sw)"
assert_sql 0 'SELECT count(*) FROM pg_foreign_server'

assert_error 'an open transaction is adding' \
	"$(add one "$SW_WORKER1_PORT" sw); $(add two "$SW_WORKER1_PORT" sw)"
sql "$(add one "$SW_WORKER1_PORT" sw)"
refused 'already a worker, as server "one"' sw
assert_error 'without its shards' "ALTER SERVER one OPTIONS (SET dbname 'spare')"
sql "ALTER SERVER one OPTIONS (connect_timeout '5'); ALTER SERVER one RENAME TO uno"
assert_sql "$SW_WORKER1_PORT" 'SELECT node_port FROM citus_get_active_worker_nodes()'

sql 'CREATE DATABASE rival'
PGDATABASE=rival sql 'CREATE EXTENSION shardwright'
PGDATABASE=rival refused 'another cluster' sw
assert_error 'it is a coordinator' "$(add unfit "$PGPORT" rival)"
sql 'DROP SERVER uno CASCADE'
PGDATABASE=rival sql "SET log_statement = 'all'; $(add one "$SW_WORKER1_PORT" sw)"
PGDATABASE=rival PGOPTIONS='-c log_statement=all -c log_min_duration_statement=0' \
	sql "ALTER USER MAPPING FOR PUBLIC SERVER one OPTIONS (SET password '$SW_WORKER_PASSWORD')"

[[ $(cluster log) != *"$SW_WORKER_PASSWORD"* ]] || fail 'the log holds the password'
