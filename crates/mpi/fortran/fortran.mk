# The Fortran modules and their library, as part of the tree.

# Without gfortran the tree has only the modules' source, which mpifort compiles on first use.
FC_VERSION := $(shell $(FC) --version 2>/dev/null | sed -nE '1{/^GNU Fortran .* (9|[1-9][0-9])\.[0-9]/p}')
FORTRAN_MODULES := $(if $(FC_VERSION),include/mpi.mod include/mpi_f08.mod lib/pmrt/modules.compiler)
FORTRAN_FILES := lib/libpmrt-fortran.so lib/pmrt/modules.f90 $(FORTRAN_MODULES) lib/pmrt/explicit-kinds/mpif.h \
	lib/pkgconfig/pmrt-fortran.pc lib/pkgconfig/mpi-fort.pc
TREE += $(FORTRAN_FILES)

# `install -C` leaves a file that is the same untouched, so these are compiled only when they change.
build/fortran/layer.c build/lib/pmrt/modules.f90: compile
	@mkdir -p build/fortran
	@$(FORTRAN) $(basename $(@F)) > build/fortran/$(@F).new
	@install -C -D -m 644 build/fortran/$(@F).new $@

FORTRAN_LAYER := $(wildcard $(addprefix crates/mpi/fortran/layer/,*.[ch] pmrt/*))
build/lib/libpmrt-fortran.so: build/fortran/layer.c $(FORTRAN_LAYER) include/mpi.h | build/lib/libpmrt.so
	$(CC) -O1 -Wall -Wextra -fPIC -Iinclude -Icrates/mpi/fortran/layer $(LDFLAGS) -shared -o $@ \
		-Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined $(filter %.c,$^) -Lbuild/lib -lpmrt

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
