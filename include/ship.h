/*
 * The one answer to "may this run on a worker?".
 */
#ifndef SW_SHIP_H
#define SW_SHIP_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

/* NULL if the expression or query gives the same result on a worker; else the reason, a phrase. */
extern const char *sw_ship_refusal(Node *node);

/* The same for one node, whatever lies below it. */
extern const char *sw_ship_node_refusal(Node *node);

/* The same for an expression that a worker keeps in an index or a partition key. */
extern const char *sw_ship_index_refusal(Node *expression);

/* The same for a check or a generated column. The answer for one never changes. */
extern const char *sw_ship_stored_refusal(Node *expression);

/* The same for a call with these arguments. "stored" tells whether a worker keeps the call. */
extern const char *sw_ship_function_refusal(Oid function_id, List *args, bool stored);

/* Does a worker print its values as the coordinator does, as text and as JSON? */
extern bool sw_ship_type_prints_alike(Oid type);

extern bool sw_ship_is_builtin_search_config(Node *node);

/* A setting of pg_trgm's. Worker sessions must mirror it once "value" is set. */
typedef struct SwThreshold
{
	const char *name;
	const double *value;
} SwThreshold;

#define SW_THRESHOLD_COUNT 3
extern SwThreshold sw_ship_thresholds[SW_THRESHOLD_COUNT];

/* Is it a function of pg_trgm's that reads nothing but those? */
extern bool sw_ship_vet_trigram_function(Oid function, const char *name);

/* Set at start-up: true while a reference table's replicas lag behind this transaction's writes. */
extern bool (*sw_ship_replica_is_stale)(Oid relid);

/* Does the type, and all that it is made of, have a binary form? */
extern bool sw_ship_type_is_binary(Oid type);

/* Can values of this expression go to workers as the elements of a binary array? */
extern bool sw_ship_fits_array(const Node *value);

/* Is it, or does it hold, a reg* type, whose text names an object of the coordinator? */
extern bool sw_ship_type_names_objects(Oid type);

/* Would a worker find a user's type under this bare name? */
extern bool sw_ship_is_type_name(const char *name);

/* Is it, or does it hold, a domain? */
extern bool sw_ship_type_holds_domain(Oid type);

/* Is it, or does it hold, xml? */
extern bool sw_ship_type_holds_xml(Oid type);

/* Can its values be read from a worker only by running a domain's check that does not ship? */
extern bool sw_ship_type_input_runs_user_code(Oid type);

/* A stored generated column whose expression cannot ship is an ordinary column on the workers. */
extern bool sw_ship_worker_generates(Relation relation, AttrNumber attnum);

/* The attribute numbers of the columns that a write must give a worker, ascending. */
extern List *sw_ship_written_columns(Relation relation);

/*
 * May a worker alone check and complete the current user's new rows? A plan that relies on it
 * depends on the role.
 */
extern bool sw_ship_worker_enforces_all(Relation relation);

/*
 * Between these two, core's deparsing functions print SQL that means the same in any worker
 * session. Names in "public" come out unqualified. An error restores the settings by itself.
 */
typedef struct SwPrintState
{
	int nest_level;
	Oid user;
	int security_context;
} SwPrintState;

extern void sw_ship_print_begin(SwPrintState *state);
extern void sw_ship_print_end(const SwPrintState *state);

#endif
