"""What Django's tools see of the schema, and migrations that come after sharding."""
from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.operations import AddIndexConcurrently
from django.core.management import call_command
from django.db import connection, migrations, models
from django.db.migrations.loader import MigrationLoader


def fill_codes(apps, editor):
    apps.get_model('shop', 'Order').objects.update(code=models.F('id') + 1000)


MIGRATIONS = [
    [migrations.AddField('product', 'active', models.BooleanField(default=True)),
     migrations.AddField('order', 'gift', models.ForeignKey('shop.Product', models.SET_NULL, null=True)),
     migrations.AddField('store', 'favourites', models.ManyToManyField('shop.Product', related_name='+')),
     migrations.CreateModel('Review', [('id', models.AutoField(primary_key=True)),
                                       ('line', models.OneToOneField('shop.Line', models.CASCADE))])],
    [migrations.AddField('order', 'code', models.IntegerField(null=True)),
     migrations.RunPython(fill_codes, migrations.RunPython.noop),
     migrations.AlterField('order', 'code', models.IntegerField(unique=True))],
    [migrations.AlterField('product', 'name', models.TextField(db_index=True)),
     migrations.AlterField('line', 'quantity', models.DecimalField(max_digits=6, decimal_places=1, null=True)),
     migrations.AlterField('store', 'slug', models.SlugField(max_length=80))],
    [migrations.AlterUniqueTogether('customer', set()),
     migrations.AddConstraint('customer', models.UniqueConstraint(fields=['email'], condition=models.Q(id=1), name='first')),
     migrations.AddConstraint('line', models.CheckConstraint(check=models.Q(quantity__lt=99), name='few')),
     migrations.RemoveConstraint('product', 'price_is_positive')],
    [AddIndexConcurrently('product', GinIndex(fields=['details'], name='by_details'))],
    [migrations.RenameField('line', 'store', 'shop'), migrations.RenameModel('Customer', 'Buyer'),
     migrations.RenameModel('Product', 'Article')],
    # These also change the type of every column that refers to them, the distribution columns too.
    [migrations.AlterField('order', 'id', models.BigAutoField(primary_key=True)),
     migrations.AlterField('store', 'id', models.BigAutoField(primary_key=True))],
    [migrations.RemoveField('order', 'gift'), migrations.DeleteModel('Review')],
]


def introspection():
    call_command('inspectdb')
    print(connection.introspection.table_names(include_views=True))


def describe():
    inspector = connection.introspection
    with connection.cursor() as cursor:
        for table in inspector.table_names():
            if table.startswith('shop_'):
                print(table, [tuple(column) for column in inspector.get_table_description(cursor, table)])
                print(sorted(inspector.get_constraints(cursor, table).items()), inspector.get_sequences(cursor, table))


def later_migrations():
    state = MigrationLoader(connection).project_state()
    applied = []
    for operations in MIGRATIONS:
        migration = migrations.Migration(str(len(applied)), 'shop')
        migration.operations = operations
        migration.atomic = not isinstance(operations[0], AddIndexConcurrently)
        applied.append((migration, state.clone()))
        with connection.schema_editor(atomic=migration.atomic) as editor:
            state = migration.apply(state, editor)
    describe()
    for migration, state in reversed(applied):
        with connection.schema_editor(atomic=migration.atomic) as editor:
            migration.unapply(state, editor)
    describe()
