#!/usr/bin/env bash
# A Django project whose models know nothing of sharding.
# shellcheck source=test/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"

start_both
compare /usr/bin/python3 "$root/test/clients/django/scenario.py"
assert_distributed shop_customer shop_line shop_order shop_product shop_product_tags shop_store
