#!/usr/bin/env bash
# A fresh clone of the last commit installs.
# shellcheck source=test/lib/manual.sh
source "$(dirname "$0")/../lib/manual.sh"

repository=$root
if ! is_checkout; then
	repository=$scratch/repository
	git init -q "$repository"
	git -C "$repository" --work-tree "$root" add -A
	git -C "$repository" -c user.name=test -c user.email= commit -qm 'The source tree'
fi
git clone -q "$repository" "$scratch/clone"
use_source "$scratch/clone"
