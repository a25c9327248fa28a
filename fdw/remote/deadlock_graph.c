/*
 * The graph of who waits for whom.
 *
 * A reading is taken somewhere between the question and its answer. So a wait that two readings
 * show has lasted from the first answer to the second question, and a cycle counts only if those
 * spans have a moment in common.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "deadlock_graph.h"

#define NONE (-1)

typedef struct Edge
{
	const SwWait *wait;
	int from;
	int to;
	int next; /* from the same vertex */
} Edge;

typedef struct Vertex
{
	int first_edge;
	int component; /* strongly connected, named after one of its vertices */
	int order;	   /* of the visit, from 1 */
	int below;	   /* on the stack of visited vertices that have no component yet */

	/* Counting only the edges that lie on a cycle. */
	int holds_up;
	int waits_for;
	const SwWait *stalled;

	int reached_by; /* an edge, in the search for a shortest cycle */
} Vertex;

typedef struct Graph
{
	Edge *edges;
	int edge_count;
	Vertex *vertices;
	int vertex_count;
	int visits;
	int top;
} Graph;

static int
compare_numbers(uint64 left, uint64 right)
{
	return (left > right) - (left < right);
}

static int
compare_parties(const void *left, const void *right)
{
	return compare_numbers(*(const SwParty *) left, *(const SwParty *) right);
}

static int
vertex_of(SwParty party, const SwParty *parties, int count)
{
	return (
		int) ((const SwParty *) bsearch(&party, parties, count, sizeof(SwParty), compare_parties) -
			  parties);
}

/* Tarjan's algorithm. Returns the earliest visit that can be reached from here. */
static int
visit(Graph *graph, int position)
{
	Vertex *vertex = &graph->vertices[position];
	int earliest = vertex->order = ++graph->visits;

	vertex->below = graph->top;
	graph->top = position;
	for (int e = vertex->first_edge; e != NONE; e = graph->edges[e].next)
	{
		const Vertex *next = &graph->vertices[graph->edges[e].to];

		if (next->component != NONE)
			continue;

		int reached = next->order > 0 ? next->order : visit(graph, graph->edges[e].to);

		earliest = Min(earliest, reached);
	}
	while (earliest == vertex->order && vertex->component == NONE)
	{
		graph->vertices[graph->top].component = position;
		graph->top = graph->vertices[graph->top].below;
	}
	return earliest;
}

/* The edges have the waits' positions. */
static Graph
make_graph(const SwWait *waits, int count)
{
	SwParty *parties = palloc(sizeof(SwParty) * 2 * count);
	Graph graph = {.edges = palloc(sizeof(Edge) * count), .edge_count = count, .top = NONE};

	for (int i = 0; i < count; i++)
	{
		parties[i] = waits[i].waiter;
		parties[count + i] = waits[i].holder;
	}
	qsort(parties, (size_t) 2 * count, sizeof(SwParty), compare_parties);
	graph.vertex_count =
		(int) qunique(parties, (size_t) 2 * count, sizeof(SwParty), compare_parties);
	graph.vertices = palloc(sizeof(Vertex) * graph.vertex_count);
	for (int v = 0; v < graph.vertex_count; v++)
		graph.vertices[v] = (Vertex){.first_edge = NONE, .component = NONE, .reached_by = NONE};
	for (int i = 0; i < count; i++)
	{
		int from = vertex_of(waits[i].waiter, parties, graph.vertex_count);
		int to = vertex_of(waits[i].holder, parties, graph.vertex_count);

		graph.edges[i] = (Edge){&waits[i], from, to, graph.vertices[from].first_edge};
		graph.vertices[from].first_edge = i;
	}
	for (int v = 0; v < graph.vertex_count; v++)
	{
		if (graph.vertices[v].order == 0)
			visit(&graph, v);
	}
	pfree(parties);
	return graph;
}

static void
free_graph(Graph *graph)
{
	pfree(graph->edges);
	pfree(graph->vertices);
}

static bool
is_on_cycle(const Graph *graph, const Edge *edge)
{
	return graph->vertices[edge->from].component == graph->vertices[edge->to].component;
}

int
sw_graph_drop_local_cycles(SwWait *waits, int count)
{
	SwWait *local = palloc(sizeof(SwWait) * count);
	int kept = 0;

	for (int i = 0; i < count; i++)
		local[i] = (SwWait){.waiter = waits[i].waiter_pid, .holder = waits[i].holder_pid};

	Graph graph = make_graph(local, count);

	for (int i = 0; i < count; i++)
	{
		if (!is_on_cycle(&graph, &graph.edges[i]))
			waits[kept++] = waits[i];
	}
	free_graph(&graph);
	pfree(local);
	return kept;
}

static int
compare_identities(const void *left_wait, const void *right_wait)
{
	const SwWait *left = left_wait;
	const SwWait *right = right_wait;
	const uint64 pairs[][2] = {
		{left->waiter_pid, right->waiter_pid}, {left->holder_pid, right->holder_pid},
		{left->began, right->began},		   {left->waiter, right->waiter},
		{left->holder, right->holder},		   {left->stall, right->stall}};

	for (size_t i = 0; i < lengthof(pairs); i++)
	{
		if (pairs[i][0] != pairs[i][1])
			return compare_numbers(pairs[i][0], pairs[i][1]);
	}
	return 0;
}

