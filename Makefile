# Entry points for building, testing and measuring; docs/testing.md describes them.
# The PGXS build itself is extension.mk, run in one directory for each major version.

PG_CONFIG ?= pg_config
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
export PG_CONFIG

# Evaluated on use, because "make demo" runs before PostgreSQL is installed.
pg_bindir = $(or $(shell $(PG_CONFIG) --bindir),$(error cannot run $(PG_CONFIG): set PG_CONFIG))
pg_major = $(shell $(PG_CONFIG) --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
build_dir = build/$(pg_major)$(SW_VARIANT:%=-%)

SOURCE_DIRS = catalog planner fdw fdw/remote fdw/triggers commands commands/online
SOURCES = $(sort $(wildcard shardwright.c $(SOURCE_DIRS:=/*.c)))
FILES = $(SOURCES) $(wildcard include/*.h $(SOURCE_DIRS:=/*.h) test/unit/*.[ch] test/lib/*.c test/clients/*.c) \
	$(wildcard columnar/*.[ch] columnar/*/*.[ch])
SCRIPTS = $(wildcard .ci/run demo/run packaging/* test/assert-server test/cluster test/run test/bench/run test/*/*.sh)
SUITES = unit sql specs differential fault clients shipping

MAKEFLAGS += --no-print-directory

.PHONY: all install uninstall clean check installcheck check-assert check-sanitize \
	check-long $(SUITES:%=check-%) format lint \
	lint-format lint-tidy lint-shell lint-python demo demo-stop bench dist deb

# Some distributions keep the compiler that built the server beside it, hence PATH.
all install uninstall:
	@mkdir -p $(addprefix $(build_dir)/,columnar $(SOURCE_DIRS))
	@PATH="$(pg_bindir):$$PATH" $(MAKE) -C $(build_dir) -f $(CURDIR)/extension.mk \
		PG_CONFIG=$(pg_bindir)/pg_config SOURCES='$(SOURCES)' $@
	@PATH="$(pg_bindir):$$PATH" $(MAKE) -C $(build_dir)/columnar -f $(CURDIR)/columnar/Makefile \
		PG_CONFIG=$(pg_bindir)/pg_config $@

# Two of these at once would write the same objects.
install: | $(filter all,$(MAKECMDGOALS))

clean:
	rm -rf build

# Fault tests mostly wait, so even one core has room for two.
check installcheck check-assert check-sanitize check-clients check-shipping: export SW_JOBS ?= 2

check:
	@test/run $(TESTS)

installcheck:
	@SW_INSTALLED=1 test/run $(TESTS)

$(SUITES:%=check-%): check-%:
	@test/run $*

# PG_CONFIG names a server with assertions, or one is built from the source tree in PG_SOURCE.
check-assert:
	@config=$$(test/assert-server '$(PG_SOURCE)') && \
		PG_CONFIG=$$config MAKEFLAGS=--no-print-directory SW_VARIANT=assert SW_TEST_SLOWDOWN=3 \
		test/run $(TESTS)

check-sanitize:
	@SW_VARIANT=sanitize SW_TEST_SLOWDOWN=3 test/run $(TESTS)

SW_FAULT_SECONDS ?= 600
check-long:
	@SW_FAULT_SECONDS=$(SW_FAULT_SECONDS) SW_FAULT_SEED=$${SW_FAULT_SEED:-$$$$} \
		SW_TEST_TIMEOUT=$$((2 * $(SW_FAULT_SECONDS) + 300)) test/run test/fault/random.sh

dist deb:
	@packaging/$@

demo:
	@demo/run

demo-stop:
	@demo/run stop

bench:
	@test/bench/run

format:
	$(CLANG_FORMAT) -i $(FILES)

lint: lint-format lint-shell lint-python lint-tidy

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(FILES)

lint-shell:
	shellcheck --external-sources $(SCRIPTS)

# E402: the tests turn off bytecode files before they import their own modules.
lint-python:
	flake8 --max-line-length 130 --extend-ignore E402 test

# One target a file, so that -j spreads them. Assertions tell the analyzer what cannot happen.
lint-tidy: $(addprefix tidy/,$(filter %.c,$(FILES)))

tidy/%:
	@echo $(CLANG_TIDY) $*
	@$(CLANG_TIDY) --quiet $* -- -D_GNU_SOURCE -DUSE_ASSERT_CHECKING -fno-caret-diagnostics \
		-I. $(if $(findstring columnar,$*),-iquote columnar,-Iinclude) -idirafter test/lib \
		-isystem $(shell $(PG_CONFIG) --includedir-server) \
		-isystem $(shell $(PG_CONFIG) --includedir)
