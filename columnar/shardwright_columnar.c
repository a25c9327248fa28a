/*
 * The library's entry point. It is loaded when a columnar table is first opened, which is early
 * enough for all of its hooks.
 */
#include "compat.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "codec/chunk.h"
#include "planner/planner.h"
#include "storage/builder.h"
#include "storage/cache.h"
#include "storage/writer.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static const struct config_enum_entry compressions[] = {{"none", SWC_UNCOMPRESSED, false},
														{"lz4", SWC_LZ4, false},
														{"zstd", SWC_ZSTD, false},
														{NULL, 0, false}};

void
_PG_init(void)
{
	DefineCustomEnumVariable(
		"shardwright_columnar.compression", "Sets the compression of the chunks that are written.",
		NULL, &swc_compression, swc_compression, compressions, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("shardwright_columnar.write_buffer",
							"Sets the memory for a session's unwritten rows, over all tables.",
							NULL, &swc_write_buffer_kb, swc_write_buffer_kb, 1024, MAX_KILOBYTES,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("shardwright_columnar.fetch_cache",
							"Sets the memory for the decoded chunks that index scans reuse.", NULL,
							&swc_cache_kb, swc_cache_kb, 0, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB,
							NULL, NULL, NULL);
	DefineCustomBoolVariable("shardwright_columnar.enable_batches",
							 "Enables the planner's use of columnar scans and aggregation.", NULL,
							 &swc_enable_batches, swc_enable_batches, PGC_USERSET, GUC_EXPLAIN,
							 NULL, NULL, NULL);
	MarkGUCPrefixReserved("shardwright_columnar");
	swc_writer_install_hooks();
	swc_scan_paths_install();
	swc_aggregate_paths_install();
}
