#!/usr/bin/env bash
# The SQL in the README and the tutorial runs, and prints what they show. The manual's links lead somewhere.
# shellcheck source=test/lib/manual.sh
source "$(dirname "$0")/../lib/manual.sh"

start_new_servers
follow_page "$root/README.md"
assert_sql 2 'SELECT count(DISTINCT nodeport) FROM citus_shards'

# The README says that the workers can be left out.
cluster createdb alone --bare
grep -v '^SELECT citus_add_node' "$root/README.md" >"$scratch/alone.md"
PGDATABASE=alone follow_page "$scratch/alone.md"
PGDATABASE=alone assert_sql "$PGPORT" 'SELECT DISTINCT nodeport FROM citus_shards'

follow_page "$root/docs/getting-started.md"

anchors_of() {
	sed -nE '/^#+ / { s/^#+ //; s/[^[:alnum:]_ -]//g; s/ /-/g; s/.*/\L&/p }' "$1"
}

for page in "$root"/README.md "$root"/docs/*.md; do
	while IFS='#' read -r file anchor; do
		target=${page%/*}/${file:-${page##*/}}
		[[ -e $target ]] || fail "$page links to $file, which is missing"
		[[ -z $anchor ]] || grep -qxF -- "$anchor" <(anchors_of "$target") ||
			fail "$page links to $file#$anchor, which is missing"
	done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
done
