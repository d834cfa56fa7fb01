# `make` stages the whole install tree in build/; `make install` copies it.

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
ifeq ($(origin FC),default)
FC := gfortran
endif

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
COMPILED := $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
BINDINGS := "$(COMPILED)/pmrt-bindings"
FORTRAN := "$(COMPILED)/pmrt-fortran"
WARNINGS := -Wall -Wextra -Werror
PACKAGES := pmrt-launcher pmrt-libpmrt pmrt-profiler pmrt-bindings pmrt-fortran pmrt-openmp

# The tree, relative to its prefix.
COMMAND_LINKS := $(addprefix bin/,pmrun mpiexec mpirun mpicc mpicxx mpic++ mpiCC mpifort mpif90 mpif77)
HEADERS := $(wildcard include/*.h include/*/*.h)
DROP_INS := lib/libmpi.so.12 lib/libmpich.so.12
LIBRARY_LINKS := lib/libmpi.so lib/libmpich.so
LIBRARIES := lib/libpmrt.so $(DROP_INS) $(LIBRARY_LINKS) lib/libmpi_abi.so.1 lib/libmpi_abi.so
PKGCONFIG_LINKS := $(patsubst %,lib/pkgconfig/%.pc,mpi mpi-c mpi-cxx mpich)
# Without gfortran the tree has only the modules' source, which mpifort compiles on first use.
FC_VERSION := $(shell $(FC) --version 2>/dev/null | sed -nE '1{/^GNU Fortran .* (9|[1-9][0-9])\.[0-9]/p}')
FORTRAN_MODULES := $(if $(FC_VERSION),include/mpi.mod include/mpi_f08.mod lib/pmrt/modules.compiler)
FORTRAN_FILES := lib/libpmrt-fortran.so lib/pmrt/modules.f90 $(FORTRAN_MODULES) \
	lib/pkgconfig/pmrt-fortran.pc lib/pkgconfig/mpi-fort.pc
TREE := bin/pmrt $(COMMAND_LINKS) $(HEADERS) $(LIBRARIES) lib/pmrt/audit.so lib/libpmrt-profiler.so \
	lib/libpmrt-openmp.so lib/pkgconfig/pmrt.pc lib/pkgconfig/mpi_abi.pc $(PKGCONFIG_LINKS) $(FORTRAN_FILES)

include launcher/manual.mk

.PHONY: all compile headers check-headers install uninstall dist wheel list test example lint clean
.DELETE_ON_ERROR:

all: $(addprefix build/,$(TREE))

compile:
	$(CARGO) build --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)" $(addprefix -p ,$(PACKAGES))

build/bin/pmrt build/lib/libpmrt.so: compile
	@install -C -D "$(COMPILED)/$(@F)" $@

build/lib/libpmrt-profiler.so build/lib/libpmrt-openmp.so: compile
	@install -C -D "$(COMPILED)/$(subst -,_,$(@F))" $@

build/include/%: include/%
	@install -D -m 644 $< $@

$(addprefix build/,$(COMMAND_LINKS)): | build/bin/pmrt
	@ln -sf pmrt $@

$(addprefix build/,$(LIBRARY_LINKS)): | build/lib/libpmrt.so
	@ln -sf libpmrt.so $@

$(addprefix build/,$(PKGCONFIG_LINKS)): | build/lib/pkgconfig/pmrt.pc
	@ln -sf pmrt.pc $@

# Empty libraries that carry MPICH's sonames and depend on libpmrt.so, so that a process holds one runtime
# whichever names it loads.
$(addprefix build/,$(DROP_INS)): | build/lib/libpmrt.so
	$(CC) $(LDFLAGS) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' \
		-Lbuild/lib -Wl,--no-as-needed -lpmrt -x c /dev/null

