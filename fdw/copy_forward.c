/*
 * The fast path of COPY FROM: find each line's key, and leave the rest of the line to its worker.
 *
 * Core reads the input and converts its encoding. The splitter takes whole lines straight out of
 * core's buffer. Core's parser reads any line that the splitter declines, such as the one at the
 * end of the buffer, and we write its fields out again. So headers, line ends and end markers are
 * always judged by core.
 *
 * Defaults go in front of a line, where they cannot disguise a missing or an extra field.
 */
#include "postgres.h"

#include "commands/copyfrom_internal.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog.h"
#include "codec.h"
#include "copy_from.h"

#define NO_FIELD (-1)

typedef struct Default
{
	Form_pg_attribute column;
	ExprState *expression;
	bool varies;
	FmgrInfo output;	 /* if it varies */
	StringInfoData text; /* with the delimiter; empty until it is first evaluated */
} Default;

struct SwForwarder
{
	CopyFromState input;
	ExprContext *context;
	const SwTable *table;
	SwFeed *feed;
	SwSplitter splitter;

	int key_field;		/* or NO_FIELD */
	List *clock_fields; /* those that could say "now" */
	List *defaults;
	int default_shard; /* if the key is no field */
	StringInfoData value;

	SwSplitLine line; /* in hand, if it has a start */
	bool converting;  /* one of its values */
	int64 rows;
};

static Form_pg_attribute
column_of_field(const SwForwarder *forwarder, int field)
{
	return TupleDescAttr(RelationGetDescr(forwarder->input->rel),
						 list_nth_int(forwarder->input->attnumlist, field) - 1);
}

static void
find_fields(SwForwarder *forwarder)
{
	SwSplitter *splitter = &forwarder->splitter;

	forwarder->key_field = NO_FIELD;
	for (int field = 0; field < list_length(forwarder->input->attnumlist); field++)
	{
		Form_pg_attribute column = column_of_field(forwarder, field);
		bool reads_clock = sw_copy_type_reads_clock(column->atttypid);

		if (column->attnum == forwarder->table->key)
			forwarder->key_field = field;
		if (reads_clock)
			forwarder->clock_fields = lappend_int(forwarder->clock_fields, field);
		if (reads_clock || forwarder->key_field == field)
			splitter->field_count = field + 1;
	}
	splitter->fields = palloc(splitter->field_count * sizeof(SwRawField));
}

/* Returns the columns that have one. */
static List *
find_defaults(SwForwarder *forwarder)
{
	Relation relation = forwarder->input->rel;
	List *attnums = NIL;

	for (int i = 0; i < forwarder->input->num_defaults; i++)
	{
		Default *entry = palloc0(sizeof(Default));
		int position = forwarder->input->defmap[i];
		Expr *expression =
			expression_planner((Expr *) build_column_default(relation, position + 1));
		Oid output;
		bool is_varlena;

		entry->column = TupleDescAttr(RelationGetDescr(relation), position);
		entry->expression = ExecInitExpr(expression, NULL);
		entry->varies = contain_volatile_functions((Node *) expression);
		getTypeOutputInfo(entry->column->atttypid, &output, &is_varlena);
		fmgr_info(output, &entry->output);
		initStringInfo(&entry->text);
		forwarder->defaults = lappend(forwarder->defaults, entry);
		attnums = lappend_int(attnums, position + 1);
	}
	return attnums;
}

static void
append_forced_columns(const SwForwarder *forwarder, StringInfo sql, const char *option,
					  const bool *flags)
{
	bool any = false;

	for (int field = 0; field < list_length(forwarder->input->attnumlist); field++)
	{
		Form_pg_attribute column = column_of_field(forwarder, field);

		if (!flags[column->attnum - 1])
			continue;
		appendStringInfo(sql, ", %s%s", any ? "" : psprintf("%s (", option),
						 quote_identifier(NameStr(column->attname)));
		any = true;
	}
	if (any)
		appendStringInfoChar(sql, ')');
}

static char *
worker_options(const SwForwarder *forwarder)
{
	const CopyFormatOptions *options = &forwarder->input->opts;
	StringInfoData sql;

	/* Core has converted and verified the text. SQL_ASCII spares the worker doing so again. */
	initStringInfo(&sql);
	appendStringInfo(&sql, ", ENCODING 'SQL_ASCII', DELIMITER %s, NULL %s",
					 quote_literal_cstr(options->delim), quote_literal_cstr(options->null_print));
	if (options->csv_mode)
	{
		appendStringInfo(&sql, ", FORMAT csv, QUOTE %s, ESCAPE %s",
						 quote_literal_cstr(options->quote), quote_literal_cstr(options->escape));
		append_forced_columns(forwarder, &sql, "FORCE_NOT_NULL", options->force_notnull_flags);
		append_forced_columns(forwarder, &sql, "FORCE_NULL", options->force_null_flags);
	}
	return sql.data;
}

