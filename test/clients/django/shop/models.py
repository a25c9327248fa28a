"""A hosted shop as a Django user writes one: every key is a plain "id"."""
import uuid

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models


class Tag(models.Model):
    name = models.CharField(max_length=20, unique=True)


class Store(models.Model):
    slug = models.SlugField(unique=True)
    owner = models.ForeignKey(User, models.PROTECT)


class Customer(models.Model):
    store = models.ForeignKey(Store, models.CASCADE)
    email = models.EmailField()
    token = models.UUIDField(default=uuid.uuid4, unique=True)
    referrer = models.ForeignKey('self', models.SET_NULL, null=True)

    class Meta:
        unique_together = [('store', 'email')]


class Product(models.Model):
    store = models.ForeignKey(Store, models.CASCADE)
    name = models.CharField(max_length=40)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    stock = models.PositiveIntegerField(default=10)
    details = models.JSONField(default=dict)
    sizes = ArrayField(models.IntegerField(), default=list)
    tags = models.ManyToManyField(Tag)

    class Meta:
        constraints = [models.CheckConstraint(check=models.Q(price__gt=0), name='price_is_positive')]


class Order(models.Model):
    store = models.ForeignKey(Store, models.CASCADE)
    customer = models.ForeignKey(Customer, models.CASCADE)
    placed = models.DateTimeField()
    status = models.CharField(max_length=10, default='new')


class Line(models.Model):
    store = models.ForeignKey(Store, models.CASCADE)
    order = models.ForeignKey(Order, models.CASCADE, related_name='lines')
    product = models.ForeignKey(Product, models.DO_NOTHING)
    quantity = models.IntegerField()
