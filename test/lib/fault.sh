# shellcheck shell=bash
# What a fault test needs: a cluster of its own, SQL on any node, and assertions.
# A test sources this file and calls start_cluster. It fails at its first failed command, and its
# clusters are removed however it ends.
set -euo pipefail

# shellcheck source=test/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH=$("${PG_CONFIG:-pg_config}" --bindir):$PATH
scratch=$(scratch_directory)
export SW_CLUSTER=$scratch/cluster

finish() {
	local status=$? log job
	for job in $(jobs -pr); do
		kill "$job" 2>/dev/null || true
	done
	if ((status != 0)); then
		for log in "$scratch"/*/*.log; do
			[[ ! -e $log ]] || tail -v -n 15 "$log"
		done
	fi
	remove_scratch "$scratch"
}
trap finish EXIT

# cluster COMMAND...: test/cluster on this test's cluster, as in "cluster crash worker1".
cluster() {
	"$root/test/cluster" "$@"
}

# start_cluster [OPTION]...: afterwards psql, pgbench and pg_dump reach its coordinator.
# shellcheck disable=SC2120 # the options are optional
start_cluster() {
	cluster start "$@"
	forget_connection
	eval "$(cluster env)"
}

# sql_on NODE [SQL]: prints the rows unaligned and stops at an error. Without SQL, reads standard
# input. On a worker it runs as the superuser.
sql_on() {
	local options=(-XqAtw -v ON_ERROR_STOP=1 -v VERBOSITY=verbose) port=SW_${1^^}_PORT
	[[ $1 == coordinator ]] || options+=(-U postgres -p "${!port}")
	(($# == 1)) || options+=(-c "$2")
	psql "${options[@]}"
}

sql() {
	sql_on coordinator "$@"
}

fail() {
	echo "FAILED at ${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $*" >&2
	exit 1
}

# assert_equal EXPECTED ACTUAL
assert_equal() {
	[[ $1 == "$2" ]] || fail "expected \"$1\", got \"$2\""
}

# assert_contains PART TEXT
assert_contains() {
	[[ $2 == *"$1"* ]] || fail "expected \"$1\" in \"$2\""
}

# assert_sql EXPECTED SQL [NODE]
assert_sql() {
	local rows
	rows=$(sql_on "${3:-coordinator}" "$2") || fail "could not run: $2"
	assert_equal "$1" "$rows"
}

# assert_error PART SQL [NODE]: PART is a SQLSTATE or some of the error's text.
assert_error() {
	local output
	if output=$(sql_on "${3:-coordinator}" "$2" 2>&1); then
		fail "no error from: $2"
	fi
	assert_contains "$1" "$output"
}

# wait_for_sql EXPECTED SQL [NODE]: retries, errors included, for up to a minute.
wait_for_sql() {
	local deadline=$((SECONDS + 60)) rows
	until rows=$(sql_on "${3:-coordinator}" "$2" 2>&1) && [[ $rows == "$1" ]]; do
		((SECONDS < deadline)) || fail "still \"$rows\", not \"$1\", from: $2"
		sleep 0.1
	done
}
