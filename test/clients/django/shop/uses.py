"""What the application does with its models."""
import contextlib
import datetime
import tempfile
import uuid

from django.contrib.auth.models import User
from django.contrib.postgres.aggregates import ArrayAgg
from django.core.management import call_command
from django.db import DatabaseError, transaction
from django.db.models import Avg, Count, Exists, F, OuterRef, Q, Subquery, Sum, Window
from django.db.models.functions import Rank, TruncDay

from .models import Customer, Line, Order, Product, Store, Tag

START = datetime.datetime(2030, 1, 1, tzinfo=datetime.timezone.utc)


@contextlib.contextmanager
def failing():
    try:
        yield
    except DatabaseError as error:
        fields = error.__cause__.diag
        print(type(error).__name__, fields.sqlstate, fields.schema_name, fields.table_name, fields.column_name,
              fields.constraint_name, fields.message_primary, fields.message_detail)
    else:
        raise AssertionError('no error')


def show(rows):
    print(*rows, sep='\n')


def ids(rows):
    return [row.id for row in rows]


def open_stores():
    owner = User.objects.create(username='owner', date_joined=START)
    Tag.objects.bulk_create(Tag(name=name) for name in ('new', 'sale', 'rare'))
    for number in range(1, 7):
        store = Store.objects.create(slug=f'store{number}', owner=owner)
        for index in range(3):
            Customer.objects.create(store=store, email=f'c{index}@example.com', token=uuid.UUID(int=10 * number + index),
                                    referrer_id=1 if index == 2 else None)


def bulk_operations():
    products = Product.objects.bulk_create(
        (Product(store_id=1 + n % 6, name=f'p{n}', price=1 + n, details={'rank': n % 4}, sizes=[n % 3, 7]) for n in range(60)),
        batch_size=25)
    print(ids(products))
    assert all(Product.objects.get(id=product.id).name == product.name for product in products)
    customers = list(Customer.objects.order_by('id'))
    orders = Order.objects.bulk_create(
        Order(store_id=customer.store_id, customer=customer, placed=START + datetime.timedelta(hours=5 * n))
        for n, customer in enumerate(customers * 3))
    Line.objects.bulk_create(Line(store_id=order.store_id, order=order, product_id=order.store_id + 6 * n, quantity=1 + n)
                             for order in orders for n in range(order.id % 4))
    for product in products[:20]:
        product.price *= 2
        product.tags.set([1 + product.id % 3, 3])
    Product.objects.bulk_update(products, ['price'])
    Customer.objects.bulk_create(
        [Customer(store_id=1, email='c0@example.com'), Customer(store_id=2, email='x@example.com', token=uuid.UUID(int=10)),
         Customer(store_id=3, email='y@example.com', token=uuid.UUID(int=1))], ignore_conflicts=True)
    print(ids(Customer.objects.order_by('id')))
    print(Product.objects.filter(tags__name='sale').update(stock=F('stock') + 5))
    print(Product.objects.filter(id=60).update(store_id=1), sorted(Product.objects.in_bulk([1, 60, 99])))
    for _ in range(2):
        print(Product.objects.update_or_create(store_id=2, name='gift', defaults={'price': 3}))


