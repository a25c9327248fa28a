# The PGXS build. Makefile runs it in build/<major> and passes PG_CONFIG and SOURCES.

VPATH := $(abspath $(dir $(firstword $(MAKEFILE_LIST))))

EXTENSION = shardwright
EXTVERSION = 0.1
MODULE_big = shardwright
OBJS = $(SOURCES:.c=.o)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -I$(srcdir)/include -I$(libpq_srcdir)
PG_CFLAGS = -Wno-declaration-after-statement -MMD -MP $(if $(WERROR),-Werror)
SHLIB_LINK_INTERNAL = $(libpq)

ifeq ($(SW_VARIANT),sanitize)
PG_CFLAGS += -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
endif

# Nothing here gains from JIT inlining, and bitcode needs the very clang that built the server.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

SQL_PARTS = $(sort $(wildcard $(srcdir)/sql/*.sql))

$(DATA_built): $(SQL_PARTS) files.stamp
	cat /dev/null $(SQL_PARTS) >$@

# A stamp changes only with its text, which catches new flags and deleted files.
stamp = @echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@

flags.stamp: FORCE
	$(call stamp,$(VERSION) $(CC) $(CFLAGS) $(CPPFLAGS))

files.stamp: FORCE
	$(call stamp,$(OBJS) $(SQL_PARTS))

$(OBJS): flags.stamp
$(shlib): files.stamp

.PHONY: FORCE

-include $(OBJS:.o=.d)
