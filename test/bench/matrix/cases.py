"""Reads the files in cases/, and draws the values of their variables. docs/performance.md gives the format."""
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

VARIABLE = re.compile(r"(?<![:\w]):([a-z_]+)")
NOTE = re.compile(r"^-- (\w+): (.*)$", re.MULTILINE)
LONG_LIST = 10000


class Draw:
    """The variables of one operation. The same number gives the same values on every system."""

    def __init__(self, number, tenants):
        self.serial = number
        self.tenants = tenants
        self.dice = random.Random(number)
        self.between = self.dice.randint

    def __getattr__(self, name):
        value = VARIABLES[name](self)
        setattr(self, name, value)
        return value

    def some(self, count, highest):
        return [self.between(1, highest) for _ in range(count)]


# A list stands for as many literals or parameters, and a list of tuples for the rows of a VALUES.
VARIABLES = {
    "tenant": lambda draw: draw.between(1, draw.tenants - 1),
    "later_tenant": lambda draw: draw.between(draw.tenant + 1, draw.tenants),
    "account": lambda draw: draw.between(1, 20),
    "card": lambda draw: draw.tenant * 100 + draw.account,
    "product": lambda draw: draw.between(1, 1000),
    "few_tenants": lambda draw: draw.some(10, draw.tenants),
    "many_tenants": lambda draw: draw.some(LONG_LIST, 50 * draw.tenants),
    "many_cards": lambda draw: draw.some(LONG_LIST, 100 * draw.tenants),
    "tenant_array": lambda draw: "{%s}" % ",".join(map(str, draw.many_tenants)),
    "few_rows": lambda draw: [(tenant, draw.serial, n) for n, tenant in enumerate(draw.few_tenants)],
    "many_rows": lambda draw: [(tenant, draw.serial, n) for n, tenant in enumerate(draw.many_tenants)],
    "warehouse": lambda draw: draw.between(1, 32),
    "supplier": lambda draw: draw.between(1, 32) if draw.between(1, 100) <= 10 else draw.warehouse,
    "district": lambda draw: draw.between(1, 10),
    "customer": lambda draw: draw.between(1, 30),
    "item": lambda draw: draw.between(1, 200),
}


@dataclass
class Case:
    name: str
    setup: str  # what stands before the first case of its file
    notes: dict = field(default_factory=dict)
    scripts: list = field(default_factory=list)  # each a list of statements
    weights: list = field(default_factory=list)

    def words(self, note):
        return self.notes.get(note, "").split()


def statements(text):
    text = re.sub(r"^--.*$", "", text, flags=re.MULTILINE)
    return [statement.strip() for statement in re.split(r";$", text, flags=re.MULTILINE) if statement.strip()]


def read_cases():
    """Cases that share a name are a mix."""
    cases = {}
    for path in sorted(Path(__file__).with_name("cases").glob("*.sql")):
        setup, *texts = re.split(r"^(?=-- case: )", path.read_text(), flags=re.MULTILINE)
        for text in texts:
            notes = dict(NOTE.findall(text))
            case = cases.setdefault(notes["case"], Case(notes["case"], setup, notes))
            case.scripts.append(statements(text))
            case.weights.append(int(notes.get("weight", 1)))
    return list(cases.values())