def queries():
    show(Store.objects.annotate(total=Sum(F('line__quantity') * F('line__product__price'))).order_by('id').values())
    show(Order.objects.annotate(day=TruncDay('placed')).values('day').annotate(n=Count('customer', distinct=True))
         .order_by('day'))
    print(Product.objects.aggregate(Avg('price'), rare=Count('id', filter=Q(tags__name='rare'))))
    latest = Order.objects.filter(customer=OuterRef('id')).order_by('-placed').values('id')[:1]
    show(Customer.objects.annotate(latest=Subquery(latest)).order_by('id').values_list('id', 'latest'))
    print(ids(Order.objects.filter(~Exists(Line.objects.filter(order=OuterRef('id')))).order_by('-id')[2:9]))
    show(Product.objects.annotate(rank=Window(Rank(), partition_by='store', order_by=F('price').desc()))
         .order_by('id').values_list('id', 'rank')[:8])
    print(ids(Product.objects.filter(details__rank=2, sizes__contains=[1], name__icontains='P').order_by('id')))
    print(ids(Order.objects.order_by('store', '-placed').distinct('store')))
    show(Tag.objects.annotate(products=ArrayAgg('product', ordering='product')).order_by('id').values())
    for order in Order.objects.filter(store=2).select_related('customer__store__owner').prefetch_related('lines').order_by('id'):
        print(order.customer.email, order.customer.store.owner.username, sorted(ids(order.lines.all())))
    # A cursor WITH HOLD outside a transaction, and one without inside.
    for block in (contextlib.nullcontext(), transaction.atomic()):
        with block:
            for order in Order.objects.order_by('id').iterator(chunk_size=7):
                Order.objects.filter(id=order.id + 10).update(status=str(order.id))
                print(order.status, end=' ')
        print()


def nested_transactions():
    with transaction.atomic():
        Product.objects.filter(id=1).update(stock=1)
        with transaction.atomic():
            Product.objects.filter(id=2).update(stock=2)
            with failing(), transaction.atomic():
                Product.objects.update(stock=3)
                Store.objects.create(slug='store1', owner_id=1)
            Product.objects.filter(id=4).update(stock=4)
        with transaction.atomic():
            Order.objects.all().delete()
            transaction.set_rollback(True)
    print(Order.objects.count(), *Product.objects.filter(id__lt=6).order_by('id').values_list('stock'))


def row_locks():
    others = Order.objects.using('other')
    with transaction.atomic():
        print(ids(Order.objects.select_for_update().filter(id__in=[1, 5]).order_by('id')))
        print(ids(Line.objects.select_related('order').select_for_update(of=['order'], no_key=True).filter(order=9)))
        with transaction.atomic('other'):
            print(ids(others.select_for_update(skip_locked=True).order_by('id')[:8]))
            print(ids(Order.objects.select_for_update(skip_locked=True).order_by('id')[:8]))
        with failing(), transaction.atomic('other'):
            others.select_for_update(nowait=True).get(id=5)


def integrity_errors():
    for model, values in (
            (Store, dict(slug='store3', owner_id=1)),
            (Store, dict(slug='ownerless', owner_id=9)),
            (Customer, dict(store_id=2, email='c1@example.com')),
            (Customer, dict(store_id=2, email='z@example.com', token=uuid.UUID(int=50))),
            (Customer, dict(store_id=2, email='z@example.com', id=1)),
            (Customer, dict(store_id=99, email='z@example.com')),
            (Product, dict(store_id=1, name='free', price=0)),
            (Product, dict(store_id=1, name='owed', price=1, stock=-1)),
            (Product, dict(store_id=1, name=None, price=1)),
            (Product, dict(store_id=1, name='long' * 11, price=1)),
            (Product.tags.through, dict(product_id=1, tag_id=9)),
            (Line, dict(store_id=1, order_id=999, product_id=1, quantity=1))):
        with failing():
            model.objects.create(**values)
    with failing():
        Product.objects.get(id=1).delete()
    # Django's foreign keys are deferred.
    with transaction.atomic():
        Line.objects.create(store_id=1, order_id=500, product_id=1, quantity=1)
        Order.objects.create(id=500, store_id=1, customer_id=1, placed=START)


def deletion():
    print(sorted(Store.objects.get(id=1).delete()[1].items()))
    print(Customer.objects.filter(referrer__isnull=False).count())


def fixtures():
    with tempfile.NamedTemporaryFile(suffix='.json') as file:
        call_command('dumpdata', 'auth.user', 'shop', output=file.name, verbosity=0)
        call_command('flush', interactive=False)
        print(Line.objects.count())
        call_command('loaddata', file.name)
    print(Order.objects.create(store_id=2, customer_id=4, placed=START).id)
    for model in (Store, Customer, Product, Order, Line):
        show(model.objects.order_by('id').values_list())
