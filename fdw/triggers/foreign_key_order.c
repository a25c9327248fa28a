/*
 * Finds the writes whose foreign keys must take turns.
 *
 * One server gives a row to every key before it goes on to the next row, and actions spread level
 * by level. Giving all rows to one key at once comes to the same, unless two keys meet in one child
 * table at one level and one can change what the other finds there. The answer depends on the
 * schema alone, and errs towards taking turns.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "foreign_key.h"
#include "hierarchy.h"
#include "system_rows.h"

/* A key that is told of deleted or of changed parents. */
typedef struct Step
{
	SwForeignKey key;
	CmdType command;
	Oid child; /* the top of its partition tree */
} Step;

typedef struct Question
{
	Oid relid;
	CmdType command;
} Question;

typedef struct Answer
{
	Question question;
	bool keys_meet;
	bool changes_itself; /* by the action of a key that refers to its own table */
} Answer;

static HTAB *answers = NULL;
static uint64 answers_generation = 0;

static bool
acts(const Step *step)
{
	return sw_foreign_key_acts(sw_foreign_key_action(&step->key, step->command));
}

static bool
deletes(const Step *step)
{
	return step->command == CMD_DELETE && step->key.on_delete == FKCONSTR_ACTION_CASCADE;
}

/* Can the step change the rows that another key reads at that end? */
static bool
disturbs(const Step *step, const SwForeignKey *other, SwKeyEnd end)
{
	const AttrNumber *columns;
	int count = sw_foreign_key_assigned(&step->key, step->command, &columns);

	/* Two partitions may number their columns differently. */
	if (!acts(step) || deletes(step) || step->key.relids[SW_END_CHILD] != other->relids[end])
		return acts(step);
	for (int i = 0; i < count * other->count; i++)
	{
		if (columns[i % count] == other->columns[end][i / count])
			return true;
	}
	return false;
}

static bool
contains(const List *steps, const Step *step)
{
	ListCell *cell;

	foreach(cell, steps)
	{
		const Step *other = lfirst(cell);

		if (other->key.id == step->key.id && other->command == step->command)
			return true;
	}
	return false;
}

/* The table's steps after the given one, or after the user's statement if that is NULL. */
static List *
add_steps(List *steps, Oid table, CmdType command, const Step *cause)
{
	List *members = sw_hierarchy_members(table, NoLock);
	List *triggers = NIL;
	ListCell *cell;

	foreach(cell, members)
		triggers = list_concat(triggers, sw_system_triggers_of(lfirst_oid(cell)));
	foreach(cell, triggers)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));
		Step step = {.command = command};

		if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK ||
			OidIsValid(trigger->tgparentid) ||
			!sw_foreign_key_read(trigger->tgconstraint, &step.key) || contains(steps, &step) ||
			(cause != NULL && !disturbs(cause, &step.key, SW_END_PARENT)))
			continue;
		step.child = sw_hierarchy_top(step.key.relids[SW_END_CHILD]);
		steps = lappend(steps, memcpy(palloc(sizeof(Step)), &step, sizeof(Step)));
	}
	return steps;
}

static List *
next_level(const List *level)
{
	List *next = NIL;
	ListCell *cell;

	foreach(cell, level)
	{
		const Step *step = lfirst(cell);

		if (acts(step))
			next = add_steps(next, step->child, deletes(step) ? CMD_DELETE : CMD_UPDATE, step);
	}
	return next;
}

static bool
any_meet(const List *steps, const List *others)
{
	ListCell *left;
	ListCell *right;

	foreach(left, steps)
	{
		foreach(right, others)
		{
			const Step *step = lfirst(left);
			const Step *other = lfirst(right);

			if (step->child == other->child && !(deletes(step) && deletes(other)) &&
				(step->key.id != other->key.id || step->command != other->command) &&
				disturbs(step, &other->key, SW_END_CHILD))
				return true;
		}
	}
	return false;
}

/* Once a level brings nothing new, keys go round in circles, and any two in those may meet. */
static bool
keys_meet(List *level)
{
	List *seen = NIL;
	List *circling = NIL;
	ListCell *cell;

	for (bool grows = true; level != NIL; level = next_level(level))
	{
		List **known = grows ? &seen : &circling;
		int before = list_length(*known);

		CHECK_FOR_INTERRUPTS();
		if (any_meet(level, level))
			return true;
		foreach(cell, level)
		{
			if (!contains(*known, lfirst(cell)))
				*known = lappend(*known, lfirst(cell));
		}
		if (!grows && list_length(circling) == before)
			break;
		grows = grows && list_length(seen) > before;
	}
	return any_meet(circling, circling);
}

static Answer
work_out(Question question)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "shardwright keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Oid top = sw_hierarchy_top(question.relid);
	List *first = add_steps(NIL, top, question.command, NULL);
	Answer answer = {question, keys_meet(first)};
	ListCell *cell;

	foreach(cell, first)
		answer.changes_itself |= ((const Step *) lfirst(cell))->child == top && acts(lfirst(cell));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return answer;
}

static Answer
answer_for(Oid relid, CmdType command)
{
	Question question = {relid, command};

	if (answers == NULL || answers_generation != sw_foreign_key_generation())
	{
		HASHCTL control = {.keysize = sizeof(Question), .entrysize = sizeof(Answer)};

		hash_destroy(answers);
		answers = NULL;
		answers = hash_create("shardwright key order", 16, &control, HASH_ELEM | HASH_BLOBS);
		answers_generation = sw_foreign_key_generation();
	}

	Answer *known = hash_search(answers, &question, HASH_FIND, NULL);

	if (known != NULL)
		return *known;

	Answer answer = work_out(question);

	known = hash_search(answers, &question, HASH_ENTER, NULL);
	return *known = answer;
}

bool
sw_foreign_key_order_matters(Oid parent, CmdType command)
{
	return answer_for(parent, command).keys_meet;
}

bool
sw_foreign_key_updates_itself(Oid relid)
{
	return answer_for(relid, CMD_UPDATE).changes_itself;
}

bool
sw_foreign_key_may_chain(const SwForeignKey *key, SwNextRow next, void *rows)
{
	Relation index = index_open(key->index_id, AccessShareLock);
	bool chains = !_bt_allequalimage(index, false);
	SwKeySet *given = sw_foreign_key_new_set(key, SW_END_PARENT, false);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	TupleTableSlot *old_row;
	TupleTableSlot *new_row;

	index_close(index, NoLock);
	while (!chains && next(rows, &old_row, &new_row))
	{
		(void) sw_foreign_key_values(key, SW_END_PARENT, old_row, values, nulls);
		chains = sw_key_set_find(given, values, nulls) >= 0;
		(void) sw_foreign_key_values(key, SW_END_PARENT, new_row, values, nulls);
		(void) sw_key_set_add(given, values, nulls);
	}
	return chains;
}
