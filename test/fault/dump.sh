#!/usr/bin/env bash
# pg_dump never writes a backup that lacks a distributed table's rows, nor a worker's password.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster
sql_on coordinator <<END
CREATE TABLE spread AS SELECT 1 AS k;
CREATE TABLE copied AS SELECT 'a row of the master' AS k;
SELECT create_distributed_table('spread', 'k', shard_count => 2), create_reference_table('copied');
SELECT format('ALTER USER MAPPING FOR PUBLIC SERVER %I OPTIONS (password %L)', srvname,
	'$SW_WORKER_PASSWORD') FROM pg_foreign_server \gexec
END

dump_fails() {
	local output
	if output=$(PGAPPNAME=other "$@" 2>&1); then
		fail "no error from: $*"
	fi
	assert_contains 'cannot dump distributed table "spread"' "$output"
}

dump_fails pg_dump
dump_fails pg_dump --table spread
dump_fails pg_dump --schema public --data-only --inserts
dump_fails pg_dump --serializable-deferrable
dump_fails pg_dump --format directory --jobs 2 --file "$scratch/dump"
dump_fails pg_dumpall

rest=$(pg_dump --exclude-table spread --exclude-schema shardwright_shards)
assert_contains 'a row of the master' "$rest"
[[ $rest != *"$SW_WORKER_PASSWORD"* && $rest != *'CREATE SERVER'* ]] || fail 'a worker was dumped'