# The standard ABI has the same names as MPICH's, so it is a library of its own: jumps into libpmrt.so.
build/lib/libmpi_abi.so.1: $(wildcard crates/bindings/table/*.calls) crates/bindings/src/emit/abi_library.rs \
		| build/lib/libpmrt.so
	$(BINDINGS) abi-library > build/mpi_abi.S
	$(CC) $(LDFLAGS) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined \
		build/mpi_abi.S -Lbuild/lib -lpmrt

build/lib/libmpi_abi.so: | build/lib/libmpi_abi.so.1
	@ln -sf libmpi_abi.so.1 $@

# `install -C` leaves a file that is the same untouched, so these are compiled only when they change.
build/fortran/layer.c build/lib/pmrt/modules.f90: compile
	@mkdir -p build/fortran
	@$(FORTRAN) $(basename $(@F)) > build/fortran/$(@F).new
	@install -C -D -m 644 build/fortran/$(@F).new $@

FORTRAN_LAYER := $(wildcard crates/fortran/layer/*)
build/lib/libpmrt-fortran.so: build/fortran/layer.c $(FORTRAN_LAYER) include/mpi.h | build/lib/libpmrt.so
	$(CC) -O1 -Wall -Wextra -fPIC -Iinclude -Icrates/fortran/layer $(LDFLAGS) -shared -o $@ \
		-Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined $(filter %.c,$^) -Lbuild/lib -lpmrt

build/fortran/compiler: compile
	@mkdir -p $(@D)
	@$(FC) --version | sed 1q > $@.new
	@install -C -m 644 $@.new $@

build/lib/pmrt/modules.compiler: build/lib/pmrt/modules.f90 build/fortran/compiler
	$(FC) -fsyntax-only -Jbuild/fortran $<
	@install -m 644 build/fortran/compiler $@

build/include/%.mod: build/lib/pmrt/modules.compiler
	@install -D -m 644 build/fortran/$(@F) $@

build/lib/pkgconfig/mpi-fort.pc: | build/lib/pkgconfig/pmrt-fortran.pc
	@ln -sf pmrt-fortran.pc $@

LOADER_MODULE := $(wildcard launcher/audit/*)
build/lib/pmrt/audit.so: $(LOADER_MODULE)
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -fPIC -ffreestanding -fno-stack-protector $(LDFLAGS) -shared -nostdlib \
		-Wl,--no-undefined -o $@ $(filter %.c,$^)

build/lib/pkgconfig/%.pc: launcher/pkgconfig/%.pc.in Cargo.toml
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< > $@

# Under sudo, cargo is often out of reach. What `make` has staged is then installed as it is.
ONLY_STAGED := $(if $(shell command -v $(firstword $(CARGO))),,$(wildcard build/bin/pmrt))
install: $(if $(ONLY_STAGED),,all)
	$(if $(ONLY_STAGED),@echo "There is no $(CARGO) here: installing build/ without rebuilding it")
	@package/place install "$(DESTDIR)" "$(PREFIX)" $(TREE)
	@echo "Installed pmrt $(VERSION) in $(DESTDIR)$(PREFIX)"

uninstall:
	@package/place uninstall "$(DESTDIR)" "$(PREFIX)" $(TREE)

# The tree with the manual and the examples, in one directory.
DIST = pmrt-$(VERSION)-linux-$(shell uname -m)
dist: all
	@mkdir -p dist
	@tar --create --gzip --file dist/$(DIST).tar.gz --owner 0 --group 0 --numeric-owner --mode a+rX,go-w \
		--transform 's,^,$(DIST)/,S' README.md docs examples-c --directory build $(TREE)
	@echo dist/$(DIST).tar.gz

wheel:
	+@python3 package/pmrt_backend.py dist

# The tree's files, for package/pmrt_backend.py.
list:
	@printf '%s\n' $(TREE)

test: all
	$(CARGO) test --workspace

# Outside software, installed on first use: see docs/testing.md.
.PHONY: test-transports test-mpi4py test-scalapack test-hdf5 test-petsc test-rust test-installing bench
RANKS ?= 1 2 3 5
test-mpi4py: all
	set -e; for ranks in $(RANKS); do suites/mpi4py $$ranks $(ARGS); done

# The suites of messages once more, with every pair of ranks on each network transport.
AREAS = p2p:: collectives:: communicators:: datatype:: one_sided:: io:: pm:: environment:: examples::
test-transports: all
	set -e; for transport in udp tcp; do export PMRT_TRANSPORT=$$transport; \
		$(CARGO) test -p pmrt-c-tests -- $(AREAS); suites/mpi4py 2 $(ARGS); done

.PHONY: test-valgrind
test-valgrind: all
	TEST_UNDER_VALGRIND=1 $(CARGO) test -p pmrt-c-tests -- $(AREAS) errors:: bindings::

# A ring of five hosts under 100 cuts and repairs.
.PHONY: test-fabric
test-fabric: all
	$(CARGO) test -p pmrt-c-tests -- --include-ignored hosts::rerouting::

# The profiler over conda-forge's Open MPI, under Python and Fortran, and its page in Chromium.
.PHONY: test-profiler
test-profiler: all
	suites/install mpich5 openmpi5 mpi4py
	$(CARGO) test -p pmrt-c-tests -- --include-ignored profiler::

.PHONY: test-sms
test-sms: all
	$(CARGO) test -p pmrt-sms -- --include-ignored
	$(CARGO) test -p pmrt-c-tests -- --include-ignored sms::

test-scalapack test-hdf5 test-petsc test-rust: test-%: all
	suites/$* $(ARGS)

.PHONY: test-mpich soak record-abi
test-mpich: all
	suites/mpich $(ARGS)

SOAK_SECONDS ?= 1800
soak: all
	SOAK_SECONDS=$(SOAK_SECONDS) $(CARGO) test -p pmrt-c-tests -- --nocapture soak::

# Adds what is new to include/released.txt. It never takes a line out.
record-abi: all
	RECORD_ABI=1 $(CARGO) test -p pmrt-c-tests released::

test-installing:
	suites/installing

bench: all
	-suites/install mpich5
	$(CARGO) run --quiet -p pmrt-bench -- $(ARGS)

docs/performance.svg: docs/performance.md
	$(CARGO) run --quiet -p pmrt-bench -- --chart < $< > $@

EXAMPLE ?= hello
example: all
	@mkdir -p build/examples
	build/bin/mpicc -O2 -g $(WARNINGS) -o build/examples/$(EXAMPLE) examples-c/$(EXAMPLE).c -lm
	build/bin/pmrun -n 4 build/examples/$(EXAMPLE)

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
	RUSTFLAGS="--cfg loom" $(CARGO) test --target-dir "$(CARGO_TARGET_DIR)/loom" -p pmrt-channel --test models

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CC) -fsyntax-only -ffreestanding $(WARNINGS) $(filter %.c,$(LOADER_MODULE))
	$(CC) -fsyntax-only $(WARNINGS) -Iinclude $(filter %.c,$(FORTRAN_LAYER)) package/forward.c

clean:
	rm -rf build dist
	$(CARGO) clean
