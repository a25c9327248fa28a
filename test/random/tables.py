"""The tables that random queries read, and their rows.

All tables have the same columns and differ in how they are spread. Equal values print alike:
decimals have one scale, and floats are multiples of a quarter, so their sums are exact.
"""
from typing import NamedTuple, Optional

from dice import Dice

# name: (kind of value, SQL type)
COLUMNS = {
    "k": ("int", "int"),
    "a": ("int", "int"),
    "b": ("int", "bigint"),
    "h": ("int", "smallint"),
    "n": ("decimal", "numeric(12, 2)"),
    "s": ("text", "text"),
    "v": ("text", "varchar"),
    "c": ("text", 'text COLLATE "und-x-icu"'),
    "d": ("date", "date"),
    "x": ("float", "float8"),
    "f": ("bool", "boolean"),
}

VALUES = {
    "int": [str(number) for number in (1, 2, 3, 0, 4, 5, 6, 7, 8, 9, -1, 12)],
    "decimal": ["1.00", "2.00", "2.50", "3.00", "0.00", "-1.25", "7.00", "100.10"],
    "text": ["a", "B", "b", "A", "", "ab", "a ", "é", "Z", "o'k", "1", "_\\"],
    "date": ["2024-01-01", "2024-01-02", "2024-02-29", "2023-12-31", "2024-07-15", "1999-05-05"],
    "float": ["1", "2", "0.5", "0", "-2.25", "8"],
    "bool": ["true", "false"],
}

SQL_TYPES = {"int": "int", "decimal": "numeric", "text": "text", "date": "date",
             "float": "float8", "bool": "boolean"}


class Table(NamedTuple):
    name: str
    spread: str = "distributed"
    key: Optional[str] = None
    options: str = "shard_count := 4, colocate_with := 'none'"
    rows: int = 20
    unique: bool = False  # k is the primary key
    weight: int = 2  # how often queries use it
    triggers: bool = False


def beside(name):
    return f"colocate_with := '{name}'"


TABLES = [
    Table("int1", key="k", weight=8),
    Table("int2", key="k", options=beside("int1"), weight=6),
    Table("int_unique", key="k", options=beside("int1"), rows=9, unique=True, weight=5),
    Table("int_by_a", key="a", options=beside("int1"), weight=3),
    Table("int_sparse", key="k", options=beside("int1"), rows=2),
    Table("int_empty", key="k", options=beside("int1"), rows=0, weight=1),
    Table("int_fired", key="k", options=beside("int1"), weight=3, triggers=True),
    Table("unique_fired", key="k", options=beside("int1"), rows=9, unique=True, triggers=True),
    Table("int_apart", key="k"),
    Table("int_three", key="k", options="shard_count := 3, colocate_with := 'none'"),
    Table("int_one", key="k", options="shard_count := 1, colocate_with := 'none'", weight=1),
    Table("big", key="b"),
    Table("small", key="h", weight=1),
    Table("text1", key="s"),
    Table("text2", key="s", options=beside("text1")),
    Table("varying", key="v", weight=1),
    Table("collated", key="c"),
    Table("decimals", key="n", weight=1),
    Table("dates", key="d", weight=1),
    Table("keyless1", options="colocate_with := 'none'", rows=10),
    Table("keyless2", options=beside("keyless1"), rows=10, weight=1),
    Table("ref", "reference", rows=10, weight=5),
    Table("ref_unique", "reference", rows=8, unique=True, weight=4),
    Table("ref_fired", "reference", rows=8, weight=1, triggers=True),
    Table("loc", "local", rows=10, weight=3),
    Table("tmp", "temporary", rows=8),
]

# One tenant's queries: these can be joined on their keys and pinned to one shard.
COLOCATED = [table for table in TABLES if table.name == "int1" or table.options == beside("int1")
             or table.spread == "reference"]


