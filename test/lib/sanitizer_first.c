/*
 * Starts AddressSanitizer before any other library's constructor runs.
 *
 * Preloaded, it would start at the first malloc. With p11-kit, which Debian's server loads, that
 * comes while glibc holds its locale lock, and the server hangs.
 */
#include <sanitizer/asan_interface.h>

__attribute__((constructor)) static void
start_sanitizer(void)
{
	(void) __asan_address_is_poisoned("");
}
