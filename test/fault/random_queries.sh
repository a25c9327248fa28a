#!/usr/bin/env bash
# Random statements give the same answers on sharded tables as on their unsharded twins.
# shellcheck source=test/lib/fault.sh
source "$(dirname "$0")/../lib/fault.sh"

start_cluster -c autovacuum=off
"$(dirname "$0")/../random/compare.py" --count 2000
