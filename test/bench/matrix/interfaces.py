"""The ways to send a script. Each is made once a session, and turns a draw into calls of Session's methods."""
import itertools
import os
import re

from cases import VARIABLE
from libpq import Session, pack

FETCH_SIZE = 1000
names = (f"bench_{number}" for number in itertools.count())


def spell(value, scalar):
    if isinstance(value, list):
        return ", ".join(spell(item, scalar) for item in value)
    return f"({spell(list(value), scalar)})" if isinstance(value, tuple) else scalar(value)


def fill(statement, draw, scalar):
    return VARIABLE.sub(lambda match: spell(getattr(draw, match[1]), scalar), statement).encode()


def with_literals(statement, draw):
    return fill(statement, draw, repr)


def with_parameters(statement, draw):
    """A variable is the same parameter wherever it stands."""
    values = []
    spelled = {}

    def parameter(value):
        values.append(value)
        return f"${len(values)}"

    def variable(match):
        if match[1] not in spelled:
            spelled[match[1]] = spell(getattr(draw, match[1]), parameter)
        return spelled[match[1]]

    return VARIABLE.sub(variable, statement).encode(), pack(values)


def simple(session, script, sample):
    return lambda draw: [(Session.simple, with_literals(statement, draw)) for statement in script]


def extended(session, script, sample):
    return lambda draw: [(Session.extended, *with_parameters(statement, draw)) for statement in script]


def prepared(session, script, sample):
    named = [(next(names).encode(), statement) for statement in script]
    for name, statement in named:
        session.prepare(name, with_parameters(statement, sample)[0])
    return lambda draw: [(Session.prepared, name, with_parameters(statement, draw)[1]) for name, statement in named]


def in_function(statement):
    """Counts the rows, so that there is an answer to compare."""
    statement = VARIABLE.sub(r"the_\1", statement)
    if statement in ("BEGIN", "COMMIT"):
        return ""
    if re.match(r"SELECT|WITH|.*\bRETURNING\b", statement, re.DOTALL):
        return f"FOR result IN {statement} LOOP total := total + 1; END LOOP;"
    return f"{statement}; GET DIAGNOSTICS changed = ROW_COUNT; total := total + changed;"


def plpgsql(session, script, sample):
    name = f"{next(names)}_{os.getpid()}"
    variables = sorted(set(VARIABLE.findall(" ".join(script))))
    arguments = ", ".join(f"the_{v} {'int[]' if isinstance(getattr(sample, v), str) else 'int'}" for v in variables)
    session.simple(f"""CREATE FUNCTION {name}({arguments}) RETURNS bigint LANGUAGE plpgsql AS $body$
        DECLARE result record; changed bigint; total bigint := 0;
        BEGIN {' '.join(map(in_function, script))} RETURN total; END $body$""".encode())
    return prepared(session, [f"SELECT {name}({', '.join(':' + v for v in variables)})"], sample)


def cursor(session, script, sample):
    (query,) = script
    return lambda draw: [(Session.simple, b"BEGIN"),
                         (Session.simple, b"DECLARE rows CURSOR FOR " + with_literals(query, draw)),
                         (Session.fetch_all, b"FETCH %d FROM rows" % FETCH_SIZE, FETCH_SIZE),
                         (Session.simple, b"COMMIT")]


def copy(session, script, sample):
    """A query is copied out. "COPY .. FROM STDIN" is followed by the query that makes its data."""
    if len(script) == 2:
        data = b"".join(session.collect(Session.copy_out, b"COPY (%s) TO STDOUT" % with_literals(script[1], sample)))
        return lambda draw: [(Session.copy_in, script[0].encode(), data)]
    form = b"%s" if script[0].startswith("COPY") else b"COPY (%s) TO STDOUT"
    return lambda draw: [(Session.copy_out, form % with_literals(script[0], draw))]


INTERFACES = {interface.__name__: interface for interface in (simple, extended, prepared, plpgsql, cursor, copy)}
