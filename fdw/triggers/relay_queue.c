/*
 * Puts a relay's events in core's queue.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "parser/parse_relation.h"
#include "utils/rel.h"

#include "compat.h"
#include "spool.h"

/* Core queues row events only for an ordinary table, so it is shown one with our table's OID. */
struct SwRelayQueue
{
	EState *estate;
	SwCompatPermissions *permissions;
	RelationData relation;
	FormData_pg_class form;
	TriggerDesc triggers;
	ResultRelInfo target;
};

SwRelayQueue *
sw_relay_queue_begin(Relation relation)
{
	ParseState *parse = make_parsestate(NULL);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(parse, relation, AccessShareLock, NULL, false, false);
	SwRelayQueue *queue = palloc0(sizeof(SwRelayQueue));

	queue->estate = CreateExecutorState();
	sw_compat_init_parsed_range_table(queue->estate, parse);
	queue->permissions = sw_compat_permissions_of(item);
	memcpy(&queue->form, relation->rd_rel, CLASS_TUPLE_SIZE);
	queue->form.relkind = RELKIND_RELATION;
	queue->relation.rd_id = RelationGetRelid(relation);
	queue->relation.rd_rel = &queue->form;
	queue->relation.rd_att = CreateTemplateTupleDesc(0);
	queue->triggers = (TriggerDesc){.numtriggers = 1, .trig_update_after_row = true};
	queue->target = (ResultRelInfo){
		.type = T_ResultRelInfo,
		.ri_RangeTableIndex = 1,
		.ri_RelationDesc = &queue->relation,
		.ri_TrigDesc = &queue->triggers,
		.ri_TrigOldSlot = MakeSingleTupleTableSlot(queue->relation.rd_att, &TTSOpsVirtual)};
	return queue;
}

/* EXPLAIN ANALYZE reports on the statement's copy of the relay, so that gets the trigger's name. */
Trigger *
sw_relay_find(ResultRelInfo *target, const Trigger *trigger)
{
	const TriggerDesc *current = target->ri_RelationDesc->trigdesc;
	Oid relay_id = InvalidOid;

	for (int i = 0; current != NULL && i < current->numtriggers; i++)
	{
		if (sw_trigger_relayed_by(&current->triggers[i]) == trigger->tgoid)
			relay_id = current->triggers[i].tgoid;
	}
	for (int i = 0; i < target->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *relay = &target->ri_TrigDesc->triggers[i];

		if (relay->tgoid != relay_id)
			continue;
		relay->tgname = trigger->tgname;
		relay->tgconstraint = trigger->tgconstraint;
		return relay;
	}
	elog(ERROR, "trigger \"%s\" of distributed table \"%s\" has no relay", trigger->tgname,
		 RelationGetRelationName(target->ri_RelationDesc));
}

void
sw_relay_queue_add(SwRelayQueue *queue, Trigger *relay, Bitmapset *rows_name)
{
	queue->triggers.triggers = relay;
	queue->permissions->updatedCols = rows_name;
	ExecARUpdateTriggers(queue->estate, &queue->target, NULL, NULL, NULL, NULL,
						 queue->target.ri_TrigOldSlot, NIL, NULL, false);
	ResetPerTupleExprContext(queue->estate);
}

void
sw_relay_queue_end(SwRelayQueue *queue)
{
	FreeExecutorState(queue->estate);
}
