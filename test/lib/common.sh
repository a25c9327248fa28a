# shellcheck shell=bash
# Helpers for the cluster script, the test runner, the benchmarks and the demo.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Settings under which nothing is vacuumed or analyzed in the background, where it would change plans
# and take locks at any moment. Unlike autovacuum=off, they leave a load to take its own sample.
# shellcheck disable=SC2034 # for those who source this
no_upkeep=(-c autovacuum_analyze_threshold=2000000000 -c autovacuum_vacuum_threshold=2000000000
	-c autovacuum_vacuum_insert_threshold=-1)

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# tree_directory PURPOSE: a temporary path that differs between users and between source trees.
tree_directory() {
	echo "${TMPDIR:-/tmp}/shardwright-$1-$EUID-$(cksum <<<"$root" | cut -d ' ' -f 1)"
}

# A new directory for clusters. Servers may run under another account, which has to reach it.
scratch_directory() {
	local path
	path=$(mktemp -d -t shardwright-XXXXXX)
	chmod 711 "$path"
	echo "$path"
}

# remove_scratch DIRECTORY: stops the clusters in it first.
remove_scratch() {
	local state
	for state in "$1"/*/state; do
		[[ ! -e $state ]] || "$root/test/cluster" -d "${state%/state}" stop
	done
	rm -rf "$1"
}

# Keeps the user's own libpq settings from steering us, or our servers, somewhere else.
forget_connection() {
	unset PGHOST PGHOSTADDR PGPORT PGUSER PGPASSWORD PGPASSFILE PGDATABASE PGSERVICE PGSSLMODE \
		PGDATA
}

# free_ports COUNT: the first of that many unused ports in a row, below the ephemeral range.
free_ports() {
	awk -v count="$1" -v base=$((20000 + RANDOM % 10000)) '
		{ sub(/.*:/, "", $2); used[$2] }
		END {
			for (port = base; port < base + count; port++)
				if (sprintf("%04X", port) in used)
					base = port + 1
			print base
		}' /proc/net/tcp*
}

# show_crashes LOG...: fails if there is none. An immediate shutdown is not one.
show_crashes() {
	grep -h -m 1 -A 20 -E 'terminated by signal|PANIC:|^TRAP:|ERROR: AddressSanitizer|runtime error:' "$@"
}

pg_major() {
	"${PG_CONFIG:-pg_config}" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

release_version() {
	sed -n 's/^    "version": "\(.*\)",$/\1/p' "$root/META.json"
}

# An unpacked archive may lie inside some other project's checkout.
is_checkout() {
	[[ $(git -C "$root" rev-parse --show-toplevel 2>/dev/null) -ef $root ]]
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# install_packages NAME...: on Debian or Ubuntu. Asks for root only if one is missing.
install_packages() {
	local name missing=()
	for name; do
		is_installed "$name" || missing+=("$name")
	done
	((${#missing[@]} > 0)) || return 0
	echo "Installing ${missing[*]}"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends \
		"${missing[@]}"
}

# install_postgresql MAJOR [NAME]...: the server, what building against it takes, and the rest.
install_postgresql() {
	install_packages gcc libc6-dev make "postgresql-$1" "postgresql-server-dev-$1" libpq-dev \
		libicu-dev libkrb5-dev liblz4-dev libzstd-dev "${@:2}"
}
