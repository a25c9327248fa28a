"""Random statements, each with exactly one right answer.

Whatever picks among rows (LIMIT, DISTINCT ON, row_number) sorts by every column that it shows.
"""
import re
from typing import NamedTuple

from expressions import KINDS, Expressions, Scope, Value
from tables import COLOCATED, COLUMNS, TABLES

MOST_TABLES = 5
JOINS = ((5, "JOIN"), (3, "LEFT JOIN"), (1, "RIGHT JOIN"), (1.5, "FULL JOIN"), (0.3, "CROSS JOIN"))
SET_OPERATIONS = ["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
LOCKS = ["UPDATE", "SHARE", "NO KEY UPDATE", "KEY SHARE"]
SWITCHES = ["enable_hashjoin", "enable_mergejoin", "enable_nestloop", "enable_hashagg", "enable_sort",
            "enable_material", "enable_memoize"]


class Query(NamedTuple):
    sql: str
    columns: list  # of Value; the names are c1, c2 and so on
    ordered: bool = False


class Case(NamedTuple):
    sql: str
    ordered: bool


def renamed(columns, alias):
    return [value._replace(sql=f"{alias}.c{number}") for number, value in enumerate(columns, 1)]


def listed(values):
    return ", ".join(value.sql for value in values)


def named(values):
    return ", ".join(f"{value.sql} AS c{number}" for number, value in enumerate(values, 1))


def columns_of(table, alias):
    return [Value(f"{alias}.{name}", kind, name == (table.key or "k")) for name, (kind, _) in COLUMNS.items()]


class Statements(Expressions):
    def __init__(self, dice):
        super().__init__(dice)
        self.room = dice.between(1, MOST_TABLES)
        self.tables = COLOCATED if dice.chance(0.4) else TABLES
        self.keyed = self.tables is COLOCATED and dice.chance(0.6)
        self.tenant = None  # the key that most tables are restricted to
        self.aliases = 0
        self.ctes = []  # the (name, columns) that are in scope

    def has_room(self):
        return self.room > 0

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def table(self):
        self.room -= 1
        return self.dice.weighted(*((table.weight, table) for table in self.tables))

    def from_item(self, outer, beside=()):
        """Returns the SQL and the columns. A lateral item may refer to the columns beside it."""
        alias = self.alias()
        form = self.dice.weighted(
            (10, "table"), (6 * bool(self.ctes), "cte"), (3 * self.has_room(), "subquery"),
            (2 * bool(beside and self.has_room()), "lateral"), (0.3, "values"), (0.3, "function"))
        if form == "table":
            table = self.table()
            sample = self.dice.weighted((50, ""), (1, " TABLESAMPLE BERNOULLI (100)"), (0.2, " TABLESAMPLE SYSTEM (0)"))
            whole = [Value(f"({alias}.*)::text", "text")] if self.dice.chance(0.1) else []
            return f"{table.name} {alias}{sample}", columns_of(table, alias) + whole
        if form == "cte":
            self.room -= 1
            name, columns = self.dice.pick(self.ctes)
            return f"{name} {alias}", renamed(columns, alias)
        if form == "values":
            rows = ", ".join(f"({self.constant('int')}, {self.constant('text')})" for _ in range(self.dice.between(1, 3)))
            return f"(VALUES {rows}) {alias} (c1, c2)", renamed([Value("", "int"), Value("", "text")], alias)
        if form == "function":
            start = self.column(beside, "int")
            start = f"{start.sql}::int % 4" if start else "1"
            return f"generate_series({start}, 3) {alias} (c1)", renamed([Value("", "int")], alias)
        if form == "lateral":
            query = self.query(list(beside) + outer, correlation=0.9)
            return f"LATERAL ({query.sql}) {alias}", renamed(query.columns, alias)
        query = self.query(outer, correlation=0.2)
        return f"({query.sql}) {alias}", renamed(query.columns, alias)

    def from_clause(self, outer):
        sql, columns = self.from_item(outer)
        while self.has_room() and self.dice.chance(0.5):
            join = self.dice.weighted(*JOINS)
            if self.room > 1 and self.dice.chance(0.15):
                right_sql, right = self.from_clause(outer)
                right_sql = f"({right_sql} JOIN (SELECT) {self.alias()} ON true)"
            else:
                right_sql, right = self.from_item(outer, () if join[0] in "RF" else columns)
            sql += f" {join} {right_sql}"
            if join != "CROSS JOIN":
                sql += f" ON {self.join_condition(columns, right, outer, join)}"
            columns = columns + right
        return sql, columns

    def join_condition(self, left, right, outer, join):
        scope = Scope(left + right, outer)
        if join != "FULL JOIN" and self.dice.chance(0.1):
            return self.condition(scope)
        condition = self.equality(left, right)
        keys = [column for column in right if column.is_key and column.kind == "int"]
        if self.tenant and keys and join != "FULL JOIN" and self.dice.chance(0.5):
            condition = f"{keys[0].sql} = {self.tenant}" + f" AND {condition}" * self.dice.chance(0.3)
        if self.dice.chance(0.25):
            condition += f" AND {self.equality(left, right) if self.dice.chance(0.3) else self.condition(scope, 1)}"
        return condition

    def where(self, scope, correlation):
        conditions = []
        if scope.outer and self.dice.chance(correlation):
            conditions.append(self.equality(scope.outer, scope.own))
        if self.tenant and not self.dice.chance(0.3):
            conditions += [f"{column.sql} = {self.tenant}" for column in scope.own
                           if column.is_key and column.kind == "int" and not self.dice.chance(0.25)]
        if self.dice.chance(0.55):
            conditions.append(self.condition(scope))
        return " WHERE " + " AND ".join(conditions) if conditions else ""

    def grouping(self, scope, kinds):
        """Returns the select list, and the clauses after WHERE."""
        plain = Scope(scope.own, subqueries=False)
        groups = [self.column(scope.own, key_chance=0.5) for _ in range(self.dice.pick([1, 0, 1, 1, 2, 2, 3]))]
        if groups and self.dice.chance(0.15):
            extra = self.value(plain)
            groups[-1] = extra._replace(sql=f"coalesce({extra.sql}, {self.leaf(plain, extra.kind).sql})")
        clause, available = "", list(groups)
        if groups:
            every, first, last = listed(groups), groups[0].sql, groups[-1].sql
            clause = " GROUP BY " + every
            if self.dice.chance(0.2):
                clause = " GROUP BY " + self.dice.pick([
                    f"ROLLUP ({every})", f"CUBE ({every})", f"{first}, ROLLUP ({every})",
                    f"GROUPING SETS (({every}), ({last}))", f"GROUPING SETS (({first}), ({every}), (), ())"])
                available.append(Value(f"grouping({every})", "int"))
        if self.dice.chance(0.25):
            tested = [self.aggregate(scope.own, self.dice.pick(KINDS))] + groups
            clause += f" HAVING {self.condition(Scope(tested, subqueries=False), 1)}"
            if self.has_room() and self.dice.chance(0.3):
                clause += f" AND {tested[0].sql} >= ({self.query([], [tested[0].kind], single=True).sql})"
        if kinds is None:
            shown = available[self.dice.chance(0.15):]
            return shown + [self.aggregate(scope.own, self.dice.pick(KINDS)) for _ in range(self.dice.between(1, 3))], clause
        return [self.dice.chance(0.6) and self.column(available, kind) or self.aggregate(scope.own, kind)
                for kind in kinds], clause

    def select(self, outer, kinds, correlation, single):
        source, columns = self.from_clause(outer)
        scope = Scope(columns, outer)
        tail = f" FROM {source}{self.where(scope, correlation)}"
        if single and self.dice.chance(0.7):
            return Query(f"SELECT {self.aggregate(columns, kinds[0]).sql} AS c1{tail}", [Value("", kinds[0])])
        lockable = re.match(r"[a-z]\w* (t\d+)\b", source) if not re.search("^wt|RIGHT|FULL", source) else None
        if self.dice.chance(0.35):
            lockable = None
            shown, clause = self.grouping(scope, kinds)
            tail += clause
        else:
            shown = [self.value(scope, kind) for kind in kinds or [None] * self.dice.between(1, 4)]
            if self.keyed:
                shown[0] = self.column(columns, kinds and kinds[0], key_chance=0.7) or shown[0]
        if kinds is None and self.dice.chance(0.3 if self.keyed else 0.12):
            shown.append(self.window(shown))
        elif kinds is None and self.dice.chance(0.02):
            shown.append(Value(f"generate_series(1, {self.leaf(Scope(shown), 'int').sql}::int % 3)", "int"))
        elif lockable and self.dice.chance(0.08):
            query = self.limited(Query(f"SELECT {named(shown)}{tail}", shown), single)
            lock = f"FOR {self.dice.pick(LOCKS)} OF {lockable.group(1)}"
            return Query(f"SELECT * FROM ({query.sql} {lock}) {self.alias()}", shown)
        targets = named(shown)
        if self.dice.chance(0.1 if self.keyed else 0.04):
            order = ", ".join(f"c{number}{self.direction()}" for number in range(1, len(shown) + 1))
            sql = f"SELECT * FROM (SELECT DISTINCT ON (c1) {targets}{tail} ORDER BY {order}) {self.alias()}"
        else:
            sql = f"SELECT {'DISTINCT ' * self.dice.chance(0.1)}{targets}{tail}"
        return self.limited(Query(sql, shown), single)

    def limited(self, query, single):
        if not single and not self.dice.chance(0.25):
            return query
        count = len(query.columns)
        order = [f"c{number}{self.direction()}" for number in self.dice.some(range(1, count + 1), count, count)]
        rows = str(1 if single else self.dice.pick([3, 1, 5, 10, 0]))
        if self.parameters is not None and self.dice.chance(0.5):
            rows = self.parameter("bigint", rows)
        offset = f" OFFSET {self.dice.between(0, 4)}" if self.dice.chance(0.25) else ""
        if not single and self.dice.chance(0.1):
            return query._replace(sql=f"{query.sql} ORDER BY {order[0]} FETCH FIRST {rows} ROWS WITH TIES")
        limit = f" LIMIT {rows}" if single or self.dice.chance(0.7) else ""
        return Query(f"{query.sql} ORDER BY {', '.join(order)}{limit}{offset}", query.columns, True)

    def set_operation(self, outer, kinds, correlation, single):
        self.room -= 1
        left = self.query(outer, kinds, correlation)
        self.room += 1
        right = self.query(outer, [value.kind for value in left.columns], correlation)
        sql = f"({left.sql}) {self.dice.pick(SET_OPERATIONS)} ({right.sql})"
        return self.limited(Query(sql, left.columns), single)

    def common_table(self, outer):
        """Returns what follows WITH, and puts the name in scope."""
        name = "w" + self.alias()
        if self.dice.chance(0.15):
            start = self.query(outer, ["int"])
            table, alias = self.table(), self.alias()
            step = self.column(columns_of(table, alias), "int").sql
            sql = (f"RECURSIVE {name} (c1) AS (SELECT c1::bigint FROM ({start.sql}) {alias} UNION "
                   f"SELECT {alias}.a::bigint FROM {name} JOIN {table.name} {alias} ON {step} = {name}.c1)")
            self.ctes.append((name, [Value("", "int")]))
            return sql
        query = self.query(outer, correlation=0.2)
        self.ctes.append((name, query.columns))
        return f"{name} AS {self.dice.pick(['', '', 'MATERIALIZED ', 'NOT MATERIALIZED '])}({query.sql})"

    def query(self, outer, kinds=None, correlation=0.0, single=False):
        prefix = f"WITH {self.common_table(outer)} " if self.room > 1 and self.dice.chance(0.12) else ""
        make = self.set_operation if self.room > 1 and self.dice.chance(0.25 if self.keyed else 0.13) else self.select
        query = make(outer, kinds, correlation, single)
        if prefix:
            self.ctes.pop()
        return query._replace(sql=prefix + query.sql)

    def subquery(self, scope, kinds, correlation=0.5, single=False):
        return self.query(scope.inside(), kinds, correlation, single).sql

    def distinct_rows(self, kinds):
        """A query whose first column is never NULL and never repeats."""
        order = ", ".join(f"c{number}" for number in range(1, len(kinds) + 1))
        return f"SELECT DISTINCT ON (c1) * FROM ({self.query([], kinds).sql}) s WHERE c1 IS NOT NULL ORDER BY {order}"

    def insert(self, table):
        names = list(dict.fromkeys([table.key or "k"] + self.dice.some(COLUMNS, 0, 3)))
        kinds = [COLUMNS[name][0] for name in names]
        source = self.distinct_rows(kinds) if table.unique else self.query([], kinds).sql
        conflict = ""
        if table.unique:
            conflict = " ON CONFLICT (k) DO " + self.dice.pick([
                "NOTHING", "UPDATE SET a = t.a + 1, s = excluded.s", "UPDATE SET b = excluded.k WHERE t.a > 2",
                "UPDATE SET k = t.k + 100000, a = excluded.a", "UPDATE SET a = (SELECT count(*) FROM int1 WHERE k = t.k)"])
        return f"INSERT INTO {table.name} AS t ({', '.join(names)}) {source}{conflict}"

    def assignments(self, table, scope):
        """A unique key moves far away, so that the order of the rows cannot matter."""
        key = table.key or "k"
        names = self.dice.some([name for name in COLUMNS if name != key], 1, 2) + [key] * self.dice.chance(0.4)
        return "SET " + ", ".join(
            "k = t.k + 100000" if table.unique and name == key else f"{name} = {self.value(scope, COLUMNS[name][0]).sql}"
            for name in names)

    def merge(self, table):
        """The source has one row at most for each value of the column that it is joined by."""
        joined = "k" if table.unique else self.dice.pick([table.key or "k", "a", "s"])
        names = list(dict.fromkeys([joined] + self.dice.some(COLUMNS, 1, 3)))
        source = renamed([Value("", COLUMNS[name][0]) for name in names], "m")
        rows = self.distinct_rows([value.kind for value in source])
        if joined == "k" and self.dice.chance(0.5):
            rows = f"SELECT {named([Value(name, '') for name in names])} FROM int_unique"
            rows += f" WHERE k = {self.tenant}" if self.tenant else ""
        sql = f"MERGE INTO {table.name} t USING ({rows}) m ON t.{joined} = m.c1"
        both = Scope(columns_of(table, "t") + source)
        for _ in range(self.dice.between(1, 2)):
            action = self.dice.weighted((4, "UPDATE"), (2, "DELETE"), (1, "DO NOTHING"))
            sql += f" WHEN MATCHED AND {self.condition(both)} THEN {action}"
            sql += f" {self.assignments(table, both)}" if action == "UPDATE" else ""
        if self.dice.chance(0.7):
            sql += f" WHEN NOT MATCHED THEN INSERT ({', '.join(names)}) VALUES ({listed(source)})"
        return sql

    def within_with(self, sql, table):
        """The rest of the statement must not see the write, and can pass its rows on."""
        rest = self.dice.pick([
            f"SELECT count(*), (SELECT sum(a) FROM {table.name}) FROM w", "SELECT 1",
            f"SELECT w.k, count(*) FROM w JOIN {table.name} USING (a) GROUP BY 1",
            "INSERT INTO int_apart SELECT * FROM w RETURNING *"])
        return f"WITH w AS ({sql} RETURNING t.*) {rest}"

    def change(self, table, update):
        """New values come from the target alone: a join may match a row more than once."""
        target = Scope(columns_of(table, "t"))
        sql = f"DELETE FROM {table.name} t"
        if update:
            sql = f"UPDATE {table.name} t {self.assignments(table, target)}"
        if not self.has_room() or not self.dice.chance(0.5):
            return sql + (f" WHERE {self.condition(target)}" if self.dice.chance(0.9) else "")
        source, columns = self.from_clause([])
        sql += f" {'FROM' if update else 'USING'} {source} WHERE {self.equality(target.own, columns)}"
        return sql + (f" AND {self.condition(Scope(target.own + columns))}" if self.dice.chance(0.5) else "")

    def prepared(self, sql):
        if not self.parameters:
            return f"{sql};"
        types, literals = zip(*self.parameters)
        return f"PREPARE p ({', '.join(types)}) AS {sql};\nEXECUTE p ({', '.join(literals)});\nDEALLOCATE p;"

    def begin(self):
        """Reads take other routes in a transaction that has a snapshot, or that has written."""
        sql = self.dice.weighted((3, "BEGIN;"), (1, "BEGIN ISOLATION LEVEL REPEATABLE READ;"))
        return sql + " UPDATE int1 SET a = a + 1, s = v;" * self.dice.chance(0.6)

    def read(self):
        query = self.query([])
        if query.ordered and self.dice.chance(0.3):
            # The standard promises no order here, but PostgreSQL keeps it and users rely on that.
            shown = self.dice.pick(["*", "array_agg(c1)", "string_agg(c1::text, ',')", "row_number() OVER (), c1"])
            query = query._replace(sql=f"SELECT {shown} FROM ({query.sql}) sorted")
        if not self.dice.chance(0.25):
            return Case(self.prepared(query.sql), query.ordered)
        sql = self.prepared(query.sql)
        if not self.parameters and " FOR " not in sql and self.dice.chance(0.4):
            scroll = self.dice.chance(0.5)
            sql = f"DECLARE c {'SCROLL ' * scroll}CURSOR FOR {sql}\n"
            steps = ["FETCH 2 FROM c;", "DELETE FROM int1 WHERE a > 1;", "DELETE FROM ref WHERE a > 1;"]
            sql += " ".join(self.dice.some(steps, 0, 3)) + " FETCH ALL FROM c;" + " FETCH BACKWARD ALL FROM c;" * scroll
        return Case(f"{self.begin()} {sql} ROLLBACK;", query.ordered)

    def case(self):
        if self.dice.chance(0.25):
            self.parameters = []
        if self.tables is COLOCATED and self.dice.chance(0.3):
            self.tenant = self.constant("int")
        switches = self.dice.some(SWITCHES, 1, 2) if self.dice.chance(0.3) else []
        before = "".join(f"SET {name} = off; " for name in switches)
        after = "".join(f" RESET {name};" for name in switches)
        command = self.dice.weighted((78, "select"), (6, "insert"), (7, "update"), (4, "delete"), (5, "merge"))
        if command == "select":
            case = self.read()
            return case._replace(sql=before + case.sql + after)
        table = self.table()
        if command == "merge":
            sql = self.merge(table)
        else:
            sql = self.insert(table) if command == "insert" else self.change(table, command == "update")
            sql = self.dice.weighted((3, sql), (2, sql + " RETURNING 'returned', t.*"), (1, self.within_with(sql, table)))
        fired = " SET CONSTRAINTS ALL IMMEDIATE; TABLE fired;" * table.triggers
        return Case(f"{before}{self.begin()} {self.prepared(sql)}\nTABLE {table.name};{fired} ROLLBACK;{after}", False)