SwForwarder *
sw_forward_begin(CopyFromState input, ExprContext *context, bool ordered)
{
	SwForwarder *forwarder = palloc0(sizeof(SwForwarder));
	SwCopyDialect *dialect = &forwarder->splitter.dialect;

	forwarder->input = input;
	forwarder->context = context;
	forwarder->table = sw_catalog_table(RelationGetRelid(input->rel));
	dialect->csv = input->opts.csv_mode;
	dialect->delimiter = input->opts.delim[0];
	dialect->null_marker = input->opts.null_print;
	dialect->null_length = input->opts.null_print_len;
	if (dialect->csv)
	{
		dialect->quote = input->opts.quote[0];
		dialect->escape = input->opts.escape[0];
	}
	initStringInfo(&forwarder->value);
	find_fields(forwarder);

	SwFeedFormat format = {.columns = list_concat(find_defaults(forwarder), input->attnumlist),
						   .options = worker_options(forwarder),
						   .ordered = ordered};

	forwarder->feed = sw_feed_begin(input->rel, NIL, &format);
	return forwarder;
}

SwFeed *
sw_forward_feed(SwForwarder *forwarder)
{
	return forwarder->feed;
}

/* Too slow for every row. */
static char *
portable_text(Oid type, Datum value)
{
	SwCodec codec;

	sw_load_init_text_codec(&codec, type);
	return sw_load_text(&codec, value);
}

static void
evaluate_default(SwForwarder *forwarder, Default *entry)
{
	const SwCopyDialect *dialect = &forwarder->splitter.dialect;
	bool isnull;
	Datum value = ExecEvalExpr(entry->expression, forwarder->context, &isnull);
	char *text = NULL;

	if (!isnull)
		text = entry->varies ? OutputFunctionCall(&entry->output, value)
							 : portable_text(entry->column->atttypid, value);
	resetStringInfo(&entry->text);
	sw_load_append_field(&entry->text, dialect, text, dialect->delimiter);
	if (entry->column->attnum == forwarder->table->key)
		forwarder->default_shard = sw_catalog_shard_of_key(forwarder->table, value, isnull);
}

static void
take_in_hand(SwForwarder *forwarder, SwSplitLine line)
{
	ListCell *cell;

	forwarder->line = line;
	foreach(cell, forwarder->defaults)
	{
		Default *entry = lfirst(cell);

		if (entry->varies || entry->text.len == 0)
			evaluate_default(forwarder, entry);
	}
}

static StringInfo
begin_line(SwForwarder *forwarder, int shard)
{
	StringInfo out = sw_feed_begin_row(forwarder->feed, shard);
	ListCell *cell;

	foreach(cell, forwarder->defaults)
	{
		const Default *entry = lfirst(cell);

		appendBinaryStringInfoNT(out, entry->text.data, entry->text.len);
	}
	return out;
}

static void
end_line(SwForwarder *forwarder, bool rewritten)
{
	SwOrigin origin = {.line = forwarder->input->cur_lineno,
					   .text = rewritten ? forwarder->line.start : NULL,
					   .length = (int) forwarder->line.length};

	sw_feed_end_row(forwarder->feed, &origin);
	forwarder->line.start = NULL;
	forwarder->rows++;
	ResetExprContext(forwarder->context);
}

static void
send_as_it_is(SwForwarder *forwarder, int shard)
{
	StringInfo out = begin_line(forwarder, shard);

	appendBinaryStringInfoNT(out, forwarder->line.start, (int) forwarder->line.length);
	appendStringInfoCharMacro(out, '\n');
	end_line(forwarder, false);
}

/* What FORCE_NULL and FORCE_NOT_NULL make of a field. */
static char *
forced_text(const SwForwarder *forwarder, int field, char *text)
{
	const CopyFormatOptions *options = &forwarder->input->opts;
	int position = list_nth_int(forwarder->input->attnumlist, field) - 1;

	if (text == NULL)
		return options->force_notnull_flags[position] ? options->null_print : NULL;
	if (options->force_null_flags[position] && strcmp(text, options->null_print) == 0)
		return NULL;
	return text;
}

static Datum
convert(SwForwarder *forwarder, int field, char *text)
{
	CopyFromState input = forwarder->input;
	Form_pg_attribute column = column_of_field(forwarder, field);

	forwarder->converting = true;
	input->cur_attname = NameStr(column->attname);
	input->cur_attval = text;

	Datum value = InputFunctionCall(&input->in_functions[column->attnum - 1], text,
									input->typioparams[column->attnum - 1], column->atttypmod);

	input->cur_attname = NULL;
	input->cur_attval = NULL;
	forwarder->converting = false;
	return value;
}

static int
shard_of_field(SwForwarder *forwarder, char *field)
{
	char *text = forced_text(forwarder, forwarder->key_field, field);
	Datum key = text != NULL ? convert(forwarder, forwarder->key_field, text) : 0;

	return sw_catalog_shard_of_key(forwarder->table, key, text == NULL);
}

