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
# Stretches the limits of assert_within, for a build that is slow by nature.
slowdown=${SW_TEST_SLOWDOWN:-1}
hung=()
declare -A session_input=() session_job=()

finish() {
	local status=$? log job
	[[ ! -e $scratch/failed ]] || status=1
	wake
	for job in $(jobs -pr) "${session_job[@]}"; do
		kill "$job" 2>/dev/null || true
		kill -CONT "$job" 2>/dev/null || true
	done
	if show_crashes "$scratch"/*/*.log 2>/dev/null; then
		status=1
	elif ((status != 0)); then
		for log in "$scratch"/*/*.log; do
			[[ ! -e $log ]] || tail -v -n 15 "$log"
		done
	fi
	remove_scratch "$scratch"
	exit "$status"
}
trap finish EXIT

# cluster COMMAND...: test/cluster on this test's cluster, as in "cluster crash worker1".
cluster() {
	"$root/test/cluster" "$@"
}

# start_cluster [--upkeep] [OPTION]...: afterwards psql, pgbench and pg_dump reach its coordinator.
# Only with --upkeep are tables vacuumed and analyzed in the background.
# shellcheck disable=SC2120 # the options are optional
start_cluster() {
	if [[ ${1:-} == --upkeep ]]; then cluster start "${@:2}"; else cluster start "${no_upkeep[@]}" "$@"; fi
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

# as_owner_of PATH COMMAND...: PostgreSQL's programs refuse to run as root.
as_owner_of() {
	((EUID != 0)) || set -- "$1" setpriv --reuid "$(stat -c %u "$1")" --regid "$(stat -c %g "$1")" \
		--clear-groups "${@:2}"
	env -C "$1" "${@:2}"
}

# The file is for a failure in a subshell whose status nobody sees.
fail() {
	echo "FAILED at ${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $*" >&2
	: >"$scratch/failed"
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
		sleep 0.05
	done
}

milliseconds() {
	echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

# assert_within MILLISECONDS START: START comes from "milliseconds".
assert_within() {
	local passed=$(($(milliseconds) - $2))
	((passed <= $1 * slowdown)) || fail "took $passed ms, more than $1"
}

# open_session NAME [PSQL OPTION]...: a client that stays connected. NAME is its application_name.
open_session() {
	local input
	: >"$scratch/$1.out"
	exec {input}> >(PGAPPNAME=$1 exec psql -XqAtw -v VERBOSITY=verbose "${@:2}" \
		>>"$scratch/$1.out" 2>&1)
	session_input[$1]=$input
	session_job[$1]=$!
}

# close_session NAME: the client goes without a word.
close_session() {
	local input=${session_input[$1]}
	kill "${session_job[$1]}" 2>/dev/null || true
	exec {input}>&-
	unset "session_input[$1]" "session_job[$1]"
}

# send NAME SQL: does not wait. What the session has printed so far is forgotten.
send() {
	: >"$scratch/$1.out"
	# Each line is a write of its own, and a client that finds its server gone ends before the next.
	(
		trap '' PIPE
		printf '%s;\n\\echo @end\n' "$2" 1>&"${session_input[$1]}" 2>/dev/null
	) || true
}

# A client that has lost its server ends without the mark.
has_answered() {
	local output
	output=$(<"$scratch/$1.out")
	[[ $output == *@end ]] || ! kill -0 "${session_job[$1]}" 2>/dev/null
}

# answer NAME: waits for what was sent, and prints its rows and messages.
answer() {
	local deadline=$((SECONDS + 60))
	until has_answered "$1"; do
		((SECONDS < deadline)) || fail "no answer in session $1"
		sleep 0.01
	done
	sed '/^@end$/d' "$scratch/$1.out"
}

# run NAME SQL: for a statement that succeeds and prints nothing.
run() {
	send "$@"
	assert_equal '' "$(answer "$1")"
}

# Recovery makes its round at any moment, and may meet a lock that a test holds.
count_waiters="SELECT count(*) FROM pg_locks WHERE NOT granted
	AND pid NOT IN (SELECT pid FROM pg_stat_activity WHERE backend_type = 'shardwright recovery')"

# wait_for_waiters COUNT NODE: until that many processes wait for a lock there.
wait_for_waiters() {
	wait_for_sql "$1" "$count_waiters" "$2"
}

# Does any process wait for a lock, on any node?
someone_waits() {
	local node
	for node in coordinator worker1 worker2; do
		[[ $(sql_on $node "$count_waiters") == 0 ]] || return 0
	done
	return 1
}

# parent_on WORKER TABLE: the name there of the table that holds the worker's shards.
parent_on() {
	sql_on "$1" "SELECT oid::regclass FROM pg_class WHERE relname = '$2' AND relkind = 'p'"
}

# keys_on WORKER TABLE: the values of column k that the worker holds, in order.
keys_on() {
	sql_on "$1" "SELECT k FROM $(parent_on "$@") ORDER BY k"
}

# signal_node SIGNAL NODE: the postmaster first, so that it starts no more processes, then the rest.
signal_node() {
	local postmaster child
	postmaster=$(head -n 1 "$SW_CLUSTER/$2/postmaster.pid")
	kill -STOP "$postmaster"
	for child in $(<"/proc/$postmaster/task/$postmaster/children") "$postmaster"; do
		kill "-$1" "$child" 2>/dev/null || true
	done
}

# hang NODE: it keeps its connections and accepts new ones, but answers nothing until "wake".
hang() {
	hung+=("$1")
	signal_node STOP "$1"
}

wake() {
	local node
	for node in "${hung[@]}"; do
		signal_node CONT "$node"
	done
	hung=()
}
