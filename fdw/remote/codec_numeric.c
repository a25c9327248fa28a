/*
 * Converts everyday numerics between their stored and their binary form, several times faster than
 * their send and receive functions. Both forms hold the same base-10000 digits after a header, and
 * neither can change between releases. The few values that have a long stored header are declined.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "codec.h"
#include "compat.h"

#define STORED_KIND_MASK 0xC000
#define STORED_SHORT 0x8000
#define STORED_NEGATIVE 0x2000
#define STORED_SCALE_SHIFT 7
#define STORED_WEIGHT_MASK 0x7F
#define STORED_WEIGHT_SIGN 0x40
#define MAX_SHORT_SCALE 63
#define WIRE_NEGATIVE 0x4000

/* The words that precede the digits on the wire. */
enum
{
	WIRE_COUNT,
	WIRE_WEIGHT,
	WIRE_SIGN,
	WIRE_SCALE,
	WIRE_HEADER_WORDS
};

static uint16
word_at(const char *data, Size index)
{
	uint16 word;

	memcpy(&word, data + index * sizeof(word), sizeof(word));
	return word;
}

static void
set_word(char *data, Size index, uint16 word)
{
	memcpy(data + index * sizeof(word), &word, sizeof(word));
}

bool
sw_codec_encode_numeric(Datum value, StringInfo out)
{
	struct varlena *stored = PG_DETOAST_DATUM_PACKED(value);
	const char *words = VARDATA_ANY(stored);
	Size count = VARSIZE_ANY_EXHDR(stored) / sizeof(uint16) - 1;
	uint16 header = word_at(words, 0);

	if ((header & STORED_KIND_MASK) != STORED_SHORT)
		return false;

	int length = (int) ((WIRE_HEADER_WORDS + count) * sizeof(uint16));
	int weight = ((header & STORED_WEIGHT_MASK) ^ STORED_WEIGHT_SIGN) - STORED_WEIGHT_SIGN;

	if (out->len + length >= out->maxlen)
		enlargeStringInfo(out, length);

	char *wire = out->data + out->len;

	set_word(wire, WIRE_COUNT, pg_hton16((uint16) count));
	set_word(wire, WIRE_WEIGHT, pg_hton16((uint16) weight));
	set_word(wire, WIRE_SIGN, pg_hton16(header & STORED_NEGATIVE ? WIRE_NEGATIVE : 0));
	set_word(wire, WIRE_SCALE, pg_hton16((header >> STORED_SCALE_SHIFT) & MAX_SHORT_SCALE));
	for (Size i = 0; i < count; i++)
		set_word(wire, WIRE_HEADER_WORDS + i, pg_hton16(word_at(words, i + 1)));
	out->len += length;
	out->data[out->len] = '\0';
	return true;
}

bool
sw_codec_decode_numeric(const char *wire, Size length, Datum *value)
{
	if (length < WIRE_HEADER_WORDS * sizeof(uint16))
		return false;

	Size count = pg_ntoh16(word_at(wire, WIRE_COUNT));
	int weight = (int16) pg_ntoh16(word_at(wire, WIRE_WEIGHT));
	int sign = pg_ntoh16(word_at(wire, WIRE_SIGN));
	int scale = pg_ntoh16(word_at(wire, WIRE_SCALE));

	if (length != (WIRE_HEADER_WORDS + count) * sizeof(uint16) || (sign & ~WIRE_NEGATIVE) != 0 ||
		scale > MAX_SHORT_SCALE || weight < -STORED_WEIGHT_SIGN || weight >= STORED_WEIGHT_SIGN)
		return false;

	Size size = VARHDRSZ + (count + 1) * sizeof(uint16);
	struct varlena *stored = palloc(size);
	char *words = VARDATA(stored);

	SET_VARSIZE(stored, size);
	set_word(words, 0,
			 STORED_SHORT | (sign != 0 ? STORED_NEGATIVE : 0) | scale << STORED_SCALE_SHIFT |
				 (weight & STORED_WEIGHT_MASK));
	for (Size i = 0; i < count; i++)
		set_word(words, i + 1, pg_ntoh16(word_at(wire, WIRE_HEADER_WORDS + i)));
	*value = PointerGetDatum(stored);
	return true;
}
