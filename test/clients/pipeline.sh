#!/usr/bin/env bash
# libpq's pipeline mode: all that comes before a Sync is one transaction, however it arrives.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

libdir=$(pg_config --libdir)
"${CC:-cc}" -Wall ${WERROR:+-Werror} -I"$(pg_config --includedir)" "$root/test/clients/pipeline.c" \
	-L"$libdir" -Wl,-rpath,"$libdir" -lpq -o "$scratch/pipeline"
start_both
create_accounts

state='SELECT sum(balance * tenant), (SELECT sum(amount * tenant) FROM entry), (SELECT count(*) FROM sample),'
state+=' (SELECT count(*) FROM currency), (SELECT count(*) FROM note) FROM account'
writes=(
	'UPDATE account SET balance = balance + 1 WHERE tenant = TENANT'
	'UPDATE account SET balance = balance + 1'
	'INSERT INTO sample VALUES (TENANT)'
	'DELETE FROM sample WHERE k = TENANT RETURNING k'
	"INSERT INTO entry (tenant, amount, code) VALUES (TENANT, 3, 'EUR')"
	"INSERT INTO currency VALUES ('cTENANT') ON CONFLICT DO NOTHING"
	"INSERT INTO note VALUES ('n')")
# The last one fails at the commit. Alone in its batch, it would fail a step sooner than on one server.
failures=(
	'SELECT 1 / 0'
	'no statement'
	'UPDATE account SET balance = -1 WHERE tenant = TENANT'
	'INSERT INTO entry (tenant) VALUES (99)'
	"INSERT INTO entry (tenant, code) VALUES (TENANT, 'none')"$'\nSELECT 1')
others=(flush flush BEGIN COMMIT ROLLBACK 'SAVEPOINT s' 'ROLLBACK TO s' "$state"
	'SELECT balance FROM account WHERE tenant = TENANT FOR UPDATE' 'SELECT balance FROM account WHERE tenant = TENANT')

# batch LINE...
batch() {
	local line
	for line in "$@" sync ROLLBACK sync "$state" sync; do
		echo "${line//TENANT/$((1 + RANDOM % 20))}"
	done
}

RANDOM=1
for write in "${writes[@]}"; do
	for failure in "${failures[@]}"; do
		batch "$write" "$failure" "$write"
		batch "$write" flush "$failure"
	done
done >"$scratch/failing"
compare "$scratch/pipeline" "$scratch/failing"
assert_sql '21000||0|2|0' "$state"

lines=("${writes[@]}" "${writes[@]}" "${writes[@]}" "${failures[@]}" "${others[@]}")
for _ in {1..200}; do
	chosen=()
	for ((count = RANDOM % 6; count >= 0; count--)); do
		chosen+=("${lines[RANDOM % ${#lines[@]}]}")
	done
	batch "${chosen[@]}"
done >"$scratch/random"
compare "$scratch/pipeline" "$scratch/random"
assert_distributed account entry sample
