/*
 * Learns which of the users' stable functions query workers.
 *
 * Such a query runs under its caller's snapshot, so the caller needs views of all workers from its
 * start. Taking them for every stable function would send purely local statements to the workers.
 * So a function counts once its source names a distributed table, or once it is caught reaching one
 * in some other way, and is then remembered for all sessions.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog.h"
#include "gate.h"
#include "snapshot.h"

#define KNOWN_SLOTS 8192
#define RECENT_CALLS 64
#define SOURCE_SLOTS 256

static object_access_hook_type next_access;
static pg_atomic_uint64 *known; /* by hash: a function that loses its slot is learnt again */

/* By OID: the functions whose source this backend has read, and the catalog's generation then. */
static uint64 sources_read[SOURCE_SLOTS];

static Oid recent_calls[RECENT_CALLS];
static uint64 call_count = 0;

static void
create_known(void)
{
	for (int i = 0; i < KNOWN_SLOTS; i++)
		pg_atomic_init_u64(&known[i], 0);
}

/* The executor announces each function as it sets up a call to it. */
static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int part, void *arg)
{
	if (next_access != NULL)
		next_access(access, class_id, object_id, part, arg);
	if (access != OAT_FUNCTION_EXECUTE)
		return;
	if (object_id == F_PG_NOTIFY)
		sw_activity_note_notify();
	else if (object_id >= FirstNormalObjectId && func_volatile(object_id) == PROVOLATILE_STABLE)
		recent_calls[call_count++ % RECENT_CALLS] = object_id;
}

void
sw_stable_init(void)
{
	static const SwSharedPart part = {"shardwright functions", KNOWN_SLOTS * sizeof(*known), 0,
									  (void **) &known, create_known};

	sw_shared_add(&part);
	next_access = object_access_hook;
	object_access_hook = on_object_access;
}

uint64
sw_stable_call_count(void)
{
	return call_count;
}

List *
sw_stable_calls_since(uint64 count)
{
	List *functions = NIL;

	if (call_count - count > RECENT_CALLS)
		count = call_count - RECENT_CALLS;
	for (; count < call_count; count++)
		functions = list_append_unique_oid(functions, recent_calls[count % RECENT_CALLS]);
	return functions;
}

static uint64
key_of(Oid function)
{
	return (uint64) MyDatabaseId << 32 | function;
}

static pg_atomic_uint64 *
slot_of(Oid function)
{
	return &known[(murmurhash32(MyDatabaseId) + function) % KNOWN_SLOTS];
}

/* Any word that could be its name will do: a wrong guess costs only time. */
static bool
names_distributed_table(const char *source)
{
	const char *qualifier = NULL;

	while (*source != '\0')
	{
		bool quoted = *source == '"';
		size_t length = quoted ? strcspn(++source, "\"") : strcspn(source, " \t\r\n.,;()'\"");
		char *word = quoted ? pnstrdup(source, length)
							: downcase_identifier(source, (int) length, false, true);
		Oid schema = qualifier != NULL ? get_namespace_oid(qualifier, true) : InvalidOid;

		truncate_identifier(word, (int) strlen(word), false);
		if (length > 0 &&
			sw_catalog_distributed_table(OidIsValid(schema) ? get_relname_relid(word, schema)
															: RelnameGetRelid(word)) != NULL)
			return true;
		source += length + (quoted && source[length] != '\0');
		qualifier = *source == '.' ? word : NULL;
		if (*source != '\0' && *source != '"')
			source++;
	}
	return false;
}

static void
read_source(Oid function)
{
	uint64 mark = sw_catalog_generation() << 32 | function;

	if (sources_read[function % SOURCE_SLOTS] == mark)
		return;
	sources_read[function % SOURCE_SLOTS] = mark;
	if (sw_catalog_installed() && get_func_prokind(function) == PROKIND_FUNCTION &&
		names_distributed_table(TextDatumGetCString(
			DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(function)))))
		pg_atomic_write_u64(slot_of(function), key_of(function));
}

bool
sw_stable_reach_workers(const List *functions)
{
	ListCell *cell;

	foreach(cell, functions)
	{
		read_source(lfirst_oid(cell));
		if (pg_atomic_read_u64(slot_of(lfirst_oid(cell))) == key_of(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* One of them has queried a worker. Unless that is explained already, all are suspects. */
void
sw_stable_learn(const List *functions)
{
	ListCell *cell;

	if (sw_stable_reach_workers(functions))
		return;
	foreach(cell, functions)
		pg_atomic_write_u64(slot_of(lfirst_oid(cell)), key_of(lfirst_oid(cell)));
}
