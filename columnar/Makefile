# The PGXS build of shardwright_columnar. It runs here, or from another directory with -f.

VPATH := $(abspath $(dir $(firstword $(MAKEFILE_LIST))))
PG_CONFIG ?= pg_config

EXTENSION = shardwright_columnar
MODULE_big = shardwright_columnar
DATA = $(EXTENSION)--0.1.sql
OBJS = $(patsubst $(VPATH)/%.c,%.o,$(sort $(wildcard $(VPATH)/*.c $(VPATH)/*/*.c)))
EXTRA_CLEAN = $(OBJS:.o=.d) flags.stamp

PG_CPPFLAGS = -iquote $(VPATH)
PG_CFLAGS = -Wno-declaration-after-statement -fvisibility=hidden -ftree-vectorize -MMD -MP \
	$(if $(WERROR),-Werror)
SHLIB_LINK = -llz4 -lzstd

ifeq ($(SW_VARIANT),sanitize)
PG_CFLAGS += -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
endif

override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The stamp changes only with its text, which catches new flags and deleted files.
flags.stamp: FORCE
	@mkdir -p $(sort $(dir $(OBJS)))
	@echo '$(VERSION) $(CC) $(CFLAGS) $(OBJS)' | cmp -s - $@ || \
		echo '$(VERSION) $(CC) $(CFLAGS) $(OBJS)' >$@

$(OBJS): flags.stamp

.PHONY: FORCE

-include $(OBJS:.o=.d)
