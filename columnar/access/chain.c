/*
 * When a transaction updates a row of its own and changes no indexed column, the new version is
 * flagged as continuing a chain. It gets index entries as usual, since others will need those of
 * the last version. But the transaction's own queries reach the whole chain through its first
 * version, whatever their snapshot. So the entries in between can be killed at once.
 */
#include "access/chain.h"

#include "access/parallel.h"
#include "access/subtrans.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "storage/entry.h"

/* A chain that takes more steps than this gets a shortcut. */
#define FEW_STEPS 4

typedef struct Start
{
	RelFileLocator file;
	CommandId cmin; /* tells rows apart when TRUNCATE has emptied the file in place */
	SwcRow row;
} Start;

typedef struct Shortcut
{
	Start start;
	SwcRow member;
} Shortcut;

static HTAB *shortcuts = NULL;

bool
swc_chain_continues(const SwcEntry *entry)
{
	return entry != NULL && entry->kind == SWC_ENTRY_ROW &&
		   (((HeapTupleHeader) swc_entry_payload(entry))->t_infomask2 & SWC_CONTINUES_CHAIN) &&
		   TransactionIdIsCurrentTransactionId(entry->xmin);
}

/* Without the payload. Its xmin is invalid if there is none. */
static SwcEntry
look_up(Relation rel, SwcRow row, bool *continues)
{
	SwcEntry header = {0};
	SwcDirectory directory;
	SwcEntry *entry;

	swc_directory_lock(&directory, rel, BUFFER_LOCK_SHARE);
	entry = swc_entry_find(&directory, row);
	swc_directory_unlock(&directory);
	*continues = swc_chain_continues(entry);
	if (entry != NULL)
	{
		header = *entry;
		pfree(entry);
	}
	return header;
}

static void
forget_shortcuts(void *argument)
{
	shortcuts = NULL;
}

static void
add_shortcut(const Start *start, SwcRow member)
{
	if (shortcuts == NULL)
	{
		static MemoryContextCallback callback = {.func = forget_shortcuts};
		HASHCTL control = {
			.keysize = sizeof(Start), .entrysize = sizeof(Shortcut), .hcxt = TopTransactionContext};

		shortcuts =
			hash_create("columnar chains", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	}
	((Shortcut *) hash_search(shortcuts, start, HASH_ENTER, NULL))->member = member;
}

/* An older snapshot, or a rollback, can put the shortcut out of reach. */
static SwcRow
take_shortcut(Relation rel, const Start *start, Snapshot snapshot)
{
	Shortcut *shortcut = shortcuts != NULL ? hash_search(shortcuts, start, HASH_FIND, NULL) : NULL;
	bool continues = false;

	if (shortcut != NULL && look_up(rel, shortcut->member, &continues).cmin < snapshot->curcid &&
		continues)
		return shortcut->member;
	return start->row;
}

static SwcRow
follow(Relation rel, const Start *start, Snapshot snapshot)
{
	SwcRow first = take_shortcut(rel, start, snapshot);
	SwcRow passed = first;
	SwcRow row = first;
	SwcMark removal;
	bool continues;
	int64 steps = 0;

	for (; swc_removal_of(rel, row, &removal) == SWC_OWN && removal.kind == SWC_MARK_UPDATED &&
		   removal.cid < snapshot->curcid;
		 steps++)
	{
		CHECK_FOR_INTERRUPTS();
		look_up(rel, removal.successor, &continues);
		if (!continues)
			break;
		passed = row;
		row = removal.successor;
	}
	/* The last version is the likeliest to be rolled back. */
	if (steps > FEW_STEPS || (first != start->row && passed != first))
		add_shortcut(start, passed);
	return row;
}

SwcRow
swc_chain_resolve(Relation rel, SwcRow row, Snapshot snapshot)
{
	SwcEntry entry;
	bool continues;

	if (snapshot->snapshot_type != SNAPSHOT_MVCC ||
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return row;
	entry = look_up(rel, row, &continues);
	if (continues)
		return SWC_ROW_LIMIT;
	if (!TransactionIdIsCurrentTransactionId(entry.xmin))
		return row;
	StaticAssertStmt(sizeof(Start) == sizeof(RelFileLocator) + sizeof(CommandId) + sizeof(SwcRow),
					 "a hash key must have no padding");
	return follow(rel, &(Start){RelationLocator(rel), entry.cmin, row}, snapshot);
}

/* The innermost of the subtransactions around this one that can still be rolled back. */
static TransactionId
open_ancestor(TransactionId xid)
{
	TransactionId parent;
	LOCKTAG tag;

	for (; TransactionIdIsValid(parent = SubTransGetParent(xid)); xid = parent)
	{
		SET_LOCKTAG_TRANSACTION(tag, xid);
		if (LockHeldByMe(&tag, ExclusiveLock SINCE_17(, false)))
			break;
	}
	return xid;
}

/* No rollback may undo its removal and leave its insertion. Only the leader can tell. */
bool
swc_chain_is_spent(Relation rel, SwcRow row)
{
	SwcMark removal;
	SwcEntry entry;
	bool continues;

	if (IsParallelWorker() || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	entry = look_up(rel, row, &continues);
	return continues && swc_removal_of(rel, row, &removal) == SWC_OWN &&
		   (!IsSubTransaction() ||
			TransactionIdFollowsOrEquals(entry.xmin, open_ancestor(removal.xid)));
}
