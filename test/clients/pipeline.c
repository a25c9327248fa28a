/*
 * Runs a script in libpq's pipeline mode and prints each result. A line is a statement, or:
 *
 *   sync        ends the batch, which arrives in one piece unless it has a "flush"
 *   flush       waits for the results so far, and leaves the batch open
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

static PGconn *connection;

static void
require(int succeeded)
{
	if (!succeeded)
	{
		fputs(PQerrorMessage(connection), stderr);
		exit(EXIT_FAILURE);
	}
}

static ExecStatusType
print_result(PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);

	printf("%s %s", PQresStatus(status), PQcmdStatus(result));
	if (status == PGRES_FATAL_ERROR)
		printf("%s %s", PQresultErrorField(result, PG_DIAG_SQLSTATE),
			   PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
	for (int row = 0; row < PQntuples(result); row++)
	{
		for (int column = 0; column < PQnfields(result); column++)
			printf("%s%s", column == 0 ? " | " : ",", PQgetvalue(result, row, column));
	}
	putchar('\n');
	PQclear(result);
	return status;
}

static void
receive_statements(int count)
{
	PGresult *result;

	require(PQflush(connection) == 0);
	while (count-- > 0)
	{
		while ((result = PQgetResult(connection)) != NULL)
			print_result(result);
	}
}

/* An error of the commit comes before the sync's own result. */
static void
receive_sync(void)
{
	PGresult *result;

	do
	{
		result = PQgetResult(connection);
		require(PQstatus(connection) == CONNECTION_OK);
	} while (result == NULL || print_result(result) != PGRES_PIPELINE_SYNC);
}

int
main(int argc, char **argv)
{
	char line[1024];
	int pending = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	connection = PQconnectdb("");
	require(PQstatus(connection) == CONNECTION_OK && PQenterPipelineMode(connection));
	require(argc == 2 && freopen(argv[1], "r", stdin) != NULL);
	while (fgets(line, sizeof(line), stdin) != NULL)
	{
		int is_sync = strcmp(line, "sync\n") == 0;

		if (is_sync || strcmp(line, "flush\n") == 0)
		{
			require(is_sync ? PQpipelineSync(connection) : PQsendFlushRequest(connection));
			receive_statements(pending);
			if (is_sync)
				receive_sync();
			pending = 0;
		}
		else
		{
			require(PQsendQueryParams(connection, line, 0, NULL, NULL, NULL, NULL, 0));
			pending++;
		}
	}
	PQfinish(connection);
	return EXIT_SUCCESS;
}