# The BEFORE trigger drops some changes and amends others. The rest note what they see in "fired".
TRIGGER_FUNCTIONS = """
CREATE TABLE fired (what text);
CREATE FUNCTION amend() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF coalesce(NEW.h, OLD.h) = 3 THEN RETURN NULL; END IF;
    IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
    IF NEW.f THEN NEW.v := TG_OP; END IF;
    IF NEW.a = 2 AND TG_ARGV[0]::bool THEN NEW.k := 5; END IF;
    RETURN NEW;
END $$;
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO fired VALUES (concat_ws(' ', TG_NAME, TG_OP, OLD, NEW)); RETURN NULL;
END $$;
CREATE FUNCTION note_set() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO fired SELECT concat_ws(' ', TG_NAME, count(*), sum(k), sum(a)) FROM changed; RETURN NULL;
END $$;"""


def quote(value):
    return "'" + value.replace("'", "''") + "'"


def create(table, sharded):
    # The dropped column makes attribute numbers differ between the coordinator and the workers.
    columns = ", ".join(f"{name} {sql_type}" for name, (_, sql_type) in COLUMNS.items())
    temporary = "TEMPORARY " if table.spread == "temporary" else ""
    yield f"CREATE {temporary}TABLE {table.name} (gone int, {columns});"
    yield f"ALTER TABLE {table.name} DROP gone;"
    if table.unique:
        yield f"ALTER TABLE {table.name} ADD PRIMARY KEY (k);"
    elif table.weight > 2:
        yield f"CREATE INDEX ON {table.name} (a, k);"
    if sharded and table.spread == "reference":
        yield f"SELECT create_reference_table('{table.name}');"
    elif sharded and table.spread == "distributed":
        key = quote(table.key) if table.key else "NULL"
        yield f"SELECT create_distributed_table('{table.name}', {key}, {table.options});"
    if table.triggers:
        yield from create_triggers(table)


def create_triggers(table):
    every = f"INSERT OR UPDATE OR DELETE ON {table.name} FOR EACH ROW EXECUTE FUNCTION"
    yield f"CREATE TRIGGER amend BEFORE {every} amend({int(not table.unique)});"
    yield f"CREATE TRIGGER each_row AFTER {every} note_row();"
    yield (f"CREATE CONSTRAINT TRIGGER late AFTER UPDATE OF k, a ON {table.name} INITIALLY DEFERRED "
           "FOR EACH ROW WHEN (OLD.a < NEW.a OR OLD.k <> NEW.k) EXECUTE FUNCTION note_row();")
    for command, side in (("INSERT", "NEW"), ("UPDATE", "NEW"), ("UPDATE", "OLD"), ("DELETE", "OLD")):
        yield (f"CREATE TRIGGER {command}_{side} AFTER {command} ON {table.name} "
               f"REFERENCING {side} TABLE changed EXECUTE FUNCTION note_set();")


def fill(table, seed):
    dice = Dice(f"{table.name} {seed}")
    skew, nulls = dice.pick([1, 1, 2, 4]), dice.pick([0.1, 0.1, 0, 0.4])

    def value(kind):
        choices = VALUES[kind]
        return "NULL" if dice.chance(nulls) else quote(choices[int(dice.throw() ** skew * len(choices))])

    rows = [[value(kind) for kind, _ in COLUMNS.values()] for _ in range(table.rows)]
    if table.unique:
        for row, key in zip(rows, dice.some(VALUES["int"], len(rows), len(rows))):
            row[0] = key
    elif rows:
        rows.append(rows[0])
    yield f"TRUNCATE {table.name};"
    if rows:
        yield f"INSERT INTO {table.name} VALUES " + ", ".join(f"({', '.join(row)})" for row in rows) + ";"
    if table.triggers:
        yield "TRUNCATE fired;"


def mislead(table, seed):
    """Tables this small would always get the same plans, so the planner is told other sizes."""
    size = Dice(f"size {table.name} {seed}").pick([table.rows, 100, 10_000, 1_000_000, 100_000_000])
    yield f"ANALYZE {table.name};"
    if table.spread == "distributed":
        yield f"UPDATE pg_class SET reltuples = {size} WHERE oid = '{table.name}'::regclass;"
