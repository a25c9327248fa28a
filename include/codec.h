/*
 * Values on the wire: in binary wherever the type allows, always in the database's encoding.
 */
#ifndef SW_CODEC_H
#define SW_CODEC_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "remote.h"

typedef enum SwWireForm
{
	SW_WIRE_INTEGER, /* a fixed-size value in network byte order */
	SW_WIRE_BYTES,	 /* the contents of a varlena */
	SW_WIRE_SEND,	 /* the type's send and receive functions */
	SW_WIRE_TEXT	 /* the type's output and input functions */
} SwWireForm;

typedef struct SwCodec
{
	Oid type; /* a domain travels as its base type: the value has passed its checks before */
	SwWireForm form;
	bool holds_xml;
	int16 length;
	Oid io_param;
	MemoryContext memory;
	FmgrInfo encoder; /* looked up on first use */
	FmgrInfo decoder;
} SwCodec;

extern void sw_codec_init(SwCodec *codec, Oid type);

/* Appends the value, without a length. */
extern void sw_codec_encode(SwCodec *codec, Datum value, StringInfo out);

/* Appends a length, or -1 for NULL, and the value. */
extern void sw_codec_encode_field(SwCodec *codec, Datum value, bool isnull, StringInfo out);

/* The data must be followed by a zero byte. The value is made in the current memory context. */
extern Datum sw_codec_decode(SwCodec *codec, const char *data, int length);

/* A receive function for any array or row, whose second argument is that type itself. */
extern Datum sw_codec_receive_nested(PG_FUNCTION_ARGS);

/* These return false, and do nothing, for a value that needs the send or receive function. */
extern bool sw_codec_encode_numeric(Datum value, StringInfo out);
extern bool sw_codec_decode_numeric(const char *wire, Size length, Datum *value);

extern void sw_params_init(SwParams *params, int count);
extern void sw_params_set(SwParams *params, int index, Oid type, Datum value, bool isnull);

#endif
