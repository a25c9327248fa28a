#!/usr/bin/env bash
# The JDBC driver: prepared statements, batches, fetch sizes and metadata.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

start_both
create_accounts
compare java -XX:TieredStopAtLevel=1 -cp /usr/share/java/postgresql.jar "$root/test/clients/Ledger.java"
assert_distributed account entry sample
