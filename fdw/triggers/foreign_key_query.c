/*
 * A foreign key's statements that go through the coordinator's planner, and so serve any table.
 *
 * They run as the owner of the table that they name, past its row security. Their AFTER triggers
 * join the queue of the statement that caused them, so that actions spread level by level as on one
 * server. Plans for one key are kept, by their text; a set of keys is planned for its size.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "foreign_key.h"
#include "global_index.h"
#include "planner.h"

#define MOST_KEPT_PLANS 4096

typedef struct KeptPlan
{
	char *signature; /* the text, and the parameters' types */
	SPIPlanPtr plan;
} KeptPlan;

static HTAB *kept_plans = NULL;

static uint32
hash_signature(const void *entry, Size size)
{
	const char *signature = *(char *const *) entry;

	return hash_bytes((const unsigned char *) signature, (int) strlen(signature));
}

static int
compare_signatures(const void *left, const void *right, Size size)
{
	return strcmp(*(char *const *) left, *(char *const *) right);
}

/* Between transactions no plan is running. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	HASH_SEQ_STATUS all;
	KeptPlan *kept;

	if (event != XACT_EVENT_PRE_COMMIT || kept_plans == NULL ||
		hash_get_num_entries(kept_plans) <= MOST_KEPT_PLANS)
		return;
	hash_seq_init(&all, kept_plans);
	while ((kept = hash_seq_search(&all)) != NULL)
	{
		SPI_freeplan(kept->plan);
		pfree(kept->signature);
	}
	hash_destroy(kept_plans);
	kept_plans = NULL;
}

void
sw_foreign_key_query_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}

static SPIPlanPtr
prepare(const char *sql, int count, Oid *types)
{
	SPIPlanPtr plan = SPI_prepare_cursor(sql, count, types, SW_PLAN_KEYS_APART);

	if (plan == NULL)
		elog(ERROR, "could not prepare: %s", sql);
	return plan;
}

static SPIPlanPtr
kept_plan(const char *sql, int count, Oid *types)
{
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = sizeof(KeptPlan),
					   .hash = hash_signature,
					   .match = compare_signatures};
	StringInfoData signature;

	if (kept_plans == NULL)
		kept_plans = hash_create("shardwright key plans", 64, &control,
								 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE);
	initStringInfo(&signature);
	appendStringInfoString(&signature, sql);
	for (int i = 0; i < count; i++)
		appendStringInfo(&signature, " %u", types[i]);

	KeptPlan *kept = hash_search(kept_plans, &signature.data, HASH_FIND, NULL);

	if (kept != NULL)
		return kept->plan;

	SPIPlanPtr plan = prepare(sql, count, types);
	char *lasting = MemoryContextStrdup(TopMemoryContext, signature.data);

	SPI_keepplan(plan);
	kept = hash_search(kept_plans, &lasting, HASH_ENTER, NULL);
	kept->plan = plan;
	return plan;
}

static Datum
array_of(const SwKeySet *keys, int column)
{
	ArrayBuildState *array = initArrayResult(keys->types[column], CurrentMemoryContext, false);

	for (int i = 0; i < keys->count; i++)
		accumArrayResult(array, sw_key_values(keys, i)[column], sw_key_nulls(keys, i)[column],
						 keys->types[column], CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* There are no arrays of arrays, so such keys go one at a time. */
static bool
fit_arrays(const SwKeySet *keys)
{
	for (int i = 0; i < keys->width; i++)
	{
		if (!OidIsValid(get_array_type(keys->types[i])))
			return false;
	}
	return true;
}

/*
 * Call between SPI_connect and SPI_finish. With "latest", it sees past the transaction's snapshot.
 * Returns SPI's code.
 */
static int
execute(Oid relid, const char *sql, const SwKeySet *keys, bool latest, long limit)
{
	Oid types[SW_KEY_MAX_WIDTH];
	Datum values[SW_KEY_MAX_WIDTH];
	char nulls[SW_KEY_MAX_WIDTH];
	bool single = keys->count == 1;

	for (int i = 0; i < keys->width; i++)
	{
		types[i] = single ? keys->types[i] : get_array_type(keys->types[i]);
		values[i] = single ? keys->values[i] : array_of(keys, i);
		nulls[i] = single && keys->nulls[i] ? 'n' : ' ';
	}

	SwIdentity before = sw_key_become_owner(relid);
	SPIPlanPtr plan = (single ? kept_plan : prepare)(sql, keys->width, types);

	latest = latest && IsolationUsesXactSnapshot() && sw_catalog_distributed_table(relid) == NULL;
	if (latest)
		CommandCounterIncrement();

	int result = SPI_execute_snapshot(
		plan, values, nulls, latest ? GetLatestSnapshot() : InvalidSnapshot,
		latest ? GetTransactionSnapshot() : InvalidSnapshot, false, false, limit);

	if (result < 0)
		elog(ERROR, "could not run: %s", sql);
	sw_key_restore_user(before);
	return result;
}

