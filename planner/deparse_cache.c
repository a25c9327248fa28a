/*
 * Remembers the SQL of recent queries, since printing one costs more than the rest of its planning.
 *
 * Each query has one slot, chosen by its hash. Whatever could change a name in the SQL empties all.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog.h"
#include "deparse.h"
#include "literals.h"

#define SLOT_COUNT 256
#define MAX_CACHED_NODES 1000
#define MAX_SLOT_BYTES ((Size) 128 * 1024)

typedef struct Slot
{
	MemoryContext memory;
	uint64 version; /* 0 while the slot is empty */
	Query *query;
	SwTemplate template;
} Slot;

typedef struct Fingerprint
{
	uint32 hash;
	int nodes;
} Fingerprint;

static Slot slots[SLOT_COUNT];
static uint64 renamings = 0;

static void
on_name_change(Datum arg, int cache_id, uint32 hash)
{
	renamings++;
}

void
sw_deparse_init(void)
{
	const int caches[] = {TYPEOID, ENUMOID, PROCOID, OPEROID, COLLOID, NAMESPACEOID};

	for (size_t i = 0; i < lengthof(caches); i++)
		CacheRegisterSyscacheCallback(caches[i], on_name_change, 0);
}

static uint32
node_detail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno;
		case T_OpExpr:
			return ((OpExpr *) node)->opno;
		case T_FuncExpr:
			return ((FuncExpr *) node)->funcid;
		case T_Aggref:
			return ((Aggref *) node)->aggfnoid;
		case T_TargetEntry:
			return ((TargetEntry *) node)->resno + ((TargetEntry *) node)->ressortgroupref * 64;
		case T_RangeTblEntry:
			return ((RangeTblEntry *) node)->relid;
		case T_Query:
			return ((Query *) node)->commandType;
		case T_Const:
		{
			Const *constant = (Const *) node;

			return constant->constisnull
					   ? 0
					   : datum_image_hash(constant->constvalue, constant->constbyval,
										  constant->constlen);
		}
		default:
			return 0;
	}
}

/* Returns true, and stops, if the query is too large to be worth keeping. */
static bool
take_fingerprint(Node *node, Fingerprint *print)
{
	if (node == NULL)
		return false;
	print->hash = hash_combine(print->hash, murmurhash32(node_detail(node) * 512 + nodeTag(node)));
	if (++print->nodes > MAX_CACHED_NODES)
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, take_fingerprint, print,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	return !IsA(node, RangeTblEntry) && expression_tree_walker(node, take_fingerprint, print);
}

static SwTemplate
copy_template(const SwTemplate *template)
{
	return (SwTemplate){copyObject(template->pieces), list_copy(template->gaps),
						list_copy(template->relids)};
}

static void
fill_slot(Slot *slot, Query *query, const SwTemplate *template, uint64 version)
{
	slot->version = 0;
	if (slot->memory == NULL)
		slot->memory =
			AllocSetContextCreate(CacheMemoryContext, "shardwright SQL", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(slot->memory);

	MemoryContext caller = MemoryContextSwitchTo(slot->memory);

	slot->query = copyObject(query);
	slot->template = copy_template(template);
	MemoryContextSwitchTo(caller);
	if (MemoryContextMemAllocated(slot->memory, false) > MAX_SLOT_BYTES)
		MemoryContextReset(slot->memory);
	else
		slot->version = version;
}

static SwTemplate
find_or_print(Query *query)
{
	Fingerprint print = {0};

	if (take_fingerprint((Node *) query, &print))
		return sw_deparse(query);

	Slot *slot = &slots[murmurhash32(print.hash) % SLOT_COUNT];
	uint64 version = sw_catalog_generation() + renamings;

	if (slot->version == version && equal(slot->query, query))
		return copy_template(&slot->template);

	SwTemplate template = sw_deparse(query);

	fill_slot(slot, query, &template, version);
	return template;
}

SwTemplate
sw_deparse_cached(Query *query)
{
	List *literals;
	SwTemplate template = find_or_print(sw_literals_take_out(query, &literals));

	sw_literals_put_back(&template, literals);
	return template;
}
