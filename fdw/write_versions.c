/*
 * Remembers the row versions that a statement has dealt with, since it changes a row only once.
 *
 * One server tells by the command id in the row. A worker sees many commands instead.
 */
#include "postgres.h"

#include "write_state.h"

typedef struct VersionId
{
	ItemPointerData tid;
	uint16 padding;
	int64 shard_id;
} VersionId;

typedef struct Version
{
	VersionId id;
	SwVersionKind kind;
} Version;

/* The writes of WITH queries are set up before that of the statement itself. */
static SwWrite *
earlier_write_of_table(const SwWrite *write)
{
	ListCell *cell;

	foreach(cell, write->node.ss.ps.state->es_auxmodifytables)
	{
		SwWrite *other = lfirst(cell);

		if (IsA(other, CustomScanState) && other->node.methods == write->node.methods &&
			other->table->family == write->table->family)
			return other;
	}
	return NULL;
}

void
sw_versions_track(SwWrite *write)
{
	const SwWrite *earlier = earlier_write_of_table(write);
	HASHCTL control = {
		.keysize = sizeof(VersionId), .entrysize = sizeof(Version), .hcxt = CurrentMemoryContext};

	write->versions = earlier != NULL ? earlier->versions : NULL;
	if (write->versions == NULL)
	{
		write->versions = palloc0(sizeof(SwVersions));
		write->versions->known =
			hash_create("shardwright rows", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	write->versions->has_upsert |= write->plan.resolves_conflicts;
}

bool
sw_versions_wants_new(const SwWrite *write)
{
	return write->versions != NULL && write->versions->has_upsert;
}

SwVersionKind
sw_versions_find(const SwWrite *write, int shard, ItemPointerData tid)
{
	VersionId id = {.tid = tid, .shard_id = write->table->shards[shard].id};
	const Version *version =
		write->versions != NULL ? hash_search(write->versions->known, &id, HASH_FIND, NULL) : NULL;

	return version != NULL ? version->kind : SW_VERSION_UNKNOWN;
}

void
sw_versions_set(SwWrite *write, int shard, ItemPointerData tid, SwVersionKind kind)
{
	VersionId id = {.tid = tid, .shard_id = write->table->shards[shard].id};

	if (write->versions != NULL)
		((Version *) hash_search(write->versions->known, &id, HASH_ENTER, NULL))->kind = kind;
}
