# The Fortran modules and their library, and the Fortran and C++ libraries of Open MPI's ABI, as part of the tree.

# Without gfortran the tree has only the modules' source, which mpifort compiles on first use.
FC_VERSION := $(shell $(FC) --version 2>/dev/null | sed -nE '1{/^GNU Fortran .* (9|[1-9][0-9])\.[0-9]/p}')
FORTRAN_MODULES := $(if $(FC_VERSION),include/mpi.mod include/mpi_f08.mod lib/pmrt/modules.compiler)
FORTRAN_FILES := lib/libpmrt-fortran.so lib/pmrt/modules.f90 $(FORTRAN_MODULES) lib/pmrt/explicit-kinds/mpif.h \
	lib/pkgconfig/pmrt-fortran.pc lib/pkgconfig/mpi-fort.pc
OPENMPI_MODULES := $(patsubst %,$(OPENMPI_DIR)/libmpi_%.so.40,usempi_ignore_tkr usempif08)
TREE += $(FORTRAN_FILES) $(OPENMPI_DIR)/libmpi_mpifh.so.40 $(OPENMPI_MODULES) $(OPENMPI_DIR)/libmpi_cxx.so.40

# `install -C` leaves a file that is the same untouched, so these are compiled only when they change.
build/fortran/layer.c build/fortran/openmpi.c build/lib/pmrt/modules.f90: compile
	@mkdir -p build/fortran
	@$(FORTRAN) $(basename $(@F)) > build/fortran/$(@F).new
	@install -C -D -m 644 build/fortran/$(@F).new $@

FORTRAN_LAYER := $(wildcard $(addprefix crates/mpi/fortran/layer/,*.[ch] pmrt/*))
build/lib/libpmrt-fortran.so: build/fortran/layer.c $(FORTRAN_LAYER) include/mpi.h | build/lib/libpmrt.so
	$(CC) -O1 -Wall -Wextra -fPIC -Iinclude -Icrates/mpi/fortran/layer $(LDFLAGS) -shared -o $@ \
		-Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined $(filter %.c,$^) -Lbuild/lib -lpmrt

OPENMPI_LAYER := $(wildcard $(addprefix crates/mpi/fortran/layer/,*.[ch] openmpi/*))
OPENMPI_CXX := $(wildcard crates/mpi/fortran/cxx/*)
OPENMPI_LINK = $(LDFLAGS) -shared -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined -L$(@D)
build/$(OPENMPI_DIR)/libmpi_mpifh.so.40: build/fortran/openmpi.c $(OPENMPI_LAYER) build/openmpi/mpi.h \
		| build/$(OPENMPI_DIR)/libmpi.so.40
	$(CC) -O1 -Wall -Wextra -fPIC -Ibuild/openmpi -Icrates/mpi/fortran/layer $(filter %.c,$^) $(OPENMPI_LINK) \
		-l:libmpi.so.40

# The library of mpif.h has the procedures of the modules too, so theirs only depend on it.
$(addprefix build/,$(OPENMPI_MODULES)): | build/$(OPENMPI_DIR)/libmpi_mpifh.so.40
	$(CC) -nostdlib $(OPENMPI_LINK) -Wl,--no-as-needed -l:libmpi_mpifh.so.40 -x c /dev/null

build/$(OPENMPI_DIR)/libmpi_cxx.so.40: $(OPENMPI_CXX) build/openmpi/mpi.h | build/$(OPENMPI_DIR)/libmpi.so.40
	$(CC) -O1 -Wall -Wextra -fPIC -fexceptions -Ibuild/openmpi $(filter %.c,$^) $(OPENMPI_LINK) -l:libmpi.so.40

build/lib/pmrt/explicit-kinds/mpif.h: include/mpif.h
	@mkdir -p $(@D)
	@sed '/^! These two fail/,/^$$/d' $< > $@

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

.PHONY: lint-fortran
lint-fortran:
	$(CC) -fsyntax-only $(WARNINGS) -Iinclude -Icrates/mpi/fortran/layer $(filter %.c,$(FORTRAN_LAYER))
	$(CARGO) run --quiet -p pmrt-bindings -- openmpi-header | install -D -m 644 /dev/stdin build/lint/fortran/mpi.h
	$(CC) -fsyntax-only $(WARNINGS) -Ibuild/lint/fortran -Icrates/mpi/fortran/layer \
		$(filter %.c,$(OPENMPI_LAYER) $(OPENMPI_CXX))
