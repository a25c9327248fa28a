#!/usr/bin/env bash
# An SQLAlchemy project, with Alembic, whose models know nothing of sharding.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

start_both
compare /usr/bin/python3 "$root/test/clients/tracker.py"
assert_distributed account comment project task
