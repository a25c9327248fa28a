/*
 * Runs COPY FROM: by forwarding lines where that is the same, else by parsing and loading rows.
 *
 * Workers judge a row some time after we have read it. So before a bad row is reported, they get to
 * judge all rows before it, and the first bad one is named.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "commands/copyfrom_internal.h"
#include "commands/progress.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lwlock.h"
#include "utils/portal.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "compat.h"
#include "copy.h"
#include "copy_from.h"
#include "events.h"
#include "hierarchy.h"
#include "remote.h"
#include "routed.h"
#include "ship.h"
#include "write.h"

typedef struct Copy
{
	Relation relation;
	CopyFromState input;
	EState *estate;
	ResultRelInfo *target;
	SwEvents *events;
	SwRouted *routed; /* for a root */
	SwFeed *feed;
	SwForwarder *forwarder; /* either this or the loader */
	SwLoader *loader;
	SwBinaryForwarder *binary; /* may take turns with the loader */

	SubTransactionId subtransaction;
	bool has_unsent_rows;
	bool is_read_meanwhile; /* by a function that it calls */
	bool refused_access;
	struct Copy *outer; /* in the list of running copies */
} Copy;

static Copy *running = NULL;

static void
refuse_access(Copy *copy)
{
	copy->refused_access = true;
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot use table \"%s\" in a subtransaction of a COPY to it",
						   RelationGetRelationName(copy->relation)),
					errhint("Move the query out of the block that has an EXCEPTION clause.")));
}

static void
catch_up(Copy *copy)
{
	/* If that subtransaction rolled back, it would take the rows with it. */
	if (copy->subtransaction != GetCurrentSubTransactionId())
		refuse_access(copy);
	sw_feed_flush(copy->feed);
	copy->has_unsent_rows = copy->forwarder != NULL || copy->binary != NULL;
}

/* A trigger or volatile function sees the rows before the one for which it is called. */
void
sw_copy_before_access(Oid relid)
{
	for (Copy *copy = running; unlikely(copy != NULL); copy = copy->outer)
	{
		if (!sw_hierarchy_overlap(sw_catalog_table(RelationGetRelid(copy->relation)), relid))
			continue;
		copy->is_read_meanwhile = true;
		if (copy->has_unsent_rows)
			catch_up(copy);
	}
}

/* Can one row keep another out? */
static bool
has_conflicts(Relation relation)
{
	List *indexes = RelationGetIndexList(relation);
	bool found = false;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_index->indisunique || index->rd_index->indisexclusion;
		index_close(index, AccessShareLock);
	}
	return found;
}

static void
drop_context(ErrorData *error, void *arg)
{
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		error->context = NULL;
}

/* A shard was created or truncated when its table was, and only its worker remembers that. */
static void
check_freeze(Relation relation)
{
	InvalidateCatalogSnapshot();
	if (!ThereAreNoPriorRegisteredSnapshots() || !ThereAreNoReadyPortals())
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				 errmsg("cannot perform COPY FREEZE because of prior transaction activity")));

	const SwShard *shard = &sw_catalog_table(RelationGetRelid(relation))->shards[0];
	SwCommand command = {.sql = psprintf("COPY %s FROM STDIN (FREEZE)",
										 sw_catalog_quoted_name(shard->node_id, &shard->remote)),
						 .flags = SW_COMMAND_COPY};
	SwRequest *request = sw_remote_start(shard->node_id, NULL, SW_INTENT_WRITE, &command);

	sw_request_filter_errors(request, drop_context, NULL);
	sw_request_copy_end(request);
	sw_request_finish(request);
}

/* Under ON_ERROR ignore, did the line that was just read have a bad value? */
static bool
skip_bad_row(CopyFromState input)
{
	if (!sw_compat_copy_take_soft_error(input))
		return false;

	uint64 limit = sw_compat_copy_reject_limit(input);

	if (limit > 0 && sw_compat_copy_skipped(input) > limit)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
						errmsg("skipped more than REJECT_LIMIT (" UINT64_FORMAT
							   ") rows due to data type incompatibility",
							   limit)));
	return true;
}

