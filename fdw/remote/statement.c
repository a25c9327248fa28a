/*
 * Sending a command, through the connection's cache of prepared statements if it is worth keeping.
 *
 * An entry is made when its Parse is sent, and removed if that fails. Names are never used twice.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "catalog.h"
#include "connection.h"

#define MOST_STATEMENTS 1024
#define KEPT_AT_FIRST_SIGHT 256
#define RECENT_MISSES 512
#define MOST_BYTES ((size_t) 4 * 1024 * 1024)

typedef struct StatementKey
{
	const char *sql;
	const Oid *types;
	int length;
	int type_count;
} StatementKey;

typedef struct Statement
{
	StatementKey key; /* its text follows its types, in one allocation */
	dlist_node by_use;
	uint64 number;
	char name[24];
} Statement;

static uint32
hash_key(const void *key, Size size)
{
	const StatementKey *statement = key;

	return hash_bytes((const unsigned char *) statement->sql, statement->length);
}

static int
compare_keys(const void *left_key, const void *right_key, Size size)
{
	const StatementKey *left = left_key;
	const StatementKey *right = right_key;

	return left->length != right->length || left->type_count != right->type_count ||
		   memcmp(left->sql, right->sql, left->length) != 0 ||
		   (left->type_count > 0 &&
			memcmp(left->types, right->types, left->type_count * sizeof(Oid)) != 0);
}

static void
create_cache(SwConnection *connection)
{
	HASHCTL control = {.keysize = sizeof(StatementKey),
					   .entrysize = sizeof(Statement),
					   .hash = hash_key,
					   .match = compare_keys,
					   .hcxt = connection->memory};

	connection->statements = hash_create("shardwright statements", 64, &control,
										 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	dlist_init(&connection->statements_by_use);
}

static void
remove_entry(SwConnection *connection, Statement *statement)
{
	void *storage = unconstify(Oid *, statement->key.types);

	connection->statement_bytes -= statement->key.length;
	dlist_delete(&statement->by_use);
	hash_search(connection->statements, &statement->key, HASH_REMOVE, NULL);
	pfree(storage);
}

void
sw_statement_forget(SwConnection *connection, uint64 number)
{
	dlist_iter iter;

	dlist_foreach(iter, &connection->statements_by_use)
	{
		Statement *statement = dlist_container(Statement, by_use, iter.cur);

		if (statement->number == number)
		{
			remove_entry(connection, statement);
			return;
		}
	}
}

static Statement *
least_used(SwConnection *connection)
{
	return dlist_tail_element(Statement, by_use, &connection->statements_by_use);
}

static void
deallocate(SwConnection *connection, const char *name)
{
	char sql[48];

	snprintf(sql, sizeof(sql), "DEALLOCATE %s", name);
	sw_pipeline_control(connection, sql)->kind = SW_STEP_DEALLOCATE;
}

static void
drop_all(SwConnection *connection)
{
	if (!dlist_is_empty(&connection->statements_by_use))
		deallocate(connection, "ALL");
	while (!dlist_is_empty(&connection->statements_by_use))
		remove_entry(connection, least_used(connection));
	connection->statements_generation = sw_catalog_generation();
}

/*
 * Past the first few, a statement must come again soon to be kept. Otherwise those that differ in a
 * literal would fill the worker's memory, and push out the others before they had paid.
 */
static bool
is_worth_keeping(const SwConnection *connection, StatementKey key)
{
	static uint32 recent_misses[RECENT_MISSES];

	if (hash_get_num_entries(connection->statements) < KEPT_AT_FIRST_SIGHT)
		return true;

	uint32 hash = hash_combine(hash_key(&key, sizeof(key)), connection->pid);
	bool seen = recent_misses[hash % RECENT_MISSES] == hash;

	recent_misses[hash % RECENT_MISSES] = hash;
	return seen;
}

static Statement *
prepare(SwConnection *connection, StatementKey key)
{
	while (hash_get_num_entries(connection->statements) >= MOST_STATEMENTS ||
		   connection->statement_bytes + key.length > MOST_BYTES)
	{
		deallocate(connection, least_used(connection)->name);
		remove_entry(connection, least_used(connection));
	}

	size_t type_bytes = key.type_count * sizeof(Oid);
	char *storage = MemoryContextAlloc(connection->memory, type_bytes + key.length + 1);

	if (type_bytes > 0)
		memcpy(storage, key.types, type_bytes);
	key.types = (Oid *) storage;
	key.sql = memcpy(storage + type_bytes, key.sql, key.length + 1);

	Statement *statement = hash_search(connection->statements, &key, HASH_ENTER, NULL);

	statement->number = ++connection->statements_made;
	snprintf(statement->name, sizeof(statement->name), "s" UINT64_FORMAT, statement->number);
	dlist_push_head(&connection->statements_by_use, &statement->by_use);
	connection->statement_bytes += key.length;
	sw_pipeline_push(
		connection, SW_STEP_PARSE,
		PQsendPrepare(connection->pg, statement->name, key.sql, key.type_count, key.types))
		->statement = statement->number;
	return statement;
}

/* NULL if it is not to be kept. */
static Statement *
find_or_prepare(SwConnection *connection, const SwCommand *command)
{
	StatementKey key = {.sql = command->sql,
						.types = command->params.types,
						.length = (int) strlen(command->sql),
						.type_count = command->params.types != NULL ? command->params.count : 0};

	if (key.length > MOST_BYTES / 4)
		return NULL;
	if (unlikely(connection->statements == NULL))
		create_cache(connection);
	if (unlikely(connection->statements_generation != sw_catalog_generation()))
		drop_all(connection);

	Statement *statement = hash_search(connection->statements, &key, HASH_FIND, NULL);

	if (statement == NULL)
		return is_worth_keeping(connection, key) ? prepare(connection, key) : NULL;
	dlist_move_head(&connection->statements_by_use, &statement->by_use);
	return statement;
}

/* Returns the step that will bring the rows. */
SwStep *
sw_statement_send(SwConnection *connection, const SwCommand *command)
{
	const SwParams *params = &command->params;
	int format = (command->flags & SW_COMMAND_TEXT) ? 0 : 1;
	const Statement *statement =
		(command->flags & SW_COMMAND_PREPARE) ? find_or_prepare(connection, command) : NULL;
	int sent;

	if (statement != NULL)
		sent = PQsendQueryPrepared(connection->pg, statement->name, params->count, params->values,
								   params->lengths, params->formats, format);
	else
		sent = PQsendQueryParams(connection->pg, command->sql, params->count, params->types,
								 params->values, params->lengths, params->formats, format);
	return sw_pipeline_push(connection, SW_STEP_COMMAND, sent);
}
