/*
 * What the codecs need of PostgreSQL. They compile without a backend when FRONTEND is defined.
 */
#ifndef SWC_CODEC_BASE_H
#define SWC_CODEC_BASE_H

#ifdef FRONTEND
#include "postgres_fe.h"
#else
#include "postgres.h"
#endif

#if !defined(HAVE_INT128) || SIZEOF_VOID_P != 8
#error "shardwright_columnar needs a 64-bit platform with 128-bit integers"
#endif

/* Compiles a function several times; the loader picks the version that the processor can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
	!defined(__SANITIZE_ADDRESS__)
#define SWC_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define SWC_VECTORIZED
#endif

/* One value may be nearly as large as palloc's limit, and so a chunk larger. */
static inline void *
swc_allocate(size_t size)
{
	return palloc_extended(size, MCXT_ALLOC_HUGE);
}

#endif
