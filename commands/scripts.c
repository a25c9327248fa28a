/*
 * SQL gathered for each worker, so that a command costs one round trip, on all workers at once.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "remote.h"
#include "shape.h"

List *
sw_scripts_for(const List *nodes)
{
	List *scripts = NIL;
	ListCell *cell;

	foreach(cell, nodes)
	{
		SwScript *script = palloc0(sizeof(SwScript));

		script->node_id = ((const SwNode *) lfirst(cell))->id;
		initStringInfo(&script->sql);
		scripts = lappend(scripts, script);
	}
	return scripts;
}

List *
sw_scripts_node_ids(const List *scripts)
{
	List *node_ids = NIL;
	ListCell *cell;

	foreach(cell, scripts)
		node_ids = lappend_int(node_ids, ((const SwScript *) lfirst(cell))->node_id);
	return node_ids;
}

void
sw_scripts_run(List *scripts)
{
	List *node_ids = NIL;
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, scripts)
	{
		SwScript *script = lfirst(cell);

		if (script->sql.len == 0)
			continue;
		node_ids = lappend_int(node_ids, script->node_id);
		texts = lappend(texts, pstrdup(script->sql.data));
		resetStringInfo(&script->sql);
	}
	if (node_ids != NIL)
		sw_remote_run_scripts(node_ids, texts);
}

static SwRequest *
start_errand(SwScript *script)
{
	if (script->errands == NIL)
		return NULL;

	const char *sql = linitial(script->errands);

	script->errands = list_delete_first(script->errands);
	return sw_remote_start_apart(script->node_id, sql);
}

void
sw_scripts_run_errands(List *scripts)
{
	int count = list_length(scripts);
	SwRequest **requests = palloc(count * sizeof(SwRequest *));
	int busy = 0;

	for (int i = 0; i < count; i++)
	{
		requests[i] = start_errand(list_nth(scripts, i));
		busy += requests[i] != NULL;
	}
	while (busy > 0)
	{
		int done = sw_request_wait_any(requests, count);

		(void) sw_request_finish(requests[done]);
		requests[done] = start_errand(list_nth(scripts, done));
		busy -= requests[done] == NULL;
	}
}

void
sw_scripts_add_guarded(SwScript *script, const char *statement, const char *conditions,
					   const char *handler)
{
	char *block = psprintf("BEGIN EXECUTE %s; EXCEPTION WHEN %s THEN %s; END",
						   quote_literal_cstr(statement), conditions, handler);

	appendStringInfo(&script->sql, "DO %s;\n", quote_literal_cstr(block));
}
