#!/usr/bin/env bash
# psql describes and copies a sharded table as it does any other, and lists nothing of ours.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

start_both
create_accounts
cd "$scratch"

# It does say that the table is partitioned, which changes the widths of its columns too.
describe() {
	psql -XAt -v ON_ERROR_STOP=1 "$@" | sed 's/|partitioned /|/'
}

compare sql "INSERT INTO sample (k, t, m) SELECT i, E'a,\"\\n' || i, 'calm' FROM generate_series(1, 20000) i;
	COMMENT ON TABLE entry IS 'what was paid'; CREATE INDEX ON entry (amount) WHERE amount > 0"
compare describe -c '\d' -c '\di' -c '\dT' -c '\df' -c '\dv' -c '\dE' -c '\dp'

footers() {
	psql -XA -c "\\d $1" | sed -e 's/^Partitioned table/Table/' -e '/^Partition key: /d' -e '/^Number of partitions: /d'
}
for table in account entry currency; do
	compare footers $table
done

# Its 20,000 rows take 52 bytes or more each, and each shard may have pages to spare.
size=$(on_sharded describe -c '\dt+ sample' | cut -d '|' -f 7)
assert_sql t "SELECT pg_size_bytes('$size') / 20000 BETWEEN 52 AND 150"

round_trip() {
	local format
	for format in text 'csv, HEADER' binary; do
		psql -X -v ON_ERROR_STOP=1 -c "\\copy sample TO saved (FORMAT $format)" -c 'TRUNCATE sample' \
			-c "\\copy sample FROM saved (FORMAT $format)" -c "\\copy (TABLE sample ORDER BY k) TO PROGRAM 'cksum'"
	done
}
compare round_trip
assert_distributed account entry sample