static void
report_skipped_rows(CopyFromState input)
{
	uint64 skipped = sw_compat_copy_skipped(input);

	if (skipped > 0 && !sw_compat_copy_is_silent(input))
		ereport(NOTICE, (errmsg(UINT64_FORMAT " %s skipped due to data type incompatibility",
								skipped, skipped == 1 ? "row was" : "rows were")));
}

static bool
read_row(Copy *copy, TupleTableSlot *slot)
{
	ExprContext *context = GetPerTupleExprContext(copy->estate);
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	bool found;

	ExecClearTuple(slot);
	do
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		found = NextCopyFrom(copy->input, context, slot->tts_values, slot->tts_isnull);
	} while (found && skip_bad_row(copy->input));
	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(copy->relation);
	context->ecxt_scantuple = slot;
	return true;
}

static bool
has_before_row_triggers(const Copy *copy)
{
	return copy->events != NULL && copy->routed == NULL &&
		   sw_trigger_any_applies_before_row(copy->relation, CMD_INSERT, NULL);
}

/* False if a trigger drops the row. */
static bool
check_row(Copy *copy, TupleTableSlot *slot, bool fires_before)
{
	const TupleConstr *constraints = RelationGetDescr(copy->relation)->constr;

	if (copy->routed != NULL)
		return sw_routed_check(copy->routed, NULL, slot, false);
	if (fires_before && !ExecBRInsertTriggers(copy->estate, copy->target, slot))
		return false;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(copy->target, copy->estate, slot, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(copy->target, slot, copy->estate);
	return true;
}

static void
load_row(Copy *copy, TupleTableSlot *slot)
{
	sw_load_line(copy->loader, slot, copy->input->cur_lineno);
	copy->has_unsent_rows = true;
	if (copy->is_read_meanwhile)
		catch_up(copy);
	if (copy->events != NULL)
		sw_events_add(copy->events, CMD_INSERT, NULL, slot);
	if (copy->events != NULL && copy->routed != NULL)
		sw_routed_add_events(copy->routed, NULL, slot);
}

static uint64
parse_and_load(Copy *copy)
{
	EState *estate = copy->estate;
	TupleDesc columns = RelationGetDescr(copy->relation);
	TupleTableSlot *slot = ExecInitExtraTupleSlot(estate, columns, &TTSOpsVirtual);
	ExprState *condition = ExecInitQual((List *) copy->input->whereClause, NULL);
	bool fires_before = has_before_row_triggers(copy);
	int64 rows = 0;
	int64 excluded = 0;

	while (read_row(copy, slot))
	{
		if (!ExecQual(condition, GetPerTupleExprContext(estate)))
		{
			pgstat_progress_update_param(PROGRESS_COPY_TUPLES_EXCLUDED, ++excluded);
			continue;
		}
		if (!check_row(copy, slot, fires_before))
			continue;
		load_row(copy, slot);
		if (copy->binary != NULL)
			rows += sw_binary_forward_buffered(copy->binary);
		pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, ++rows);
	}
	return rows;
}

static void
describe_position(void *arg)
{
	Copy *copy = arg;

	if (sw_feed_owns_errors(copy->feed))
		return;
	if (copy->forwarder != NULL)
		sw_forward_expose_line(copy->forwarder);
	CopyFromErrorCallback(copy->input);
}

/* A binary field that is too short is reported as a violation of the protocol. */
static bool
means_bad_row(int code)
{
	int category = ERRCODE_TO_CATEGORY(code);

	return category == ERRCODE_DATA_EXCEPTION ||
		   category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED || code == ERRCODE_PROTOCOL_VIOLATION;
}

