/*
 * What workers should hold, and the SQL that gets them there.
 *
 * A shape is derived from the coordinator's catalogs alone. Creating a table, filling a new worker
 * and following DDL all print the difference between two shapes, of which the first may be nothing.
 */
#ifndef SW_SHAPE_H
#define SW_SHAPE_H

#include "lib/stringinfo.h"
#include "utils/relcache.h"

#include "catalog.h"

/* Starts each of the three kinds of part. The id outlasts a rename. */
typedef struct SwPart
{
	Oid id;			  /* an attribute number, or the OID of a constraint or index */
	const char *name; /* quoted */
} SwPart;

typedef struct SwColumn
{
	SwPart part;
	char *definition; /* the type, collation and generation clause */
	bool generated;
	bool not_null;
	char *fill; /* for a new column: the literal that existing rows get, if any */
} SwColumn;

typedef struct SwCheck
{
	SwPart part;
	Node *tree;
	char *expression;
	bool validated;
} SwCheck;

typedef struct SwIndex
{
	SwPart part;
	char *definition; /* a constraint's, or what follows the table's name in CREATE INDEX */
	bool is_constraint;
	bool unique;
	bool on_parent; /* false for what a partitioned table cannot have */
} SwIndex;

/* Valid until the transaction ends, whatever happens to the table. */
typedef struct SwShape
{
	const SwTable *table;
	char *options; /* a WITH clause, or empty */
	List *columns;
	List *checks;
	List *local_checks; /* those that only the coordinator can run */
	List *indexes;
	char *manifest; /* JSON */
} SwShape;

/* shape.c */
extern SwShape *sw_shape_of(Oid relid);
extern void *sw_shape_find(const List *parts, Oid id);
extern const char *sw_shape_index_refusal(Relation index); /* NULL if a worker can keep it */

/* manifest.c */
extern char *sw_manifest_of(Relation relation, const SwTable *table);

/* scripts.c: SQL gathered for each worker, to be sent in one round trip. */
typedef struct SwScript
{
	int node_id;
	StringInfoData sql;
} SwScript;

extern List *sw_scripts_for(const List *nodes); /* of SwScript, from a List of SwNode */
extern List *sw_scripts_node_ids(const List *scripts);
extern void sw_scripts_run(List *scripts); /* and empties them */

/* Adds a statement that runs the PL/pgSQL "handler" if it meets one of the named conditions. */
extern void sw_scripts_add_guarded(SwScript *script, const char *statement, const char *conditions,
								   const char *handler);

/* diff.c: each skips the workers that hold nothing of the table. */
extern void sw_diff_create(List *scripts, const SwShape *shape);
extern void sw_diff_complete(List *scripts, const SwShape *shape); /* once the rows are in */
extern void sw_diff_alter(List *scripts, const SwShape *before, const SwShape *after);
extern void sw_diff_truncate(List *scripts, const SwTable *table);
extern void sw_diff_drop(List *scripts, const SwTable *table);
extern void sw_diff_require_empty(List *scripts, const SwTable *table, const char *message,
								  const char *hint);

/* types.c */
extern const char *sw_types_refusal(Oid type);	   /* NULL if workers can hold its values */
extern const char *sw_types_key_refusal(Oid type); /* NULL if it hashes alike on every node */
extern List *sw_types_components(Oid type);
extern SwRemoteName sw_types_name(Oid type);
extern void sw_types_create(List *scripts, Oid type);

/* objects.c: schemas, extensions and types */
extern void sw_objects_provide(List *scripts, Oid relid); /* what the table needs and they lack */
extern void sw_objects_provide_all(List *scripts);		  /* for a new worker */
extern void sw_objects_drop(List *scripts, Oid class_id, Oid object_id);
extern void sw_objects_drop_all(List *scripts);

#endif
