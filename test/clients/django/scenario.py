"""Sets the project up, shards it if SHARDED is set, and prints what each of its uses gives."""
import os
import pathlib
import sys
import tempfile

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection

DATABASE = {'ENGINE': 'django.db.backends.postgresql', 'NAME': os.environ['PGDATABASE']}
SHARDING = """
    SELECT create_reference_table('shop_tag');
    SELECT create_distributed_table('shop_store', 'id');
    SELECT create_distributed_table('shop_customer', 'store_id');
    SELECT create_distributed_table('shop_product', 'store_id');
    SELECT create_distributed_table('shop_product_tags', 'product_id');
    SELECT create_distributed_table('shop_order', 'store_id');
    SELECT create_distributed_table('shop_line', 'store_id');
"""


def main(directory):
    sys.path.append(directory)
    pathlib.Path(directory, 'generated').mkdir()
    pathlib.Path(directory, 'generated', '__init__.py').touch()
    settings.configure(
        DATABASES={'default': DATABASE, 'other': dict(DATABASE)}, USE_TZ=True, TIME_ZONE='Asia/Tokyo', SECRET_KEY='-',
        INSTALLED_APPS=['django.contrib.contenttypes', 'django.contrib.auth', 'django.contrib.postgres', 'shop'],
        DEFAULT_AUTO_FIELD='django.db.models.AutoField', MIGRATION_MODULES={'shop': 'generated'})
    django.setup()
    from shop import changes, uses

    call_command('makemigrations', 'shop', verbosity=0)
    call_command('migrate', verbosity=0)
    uses.open_stores()
    if os.environ['SHARDED']:
        connection.cursor().execute(SHARDING)
    for step in (uses.bulk_operations, uses.queries, uses.nested_transactions, uses.row_locks, uses.integrity_errors,
                 changes.introspection, changes.later_migrations, uses.deletion, uses.fixtures):
        print('==', step.__name__)
        step()


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
