#!/usr/bin/env python3
"""Runs random statements on sharded tables and on unsharded twins, and prints each difference.

It connects as the PG* variables say, as a superuser, and replaces the schemas random_sharded and
random_twin. A statement's number is its seed, and also decides the tables' rows.
"""
import argparse
import re
import subprocess
import sys
import time
from collections import Counter

sys.dont_write_bytecode = True

import tables
from dice import Dice
from statements import Statements

STATEMENTS_PER_FILL = 500
MOST_INVALID = 0.05
END = "-- end of answer --"
ERROR = re.compile(r"(?:ERROR|FATAL|PANIC):  (\w{5}): .*")
SETTINGS = """SET plan_cache_mode = force_generic_plan; SET jit = off; SET statement_timeout = '30s';
SET max_parallel_workers_per_gather = 0; SET client_min_messages = warning;"""


class Side:
    """A psql session on one of the two schemas."""

    def __init__(self, sharded):
        self.sharded = sharded
        self.schema = "random_sharded" if sharded else "random_twin"
        self.connect()
        self.must([f"DROP SCHEMA IF EXISTS {self.schema} CASCADE; CREATE SCHEMA {self.schema};"])
        self.must([tables.TRIGGER_FUNCTIONS])
        self.create(temporary=False)

    def connect(self):
        self.psql = subprocess.Popen(
            ["psql", "-XAtw", "-v", "VERBOSITY=verbose", "-P", "null=(null)", "-f", "-"], encoding="utf-8",
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.must([f"SET client_encoding = utf8; {SETTINGS} SET search_path = {self.schema}, public;"])
        self.create(temporary=True)

    def create(self, temporary):
        for table in tables.TABLES:
            if (table.spread == "temporary") == temporary:
                self.must(tables.create(table, self.sharded))

    def fill(self, seed):
        for table in tables.TABLES:
            self.must(tables.fill(table, seed))
            self.must(tables.mislead(table, seed) if self.sharded else [f"ANALYZE {table.name};"])

    def send(self, sql):
        self.psql.stdin.write(f"{sql}\n\\echo {END}\n")
        self.psql.stdin.flush()

    def receive(self):
        lines = []
        for line in self.psql.stdout:
            if line == END + "\n":
                return lines
            lines.append(line[:-1])
        raise ConnectionError("\n".join(lines))

    def must(self, statements):
        sql = "\n".join(statements)
        self.send(sql)
        if error := error_in(self.receive()):
            sys.exit(f"{sql}\n{error.group()}")

    def close(self):
        self.psql.communicate()


def error_in(lines):
    return ERROR.search("\n".join(lines))


class Comparison:
    def __init__(self):
        self.twin, self.sharded = self.sides = Side(sharded=False), Side(sharded=True)
        self.filled = None

    def fill_for(self, number):
        if self.filled != number // STATEMENTS_PER_FILL:
            self.filled = number // STATEMENTS_PER_FILL
            for side in self.sides:
                side.fill(self.filled)

    def reconnect(self):
        time.sleep(1)
        deadline = time.monotonic() + 60
        while subprocess.run(["pg_isready", "-q"], check=False).returncode and time.monotonic() < deadline:
            time.sleep(0.2)
        for side in self.sides:
            side.close()
            side.connect()
            side.fill(self.filled)

    def judge(self, case):
        """Returns a verdict, and the lines that explain it."""
        try:
            for side in self.sides:
                side.send(case.sql)
            expected, actual = self.twin.receive(), self.sharded.receive()
        except ConnectionError as lost:
            self.reconnect()
            return "crash", [str(lost)]
        if invalid := error_in(expected):
            self.clean_up()
            return "invalid", [invalid.group()]
        if error := error_in(actual):
            self.clean_up()
            return "error " + error.group(1), [error.group()]
        if expected == actual or not case.ordered and sorted(expected) == sorted(actual):
            return "same", [f"{len(expected)} lines"]
        missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
        lines = [f"- {row}" for row in missing.elements()][:5] + [f"+ {row}" for row in extra.elements()][:5]
        return "wrong", lines or ["the order differs"]

    def clean_up(self):
        for side in self.sides:
            side.must(["DEALLOCATE ALL;"])

    def reduce(self, throws, verdict):
        """Cuts out and zeroes runs of throws, for as long as a shorter statement fails alike."""
        best = Statements(Dice(replay=throws)).case()
        tried = set()
        for width in (32, 16, 8, 5, 3, 2, 1) * 2:
            for start in reversed(range(0, len(throws), max(width // 4, 1))):
                for patch in ([], [0.0] * width):
                    dice = Dice(replay=throws[:start] + patch + throws[start + width:])
                    case = Statements(dice).case()
                    if len(case.sql) < len(best.sql) and case.sql not in tried:
                        tried.add(case.sql)
                        if self.judge(case)[0] == verdict:
                            best, throws = case, dice.thrown
        return best


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first statement's number (0)")
    parser.add_argument("--count", type=int, default=1000, help="how many statements (1000)")
    parser.add_argument("--reduce", action="store_true", help="simplify each statement that differs")
    parser.add_argument("--verbose", action="store_true", help="also print the statements that agree")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    comparison, tally = Comparison(), Counter()
    for number in range(arguments.first, arguments.first + arguments.count):
        comparison.fill_for(number)
        dice = Dice(number)
        case = Statements(dice).case()
        verdict, lines = comparison.judge(case)
        tally[verdict] += 1
        differs = verdict not in ("same", "invalid")
        if differs and arguments.reduce:
            case = comparison.reduce(dice.thrown, verdict)
            lines = comparison.judge(case)[1]
        if differs or arguments.verbose:
            print(f"-- {number}: {verdict}", case.sql, *(f"--   {line}" for line in lines), "", sep="\n", flush=True)
    for side in comparison.sides:
        side.close()
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.most_common()))
    if tally["invalid"] > MOST_INVALID * arguments.count:
        sys.exit("too many statements failed on the twins")
    sys.exit(tally["same"] + tally["invalid"] < arguments.count)


if __name__ == "__main__":
    try:
        main()
    except ConnectionError as lost:
        sys.exit(str(lost))