void
sw_graph_date(SwWait *waits, int count, const SwWait *earlier, int earlier_count, uint64 asked_at,
			  uint64 answered_at)
{
	qsort(waits, count, sizeof(SwWait), compare_identities);
	for (int i = 0; i < count; i++)
	{
		const SwWait *same = earlier_count == 0 ? NULL
												: bsearch(&waits[i], earlier, earlier_count,
														  sizeof(SwWait), compare_identities);

		waits[i].since = same != NULL ? same->since : answered_at;
		waits[i].until = asked_at;
	}
}

/*
 * One victim should be enough, so the more cycles pass through it the better. One that only stands
 * in a row's queue frees nothing. Among equals, the youngest transaction has least to lose.
 */
static bool
is_better_victim(const Vertex *vertex, const Vertex *other)
{
	int64 weight = (int64) vertex->holds_up * vertex->waits_for;
	int64 other_weight = (int64) other->holds_up * other->waits_for;

	if (weight != other_weight)
		return weight > other_weight;
	if (vertex->stalled->due != other->stalled->due)
		return vertex->stalled->due;
	return vertex->stalled->transaction_start > other->stalled->transaction_start;
}

static void
weigh_vertices(Graph *graph)
{
	for (int e = 0; e < graph->edge_count; e++)
	{
		const Edge *edge = &graph->edges[e];

		if (!is_on_cycle(graph, edge))
			continue;
		graph->vertices[edge->to].holds_up += !edge->wait->queued;
		graph->vertices[edge->from].waits_for++;
		if (edge->wait->stall != 0)
			graph->vertices[edge->from].stalled = edge->wait;
	}
}

/* The best victim of some component, once its time has come. */
static int
choose_victim(Graph *graph)
{
	const Vertex **best = palloc0(sizeof(Vertex *) * graph->vertex_count);
	int victim = NONE;

	weigh_vertices(graph);
	for (int v = 0; v < graph->vertex_count; v++)
	{
		const Vertex *vertex = &graph->vertices[v];
		const Vertex *rival = best[vertex->component];

		if (vertex->stalled != NULL && (rival == NULL || is_better_victim(vertex, rival)))
			best[vertex->component] = vertex;
	}
	for (int v = 0; v < graph->vertex_count && victim == NONE; v++)
	{
		if (best[v] != NULL && best[v]->stalled->due)
			victim = (int) (best[v] - graph->vertices);
	}
	pfree(best);
	return victim;
}

/* Searches breadth first from a vertex that lies on a cycle, until it comes back there. */
static void
search_from(Graph *graph, int start)
{
	int *queue = palloc(sizeof(int) * (graph->vertex_count + 1));
	int queued = 0;

	queue[queued++] = start;
	for (int i = 0; i < queued && graph->vertices[start].reached_by == NONE; i++)
	{
		for (int e = graph->vertices[queue[i]].first_edge; e != NONE; e = graph->edges[e].next)
		{
			Vertex *next = &graph->vertices[graph->edges[e].to];

			if (next->reached_by != NONE)
				continue;
			next->reached_by = e;
			queue[queued++] = graph->edges[e].to;
		}
	}
	pfree(queue);
}

static int
copy_cycle(Graph *graph, int victim, SwWait *cycle)
{
	int length = 0;
	int v = victim;

	search_from(graph, victim);
	do
	{
		v = graph->edges[graph->vertices[v].reached_by].from;
		length++;
	} while (v != victim);
	for (int i = length - 1; i >= 0; i--)
	{
		const Edge *edge = &graph->edges[graph->vertices[v].reached_by];

		cycle[i] = *edge->wait;
		v = edge->from;
	}
	cycle[0].stall = graph->vertices[victim].stalled->stall;
	return length;
}

static int
find_at(uint64 moment, const SwWait *waits, int count, SwWait *cycle)
{
	SwWait *present = palloc(sizeof(SwWait) * count);
	int present_count = 0;

	for (int i = 0; i < count; i++)
	{
		if (waits[i].since <= moment && moment <= waits[i].until)
			present[present_count++] = waits[i];
	}

	Graph graph = make_graph(present, present_count);
	int victim = choose_victim(&graph);
	int length = victim == NONE ? 0 : copy_cycle(&graph, victim, cycle);

	free_graph(&graph);
	pfree(present);
	return length;
}

/* If spans have a moment in common, one of them ends at such a moment. */
int
sw_graph_find_deadlock(const SwWait *waits, int count, SwWait *cycle)
{
	for (uint64 tried = 0;;)
	{
		uint64 moment = PG_UINT64_MAX;

		for (int i = 0; i < count; i++)
		{
			if (waits[i].until > tried)
				moment = Min(moment, waits[i].until);
		}
		if (moment == PG_UINT64_MAX)
			return 0;

		int length = find_at(moment, waits, count, cycle);

		if (length > 0)
			return length;
		tried = moment;
	}
}
