/*
 * Inserting rows. A command's first rows go straight into the directory; the rest wait in memory,
 * under numbers that the directory shows as reserved, until they make a segment.
 */
#ifndef SWC_WRITER_H
#define SWC_WRITER_H

#include "storage/loose.h"

extern int swc_write_buffer_kb;

/* As "coming", makes even the first row wait in memory. */
#define SWC_MANY_ROWS SWC_SEGMENT_ROWS

extern void swc_writer_install_hooks(void);

extern SwcRow swc_writer_insert(Relation rel, const SwcInsertion *insertion, Datum *values,
								bool *nulls);

/* The caller does not hold the directory's lock. */
extern void swc_writer_flush(Relation rel);

/* Flushes if this reservation is ours, and returns whether it was. */
extern bool swc_writer_redeem(Relation rel, const SwcEntry *reservation);

/* For a reader that ought to see rows which are in another process's memory. */
extern void swc_writer_report_unwritten(Relation rel, const SwcEntry *reservation)
	__attribute__((noreturn));

#endif
