"""The clients of one system. They run the operations with the given numbers, and say when they did."""
import multiprocessing
import time
from collections import namedtuple

from cases import Draw
from interfaces import INTERFACES
from libpq import Failure, Session

Outcome = namedtuple("Outcome", "started ended rows")


class Client:
    def __init__(self, address, tenants, reconnects=False):
        self.session = Session(address)
        self.session.simple(b"SELECT count(*) FROM accounts")  # reaches every worker
        self.tenants = tenants
        self.prelude = [(Session.reconnect,)] if reconnects else []
        self.case = self.senders = None

    def take_up(self, case, interface):
        self.session.simple(b"DEALLOCATE ALL")
        self.case = case
        self.senders = [INTERFACES[interface](self.session, script, Draw(0, self.tenants)) for script in case.scripts]

    def calls(self, number):
        draw = Draw(number, self.tenants)
        (sender,) = draw.dice.choices(self.senders, self.case.weights)
        return self.prelude + sender(draw)

    def run(self, numbers, barrier=None):
        calls = [(call[0], (self.session, *call[1:])) for number in numbers for call in self.calls(number)]
        rows = 0
        if barrier is not None:
            barrier.wait()
        started = time.monotonic()
        try:
            for method, arguments in calls:
                rows += method(*arguments)
        except Failure:
            self.session.reconnect()  # ends its transaction, for which other clients may wait
            raise
        return Outcome(started, time.monotonic(), rows)

    def close(self):
        self.session.close()


def serve(pipe, barrier, *arguments):
    client = Client(*arguments)
    while (order := pipe.recv()) is not None:
        try:
            pipe.send(client.run(order, barrier) if isinstance(order, range) else client.take_up(*order))
        except Failure as failure:
            pipe.send(failure)
    client.close()


class Crowd:
    """A process for each client, so that none waits for Python's lock."""

    def __init__(self, size, *arguments):
        forking = multiprocessing.get_context("fork")
        barrier = forking.Barrier(size)
        self.pipes = []
        for _ in range(size):
            ours, theirs = forking.Pipe()
            forking.Process(target=serve, args=(theirs, barrier, *arguments), daemon=True).start()
            theirs.close()
            self.pipes.append(ours)

    def order(self, orders):
        for pipe, order in zip(self.pipes, orders):
            pipe.send(order)
        answers = [pipe.recv() for pipe in self.pipes]
        for answer in answers:
            if isinstance(answer, Failure):
                raise answer
        return answers

    def take_up(self, case, interface):
        self.order([(case, interface)] * len(self.pipes))

    def run(self, numbers):
        started, ended, rows = zip(*self.order(numbers[first::len(self.pipes)] for first in range(len(self.pipes))))
        return Outcome(min(started), max(ended), sum(rows))

    def close(self):
        for pipe in self.pipes:
            pipe.send(None)
