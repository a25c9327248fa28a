#!/usr/bin/env python3
"""Times each case through each of its interfaces and under each of its conditions, and prints the samples.

Every system runs the same operations in the same order, so that their tables stay alike and their
answers can be compared. The first system gives the right ones.
"""
import argparse
import itertools
import math
import os
import re
import sys
from collections import namedtuple
from pathlib import Path

sys.dont_write_bytecode = True

from cases import read_cases, statements
from clients import Client, Crowd
from libpq import Failure, Session

Condition = namedtuple("Condition", "database clients reconnects workers patience", defaults=(1, False, None, 2))
WARM_OPERATIONS = 128
SHORT_SECONDS = 0.004
SLOW_SECONDS = 1  # an operation that takes longer is timed once
CONDITIONS = {
    "": Condition("base"),
    "64-clients": Condition("base", clients=64, patience=12),
    "new-connection": Condition("base", reconnects=True),
    "1024-shards": Condition("shards", patience=8),
    "8-workers": Condition("sw", workers=8),
    "1-ms": Condition("delay", patience=1),
}


def cpu_seconds(postmaster):
    """Of a server's processes, living and dead."""
    reaped = Path(f"/proc/{postmaster}/stat").read_text().split()[15:17]
    total = sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    for child in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split():
        try:
            with open(f"/proc/{child}/schedstat", "rb", buffering=0) as file:
                total += int(file.read(64).split()[0]) / 1e9
        except OSError:
            pass
    return total


class System:
    def __init__(self, directory, condition, options):
        nodes = ["coordinator"] + [f"worker{n + 1}" for n in range(condition.workers or options.workers)]
        files = [(directory / node / "postmaster.pid").read_text().splitlines()
                 for node in nodes if (directory / node).exists()]
        address = (f"host=127.0.0.1 port={files[0][3]} dbname={condition.database} user={os.environ['PGUSER']} "
                   f"passfile='{directory}/pgpass' sslmode=disable gssencmode=disable")
        self.name = directory.name
        self.postmasters = [lines[0] for lines in files]
        if condition.clients > 1:
            self.clients = Crowd(condition.clients, address, options.tenants)
        else:
            self.clients = Client(address, options.tenants, condition.reconnects)
        self.helper = Session(address)

    def set_up(self, setup):
        """A file's setup begins by creating a table, whose presence shows that it has run."""
        first = re.search(r"CREATE TABLE (\w+)", setup)
        if first and not self.helper.simple(b"SELECT FROM pg_class WHERE oid = to_regclass('%s')" % first[1].encode()):
            for statement in statements(setup):
                self.helper.simple(statement.encode())

    def note(self, case, note):
        return sorted(self.helper.collect(Session.simple, case.notes[note].encode())) if note in case.notes else []

    def first_answer(self, case, interface, batch):
        self.set_up(case.setup)
        self.clients.take_up(case, interface)
        if isinstance(self.clients, Crowd):
            answer = [self.clients.run(batch).rows]
        else:
            answer = sorted(self.clients.session.collect(lambda session: self.clients.run(batch)))
        answer += self.note(case, "check")
        self.note(case, "undo")
        return answer

    def time(self, case, batch):
        """The count of rows, and for one operation: elapsed time, CPU on the coordinator and CPU on workers."""
        rows, totals = 0, [0, 0, 0]
        for part in [batch[n:n + 1] for n in range(len(batch))] if "undo" in case.notes else [batch]:
            before = [cpu_seconds(postmaster) for postmaster in self.postmasters]
            outcome = self.clients.run(part)
            used = [cpu_seconds(postmaster) - then for postmaster, then in zip(self.postmasters, before)]
            totals = [a + b for a, b in zip(totals, (outcome.ended - outcome.started, used[0], sum(used[1:])))]
            rows += outcome.rows
            self.note(case, "undo")
        return rows, [total / len(batch) for total in totals]

    def close(self):
        self.clients.close()
        self.helper.close()


class Cell:
    """One case, sent one way, on the systems that have not failed at it."""
    next_number = 1

    def __init__(self, case, interface, condition, systems):
        self.case, self.interface, self.systems = case, interface, list(systems)
        self.label = condition or interface
        self.condition = CONDITIONS[condition]
        self.clients = self.condition.clients
        self.failed = False

    def record(self, system, metric, value):
        print(self.case.name, self.label, system.name, metric, value, sep="\t", flush=True)

    def drop(self, system, kind, reason):
        print(f"{self.case.name}, {self.label}, on {system.name}: {reason}", file=sys.stderr)
        self.record(system, "failure", kind)
        self.systems.remove(system)
        self.failed |= system.name != "citus"

    def on_each(self, action, compared=lambda result: result):
        results = {}
        for system in list(self.systems):
            try:
                result = action(system)
            except Failure as failure:
                self.drop(system, "error", failure)
                continue
            if results and compared(result) != compared(next(iter(results.values()))):
                self.drop(system, "WRONG", "the answer differs")
            else:
                results[system] = result
        return results

    def batch(self, count):
        Cell.next_number += count * self.clients
        return range(Cell.next_number - count * self.clients, Cell.next_number)

    def time(self, count):
        batch = self.batch(count)
        results = self.on_each(lambda system: system.time(self.case, batch), lambda result: result[0])
        return {system: result[1] for system, result in results.items()}

    def warm_up(self, seconds):
        """Lets short statements reach every shard. Returns the slowest system's time for a turn of all clients."""
        for count in itertools.chain((1, 4, 16), (2 ** power for power in itertools.count(6))):
            each = max((times[0] for times in self.time(count).values()), default=seconds)
            patience = self.condition.patience if each < SHORT_SECONDS else 0.2
            if count == 1 and each < 4 * SHORT_SECONDS:
                continue
            if count >= WARM_OPERATIONS * self.condition.patience or count * self.clients * each > seconds * patience:
                return self.clients * each

    def measure(self, seconds, rounds):
        batch = self.batch(1)
        self.on_each(lambda system: system.first_answer(self.case, self.interface, batch))
        each = self.warm_up(seconds)
        for _ in range(rounds if each < SLOW_SECONDS else 1):
            for system, times in self.time(math.ceil(seconds / each)).items():
                for metric, value in zip(("time", "coordinator", "workers"), times):
                    self.record(system, metric, f"{value * 1e6:.2f}")
        self.on_each(lambda system: system.note(self.case, "check"))


def ways(case, condition):
    """Under a condition, a case goes through the first of its interfaces that the condition allows."""
    if not condition:
        return case.words("through")
    allowed = [name for name in case.words("through")
               if not CONDITIONS[condition].reconnects or name not in ("prepared", "plpgsql")]
    return allowed[:1] if condition in case.words("under") else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="", help='a regular expression for "case, interface or condition"')
    for name in "tenants", "workers", "milliseconds", "rounds":
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--first", type=int, default=1, help="the first operation's number, if the clusters are not new")
    parser.add_argument("clusters", nargs="+", type=Path, help="directories of test/cluster, named after their systems")
    options = parser.parse_args()
    Cell.next_number = options.first
    failed = False
    for name, condition in CONDITIONS.items():
        chosen = [(case, interface) for case in read_cases() for interface in ways(case, name)
                  if re.search(options.cases, f"{case.name}, {name or interface}")]
        systems = [System(directory, condition, options) for directory in options.clusters if chosen]
        for case, interface in chosen:
            cell = Cell(case, interface, name, systems)
            cell.measure(options.milliseconds / 1000, options.rounds)
            failed |= cell.failed
        for system in systems:
            system.close()
    return failed


sys.exit(main())
