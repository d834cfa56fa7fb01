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

# The other ABIs have the same names as MPICH's, so each is a library of its own: jumps into libpmrt.so.
# `install -C` leaves a file that is the same untouched, so these are linked only when they change.
build/abi/library.S build/openmpi/library.S build/openmpi/mpi.h: compile
	@mkdir -p $(@D)
	@$(BINDINGS) $(notdir $(@D))-$(if $(filter %.h,$@),header,library) > $@.new
	@install -C -m 644 $@.new $@

build/lib/libmpi_abi.so.1: build/abi/library.S | build/lib/libpmrt.so
	$(CC) $(LDFLAGS) -shared -nostdlib -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined \
		$< -Lbuild/lib -lpmrt

# It is never unloaded, since libpmrt.so keeps the addresses of its objects.
build/$(OPENMPI_DIR)/libmpi.so.40: build/openmpi/library.S libpmrt/openmpi/library.c build/openmpi/mpi.h \
		| build/lib/libpmrt.so
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -fPIC -Ibuild/openmpi $(LDFLAGS) -shared -o $@ -Wl,-soname,$(@F) \
		-Wl,-rpath,'$$ORIGIN/../..' -Wl,--no-undefined -Wl,-z,nodelete $(filter-out %.h,$^) -Lbuild/lib -lpmrt

build/lib/libmpi_abi.so: | build/lib/libmpi_abi.so.1
	@ln -sf libmpi_abi.so.1 $@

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

DEB_DIR ?= dist
deb: $(if $(ONLY_STAGED),,all)
	@package/deb "$(DEB_DIR)" $(VERSION) $(TREE)

wheel:
	+@python3 package/pmrt_backend.py dist

# The tree's files, for package/pmrt_backend.py.
list:
	@printf '%s\n' $(TREE)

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
	RUSTFLAGS="--cfg loom" $(CARGO) test --target-dir "$(CARGO_TARGET_DIR)/loom" -p pmrt-base -p pmrt-job -p pmrt-runtime \
		--test lock_model --test wakeup_model --test models

lint: lint-fortran
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CC) -fsyntax-only -ffreestanding $(WARNINGS) $(filter %.c,$(LOADER_MODULE))
	$(CC) -fsyntax-only $(WARNINGS) -Iinclude package/forward.c
	$(CARGO) run --quiet -p pmrt-bindings -- openmpi-header | install -D -m 644 /dev/stdin build/lint/mpi.h
	$(CC) -fsyntax-only $(WARNINGS) -Ibuild/lint libpmrt/openmpi/library.c

clean:
	rm -rf build dist
	$(CARGO) clean
