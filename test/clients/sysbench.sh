#!/usr/bin/env bash
# sysbench's OLTP scripts, on one table that is sharded by its id and one by a column that they update.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

bench() {
	sysbench --db-driver=pgsql --pgsql-host="$PGHOST" --pgsql-port="$PGPORT" --pgsql-user="$PGUSER" \
		--pgsql-db="$PGDATABASE" --pgsql-password= --rand-seed=1 --tables=2 --table-size=1000 --time=0 --events=40 "$@"
}

# One thread does the same on both sides, except in "prepare", which ignores the seed.
session() {
	local script
	bench oltp_common prepare
	sql "UPDATE sbtest1 SET k = id % 97, c = id, pad = ''; UPDATE sbtest2 SET k = id % 89, c = id, pad = ''"
	[[ -z $SHARDED ]] ||
		sql "SELECT create_distributed_table('sbtest1', 'id'), create_distributed_table('sbtest2', 'k')" &>/dev/null
	for script in oltp_{point_select,read_only,read_write,write_only,update_index,update_non_index,insert,delete} \
		select_random_{points,ranges}; do
		bench "$script" run | grep -E '^ +(read|write|other|total):|FATAL'
	done
	sql 'SELECT count(*), md5(string_agg(t::text, $$$$ ORDER BY t)) FROM (TABLE sbtest1 UNION ALL TABLE sbtest2) t'
}

start_both
compare session
assert_distributed sbtest1 sbtest2
on_sharded bench oltp_read_only --threads=4 run
on_sharded bench oltp_update_non_index --threads=4 run
on_sharded bench oltp_common cleanup
assert_distributed
