"""Random expressions. None can fail at run time, or depend on the order of rows."""
from typing import NamedTuple

from tables import SQL_TYPES, VALUES, quote

KINDS = ["int", "int", "int", "int", "text", "text", "decimal", "date", "float", "bool"]
COMPARISONS = ["=", "=", "<", ">", "<=", ">=", "<>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]

# A name in braces stands for another expression of that kind.
FUNCTIONS = {
    "int": ["({int} + {int})", "({int} - 1)", "({int} % 3)", "({int} * 2)", "abs({int})",
            "length({text})", "{int}::bigint", "extract(month FROM {date})::int", "{bool}::int"],
    "decimal": ["({decimal} + {int})", "({decimal} - {decimal})", "{int}::numeric(20, 2)",
                "round({decimal} / 3, 2)"],
    "text": ["({text} || {text})", "lower({text})", "upper({text})", "left({text}, 1)",
             "{int}::text", "{text}::varchar(1)", "concat({text}, {int})", "to_char({date}, 'YYYY')"],
    "date": ["({date} + 1)", "date_trunc('month', {date})::date", "least({date}, current_date)"],
    "float": ["({float} + {float})", "{int}::float8"],
}

# The brackets take DISTINCT and FILTER.
AGGREGATES = {
    "int": ["count(*)[]", "count(<>{int})[]", "sum(<>{int})[]", "min({int})[]", "max(<>{int})[]",
            "count(<>{text})[]", "bit_or({int}::int)[]", "regr_count({float}, {float})[]",
            "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int})[]",
            "cardinality(array_agg(<>{int})[])", "length(string_agg({text}, ',')[])",
            "jsonb_array_length(jsonb_agg({int})[])"],
    "decimal": ["sum(<>{decimal})[]", "max({decimal})[]", "round(avg(<>{int})[], 2)",
                "round(stddev_pop({decimal})[], 2)", "round(var_samp(<>{int})[], 2)"],
    "text": ["min({text})[]", "max({text})[]", 'ascii(max({text} COLLATE "C")[])::text',
             "avg(<>{int})[]::text", "avg({decimal})[]::text", "avg({float})[]::text",
             "variance({int})[]::text", "avg({date} - timestamp '2024-01-01')[]::text"],
    "date": ["min({date})[]", "max({date})[]"],
    "float": ["sum(<>{float})[]", "min({float})[]"],
    "bool": ["bool_and({bool})[]", "bool_or({bool})[]"],
}


class Value(NamedTuple):
    sql: str
    kind: str
    is_key: bool = False  # a distribution column, perhaps passed up through subqueries


class Scope(NamedTuple):
    own: list
    outer: list = []
    subqueries: bool = True

    def inside(self):
        return self.own + self.outer


class Filler:
    """Makes a new expression for each pair of braces in a pattern."""

    def __init__(self, make):
        self.make = make

    def __getitem__(self, kind):
        return self.make(kind)


class Expressions:
    """The subclass supplies has_room() and subquery()."""

    def __init__(self, dice):
        self.dice = dice
        self.keyed = False  # nearly everything goes by distribution columns
        self.parameters = None  # a list of (type, literal) if the statement is prepared

    def constant(self, kind):
        literal = "NULL" if self.dice.chance(0.03) else quote(self.dice.pick(VALUES[kind]))
        sql_type = self.dice.pick(["int", "int", "int", "bigint", "smallint"]) if kind == "int" else SQL_TYPES[kind]
        if self.parameters is not None and self.dice.chance(0.7):
            return self.parameter(sql_type, literal)
        return f"{literal}::{sql_type}"

    def parameter(self, sql_type, literal):
        self.parameters.append((sql_type, literal))
        return f"${len(self.parameters)}"

    def column(self, columns, kind=None, key_chance=0.4):
        choices = [column for column in columns if kind in (None, column.kind)]
        keys = [column for column in choices if column.is_key]
        if keys and not self.dice.chance((1 - key_chance) * (0.2 if self.keyed and key_chance > 0.4 else 1)):
            choices = keys
        return self.dice.pick(choices) if choices else None

    def leaf(self, scope, kind):
        column = self.column(scope.outer if scope.outer and self.dice.chance(0.1) else scope.own, kind)
        return column if column and not self.dice.chance(0.08) else Value(self.constant(kind), kind)

    def value(self, scope, kind=None, depth=2):
        kind = kind or self.column(scope.own).kind
        if depth == 0 or not self.dice.chance(0.25):
            return self.leaf(scope, kind)
        if kind == "bool":
            return Value(f"({self.condition(scope, depth - 1)})", kind)
        if kind == "int" and self.dice.chance(0.1) and (divisor := self.column(scope.own, kind)):
            return Value(f"CASE WHEN {divisor.sql} <> 0 THEN 12 % {divisor.sql} END", kind)
        if scope.subqueries and self.has_room() and self.dice.chance(0.3):
            if kind == "int" and self.dice.chance(0.2):
                return Value(f"cardinality(ARRAY({self.subquery(scope, [self.dice.pick(KINDS)])}))", kind)
            if kind == "text" and self.dice.chance(0.3):
                query = self.subquery(scope, [self.dice.pick(KINDS)])
                return Value(f"ARRAY(SELECT * FROM ({query}) sorted ORDER BY 1)::text", kind)
            return Value(f"({self.subquery(scope, [kind], single=True)})", kind)
        same = "{" + kind + "}"
        general = [f"coalesce({same}, {same})", f"CASE WHEN {{bool}} THEN {same} ELSE {same} END",
                   f"nullif({same}, {same})", f"greatest({same}, {same})"]
        pattern = self.dice.pick(general if self.dice.chance(0.4) else FUNCTIONS[kind])
        return Value(pattern.format_map(Filler(lambda each: self.value(scope, each, depth - 1).sql)), kind)

    def equality(self, left, right):
        """Most often between distribution columns, where the planner has most to decide."""
        first = self.column(left, key_chance=0.75)
        kind = first.kind
        if kind in ("int", "decimal") and self.dice.chance(0.05):
            kind = self.dice.pick(["decimal", "int", "float"])
        second = self.column(right, kind, key_chance=0.8)
        if second is None:
            return f"{first.sql}::text = {self.column(right).sql}::text"
        return f"{first.sql} = {second.sql}{self.collation(kind)}"

    def collation(self, kind):
        return self.dice.pick([' COLLATE "C"', ' COLLATE "und-x-icu"']) if kind == "text" and self.dice.chance(0.15) else ""

    def pruning(self, scope):
        column = self.column(scope.own, key_chance=0.8)
        kind = "decimal" if column.kind == "int" and self.dice.chance(0.05) else column.kind
        form = self.dice.weighted((5, "="), (2, "IN"), (2, "= ANY"), (1, "NOT IN"), (1, "<> ALL"))
        if form == "=":
            return f"{column.sql} = {self.constant(kind)}"
        if form.endswith("IN"):
            return f"{column.sql} {form} ({', '.join(self.constant(kind) for _ in range(self.dice.between(1, 4)))})"
        items = ['"' + item.replace("\\", "\\\\") + '"' for item in self.dice.some(VALUES[kind], 0, 4)]
        literal = quote("{" + ",".join(items + ["NULL"] * self.dice.chance(0.1)) + "}")
        sql_type = SQL_TYPES[kind] + "[]"
        array = f"{literal}::{sql_type}" if self.parameters is None else self.parameter(sql_type, literal)
        return f"{column.sql} {form} ({array})"

    def comparison(self, scope, depth):
        left = self.value(scope, depth=depth)
        right = self.value(scope, left.kind, depth).sql if self.dice.chance(0.4) else self.constant(left.kind)
        return f"{left.sql} {self.dice.pick(COMPARISONS)} {right}{self.collation(left.kind)}"

    def sublink(self, scope):
        form = self.dice.pick(["EXISTS", "IN", "NOT EXISTS", "IN", "NOT IN", "> ANY", "<> ALL", "=", "<"])
        if form.endswith("EXISTS"):
            return f"{form} ({self.subquery(scope, None, correlation=0.9)})"
        left = [self.column(scope.own, key_chance=0.6)]
        if form.endswith("IN") and self.dice.chance(0.15):
            left.append(self.column(scope.own))
        query = self.subquery(scope, [value.kind for value in left], single=len(form) == 1)
        return f"({', '.join(value.sql for value in left)}) {form} ({query})"

    def condition(self, scope, depth=2):
        nested = depth > 0
        form = self.dice.weighted(
            (5, "compare"), (3, "prune"), (1.5, "IS NOT NULL"), (0.7, "IS NULL"), (0.3, "like"),
            (0.3, "constant"), (1.5 * nested, "AND"), (2 * nested, "OR"), (0.5 * nested, "NOT"),
            (4 * (scope.subqueries and self.has_room()), "sublink"))
        if form == "compare":
            return self.comparison(scope, depth)
        if form == "prune":
            return self.pruning(scope)
        if form == "sublink":
            return self.sublink(scope)
        if form == "like":
            return f"{self.value(scope, 'text', depth).sql} {self.dice.pick(['LIKE', 'ILIKE', '~'])} 'a%'"
        if form == "constant":
            return self.dice.pick([self.constant("bool"), "now() > '2000-01-01'", "now() < '2000-01-01'",
                                   "random() < 2", "pg_backend_pid() > 0"])
        if form == "NOT":
            return f"NOT ({self.condition(scope, depth - 1)})"
        if form in ("AND", "OR"):
            return f"({self.condition(scope, depth - 1)} {form} {self.condition(scope, depth - 1)})"
        return f"{self.value(scope, depth=depth).sql} {form}"

    def direction(self):
        return self.dice.pick(["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])

    def aggregate(self, columns, kind):
        """Outer columns are kept out: they could make it an aggregate of the outer query."""
        scope = Scope(columns, subqueries=False)
        pattern = self.dice.pick(AGGREGATES[kind])
        if kind == "text" and self.dice.chance(0.3):
            item = self.column(columns).sql
            pattern = self.dice.pick([f"array_agg(<>{item} ORDER BY {item}{self.direction()})[]::text",
                                      f"string_agg(<>{item}::text, ',' ORDER BY {item}::text)[]"])
        pattern = pattern.replace("<>", "DISTINCT " if self.dice.chance(0.25) else "")
        before, after = pattern.split("[]")
        arguments = before.format_map(Filler(lambda each: self.value(scope, each, 1).sql))
        only = f" FILTER (WHERE {self.condition(scope, 0)})" if self.dice.chance(0.15) else ""
        return Value(arguments + only + after, kind)

    def window(self, shown):
        """Rows that tie in all that is shown cannot be told apart, so any window over it is safe."""
        partition = [self.column(shown, key_chance=0.7).sql for _ in range(self.dice.pick([1, 1, 1, 0, 2]))]
        over = f"PARTITION BY {', '.join(partition)} " if partition else ""
        item = self.column(shown)
        if self.dice.chance(0.5):
            order = ", ".join(value.sql + self.direction() for value in shown)
            call, kind, frame = self.dice.pick([
                ("row_number()", "int", ""), (f"lag({item.sql})", item.kind, ""), ("ntile(3)", "int", ""),
                (f"count({item.sql})", "int", " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING")])
            return Value(f"{call} OVER ({over}ORDER BY {order}{frame})", kind)
        if self.dice.chance(0.6):
            over += f"ORDER BY {self.column(shown).sql}{self.direction()}"
        call = self.dice.pick(["count(*)", "rank()", "dense_rank()", f"sum({item.sql})" if item.kind == "int" else "rank()"])
        return Value(f"{call} OVER ({over})", "int")
