/*
 * Decides, before any row is known, which triggers a write can fire.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "hierarchy.h"
#include "root.h"
#include "set_trigger.h"

static List *registered = NIL;

void
sw_trigger_register(const SwSetTrigger *methods)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	registered = lappend(registered, unconstify(SwSetTrigger *, methods));
	MemoryContextSwitchTo(caller);
}

const Trigger *
sw_trigger_copy(Relation relation, int position)
{
	TriggerDesc one = {.triggers = &relation->trigdesc->triggers[position], .numtriggers = 1};

	return CopyTriggerDesc(&one)->triggers;
}

const SwSetTrigger *
sw_trigger_set_methods(const Trigger *trigger)
{
	ListCell *cell;

	if (!TRIGGER_FOR_ROW(trigger->tgtype) || !TRIGGER_FOR_AFTER(trigger->tgtype))
		return NULL;
	foreach(cell, registered)
	{
		const SwSetTrigger *methods = lfirst(cell);

		if (methods->claims(trigger))
			return methods;
	}
	return NULL;
}

Oid
sw_trigger_relayed_by(const Trigger *trigger)
{
	if (!trigger->tgisinternal || trigger->tgnargs != 1 ||
		strncmp(trigger->tgname, SW_RELAY_NAME, strlen(SW_RELAY_NAME)) != 0)
		return InvalidOid;
	return atooid(trigger->tgargs[0]);
}

Bitmapset *
sw_trigger_plain_columns(const Bitmapset *offset)
{
	Bitmapset *plain = NULL;

	for (int bit = -1; (bit = bms_next_member(offset, bit)) >= 0;)
		plain = bms_add_member(plain, bit + FirstLowInvalidHeapAttributeNumber);
	return plain;
}

/* The target list lacks a generated column that is set to DEFAULT, which UPDATE OF counts. */
Bitmapset *
sw_trigger_assigned_by(const Query *query)
{
	return sw_trigger_plain_columns(
		sw_compat_permissions(query, rt_fetch(query->resultRelation, query->rtable))->updatedCols);
}

static bool
is_computed_from(Relation relation, AttrNumber attnum, const Bitmapset *columns)
{
	Bitmapset *used = NULL;

	pull_varattnos(build_column_default(relation, attnum), 1, &used);
	for (int bit = -1; (bit = bms_next_member(used, bit)) >= 0;)
	{
		int column = bit + FirstLowInvalidHeapAttributeNumber;

		if (column > 0 && bms_is_member(column, columns))
			return true;
	}
	return false;
}

/* UPDATE OF counts the generated columns that are computed again: all, after a BEFORE trigger. */
static bool
counts_as_updated(Relation relation, AttrNumber attnum, const Bitmapset *assigned)
{
	if (bms_is_member(attnum, assigned))
		return true;
	return TupleDescAttr(RelationGetDescr(relation), attnum - 1)->attgenerated &&
		   ((relation->trigdesc != NULL && relation->trigdesc->trig_update_before_row) ||
			is_computed_from(relation, attnum, assigned));
}

Bitmapset *
sw_trigger_changed_by(Relation relation, const Bitmapset *assigned)
{
	bool any = sw_trigger_any_applies_before_row(relation, CMD_UPDATE, assigned);
	Bitmapset *changed = NULL;

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(relation); attnum++)
	{
		if (any || counts_as_updated(relation, (AttrNumber) attnum, assigned))
			changed = bms_add_member(changed, attnum);
	}
	return changed;
}

/* Cached plans may rely on this: they are dropped when the replication role changes. */
static bool
is_enabled(const Trigger *trigger)
{
	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
		   trigger->tgenabled == (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA
									  ? TRIGGER_FIRES_ON_REPLICA
									  : TRIGGER_FIRES_ON_ORIGIN);
}

static bool
is_for(const Trigger *trigger, CmdType command)
{
	return command == CMD_INSERT   ? TRIGGER_FOR_INSERT(trigger->tgtype)
		   : command == CMD_UPDATE ? TRIGGER_FOR_UPDATE(trigger->tgtype)
								   : TRIGGER_FOR_DELETE(trigger->tgtype);
}

static bool
passes_column_list(Relation relation, const Trigger *trigger, const Bitmapset *assigned)
{
	for (int i = 0; i < trigger->tgnattr; i++)
	{
		if (counts_as_updated(relation, trigger->tgattr[i], assigned))
			return true;
	}
	return trigger->tgnattr == 0;
}

