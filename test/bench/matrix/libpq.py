"""A blocking session on libpq, with as little Python between the calls as will do."""
import ctypes
import ctypes.util
from ctypes import c_char_p, c_int, c_void_p

COMMAND_OK, TUPLES_OK, COPY_OUT, COPY_IN = 1, 2, 3, 4
COPY_PIECE = 1 << 16

pq = ctypes.CDLL(ctypes.util.find_library("pq") or "libpq.so.5")
for name, result, *arguments in [
    ("PQconnectdb", c_void_p, c_char_p),
    ("PQstatus", c_int, c_void_p),
    ("PQerrorMessage", c_char_p, c_void_p),
    ("PQfinish", None, c_void_p),
    ("PQexec", c_void_p, c_void_p, c_char_p),
    ("PQexecParams", c_void_p, c_void_p, c_char_p, c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int),
    ("PQprepare", c_void_p, c_void_p, c_char_p, c_char_p, c_int, c_void_p),
    ("PQexecPrepared", c_void_p, c_void_p, c_char_p, c_int, c_void_p, c_void_p, c_void_p, c_int),
    ("PQgetResult", c_void_p, c_void_p),
    ("PQputCopyData", c_int, c_void_p, c_char_p, c_int),
    ("PQputCopyEnd", c_int, c_void_p, c_char_p),
    ("PQgetCopyData", c_int, c_void_p, c_void_p, c_int),
    ("PQresultStatus", c_int, c_void_p),
    ("PQcmdTuples", c_char_p, c_void_p),
    ("PQntuples", c_int, c_void_p),
    ("PQnfields", c_int, c_void_p),
    ("PQgetvalue", c_char_p, c_void_p, c_int, c_int),
    ("PQclear", None, c_void_p),
    ("PQfreemem", None, c_void_p),
]:
    getattr(pq, name).restype = result
    getattr(pq, name).argtypes = arguments


class Failure(Exception):
    """An error from the server, or a wrong answer."""


def pack(values):
    return (c_char_p * len(values))(*(str(value).encode() for value in values))


class Session:
    """Each statement returns the count in its command tag. While "rows" is a list, rows are added to it."""

    def __init__(self, address):
        self.address = address.encode()
        self.rows = None
        self.connection = None
        self.reconnect()

    def reconnect(self):
        pq.PQfinish(self.connection)
        self.connection = pq.PQconnectdb(self.address)
        if pq.PQstatus(self.connection) != 0:
            self.fail()
        return 0

    def close(self):
        pq.PQfinish(self.connection)
        self.connection = None

    def fail(self):
        raise Failure(pq.PQerrorMessage(self.connection).decode().partition("\n")[0])

    def take(self, result):
        status = pq.PQresultStatus(result)
        if status == TUPLES_OK and self.rows is not None:
            fields = range(pq.PQnfields(result))
            self.rows += (b"\t".join(pq.PQgetvalue(result, row, field) for field in fields)
                          for row in range(pq.PQntuples(result)))
        count = int(pq.PQcmdTuples(result) or 0)
        pq.PQclear(result)
        if not COMMAND_OK <= status <= COPY_IN:
            self.fail()
        return count

    def simple(self, sql):
        return self.take(pq.PQexec(self.connection, sql))

    def extended(self, sql, values):
        return self.take(pq.PQexecParams(self.connection, sql, len(values), None, values, None, None, 0))

    def prepare(self, name, sql):
        return self.take(pq.PQprepare(self.connection, name, sql, 0, None))

    def prepared(self, name, values):
        return self.take(pq.PQexecPrepared(self.connection, name, len(values), values, None, None, 0))

    def fetch_all(self, fetch, size):
        total = 0
        while (count := self.simple(fetch)) == size:
            total += count
        return total + count

    def copy_in(self, sql, data):
        self.simple(sql)
        for start in range(0, len(data), COPY_PIECE):
            piece = data[start:start + COPY_PIECE]
            pq.PQputCopyData(self.connection, piece, len(piece))
        pq.PQputCopyEnd(self.connection, None)
        return self.end_copy()

    def copy_out(self, sql):
        line = c_void_p()
        place = ctypes.byref(line)
        self.simple(sql)
        while (length := pq.PQgetCopyData(self.connection, place, 0)) > 0:
            if self.rows is not None:
                self.rows.append(ctypes.string_at(line, length))
            pq.PQfreemem(line)
        return self.end_copy()

    def end_copy(self):
        result = pq.PQgetResult(self.connection)
        pq.PQgetResult(self.connection)
        return self.take(result)

    def collect(self, action, *arguments):
        self.rows = rows = []
        try:
            action(self, *arguments)
        finally:
            self.rows = None
        return rows
