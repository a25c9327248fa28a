/*
 * What workers should hold, and the SQL that gets them there.
 *
 * A shape is derived from the coordinator's catalogs alone. Creating a table, filling a new worker
 * and following DDL all print the difference between two shapes, of which the first may be nothing.
 */
#ifndef SW_SHAPE_H
#define SW_SHAPE_H

#include "catalog/dependency.h"
#include "lib/stringinfo.h"
#include "utils/relcache.h"

#include "catalog.h"

/* Starts each of the three kinds of part. The id outlasts a rename. */
typedef struct SwPart
{
	Oid id;			  /* an attribute number, or the OID of a constraint or index */
	const char *name; /* quoted */
} SwPart;

/* A storage parameter. Both parts are quoted. */
typedef struct SwOption
{
	const char *name;
	const char *value;
} SwOption;

typedef struct SwColumn
{
	SwPart part;
	char *type; /* with its collation */
	bool not_null;
	char storage;
	char type_storage;
	char compression;
	Oid default_id;	  /* only an imported table has its default on a worker too */
	Node *formula;	  /* of a generated column */
	char *generation; /* the formula as a clause, if workers compute it */

	/* How workers get a changed column's values for existing rows. */
	char *fill;		  /* a new column's default, if any */
	bool retyped;	  /* even if to the same type */
	char *conversion; /* what follows USING, if anything */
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
	List *options;	  /* which the definition includes */
	bool is_constraint;
	bool unique;
	bool on_parent; /* only ON CONFLICT and GROUP BY need one there */
} SwIndex;

/* Valid until the transaction ends, whatever happens to the table. */
typedef struct SwShape
{
	const SwTable *table;
	List *options; /* of SwOption */
	const char *access_method;
	bool unlogged;
	List *columns;
	List *checks;
	List *local_checks; /* those that only the coordinator can run */
	List *indexes;
	List *invalid_indexes; /* workers may hold any part of these */
	char *manifest;		   /* JSON */

	/* The user's own partitioning. */
	char *partition_key;   /* of a root */
	const SwTable *parent; /* of a partition, once the parent is distributed */
	char *bound;
	int depth; /* the number of its ancestors */
} SwShape;

/* shape.c */
extern SwShape *sw_shape_of(Oid relid);
extern void *sw_shape_find(const List *parts, Oid id);
extern char *sw_shape_with_clause(const List *options); /* empty without any */
extern char *sw_shape_print(Oid relid, Node *expression);
extern const char *sw_shape_index_refusal(Relation index); /* NULL if a worker can keep it */

/* What follows the table's name in CREATE INDEX. */
extern char *sw_shape_print_index(Relation relation, Relation index);

/* The checks of a table or a domain, as SwCheck. */
extern List *sw_shape_checks(Oid relid, Oid domain);

/* manifest.c */
extern char *sw_manifest_of(Relation relation, const SwTable *table);

/* manifest_refresh.c: the object, if any, whose name or options a statement is about to change. */
extern ObjectAddress sw_manifest_subject(const Node *statement);

/* Writes anew the entries that may mention it. */
extern void sw_manifest_refresh(ObjectAddress object);

/* scripts.c: SQL gathered for each worker, to be sent in one round trip. */
typedef struct SwScript
{
	int node_id;
	StringInfoData sql;
	List *errands; /* statements that cannot run in a transaction */
} SwScript;

extern List *sw_scripts_for(const List *nodes); /* of SwScript, from a List of SwNode */
extern List *sw_scripts_node_ids(const List *scripts);
extern void sw_scripts_run(List *scripts);		   /* and empties them */
extern void sw_scripts_run_errands(List *scripts); /* likewise; all workers at once */

/* Adds a statement that runs the PL/pgSQL "handler" if it meets one of the named conditions. */
extern void sw_scripts_add_guarded(SwScript *script, const char *statement, const char *conditions,
								   const char *handler);

/* diff.c: each skips the workers that hold nothing of the table. */
extern void sw_diff_create(List *scripts, const SwShape *shape);
extern void sw_diff_complete(List *scripts, const SwShape *shape); /* once the rows are in */
extern void sw_diff_attach(List *scripts, const SwShape *shape);   /* to its parent, if any */
extern void sw_diff_manifest(List *scripts, const SwShape *shape);
extern void sw_diff_forget(List *scripts, const SwTable *table); /* its manifest entry */
extern void sw_diff_drop(List *scripts, const SwTable *table);
extern void sw_diff_require_empty(List *scripts, const SwTable *table, const char *message,
								  const char *hint);

/* diff_alter.c: the tables of one hierarchy must change together, parents listed first. */
extern void sw_diff_alter(List *scripts, const SwShape *before, const SwShape *after);
extern void sw_diff_alter_all(List *scripts, const List *befores, const List *afters);

/* What workers should hold of one of the user's types. */
typedef struct SwTypeShape
{
	Oid id;
	bool not_null;
	List *fields; /* of a composite type, as SwColumn */
	List *checks; /* of a domain: those that ship, and that every stored value has passed */
	List *local_checks;
} SwTypeShape;

/* types.c */
extern const char *sw_types_refusal(Oid type);	   /* NULL if workers can hold its values */
extern const char *sw_types_key_refusal(Oid type); /* NULL if it hashes alike on every node */
extern List *sw_types_components(Oid type);
extern List *sw_types_collations(Oid type); /* its own and its fields' */
extern List *sw_types_fields(Oid type);		/* of Form_pg_attribute */
extern SwRemoteName sw_types_name(Oid type);

/* type_shape.c */
extern SwTypeShape *sw_types_shape(Oid type);
extern bool sw_types_checks_ship(Oid type); /* all of a domain's, and of those beneath it */
extern char *sw_types_print(Oid type, int32 typmod, Oid collation);
extern void sw_types_create(List *scripts, Oid type);
extern void sw_types_alter(List *scripts, const SwTypeShape *before, const SwTypeShape *after);

/* What workers should hold of a schema, extension, type, collation or function. */
typedef struct SwObjectShape
{
	Oid class_id;
	Oid id;
	char *identity;		   /* in the catalog's list */
	const char *kind;	   /* as in CREATE and DROP */
	SwRemoteName name;	   /* a schema has no schema, and an extension's is not part of its name */
	const char *arguments; /* of a function, in brackets; else empty */
	char *definition;	   /* what follows the name in CREATE; an extension's version */
	SwTypeShape *type;
} SwObjectShape;

/* object_shape.c */
extern SwObjectShape *sw_object_shape_of(Oid class_id, Oid object_id);
extern void sw_object_create(List *scripts, const SwObjectShape *shape);
extern void sw_object_alter(List *scripts, const SwObjectShape *before, const SwObjectShape *after);
extern void sw_object_drop(List *scripts, const SwObjectShape *shape);

/* objects.c: each of the first three adds what workers lack. */
extern void sw_objects_provide(List *scripts, Oid relid);						/* for a table */
extern void sw_objects_provide_for(List *scripts, Oid class_id, Oid object_id); /* one they have */
extern void sw_objects_vouch(List *scripts, Oid function);
extern void sw_objects_provide_one(List *scripts, Oid class_id, Oid object_id);

/* For a new worker, which has the objects in "present" already. */
extern void sw_objects_provide_all(List *scripts, ObjectAddresses *present);
extern void sw_objects_drop_all(List *scripts);
extern void sw_objects_check_schema_name(const char *name);

#endif
