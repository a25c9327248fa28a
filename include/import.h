/*
 * IMPORT FOREIGN SCHEMA: making tables that workers already hold the coordinator's own.
 *
 * The work is done by the functions of sql/9*.sql, with the importer's own rights.
 */
#ifndef SW_IMPORT_H
#define SW_IMPORT_H

#include "foreign/foreign.h"
#include "nodes/parsenodes.h"

#include "shape.h"

/* Starts the context of an error in a server's definition. */
#define SW_IMPORTING "while importing: "

/* import.c */
extern void sw_import_schema(const ImportForeignSchemaStmt *statement, const ForeignServer *server);

/* For a server that is joining: may it be another coordinator's worker? */
extern bool sw_import_takes_over(const ForeignServer *server);
extern void sw_import_take_over(int node_id); /* sets that coordinator's tables aside */

/* Those of the workers' objects of one class that a joining server has already, as OIDs. */
extern List *sw_import_shared_objects(int node_id, Oid class_id);

/* import_keep.c. A cascade leaves an imported table on its servers. */
extern bool sw_import_is_imported(const SwTable *table);
extern void sw_import_carry_over(List *scripts, Oid relid); /* to the layout that DDL gave it */

/* For a dropped table, parents first: a later partition stays with its imported parent. */
extern void sw_import_follow_parent(const SwShape *shape);

/* For a table that a cascade has dropped. True if its servers keep it, as the scripts now say. */
extern bool sw_import_release(List *scripts, const SwShape *shape);

/* Each raises its error only for a table that is still as it was imported. */
extern void sw_import_refuse_column_cascade(const SwTable *table);
extern void sw_import_check_replaceable(const SwTable *table); /* if its server has keys on it */

/* Before a type loses a field: the scripts fail where a table that is not ours would lose it. */
extern void sw_import_protect_fields(List *scripts, Oid type);

/* Frees the names of a table and its partitions on workers where imported tables have them. */
extern void sw_import_make_way(Oid relid);

/* The same for one table whose layout has just been given a new name. */
extern void sw_import_make_way_for_rename(Oid relid);

/* And for one whose shards are about to move to those workers. */
extern void sw_import_make_way_on(Oid relid, const List *targets);

#endif
