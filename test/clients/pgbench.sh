#!/usr/bin/env bash
# pgbench fills sharded tables in each of its ways, and runs its script with each protocol.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

# session STEPS [INIT OPTION]...
session() {
	local protocol
	pgbench -iq -I dt "${@:2}" 2>/dev/null
	[[ -z $SHARDED ]] || sql >/dev/null <<-'END'
		SELECT create_distributed_table('pgbench_accounts', 'aid'), create_distributed_table('pgbench_history', 'aid'),
			create_distributed_table('pgbench_tellers', 'tid'), create_reference_table('pgbench_branches')
	END
	pgbench -iq -I "$1" "${@:2}" 2>&1 | sed -n '/error/Ip'
	for protocol in simple extended prepared; do
		pgbench -c 3 -t 20 -M $protocol --random-seed 1 2>&1 | grep 'actually processed'
	done
	sql 'SELECT count(*), sum(aid::bigint * abalance), (SELECT sum(tid * tbalance) FROM pgbench_tellers),
		(SELECT sum(bbalance) FROM pgbench_branches), (SELECT sum(delta) FROM pgbench_history) FROM pgbench_accounts'
}

start_both
compare session gvpf
assert_equal 3 "$(grep -c 'processed: 60/60' "$scratch/sharded.out")"
compare session pfGv --partitions 2
assert_equal 3 "$(grep -c 'processed: 60/60' "$scratch/sharded.out")"
assert_distributed pgbench_accounts pgbench_accounts_1 pgbench_accounts_2 pgbench_history pgbench_tellers