/* In the handler of an error. Anything but a bad row is raised at once. */
static void
raise_first_error(Copy *copy)
{
	if (!means_bad_row(geterrcode()))
		PG_RE_THROW();
	MemoryContextSwitchTo(copy->estate->es_query_cxt);

	ErrorData *error = CopyErrorData();

	FlushErrorState();

	/* A sequence that has run out is still locked, and we are about to wait for workers. */
	LWLockReleaseAll();
	if (copy->forwarder != NULL)
		sw_forward_failed_line(copy->forwarder);
	ReThrowError(sw_feed_first_error(copy->feed, error));
}

static uint64
transfer(Copy *copy)
{
	volatile uint64 rows = 0;

	copy->outer = running;
	copy->subtransaction = GetCurrentSubTransactionId();
	copy->has_unsent_rows = copy->forwarder != NULL;
	running = copy;
	PG_TRY();
	{
		ErrorContextCallback position = {
			.previous = error_context_stack, .callback = describe_position, .arg = copy};

		error_context_stack = &position;
		rows = copy->forwarder != NULL ? sw_forward_all(copy->forwarder) : parse_and_load(copy);

		/* The function may have caught the refusal. */
		if (copy->refused_access)
			refuse_access(copy);
		sw_feed_flush(copy->feed);
		error_context_stack = position.previous;
		running = copy->outer;
	}
	PG_CATCH();
	{
		running = copy->outer;
		raise_first_error(copy);
	}
	PG_END_TRY();
	return rows;
}

static void
choose_path(Copy *copy)
{
	bool leaves_fire =
		copy->routed != NULL && sw_trigger_any_applies(copy->relation, CMD_INSERT, NULL);
	const char *refusal =
		leaves_fire || has_before_row_triggers(copy) || sw_events_need_rows(copy->events)
			? "a trigger or constraint that needs its rows"
			: sw_copy_forwarding_refusal(copy->input);
	bool ordered = copy->routed != NULL || has_conflicts(copy->relation);

	if (refusal != NULL)
	{
		elog(DEBUG1, "the coordinator parses this COPY because of %s", refusal);
		copy->loader =
			sw_load_begin_columns(copy->relation, sw_ship_written_columns(copy->relation), ordered);
		copy->feed = sw_load_feed(copy->loader);
		return;
	}
	elog(DEBUG1, "workers parse the rows of this COPY");
	if (copy->input->opts.binary)
	{
		copy->binary = sw_binary_begin(copy->input, GetPerTupleExprContext(copy->estate), ordered);
		copy->loader = sw_binary_loader(copy->binary);
		copy->feed = sw_load_feed(copy->loader);
		return;
	}
	copy->forwarder = sw_forward_begin(copy->input, GetPerTupleExprContext(copy->estate), ordered);
	copy->feed = sw_forward_feed(copy->forwarder);
}

uint64
sw_copy_from(ParseState *parse, Relation relation, const CopyStmt *statement, List *condition)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Copy *copy = palloc0(sizeof(Copy));

	sw_compat_init_parsed_range_table(estate, parse);
	copy->relation = relation;
	copy->estate = estate;
	copy->target = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, copy->target, 1);
	sw_write_before_access(RelationGetRelid(relation), NULL);
	copy->input =
		BeginCopyFrom(parse, relation, (Node *) condition, statement->filename,
					  statement->is_program, NULL, statement->attlist, statement->options);
	if (copy->input->opts.freeze)
		check_freeze(relation);
	AfterTriggerBeginQuery();
	copy->events = sw_events_begin(estate, copy->target, list_make1_int(CMD_INSERT), NULL);
	if (sw_hierarchy_is_partitioned(RelationGetRelid(relation)))
		copy->routed =
			sw_routed_begin(estate, copy->target, list_make1_int(CMD_INSERT), NULL, &copy->events);
	choose_path(copy);

	uint64 rows = transfer(copy);

	report_skipped_rows(copy->input);
	sw_events_end(copy->events);
	AfterTriggerEndQuery(estate);
	EndCopyFrom(copy->input);
	MemoryContextSwitchTo(caller);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
	return rows;
}
