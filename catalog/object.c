/*
 * Which types, functions, operators and collations every worker has.
 *
 * Those are the built-in ones, the types and collations that tables have needed there, the members
 * of the extensions that tables have needed there, and the functions that have been vouched for.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog.h"
#include "catalog_scan.h"
#include "store.h"

typedef struct ObjectKey
{
	Oid class_id;
	Oid object_id;
} ObjectKey;

typedef struct ObjectEntry
{
	ObjectKey key;
	bool on_workers;
} ObjectEntry;

static HTAB *entries = NULL;

static Oid
owner_of(Oid class_id, Oid object_id)
{
	Relation catalog = table_open(class_id, AccessShareLock);
	HeapTuple row = get_catalog_object_by_oid(catalog, get_object_attnum_oid(class_id), object_id);
	bool isnull;
	Oid owner = row == NULL ? InvalidOid
							: DatumGetObjectId(heap_getattr(row, get_object_attnum_owner(class_id),
															RelationGetDescr(catalog), &isnull));

	table_close(catalog, AccessShareLock);
	return owner;
}

/*
 * An ordinary user who has installed a trusted extension can add objects of their own to it.
 * Workers lack those, and could take their names for something else. The script's belong to a
 * superuser.
 */
Oid
sw_catalog_extension_of(Oid class_id, Oid object_id)
{
	Oid extension = getExtensionOfObject(class_id, object_id);

	if (!OidIsValid(extension) || !is_objectclass_supported(class_id) ||
		get_object_attnum_owner(class_id) == InvalidAttrNumber)
		return extension;
	return superuser_arg(owner_of(class_id, object_id)) ? extension : InvalidOid;
}

static bool
is_in_worker_extension(Oid class_id, Oid object_id)
{
	Oid extension = sw_catalog_extension_of(class_id, object_id);

	return OidIsValid(extension) && sw_store_has_object(ExtensionRelationId, extension);
}

/* Array and multirange types come with the type that they are made of. */
static bool
comes_with_its_element(Oid type)
{
	Oid element = get_element_type(type);

	if (!OidIsValid(element))
		element = get_multirange_range(type);
	return OidIsValid(element) && sw_catalog_on_workers(TypeRelationId, element);
}

bool
sw_catalog_on_workers(Oid class_id, Oid object_id)
{
	/* initdb numbers these itself, but they go by name, such as "en-x-icu" or text_pattern_ops. */
	bool has_no_fixed_id = class_id == CollationRelationId || class_id == OperatorClassRelationId;

	if (object_id < (has_no_fixed_id ? FirstNormalObjectId : FirstGenbkiObjectId))
		return true;

	ObjectKey key = {class_id, object_id};
	ObjectEntry *entry = entries != NULL ? hash_search(entries, &key, HASH_FIND, NULL) : NULL;

	if (entry != NULL)
		return entry->on_workers;

	uint64 before = sw_catalog_invalidations();
	bool on_workers = sw_store_has_object(class_id, object_id) ||
					  (class_id == TypeRelationId && comes_with_its_element(object_id)) ||
					  is_in_worker_extension(class_id, object_id);

	if (before != sw_catalog_invalidations())
		return on_workers;
	if (entries == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ObjectKey), .entrysize = sizeof(ObjectEntry)};

		entries = hash_create("shardwright objects", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	entry = hash_search(entries, &key, HASH_ENTER, NULL);
	entry->on_workers = on_workers;
	return on_workers;
}

bool
sw_catalog_is_vouched(Oid function)
{
	return function >= FirstNormalObjectId &&
		   sw_catalog_on_workers(ProcedureRelationId, function) &&
		   sw_store_has_object(ProcedureRelationId, function);
}

void
sw_catalog_forget_objects(void)
{
	hash_destroy(entries);
	entries = NULL;
}

Oid
sw_catalog_own_function(const char *name)
{
	const Oid any_types = InvalidOid;

	return LookupFuncName(list_make2(makeString(SW_SCHEMA), makeString(pstrdup(name))), -1,
						  &any_types, false);
}