static char *
child_condition(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys)
{
	SwKeyMatch match = sw_foreign_key_match(key, values, SW_END_CHILD);
	char *condition = sw_key_match(&match, keys);

	if (keys->count == 1)
		return condition;
	return psprintf("EXISTS (SELECT FROM %s WHERE %s)", sw_key_source(keys, false), condition);
}

static bool
returns_row(Oid relid, const char *sql, const SwKeySet *keys)
{
	SPI_connect();
	execute(relid, sql, keys, true, 1);

	bool found = SPI_processed > 0;

	SPI_finish();
	return found;
}

/* For one key the answer is final: it waits for whoever is removing the child. */
bool
sw_foreign_key_any_child(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys)
{
	Oid child = key->relids[SW_END_CHILD];

	if (keys->count > 1 && !fit_arrays(keys))
		return true;

	/* With LIMIT, a planner counts on an early match, and may compare each row with every key. */
	char *sql = psprintf(
		"SELECT 1 FROM %s WHERE %s %s", sw_key_table(child), child_condition(key, values, keys),
		keys->count == 1 ? "LIMIT 1" : "HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 0");

	/* Asking for a lock makes every worker that is asked take part in the commit. */
	if (!returns_row(child, sql, keys))
		return false;
	return keys->count > 1 || values == SW_END_CHILD ||
		   returns_row(child, psprintf("%s FOR KEY SHARE OF x", sql), keys);
}

static char *
assignments(const SwForeignKey *key, CmdType command, const SwKeySet *keys)
{
	char action = sw_foreign_key_action(key, command);
	const AttrNumber *columns;
	int count = sw_foreign_key_assigned(key, command, &columns);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < count; i++)
		appendStringInfo(
			&sql, "%s%s = %s", i > 0 ? ", " : "",
			quote_identifier(get_attname(key->relids[SW_END_CHILD], columns[i], false)),
			action == FKCONSTR_ACTION_CASCADE	? sw_key_value(keys, key->count + i)
			: action == FKCONSTR_ACTION_SETNULL ? "NULL"
												: "DEFAULT");
	return sql.data;
}

static char *
action_sql(const SwForeignKey *key, CmdType command, const SwKeySet *keys)
{
	char *child = sw_key_table(key->relids[SW_END_CHILD]);

	if (command == CMD_DELETE && key->on_delete == FKCONSTR_ACTION_CASCADE)
		return psprintf("DELETE FROM %s WHERE %s", child,
						child_condition(key, SW_END_PARENT, keys));
	if (keys->width == key->count || keys->count == 1)
		return psprintf("UPDATE %s SET %s WHERE %s", child, assignments(key, command, keys),
						child_condition(key, SW_END_PARENT, keys));

	SwKeyMatch match = sw_foreign_key_match(key, SW_END_PARENT, SW_END_CHILD);

	return psprintf("UPDATE %s SET %s FROM %s WHERE %s", child, assignments(key, command, keys),
					sw_key_source(keys, false), sw_key_match(&match, keys));
}

void
sw_foreign_key_act(const SwForeignKey *key, CmdType command, const SwKeySet *keys)
{
	int step = fit_arrays(keys) ? keys->count : 1;

	for (int first = 0; first < keys->count; first += step)
	{
		SwKeySet part = sw_key_set_slice(keys, first, step);

		SPI_connect();
		if (execute(key->relids[SW_END_CHILD], action_sql(key, command, &part), &part, true, 0) ==
			SPI_OK_REWRITTEN)
			sw_foreign_key_report_rewritten(key);
		SPI_finish();
	}
}

void
sw_foreign_key_lock_parents_here(const SwForeignKey *key, SwKeyEnd values, const SwKeySet *keys,
								 bool *missing)
{
	Oid parent = key->relids[SW_END_PARENT];
	SwKeyMatch match = sw_foreign_key_match(key, values, SW_END_PARENT);
	int step = fit_arrays(keys) && sw_catalog_distributed_table(parent) == NULL ? keys->count : 1;

	/* A shard does not count the columns of a global index as a key. */
	const char *strength = sw_index_id_is_global(key->index_id) ? "SHARE" : "KEY SHARE";

	for (int first = 0; first < keys->count; first += step)
	{
		SwKeySet part = sw_key_set_slice(keys, first, step);
		bool isnull;

		SPI_connect();

		char *sql = psprintf("SELECT 1 FROM %s WHERE %s FOR %s OF x", sw_key_table(parent),
							 sw_key_match(&match, &part), strength);

		if (step > 1)
			sql = psprintf("SELECT k.n FROM %s WHERE NOT EXISTS (%s)", sw_key_source(&part, true),
						   sql);
		execute(parent, sql, &part, values == SW_END_PARENT, 0);
		missing[first] = step == 1 && SPI_processed == 0;
		for (uint64 i = 0; step > 1 && i < SPI_processed; i++)
			missing[DatumGetInt32(
						SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull)) -
					1] = true;
		SPI_finish();
	}
}
