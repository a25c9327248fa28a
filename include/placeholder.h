/*
 * Finds the parameters in SQL that the deparser wrote. Needs no backend.
 */
#ifndef SW_PLACEHOLDER_H
#define SW_PLACEHOLDER_H

/* Returns the first "$" that is followed by a digit, outside quotes and names, or NULL. */
extern const char *sw_placeholder_find(const char *sql);

#endif
