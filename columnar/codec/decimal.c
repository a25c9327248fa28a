/*
 * A numeric's short form on disk, which pg_upgrade keeps from changing: a 16-bit header, then
 * digits in base 10000 without zeros at either end. The weight is the power of the first digit.
 */
#include "codec/decimal.h"

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define NEGATIVE 0x2000
#define SCALE_SHIFT 7
#define SCALE_MASK 0x3F
#define WEIGHT_MASK 0x7F
#define WEIGHT_SIGN 0x40

#define BASE 10000
#define BASE_WIDTH 4
#define MAX_PARSED_DIGITS 6
#define MAX_FORMATTED_DIGITS 11

const int64 swc_power_of_ten[SWC_MAX_POWER + 1] = {1,
												   10,
												   100,
												   1000,
												   10000,
												   100000,
												   1000000,
												   10000000,
												   100000000,
												   1000000000,
												   10000000000,
												   100000000000,
												   1000000000000,
												   10000000000000,
												   100000000000000,
												   1000000000000000,
												   10000000000000000,
												   100000000000000000,
												   1000000000000000000};

static inline uint16
load_digit(const char *bytes, int index)
{
	uint16 word;

	memcpy(&word, bytes + index * sizeof(word), sizeof(word));
	return word;
}

bool
swc_decimal_parse(const char *bytes, size_t size, int64 *value, int *scale)
{
	int digits = (int) (size / sizeof(uint16)) - 1;
	int weight;
	int power;
	uint16 header;
	int64 result = 0;

	if (digits < 0 || digits > MAX_PARSED_DIGITS)
		return false;
	header = load_digit(bytes, 0);
	*scale = (header >> SCALE_SHIFT) & SCALE_MASK;
	if ((header & FORM_MASK) != FORM_SHORT || *scale > SWC_MAX_POWER)
		return false;
	weight = (header & WEIGHT_MASK) - 2 * (header & WEIGHT_SIGN);
	power = digits == 0 ? 0 : BASE_WIDTH * (weight - digits + 1) + *scale;
	if (power > SWC_MAX_POWER || power <= -BASE_WIDTH)
		return false;

	for (int i = 1; i <= digits; i++)
	{
		int digit = load_digit(bytes, i);
		int base = BASE;

		/* The last digit may reach past the scale, with zeros. */
		if (i == digits && power < 0)
		{
			int divisor = (int) swc_power_of_ten[-power];

			if (digit % divisor != 0)
				return false;
			digit /= divisor;
			base /= divisor;
		}
		if (__builtin_mul_overflow(result, base, &result) ||
			__builtin_add_overflow(result, digit, &result))
			return false;
	}
	if (__builtin_mul_overflow(result, swc_power_of_ten[Max(power, 0)], &result))
		return false;
	*value = header & NEGATIVE ? -result : result;
	return result < swc_power_of_ten[SWC_MAX_POWER];
}

/* Divides in 64 bits if it can, which with a constant divisor is a multiplication. */
static pg_attribute_always_inline int
take_remainder(uint128 *magnitude, int divisor)
{
	uint128 whole = *magnitude;

	*magnitude = likely(whole <= PG_UINT64_MAX) ? (uint64) whole / divisor : whole / divisor;
	return (int) ((uint64) whole - (uint64) *magnitude * divisor);
}

static pg_attribute_always_inline int
take_last_digit(uint128 *magnitude, int scale)
{
	switch (scale % BASE_WIDTH)
	{
		case 1:
			return take_remainder(magnitude, 10) * 1000;
		case 2:
			return take_remainder(magnitude, 100) * 100;
		case 3:
			return take_remainder(magnitude, 1000) * 10;
		default:
			return take_remainder(magnitude, BASE);
	}
}

int
swc_decimal_format(int128 value, int scale, char *bytes)
{
	uint128 magnitude = value < 0 ? -(uint128) value : (uint128) value;
	uint16 header = FORM_SHORT | (value < 0 ? NEGATIVE : 0) | scale << SCALE_SHIFT;
	uint16 digits[MAX_FORMATTED_DIGITS];
	int count = 0;
	int last = 0;
	int size = sizeof(header);

	if (magnitude != 0)
	{
		digits[count++] = take_last_digit(&magnitude, scale);
		while (magnitude != 0)
			digits[count++] = take_remainder(&magnitude, BASE);
		header |= (count - 1 - (scale + BASE_WIDTH - 1) / BASE_WIDTH) & WEIGHT_MASK;
		while (last < count && digits[last] == 0)
			last++;
	}
	memcpy(bytes, &header, sizeof(header));
	for (int i = count - 1; i >= last; i--, size += sizeof(uint16))
		memcpy(bytes + size, &digits[i], sizeof(uint16));
	return size;
}