/* The value lasts until the next call. Returns false if only core can decode the field. */
static bool
decode(SwForwarder *forwarder, int field, char **value)
{
	const SwCopyDialect *dialect = &forwarder->splitter.dialect;
	SwRawField raw = forwarder->splitter.fields[field];

	*value = NULL;
	if (sw_split_is_null(dialect, raw))
		return true;
	if (raw.length >= forwarder->value.maxlen)
		enlargeStringInfo(&forwarder->value, (int) raw.length);
	*value = forwarder->value.data;
	return sw_split_decode(dialect, raw, *value);
}

static bool
may_read_clock(SwForwarder *forwarder, int field)
{
	SwRawField raw = forwarder->splitter.fields[field];
	char *value;

	if (sw_split_is_literal(&forwarder->splitter.dialect, raw))
		return sw_split_may_read_clock(raw.start, raw.length);
	return !decode(forwarder, field, &value) ||
		   (value != NULL && sw_split_may_read_clock(value, strlen(value)));
}

/* Returns false, having done nothing, to leave the line to core. */
static bool
forward_split_line(SwForwarder *forwarder, SwSplitLine line)
{
	bool has_key = forwarder->key_field != NO_FIELD;
	char *key = NULL;
	ListCell *cell;

	foreach(cell, forwarder->clock_fields)
	{
		if (may_read_clock(forwarder, lfirst_int(cell)))
			return false;
	}
	if (has_key && !decode(forwarder, forwarder->key_field, &key))
		return false;
	forwarder->input->cur_lineno += 1 + line.newlines;
	take_in_hand(forwarder, line);
	send_as_it_is(forwarder, has_key ? shard_of_field(forwarder, key) : forwarder->default_shard);
	return true;
}

static void
forward_buffered_lines(SwForwarder *forwarder)
{
	CopyFromState input = forwarder->input;
	SwSplitLine line;

	/* The style is known once core has read the first line. */
	if (input->eol_type != EOL_NL && input->eol_type != EOL_CRNL)
		return;
	sw_split_feed(&forwarder->splitter, input->input_buf + input->input_buf_index,
				  INPUT_BUF_BYTES(input), input->eol_type == EOL_CRNL);
	while (sw_split_line(&forwarder->splitter, &line) && forward_split_line(forwarder, line))
		input->input_buf_index = (int) (forwarder->splitter.position - input->input_buf);
}

/* A worker's transaction began at another time than ours. */
static void
read_clock(SwForwarder *forwarder, char **fields, int count)
{
	ListCell *cell;

	foreach(cell, forwarder->clock_fields)
	{
		int field = lfirst_int(cell);
		char *text = field < count ? forced_text(forwarder, field, fields[field]) : NULL;

		if (text != NULL && sw_split_may_read_clock(text, strlen(text)))
			fields[field] = portable_text(column_of_field(forwarder, field)->atttypid,
										  convert(forwarder, field, text));
	}
}

/* A line with too few fields goes to any worker, which refuses it. */
static void
forward_parsed_line(SwForwarder *forwarder, char **fields, int count)
{
	const SwCopyDialect *dialect = &forwarder->splitter.dialect;
	StringInfo line = &forwarder->input->line_buf;

	take_in_hand(forwarder, (SwSplitLine){.start = line->data, .length = line->len});
	read_clock(forwarder, fields, count);

	bool has_key = forwarder->key_field != NO_FIELD && forwarder->key_field < count;
	StringInfo out =
		begin_line(forwarder, has_key ? shard_of_field(forwarder, fields[forwarder->key_field])
									  : forwarder->default_shard);

	for (int i = 0; i < count - 1; i++)
		sw_load_append_field(out, dialect, fields[i], dialect->delimiter);
	sw_load_append_field(out, dialect, fields[count - 1], '\n');
	end_line(forwarder, true);
}

uint64
sw_forward_all(SwForwarder *forwarder)
{
	MemoryContext caller = MemoryContextSwitchTo(forwarder->context->ecxt_per_tuple_memory);
	char **fields;
	int count;

	while (NextCopyFromRawFields(forwarder->input, &fields, &count))
	{
		forward_parsed_line(forwarder, fields, count);
		forward_buffered_lines(forwarder);
		pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, forwarder->rows);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	return forwarder->rows;
}

void
sw_forward_expose_line(SwForwarder *forwarder)
{
	StringInfo exposed = &forwarder->input->line_buf;

	if (forwarder->line.start == NULL || forwarder->line.start == exposed->data)
		return;
	resetStringInfo(exposed);
	appendBinaryStringInfo(exposed, forwarder->line.start, (int) forwarder->line.length);
}

void
sw_forward_failed_line(SwForwarder *forwarder)
{
	if (!forwarder->converting)
		return;
	sw_feed_hold(forwarder->feed);
	send_as_it_is(forwarder, 0);
}
