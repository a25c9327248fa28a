/*
 * Numerics as scaled integers. Works on the bytes after a numeric's varlena header.
 */
#ifndef SWC_CODEC_DECIMAL_H
#define SWC_CODEC_DECIMAL_H

#include "codec/base.h"

#define SWC_MAX_POWER 18
#define SWC_MAX_SCALE 36

/* Room for any result of swc_decimal_format() behind a varlena header. */
#define SWC_DECIMAL_SIZE 32

extern const int64 swc_power_of_ten[SWC_MAX_POWER + 1];

/* Returns false for NaN, the infinities, and what needs more than 18 digits at its scale. */
extern bool swc_decimal_parse(const char *bytes, size_t size, int64 *value, int *scale);

/* Writes what PostgreSQL would for that value and display scale, and returns the size. */
extern int swc_decimal_format(int128 value, int scale, char *bytes);

#endif
