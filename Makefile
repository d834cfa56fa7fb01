# `make` stages the whole install tree in build/; `make install` copies it.

PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
ifeq ($(origin FC),default)
FC := gfortran
endif

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
BUILD := build
# Until `make` has staged the whole tree, `make example` builds only what a C program needs, unoptimized.
IS_FIRST_LOOK :=
ifeq ($(MAKECMDGOALS),example)
IS_FIRST_LOOK := $(if $(wildcard $(BUILD)/lib/libpmrt-profiler.so),,yes)
endif
PROFILE ?= $(if $(IS_FIRST_LOOK),dev,release)
.DEFAULT_GOAL := all
include package/cross.mk

PROFILE_DIR := $(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
COMPILED := $(OUTPUT)/$(TRIPLE)$(if $(TRIPLE),/)$(PROFILE_DIR)
BINDINGS := "$(CARGO_TARGET_DIR)/$(PROFILE_DIR)/pmrt-bindings"
FORTRAN := "$(CARGO_TARGET_DIR)/$(PROFILE_DIR)/pmrt-fortran"
WARNINGS := -Wall -Wextra -Werror
PRODUCTS := $(addprefix -p pmrt-,launcher link profiler openmp)
GENERATORS := $(addprefix -p pmrt-,bindings fortran)
ifneq ($(IS_FIRST_LOOK),)
PRODUCTS := $(addprefix -p pmrt-,launcher link)
GENERATORS :=
endif

# The tree, relative to its prefix.
COMMAND_LINKS := $(addprefix bin/,pmrun mpiexec mpirun mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77)
HEADERS := $(wildcard include/*.h include/*/*.h)
DROP_INS := lib/libmpi.so.12 lib/libmpich.so.12
LIBRARY_LINKS := lib/libmpi.so lib/libmpich.so
# Only the loader module looks here, so these libraries hide no Open MPI.
OPENMPI_DIR := lib/pmrt/openmpi
LIBRARIES := lib/libpmrt.so $(DROP_INS) $(LIBRARY_LINKS) lib/libmpi_abi.so.1 lib/libmpi_abi.so \
	$(OPENMPI_DIR)/libmpi.so.40
PKGCONFIG_LINKS := $(patsubst %,lib/pkgconfig/%.pc,mpi mpi-c mpi-cxx mpich)
TREE := bin/pmrt $(COMMAND_LINKS) $(HEADERS) $(LIBRARIES) lib/pmrt/audit.so lib/libpmrt-profiler.so \
	lib/libpmrt-openmp.so lib/pkgconfig/pmrt.pc lib/pkgconfig/mpi_abi.pc $(PKGCONFIG_LINKS)

include launcher/manual.mk crates/mpi/fortran/fortran.mk c-tests/tests.mk suites/suites.mk

.PHONY: all compile headers check-headers install uninstall dist wheel deb list bench example lint clean
.DELETE_ON_ERROR:

all: $(addprefix $(BUILD)/,$(TREE))

CARGO_BUILD = $(CARGO) build --profile $(PROFILE)
ifdef TRIPLE
compile: toolchain
	$(CROSS_ENVIRONMENT) $(CARGO_BUILD) --target-dir "$(OUTPUT)" --target $(TRIPLE) $(PRODUCTS)
	$(CARGO_BUILD) --target-dir "$(CARGO_TARGET_DIR)" $(GENERATORS)
else
compile:
	$(CARGO_BUILD) --target-dir "$(OUTPUT)" $(PRODUCTS) $(GENERATORS)
endif

$(BUILD)/bin/pmrt: compile
	@install -C -D "$(COMPILED)/pmrt" $@

$(BUILD)/lib/libpmrt.so: compile
	@install -C -D "$(COMPILED)/libpmrt_link.so" $@

$(BUILD)/lib/libpmrt-profiler.so $(BUILD)/lib/libpmrt-openmp.so: compile
	@install -C -D "$(COMPILED)/$(subst -,_,$(@F))" $@

$(BUILD)/include/%: include/%
	@install -D -m 644 $< $@

$(addprefix $(BUILD)/,$(COMMAND_LINKS)): | $(BUILD)/bin/pmrt
	@ln -sf pmrt $@

$(addprefix $(BUILD)/,$(LIBRARY_LINKS)): | $(BUILD)/lib/libpmrt.so
	@ln -sf libpmrt.so $@

$(addprefix $(BUILD)/,$(PKGCONFIG_LINKS)): | $(BUILD)/lib/pkgconfig/pmrt.pc
	@ln -sf pmrt.pc $@

# Empty libraries that carry MPICH's sonames and depend on libpmrt.so, so that a process holds one runtime
# whichever names it loads.
$(addprefix $(BUILD)/,$(DROP_INS)): | $(BUILD)/lib/libpmrt.so
	$(CC) $(LDFLAGS) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' \
		-L$(BUILD)/lib -Wl,--no-as-needed -lpmrt -x c /dev/null

# The other ABIs have the same names as MPICH's, so each is a library of its own: jumps into libpmrt.so.
# `install -C` leaves a file that is the same untouched, so these are linked only when they change.
$(BUILD)/abi/library.S $(BUILD)/openmpi/library.S $(BUILD)/openmpi/mpi.h: compile
	@mkdir -p $(@D)
	@$(BINDINGS) $(notdir $(@D))-$(if $(filter %.h,$@),header,library) > $@.new
	@install -C -m 644 $@.new $@

$(BUILD)/lib/libmpi_abi.so.1: $(BUILD)/abi/library.S | $(BUILD)/lib/libpmrt.so
	$(CC) $(LDFLAGS) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined \
		$< -L$(BUILD)/lib -lpmrt

# It is never unloaded, since libpmrt.so keeps the addresses of its objects.
$(BUILD)/$(OPENMPI_DIR)/libmpi.so.40: $(BUILD)/openmpi/library.S libpmrt/openmpi/library.c $(BUILD)/openmpi/mpi.h \
		| $(BUILD)/lib/libpmrt.so
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -fPIC -I$(BUILD)/openmpi $(LDFLAGS) -shared -o $@ -Wl,-soname,$(@F) \
		-Wl,-rpath,'$$ORIGIN/../..' -Wl,--no-undefined -Wl,-z,nodelete $(filter-out %.h,$^) -L$(BUILD)/lib -lpmrt

$(BUILD)/lib/libmpi_abi.so: | $(BUILD)/lib/libmpi_abi.so.1
	@ln -sf libmpi_abi.so.1 $@

LOADER_MODULE := $(wildcard launcher/audit/*)
$(BUILD)/lib/pmrt/audit.so: $(LOADER_MODULE) | toolchain
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -fPIC -ffreestanding -fno-stack-protector $(LDFLAGS) -shared -nostdlib \
		-Wl,--no-undefined -o $@ $(filter %.c,$^)

$(BUILD)/lib/pkgconfig/%.pc: launcher/pkgconfig/%.pc.in Cargo.toml
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< > $@

# Under sudo, cargo is often out of reach. What `make` has staged is then installed as it is.
ONLY_STAGED := $(if $(shell command -v $(firstword $(CARGO))),,$(wildcard $(BUILD)/bin/pmrt))
install: $(if $(ONLY_STAGED),,all)
	$(if $(ONLY_STAGED),@echo "There is no $(CARGO) here: installing $(BUILD)/ without rebuilding it")
	@package/place install $(BUILD) "$(DESTDIR)" "$(PREFIX)" $(TREE)
	@echo "Installed pmrt $(VERSION) in $(DESTDIR)$(PREFIX)"

uninstall:
	@package/place uninstall $(BUILD) "$(DESTDIR)" "$(PREFIX)" $(TREE)

# The tree with the manual and the examples, in one directory.
DIST = pmrt-$(VERSION)-linux-$(ARCH)$(if $(GLIBC),-glibc$(GLIBC))
dist: all
	@mkdir -p dist
	@tar --create --gzip --file dist/$(DIST).tar.gz --owner 0 --group 0 --numeric-owner --mode a+rX,go-w \
		--transform 's,^,$(DIST)/,S' README.md docs examples-c --directory $(BUILD) $(TREE)
	@echo dist/$(DIST).tar.gz

DEB_DIR ?= dist
deb: $(if $(ONLY_STAGED),,all)
	@package/deb $(BUILD) "$(DEB_DIR)" $(VERSION) $(ARCH) $(TREE)

wheel:
	+@python3 package/pmrt_backend.py dist

# A wheel cannot hold links, and has this in the place of those to bin/pmrt.
$(BUILD)/wheel/forward: package/forward.c | toolchain
	@mkdir -p $(@D)
	$(CC) -O2 -s $(LDFLAGS) -o $@ $<

.PHONY: wheel-contents
wheel-contents: all $(BUILD)/wheel/forward

# For package/pmrt_backend.py: the architecture, where the tree is, and its files.
list:
	@printf '%s\n' $(ARCH) $(BUILD) $(TREE)

bench: all
	-suites/install mpich5
	$(CARGO) run --quiet -p pmrt-bench -- $(ARGS)

docs/performance.svg: docs/performance.md
	$(CARGO) run --quiet -p pmrt-bench -- --chart < $< > $@

EXAMPLE ?= hello
example: $(addprefix $(BUILD)/,bin/pmrt $(COMMAND_LINKS) $(HEADERS) lib/libpmrt.so $(LIBRARY_LINKS) lib/pmrt/audit.so)
	@mkdir -p $(BUILD)/examples
	$(BUILD)/bin/mpicc -O2 -g $(WARNINGS) -o $(BUILD)/examples/$(EXAMPLE) examples-c/$(EXAMPLE).c -lm
	$(BUILD)/bin/pmrun -n 4 $(BUILD)/examples/$(EXAMPLE)
	$(if $(IS_FIRST_LOOK),@echo "That was a quick build for a first look. Run make for the optimized and complete pmrt.")

# These files are derived from the binding table and the sources, and committed.
headers: compile
	$(BINDINGS) header > include/mpi.h
	$(FORTRAN) header > include/mpif.h
	$(CARGO) run --quiet -p pmrt-headers
	$(BINDINGS) functions libpmrt/src/calls > docs/mpi-functions.md

check-headers:
	$(CARGO) test -p pmrt-bindings -p pmrt-fortran --test drift
	$(CARGO) test -p pmrt-headers

# Explores every interleaving of the rings and the wake-up with loom.
.PHONY: model-check
model-check:
	RUSTFLAGS="--cfg loom" $(CARGO) test --target-dir "$(CARGO_TARGET_DIR)/loom" -p pmrt-base -p pmrt-job -p pmrt-runtime \
		--test lock_model --test wakeup_model --test models

lint: lint-fortran
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CC) -fsyntax-only -ffreestanding $(WARNINGS) $(filter %.c,$(LOADER_MODULE))
	$(CC) -fsyntax-only $(WARNINGS) -Iinclude package/forward.c
	$(CARGO) run --quiet -p pmrt-bindings -- openmpi-header | install -D -m 644 /dev/stdin $(BUILD)/lint/mpi.h
	$(CC) -fsyntax-only $(WARNINGS) -I$(BUILD)/lint libpmrt/openmpi/library.c

clean:
	rm -rf build dist
	$(CARGO) clean
