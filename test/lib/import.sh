# shellcheck shell=bash
# What the tests of IMPORT FOREIGN SCHEMA share.

# shellcheck source=test/lib/fault.sh
source "$(dirname "${BASH_SOURCE[0]}")/fault.sh"

# as_login WORKER [SQL]: as the login that the coordinator uses there.
as_login() {
	PGOPTIONS='-c role=sw_user' sql_on "$@"
}

# server_sql NUMBER [OPTIONS]: what makes that worker's database "sw" the server w<NUMBER>.
server_sql() {
	local port=SW_WORKER$1_PORT
	echo "CREATE SERVER w$1 FOREIGN DATA WRAPPER shardwright
			OPTIONS (host '$SW_WORKER_HOST', port '${!port}', dbname 'sw'${2:+, $2});
		CREATE USER MAPPING FOR PUBLIC SERVER w$1
			OPTIONS (user '$SW_WORKER_USER', password '$SW_WORKER_PASSWORD')"
}

add_server() {
	sql "$(server_sql "$@")"
}

# dump_of NODE [OPTION]...: the lines of a dump, sorted, less those that tell the node.
dump_of() {
	local options=(--no-owner --no-privileges) port=SW_${1^^}_PORT
	[[ $1 == coordinator ]] || options+=(-U postgres -p "${!port}")
	pg_dump "${options[@]}" "${@:2}" | grep -Ev '^(--|\\(un)?restrict|$)' | sed "s, ON ONLY , ON ," | sort
}

# assert_same EXPECTED ACTUAL: for long texts.
assert_same() {
	diff <(echo "$1") <(echo "$2") >&2 || fail 'the texts differ'
}
