#!/usr/bin/env bash
# The source archive has what PGXN asks for, and installs without the checkout.
# shellcheck source=test/lib/manual.sh
source "$(dirname "$0")/../lib/manual.sh"

tar -xf "$root/$(make -s -C "$root" dist)" -C "$scratch"
source=$scratch/shardwright-$(release_version)
[[ ! -e $source/build && ! -e $source/.git ]] || fail "the archive holds more than the source"

# The fields that version 1.0.0 of PGXN's specification requires, and their agreement with the control files.
python3 - "$source" <<'END'
import json, os, re, sys

os.chdir(sys.argv[1])
meta = json.load(open('META.json'))
assert all(meta[field] for field in ('name', 'abstract', 'maintainer', 'license'))
assert meta['meta-spec']['version'] == '1.0.0' and re.fullmatch(r'\d+\.\d+\.\d+', meta['version'])
assert sorted(meta['provides']) == ['shardwright', 'shardwright_columnar']
for extension in meta['provides'].values():
    assert extension['version'] == meta['version'] and os.path.exists(extension['docfile'])
    assert f"default_version = '{meta['version'].removesuffix('.0')}'" in open(extension['file']).read()
END
use_source "$source"
