/*
 * Turns values into what goes on the wire, and back.
 *
 * Send and receive functions convert text to and from the client's encoding, while workers speak
 * the database's. So they run with the client's encoding set aside.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/xml.h"

#include "codec.h"
#include "compat.h"
#include "exact_text.h"
#include "ship.h"

/* The size of a type whose binary form is just its Datum, or 0. */
static int16
integer_length(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return 2;
		case INT4OID:
		case DATEOID:
		case FLOAT4OID:
		case OIDOID:
			return 4;
		case INT8OID:
		case FLOAT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return FLOAT8PASSBYVAL ? 8 : 0;
		default:
			return 0;
	}
}

void
sw_codec_init(SwCodec *codec, Oid type)
{
	codec->type = type < FirstGenbkiObjectId ? type : getBaseType(type);
	codec->length = integer_length(codec->type);
	codec->memory = CurrentMemoryContext;
	codec->encoder.fn_oid = InvalidOid;
	codec->decoder.fn_oid = InvalidOid;
	if (codec->length > 0)
		codec->form = SW_WIRE_INTEGER;
	else if (codec->type == TEXTOID || codec->type == VARCHAROID || codec->type == BPCHAROID ||
			 codec->type == BYTEAOID || codec->type == JSONOID)
		codec->form = SW_WIRE_BYTES;
	else
		codec->form = sw_ship_type_is_binary(codec->type) ? SW_WIRE_SEND : SW_WIRE_TEXT;
	codec->holds_xml = codec->form == SW_WIRE_TEXT && sw_ship_type_holds_xml(codec->type);
}

static Datum
call_in_database_encoding(FmgrInfo *function, Datum first, Datum second, Datum third)
{
	int client_encoding = pg_get_client_encoding();
	volatile Datum result = 0;

	if (likely(client_encoding == GetDatabaseEncoding()))
		return FunctionCall3(function, first, second, third);

	(void) SetClientEncoding(GetDatabaseEncoding());
	PG_TRY();
	{
		result = FunctionCall3(function, first, second, third);
	}
	PG_FINALLY();
	{
		(void) SetClientEncoding(client_encoding);
	}
	PG_END_TRY();
	return result;
}

static FmgrInfo *
encoder(SwCodec *codec)
{
	if (unlikely(!OidIsValid(codec->encoder.fn_oid)))
	{
		Oid function;
		bool is_varlena;

		if (codec->form == SW_WIRE_SEND)
			getTypeBinaryOutputInfo(codec->type, &function, &is_varlena);
		else
			getTypeOutputInfo(codec->type, &function, &is_varlena);
		fmgr_info_cxt(function, &codec->encoder, codec->memory);
	}
	return &codec->encoder;
}

static void
avoid_domain_checks(SwCodec *codec)
{
	if (sw_ship_type_input_runs_user_code(codec->type))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read a value of type %s from a worker",
							   format_type_be(codec->type)),
						errdetail("That would run the checks of a domain within it."),
						errhint("Select its parts one by one.")));
	if (codec->form != SW_WIRE_SEND)
		return;
	codec->decoder.fn_addr = sw_codec_receive_nested;
	codec->io_param = codec->type;
}

static FmgrInfo *
decoder(SwCodec *codec)
{
	if (unlikely(!OidIsValid(codec->decoder.fn_oid)))
	{
		Oid function;

		if (codec->form == SW_WIRE_SEND)
			getTypeBinaryInputInfo(codec->type, &function, &codec->io_param);
		else
			getTypeInputInfo(codec->type, &function, &codec->io_param);
		fmgr_info_cxt(function, &codec->decoder, codec->memory);
		if (codec->type >= FirstGenbkiObjectId && sw_ship_type_holds_domain(codec->type))
			avoid_domain_checks(codec);
	}
	return &codec->decoder;
}

static void
append_contents(StringInfo out, Datum value)
{
	struct varlena *contents = PG_DETOAST_DATUM_PACKED(value);

	appendBinaryStringInfo(out, VARDATA_ANY(contents), (int) VARSIZE_ANY_EXHDR(contents));
}

static void
append_text(SwCodec *codec, Datum value, StringInfo out)
{
	bool loses_detail = extra_float_digits < 1 || DateStyle != USE_ISO_DATES;
	SwPrintState print;

	if (codec->holds_xml)
		value = sw_exact_text_shield(value, codec->type);
	if (loses_detail)
		sw_ship_print_begin(&print);
	appendStringInfoString(out, OutputFunctionCall(encoder(codec), value));
	if (loses_detail)
		sw_ship_print_end(&print);
}