bool
sw_trigger_applies(Relation relation, const Trigger *trigger, CmdType command,
				   const Bitmapset *assigned)
{
	if (!is_for(trigger, command) || !is_enabled(trigger) ||
		OidIsValid(sw_trigger_relayed_by(trigger)) ||
		(command == CMD_UPDATE && !passes_column_list(relation, trigger, assigned)))
		return false;

	/* A root's row triggers are only the models of those of its leaves. */
	if (TRIGGER_FOR_ROW(trigger->tgtype) && sw_hierarchy_is_partitioned(RelationGetRelid(relation)))
		return false;

	const SwSetTrigger *set = sw_trigger_set_methods(trigger);

	if (set != NULL)
		return set->needs_rows(relation, trigger, command,
							   command == CMD_UPDATE ? sw_trigger_changed_by(relation, assigned)
													 : NULL);

	/* Workers do the work of a deferrable unique constraint's trigger. */
	return trigger->tgfoid != F_UNIQUE_KEY_RECHECK;
}

static bool
any_own_applies(Relation relation, CmdType command, const Bitmapset *assigned, int type_bits)
{
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		if ((relation->trigdesc->triggers[i].tgtype & type_bits) == type_bits &&
			sw_trigger_applies(relation, sw_trigger_copy(relation, i), command, assigned))
			return true;
	}
	return false;
}

bool
sw_trigger_all_ride(Relation relation, CmdType command, const Bitmapset *assigned, bool one_row)
{
	Bitmapset *changed = command == CMD_UPDATE ? sw_trigger_changed_by(relation, assigned) : NULL;

	if (sw_hierarchy_is_partitioned(RelationGetRelid(relation)))
		return false;
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = sw_trigger_copy(relation, i);

		if (!sw_trigger_applies(relation, trigger, command, assigned))
			continue;

		const SwSetTrigger *set = sw_trigger_set_methods(trigger);

		if (set == NULL || set->rides == NULL || !set->rides(trigger, command, changed, one_row))
			return false;
	}
	return true;
}

Bitmapset *
sw_trigger_columns_read(Relation relation, CmdType command, const Bitmapset *assigned)
{
	Bitmapset *columns = NULL;

	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = sw_trigger_copy(relation, i);

		if (!sw_trigger_applies(relation, trigger, command, assigned))
			continue;

		const SwSetTrigger *set = sw_trigger_set_methods(trigger);

		if (set == NULL || set->columns_read == NULL)
			return NULL;
		columns = bms_join(columns, set->columns_read(trigger));
	}
	return columns;
}

/* An update that moves a row fires the triggers of the other two commands as well. */
static bool
any_applies_in_leaves(Oid root, CmdType command, const Bitmapset *assigned, int type_bits)
{
	List *leaves = sw_hierarchy_leaves(root, NoLock);
	bool moves = command == CMD_UPDATE && sw_root_may_move_rows(root, assigned);
	bool found = false;
	ListCell *cell;

	type_bits |= TRIGGER_TYPE_ROW;
	foreach(cell, leaves)
	{
		if (found || !sw_root_class_of(lfirst_oid(cell))->relhastriggers)
			continue;

		Relation leaf = table_open(lfirst_oid(cell), AccessShareLock);

		found = any_own_applies(leaf, command, sw_root_pass_down(root, lfirst_oid(cell), assigned),
								type_bits) ||
				(moves && (any_own_applies(leaf, CMD_DELETE, NULL, type_bits) ||
						   any_own_applies(leaf, CMD_INSERT, NULL, type_bits)));
		table_close(leaf, NoLock);
	}
	return found;
}

static bool
any_applies(Relation relation, CmdType command, const Bitmapset *assigned, int type_bits)
{
	Oid relid = RelationGetRelid(relation);

	return any_own_applies(relation, command, assigned, type_bits) ||
		   (sw_hierarchy_is_partitioned(relid) &&
			any_applies_in_leaves(relid, command, assigned, type_bits));
}

bool
sw_trigger_any_own_applies(Relation relation, CmdType command, const Bitmapset *assigned)
{
	return any_own_applies(relation, command, assigned, 0);
}

bool
sw_trigger_any_applies(Relation relation, CmdType command, const Bitmapset *assigned)
{
	return any_applies(relation, command, assigned, 0);
}

bool
sw_trigger_any_applies_before_row(Relation relation, CmdType command, const Bitmapset *assigned)
{
	return any_applies(relation, command, assigned, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_ROW);
}
