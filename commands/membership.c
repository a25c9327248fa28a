/*
 * A server joining the cluster, or leaving it.
 *
 * Both hold the list of workers exclusively, which waits for every conversion and DDL under way,
 * and keep writers out of the reference tables. So each replica has every row.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "claim.h"
#include "commands.h"
#include "import.h"
#include "move.h"
#include "remote.h"

#define TAKE_JOINING_LOCK "SELECT pg_advisory_xact_lock(" SW_JOINING_LOCK ");\n"

static const char *const worker_setup = TAKE_JOINING_LOCK
	"CREATE SCHEMA shardwright;\n"
	"CREATE TABLE shardwright.membership (cluster_id text NOT NULL, node_id int NOT NULL);\n"
	"CREATE TABLE shardwright.manifest (layout_id int PRIMARY KEY, definition jsonb NOT NULL);\n";

bool
sw_membership_is_administrator(void)
{
	return has_privs_of_role(GetUserId(), sw_catalog_owner());
}

void
sw_membership_require_administrator(void)
{
	if (!sw_membership_is_administrator())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to change the workers"),
						errdetail("Only a superuser or the owner of extension \"%s\" may.",
								  SW_EXTENSION_NAME)));
}

void
sw_membership_require_open_node(void)
{
	if (sw_catalog_nodes() != NIL && sw_catalog_open_nodes() == NIL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("no worker would be left to take new shards"),
						errhint("Add one, or open a drained one with citus_set_node_property().")));
}

const SwNode *
sw_membership_node_of(Oid server)
{
	List *nodes = sw_catalog_nodes();
	ListCell *cell;

	foreach(cell, nodes)
	{
		if (((const SwNode *) lfirst(cell))->server == server)
			return lfirst(cell);
	}
	return NULL;
}

static List *
lock_reference_tables(void)
{
	List *relids = sw_store_tables(SW_TABLE_REFERENCE);
	ListCell *cell;

	foreach(cell, relids)
		LockRelationOid(lfirst_oid(cell), ShareLock);
	return relids;
}

static void
add_replica(List *scripts, Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	SwShape *shape = sw_shape_of(relid);

	sw_diff_create(scripts, shape);
	sw_scripts_run(scripts);
	sw_move_to_replicas(relation, sw_scripts_node_ids(scripts));
	sw_diff_complete(scripts, shape);
	table_close(relation, NoLock);
}

/* A server that is to be imported from may have the same types as one that has been. */
static ObjectAddresses *
find_present_objects(int node_id)
{
	static const Oid classes[] = {CollationRelationId, TypeRelationId, ProcedureRelationId};
	ObjectAddresses *present = new_object_addresses();
	ListCell *cell;

	for (size_t i = 0; i < lengthof(classes); i++)
	{
		List *object_ids = sw_import_shared_objects(node_id, classes[i]);

		foreach(cell, object_ids)
			add_exact_object_address(&(ObjectAddress){classes[i], lfirst_oid(cell), 0}, present);
	}
	return present;
}

void
sw_membership_join(const ForeignServer *server)
{
	if (list_length(sw_catalog_nodes()) >= SW_MAX_WORKERS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("a database cannot have more than %d workers", SW_MAX_WORKERS)));

	const char *public_schema = sw_fitness_check(server);
	List *references = lock_reference_tables();
	int node_id = sw_store_add_node(server->servername, public_schema);
	List *scripts = sw_scripts_for(list_make1(unconstify(SwNode *, sw_catalog_node(node_id))));
	StringInfo sql = &((SwScript *) linitial(scripts))->sql;
	const char *claim = sw_claim_stake(sw_catalog_node(node_id));
	ListCell *cell;

	sw_remote_mark_transit(node_id);
	if (sw_import_takes_over(server))
		sw_import_take_over(node_id);
	appendStringInfo(sql, "%sINSERT INTO shardwright.membership VALUES (%s, %d);\n", worker_setup,
					 quote_literal_cstr(sw_catalog_cluster_id()), node_id);
	appendStringInfo(sql, "%s%s;\n", claim, sw_remote_worker_sql());
	if (strcmp(public_schema, "public") != 0)
		appendStringInfo(sql, "CREATE SCHEMA IF NOT EXISTS %s;\n", quote_identifier(public_schema));
	sw_objects_provide_all(scripts, find_present_objects(node_id));
	foreach(cell, references)
		add_replica(scripts, lfirst_oid(cell));
	sw_scripts_run(scripts);
}

static void
clear_worker(const SwNode *node, const List *references)
{
	List *scripts = sw_scripts_for(list_make1(unconstify(SwNode *, node)));
	SwScript *script = linitial(scripts);
	ListCell *cell;

	sw_remote_mark_transit(node->id);

	/* Adding it again in this transaction would wait for ever, on another connection. */
	appendStringInfoString(&script->sql, TAKE_JOINING_LOCK);
	foreach(cell, references)
		sw_diff_drop(scripts, sw_catalog_table(lfirst_oid(cell)));
	sw_objects_drop_all(scripts);
	if (strcmp(node->public_schema, "public") != 0)
		sw_scripts_add_guarded(script,
							   psprintf("DROP SCHEMA %s", quote_identifier(node->public_schema)),
							   "dependent_objects_still_exist", "NULL");
	appendStringInfoString(&script->sql, "DROP SCHEMA shardwright CASCADE;\n");
	sw_scripts_run(scripts);
}

void
sw_membership_leave(const SwNode *node)
{
	if (sw_store_node_has_shards(node->id))
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot remove worker %s:%d, which holds shards", node->host, node->port),
				 errhint("Move them with citus_drain_node() first.")));

	List *references = lock_reference_tables();

	if (node->inherited)
		ereport(NOTICE,
				(errmsg("worker %s:%d goes on serving the database that this one was copied from",
						node->host, node->port)));
	else if (!sw_fitness_is_reachable(node))
		ereport(
			WARNING,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("worker %s:%d is unreachable, so it keeps its replicas", node->host,
					node->port),
			 errhint(
				 "Drop its database when it is back, unless another coordinator has taken it over.")));
	else if (sw_claim_holds(node))
		clear_worker(node, references);
	else
		ereport(
			NOTICE,
			(errmsg("worker %s:%d no longer belongs to this coordinator, so it is left as it is",
					node->host, node->port)));
	sw_store_remove_node(node->id);
	sw_membership_require_open_node();
}
