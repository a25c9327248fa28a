#!/usr/bin/env bash
# apt would install the Debian package, and its files work. They are unpacked, not installed.
# shellcheck source=test/lib/manual.sh
source "$(dirname "$0")/../lib/manual.sh"

package=$root/$(make -s -C "$root" deb | tail -n 1)
depends=$(dpkg-deb --field "$package" Depends)
for name in "postgresql-$(pg_major)" libpq5 liblz4-1 libzstd1; do
	assert_contains "$name" "$depends"
done
apt-get install --simulate "$package"
assert_equal root/root "$(dpkg-deb --contents "$package" | cut -d ' ' -f 2 | sort -u)"

dpkg-deb --raw-extract "$package" "$scratch/installed"
(cd "$scratch/installed" && md5sum --quiet --check DEBIAN/md5sums)
use_installation "$scratch/installed" "$scratch"/installed/usr/share/doc/*/README.md