void
sw_codec_encode(SwCodec *codec, Datum value, StringInfo out)
{
	if (codec->type == NUMERICOID && codec->form == SW_WIRE_SEND &&
		sw_codec_encode_numeric(value, out))
		return;
	if (codec->form == SW_WIRE_BYTES || codec->type == XMLOID)
		append_contents(out, value);
	else if (codec->form == SW_WIRE_SEND)
		append_contents(out, call_in_database_encoding(encoder(codec), value, 0, 0));
	else if (codec->form == SW_WIRE_TEXT)
		append_text(codec, value, out);
	else if (codec->length == 8)
		pq_sendint64(out, DatumGetInt64(value));
	else if (codec->length == 4)
		pq_sendint32(out, DatumGetInt32(value));
	else
		pq_sendint16(out, DatumGetInt16(value));
}

void
sw_codec_encode_field(SwCodec *codec, Datum value, bool isnull, StringInfo out)
{
	pq_sendint32(out, -1);
	if (isnull)
		return;

	int start = out->len;

	sw_codec_encode(codec, value, out);

	uint32 length = pg_hton32(out->len - start);

	memcpy(out->data + start - sizeof(length), &length, sizeof(length));
}

static void
report_mismatch(const SwCodec *codec)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg("a worker sent a value that is not of type %s", format_type_be(codec->type)),
			 errhint("Check whether the table was altered on the worker directly.")));
}

static Datum
decode_integer(const SwCodec *codec, const char *data, int length)
{
	union
	{
		uint64 eight;
		uint32 four;
		uint16 two;
	} bytes;

	if (unlikely(length != codec->length))
		report_mismatch(codec);
	if (length == 8)
	{
		memcpy(&bytes, data, 8);
		return Int64GetDatum((int64) pg_ntoh64(bytes.eight));
	}
	if (length == 4)
	{
		memcpy(&bytes, data, 4);
		return codec->type == OIDOID ? ObjectIdGetDatum(pg_ntoh32(bytes.four))
									 : Int32GetDatum((int32) pg_ntoh32(bytes.four));
	}
	memcpy(&bytes, data, 2);
	return Int16GetDatum((int16) pg_ntoh16(bytes.two));
}

/*
 * What a worker prints as NULL is one, whatever the session's array_nulls, and stored xml need not
 * suit its xmloption. The value is read in silence, although an empty tsquery raises a notice.
 */
static Datum
decode_text(SwCodec *codec, const char *data)
{
	FmgrInfo *input = decoder(codec); /* sets io_param */
	bool array_nulls = Array_nulls;
	int xml_option = xmloption;
	int message_level = client_min_messages;
	volatile Datum value = 0;

	Array_nulls = true;
	xmloption = XMLOPTION_CONTENT;
	client_min_messages = Max(message_level, WARNING);
	PG_TRY();
	{
		value = InputFunctionCall(input, unconstify(char *, data), codec->io_param, -1);
	}
	PG_FINALLY();
	{
		Array_nulls = array_nulls;
		xmloption = xml_option;
		client_min_messages = message_level;
	}
	PG_END_TRY();
	return value;
}

Datum
sw_codec_decode(SwCodec *codec, const char *data, int length)
{
	if (codec->form == SW_WIRE_INTEGER)
		return decode_integer(codec, data, length);

	/* Stored xml needs no parsing. */
	if (codec->form == SW_WIRE_BYTES || codec->type == XMLOID)
		return PointerGetDatum(cstring_to_text_with_len(data, length));
	if (codec->form == SW_WIRE_TEXT)
		return decode_text(codec, data);

	Datum value;

	if (codec->type == NUMERICOID && sw_codec_decode_numeric(data, length, &value))
		return value;

	StringInfoData message = {
		.data = unconstify(char *, data), .len = length, .maxlen = length + 1};
	FmgrInfo *receive = decoder(codec); /* sets io_param */

	value = call_in_database_encoding(receive, PointerGetDatum(&message),
									  ObjectIdGetDatum(codec->io_param), Int32GetDatum(-1));

	if (unlikely(message.cursor != length))
		report_mismatch(codec);
	return value;
}

void
sw_params_init(SwParams *params, int count)
{
	params->count = count;
	params->types = palloc(count * sizeof(Oid));
	params->values = palloc(count * sizeof(char *));
	params->lengths = palloc(count * sizeof(int));
	params->formats = palloc(count * sizeof(int));
	params->local_types = palloc(count * sizeof(Oid));
}

void
sw_params_set(SwParams *params, int index, Oid type, Datum value, bool isnull)
{
	SwCodec codec;

	sw_codec_init(&codec, type);
	params->types[index] = type < FirstGenbkiObjectId ? type : InvalidOid;
	params->local_types[index] = type;
	params->formats[index] = codec.form != SW_WIRE_TEXT;
	params->values[index] = NULL;
	params->lengths[index] = 0;
	if (isnull)
		return;

	/* initStringInfo would take a kilobyte for what is usually a few bytes. */
	StringInfoData out = {.data = palloc(32), .maxlen = 32};

	sw_codec_encode(&codec, value, &out);
	params->values[index] = out.data;
	params->lengths[index] = out.len;
}
