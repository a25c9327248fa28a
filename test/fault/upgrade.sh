#!/usr/bin/env bash
# pg_upgrade stops with an error, rather than make a cluster whose tables have lost their shards.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -w 1
sql "CREATE TABLE spread AS SELECT 1 AS k; SELECT create_distributed_table('spread', 'k')"
# From 18 on, LOAD looks for a private build only if the name has no directory.
sql "UPDATE pg_proc SET probin = 'shardwright' WHERE probin LIKE '%/shardwright'"
old=$SW_CLUSTER/coordinator work=$SW_CLUSTER/upgrade port=$PGPORT
server=$(cut -d ' ' -f 1 "$old/postmaster.opts")
cluster stop coordinator

as_owner() {
	((EUID != 0)) || set -- setpriv --reuid "$(stat -c %u "$old")" --regid "$(stat -c %g "$old")" \
		--clear-groups "$@"
	env -C "$work" HOME="$work" PGPASSFILE="$work/pgpass" "$@"
}

# pg_upgrade wants all of its programs beside the server that finds this tree's build.
[[ $server != "$SW_CLUSTER"/* ]] || cp -n "$("${PG_CONFIG:-pg_config}" --bindir)"/* "${server%/*}" || true
mkdir "$work"
cp "$PGPASSFILE" "$work/pgpass"
chown -R --reference="$old" "$work"
as_owner cp -a "$old" "$work/old"
as_owner initdb -D new -U postgres --pwfile="$SW_CLUSTER/password" --auth=scram-sha-256 \
	--encoding=UTF8 --locale=C.UTF-8 --no-sync
as_owner cp "$old/postgresql.conf" new

unset PGHOST PGPORT PGUSER PGDATABASE
if as_owner pg_upgrade -b "${server%/*}" -B "${server%/*}" -d old -D new -U postgres \
	-p "$port" -P "$port" --no-sync; then
	fail 'pg_upgrade succeeded'
fi
grep -rq 'pg_upgrade cannot upgrade a database that has extension "shardwright"' "$work/new/pg_upgrade_output.d"
