// Uses the tables of test/lib/accounts.sql through JDBC, and prints what it gets.

import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.UUID;
import org.postgresql.PGConnection;
import org.postgresql.util.PSQLException;

public class Ledger {
    interface Work {
        void run() throws Exception;
    }

    // The driver reads the password from PGPASSFILE.
    static Connection connect(String options) throws SQLException {
        return DriverManager.getConnection(String.format("jdbc:postgresql://%s:%s/%s?user=%s&%s",
            System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"), System.getenv("PGUSER"), options));
    }

    static void show(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            int count = columns.length > 0 ? columns.length : rows.getMetaData().getColumnCount();
            for (int i = 0; i < count; i++)
                System.out.print((columns.length > 0 ? rows.getString(columns[i]) : rows.getString(i + 1)) + " ");
            System.out.println();
        }
    }

    static void show(Connection connection, String query) throws SQLException {
        show(connection.createStatement().executeQuery(query));
    }

    static void failing(Work work) throws Exception {
        try {
            work.run();
        } catch (BatchUpdateException error) {
            System.out.println(error.getSQLState() + " " + error.getNextException().getMessage());
            return;
        } catch (PSQLException error) {
            System.out.println(error.getSQLState() + " " + error.getServerErrorMessage().getMessage());
            return;
        }
        throw new AssertionError("no error");
    }

    // From the fifth run on, the driver uses a named statement and binary values; later the server's plan is generic.
    static void preparedStatements(Connection connection) throws Exception {
        PreparedStatement insert = connection.prepareStatement("INSERT INTO sample VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        PreparedStatement one = connection.prepareStatement("SELECT * FROM sample WHERE k = ?");
        PreparedStatement some = connection.prepareStatement("SELECT k, n FROM sample WHERE k = ANY (?) ORDER BY k LIMIT ?");
        Object[] keys = {1, 2L, (short) 3, new BigDecimal("4.0"), 5.0, null};

        for (int i = 0; i < 14; i++) {
            Object[] values = {i, "it's \\ " + i, new BigDecimal(i + ".1235"), i / 7.0, new byte[] {0, (byte) i},
                LocalDate.of(2030, 1, 1 + i), OffsetDateTime.parse("2030-01-01T00:00+09:00").plusHours(i), new UUID(0, i)};
            for (int column = 0; column < values.length; column++)
                insert.setObject(column + 1, values[column]);
            insert.setObject(9, "{\"i\": " + i + "}", Types.OTHER);
            insert.setObject(10, new int[] {i, -i});
            insert.setObject(11, i % 2 == 0 ? "calm" : null, Types.OTHER);
            insert.executeUpdate();
            one.setLong(1, i);
            show(one.executeQuery(), "k", "t", "n", "f", "d", "at", "u", "j", "a", "m");
            some.setObject(1, new long[] {i, i - 1, i - 3});
            some.setInt(2, 2);
            show(some.executeQuery());
        }
        for (Object key : keys) {
            one.setObject(1, key);
            show(one.executeQuery(), "t");
        }
        // The driver prepares again when a statement's columns have changed.
        one.setLong(1, 3);
        for (String change : new String[] {"ADD extra int DEFAULT 7", "ALTER k TYPE int", "DROP extra"}) {
            one.executeQuery();
            connection.createStatement().execute("ALTER TABLE sample " + change);
            System.out.println(one.executeQuery().getMetaData().getColumnCount());
        }
        show(connection, "SELECT count(*) > 2 FROM pg_prepared_statements");
    }

    static void batches(Connection connection, boolean withKeys) throws Exception {
        PreparedStatement insert = connection.prepareStatement("INSERT INTO entry (tenant, amount) VALUES (?, ?)",
            withKeys ? Statement.RETURN_GENERATED_KEYS : Statement.NO_GENERATED_KEYS);
        PreparedStatement update = connection.prepareStatement("UPDATE account SET balance = balance + ? WHERE tenant = ?");

        for (int i = 0; i < 150; i++) {
            insert.setInt(1, 1 + i % 20);
            insert.setInt(2, i);
            insert.addBatch();
        }
        System.out.println(Arrays.toString(insert.executeBatch()));
        if (withKeys)
            show(insert.getGeneratedKeys());
        // Without a BEGIN, a batch is still one transaction.
        for (int tenant = 1; tenant <= 9; tenant++) {
            update.setInt(1, tenant < 9 ? 5 : -1000);
            update.setInt(2, tenant);
            update.addBatch();
        }
        failing(update::executeBatch);
        show(connection, "SELECT sum(balance) FROM account");
    }

    // Two portals stay open while their transaction writes, and returns to a savepoint.
    static void fetchSizes(Connection connection) throws Exception {
        connection.setAutoCommit(false);
        PreparedStatement all = connection.prepareStatement("SELECT id, amount FROM entry ORDER BY id");
        PreparedStatement one = connection.prepareStatement("SELECT id, amount FROM entry WHERE tenant = 3 ORDER BY id");
        all.setFetchSize(40);
        one.setFetchSize(2);
        ResultSet first = all.executeQuery();
        ResultSet second = one.executeQuery();
        while (second.next() && first.next()) {
            System.out.println(first.getInt(2) + " " + second.getInt(2));
            connection.createStatement().execute("UPDATE entry SET amount = amount + 1");
            Savepoint savepoint = connection.setSavepoint();
            failing(() -> connection.createStatement().execute("INSERT INTO account VALUES (3)"));
            connection.rollback(savepoint);
        }
        show(first);
        connection.commit();

        // One that locks rows passes over those that have been changed between its fetches.
        PreparedStatement locking =
            connection.prepareStatement("SELECT id FROM entry WHERE tenant = 3 ORDER BY id FOR UPDATE");
        locking.setFetchSize(1);
        ResultSet locked = locking.executeQuery();
        connection.createStatement().execute("UPDATE entry SET amount = 0 WHERE id ="
            + " (SELECT id FROM entry WHERE tenant = 3 ORDER BY id OFFSET 2 LIMIT 1)");
        Savepoint undone = connection.setSavepoint();
        locked.next();
        locked.next();
        failing(() -> connection.createStatement().execute("INSERT INTO account VALUES (3)"));
        connection.rollback(undone);
        show(locked);
        connection.commit();
        connection.setAutoCommit(true);

        // A portal that is left unfinished at the Sync: its write is whole, and its read is dropped.
        Statement limited = connection.createStatement();
        limited.setMaxRows(1);
        show(limited.executeQuery("UPDATE entry SET amount = 1 WHERE tenant = 4 RETURNING amount"));
        show(limited.executeQuery("UPDATE entry SET amount = 2 WHERE tenant > 9 RETURNING amount"));
        show(limited.executeQuery("SELECT 1 FROM entry, generate_series(1, 1000)"));
        show(connection, "SELECT sum(amount) FROM entry");
    }

    static void updatableResults(Connection connection) throws Exception {
        ResultSet rows = connection.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_UPDATABLE)
            .executeQuery("SELECT id, tenant FROM entry WHERE id < 4 ORDER BY id");
        rows.last();
        rows.updateInt("tenant", 17);
        rows.updateRow();
        rows.first();
        rows.deleteRow();
        show(connection, "SELECT * FROM entry WHERE id < 4 ORDER BY id");
    }

    // The driver finds a result column's table by the OID in the row description.
    static void metadata(Connection connection) throws Exception {
        ResultSetMetaData result = connection.prepareStatement("SELECT id FROM entry WHERE tenant = ?").getMetaData();
        DatabaseMetaData database = connection.getMetaData();

        System.out.println(result.getTableName(1) + " " + result.isAutoIncrement(1) + " " + result.isNullable(1));
        show(database.getTables(null, "public", null, new String[] {"TABLE", "PARTITIONED TABLE"}), "TABLE_SCHEM");
        show(database.getColumns(null, "public", "entry", null), "COLUMN_NAME", "TYPE_NAME", "COLUMN_DEF");
        show(database.getPrimaryKeys(null, "public", "entry"));
        show(database.getImportedKeys(null, "public", "entry"));
        show(database.getExportedKeys(null, "public", "account"));
        show(database.getIndexInfo(null, "public", "entry", false, true), "INDEX_NAME", "NON_UNIQUE", "COLUMN_NAME");
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection connection = connect(""); Connection rewriting = connect("reWriteBatchedInserts=true");
             Connection saving = connect("autosave=always")) {
            preparedStatements(connection);
            batches(connection, true);
            batches(rewriting, false);
            fetchSizes(connection);
            fetchSizes(saving);
            updatableResults(connection);
            metadata(connection);
            System.out.println(connection.unwrap(PGConnection.class).getCopyAPI()
                .copyIn("COPY entry (tenant, amount) FROM STDIN (FORMAT csv)", new StringReader("1,2\n3,4\n"), 3));
        }
    }
}
