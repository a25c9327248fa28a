# shellcheck shell=bash
# Runs the SQL of a page of the manual, as a reader would paste it into psql.

# shellcheck source=test/lib/fault.sh
source "$(dirname "${BASH_SOURCE[0]}")/fault.sh"

# A reader's servers have PostgreSQL's defaults, and no extension created yet.
start_new_servers() {
	start_cluster --bare -c max_locks_per_transaction=64 "$@"
}

# follow_page FILE: every "sql" block must succeed, unless a "text" block follows it, which must then
# be what it prints. The hosts worker1 and worker2 stand for the cluster's workers.
follow_page() {
	local worker
	sed -E -e "s/'worker1'(, (port ')?)5432/'$SW_WORKER_HOST'\1$SW_WORKER1_PORT/" \
		-e "s/'worker2'(, (port ')?)5432/'$SW_WORKER_HOST'\1$SW_WORKER2_PORT/" "$1" |
		awk -v to="$scratch/page" -f "$root/test/lib/manual.awk"
	for worker in worker1 worker2; do
		[[ ! -s $scratch/page.workers ]] || sql_on $worker <"$scratch/page.workers"
	done
	psql -Xq <"$scratch/page.sql" &>"$scratch/page.out" || fail "$1: $(tail -n 5 "$scratch/page.out")"
	sed -n '/^@shown$/,/^@end$/ { /^@/d; s/ *$//; /./p }' "$scratch/page.out" |
		diff -u "$scratch/page.expected" - || fail "$1 shows other results"
}

# use_installation TREE README: TREE is what was installed, below its DESTDIR.
use_installation() {
	start_new_servers --from "$1"
	follow_page "$2"
	sql "SELECT alter_table_set_access_method('events', 'columnar')"
	assert_sql 'distributed|columnar' 'SELECT citus_table_type, access_method FROM citus_tables'
	assert_sql '2|2' 'SELECT count(DISTINCT nodeport), (SELECT count(*) FROM events) FROM citus_shards'
}

# use_source DIRECTORY: it is deleted before the servers start. Optimizing would only take time.
use_source() {
	make -s -C "$1" COPT='-O0 -g0' install DESTDIR="$scratch/installed"
	mv "$1/README.md" "$scratch"
	rm -rf "$1"
	use_installation "$scratch/installed" "$scratch/README.md"
}
