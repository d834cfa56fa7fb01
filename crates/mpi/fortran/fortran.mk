# The Fortran modules and their library, and the Fortran and C++ libraries of Open MPI's ABI, as part of the tree.

# Without gfortran the tree has only the modules' source, which mpifort compiles on first use.
FC_VERSION := $(shell $(FC) --version 2>/dev/null | sed -nE '1{/^GNU Fortran .* (9|[1-9][0-9])\.[0-9]/p}')
FORTRAN_MODULES := $(if $(FC_VERSION),include/mpi.mod include/mpi_f08.mod lib/pmrt/modules.compiler)
FORTRAN_FILES := lib/libpmrt-fortran.so lib/pmrt/modules.f90 $(FORTRAN_MODULES) lib/pmrt/explicit-kinds/mpif.h \
	lib/pkgconfig/pmrt-fortran.pc lib/pkgconfig/mpi-fort.pc
OPENMPI_MODULES := $(patsubst %,$(OPENMPI_DIR)/libmpi_%.so.40,usempi_ignore_tkr usempif08)
TREE += $(FORTRAN_FILES) $(OPENMPI_DIR)/libmpi_mpifh.so.40 $(OPENMPI_MODULES) $(OPENMPI_DIR)/libmpi_cxx.so.40

# `install -C` leaves a file that is the same untouched, so these are compiled only when they change.
$(BUILD)/fortran/layer.c $(BUILD)/fortran/openmpi.c $(BUILD)/lib/pmrt/modules.f90: compile
	@mkdir -p $(BUILD)/fortran
	@$(FORTRAN) $(basename $(@F)) > $(BUILD)/fortran/$(@F).new
	@install -C -D -m 644 $(BUILD)/fortran/$(@F).new $@

FORTRAN_LAYER := $(wildcard $(addprefix crates/mpi/fortran/layer/,*.[ch] pmrt/*))
$(BUILD)/lib/libpmrt-fortran.so: $(BUILD)/fortran/layer.c $(FORTRAN_LAYER) include/mpi.h | $(BUILD)/lib/libpmrt.so
	$(CC) -O1 -Wall -Wextra -fPIC -Iinclude -Icrates/mpi/fortran/layer $(LDFLAGS) -shared -o $@ \
		-Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined $(filter %.c,$^) -L$(BUILD)/lib -lpmrt

OPENMPI_LAYER := $(wildcard $(addprefix crates/mpi/fortran/layer/,*.[ch] openmpi/*))
OPENMPI_CXX := $(wildcard crates/mpi/fortran/cxx/*)
OPENMPI_LINK = $(LDFLAGS) -shared -o $@ -Wl,-soname,$(@F) -Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined -L$(@D)
$(BUILD)/$(OPENMPI_DIR)/libmpi_mpifh.so.40: $(BUILD)/fortran/openmpi.c $(OPENMPI_LAYER) $(BUILD)/openmpi/mpi.h \
		| $(BUILD)/$(OPENMPI_DIR)/libmpi.so.40
	$(CC) -O1 -Wall -Wextra -fPIC -I$(BUILD)/openmpi -Icrates/mpi/fortran/layer $(filter %.c,$^) $(OPENMPI_LINK) \
		-l:libmpi.so.40

# The library of mpif.h has the procedures of the modules too, so theirs only depend on it.
$(addprefix $(BUILD)/,$(OPENMPI_MODULES)): | $(BUILD)/$(OPENMPI_DIR)/libmpi_mpifh.so.40
	$(CC) -nostdlib $(OPENMPI_LINK) -Wl,--no-as-needed -l:libmpi_mpifh.so.40 -x c /dev/null

$(BUILD)/$(OPENMPI_DIR)/libmpi_cxx.so.40: $(OPENMPI_CXX) $(BUILD)/openmpi/mpi.h | $(BUILD)/$(OPENMPI_DIR)/libmpi.so.40
	$(CC) -O1 -Wall -Wextra -fPIC -fexceptions -I$(BUILD)/openmpi $(filter %.c,$^) $(OPENMPI_LINK) -l:libmpi.so.40

$(BUILD)/lib/pmrt/explicit-kinds/mpif.h: include/mpif.h
	@mkdir -p $(@D)
	@sed '/^! These two fail/,/^$$/d' $< > $@

$(BUILD)/fortran/compiler: compile
	@mkdir -p $(@D)
	@$(FC) --version | sed 1q > $@.new
	@install -C -m 644 $@.new $@

$(BUILD)/lib/pmrt/modules.compiler: $(BUILD)/lib/pmrt/modules.f90 $(BUILD)/fortran/compiler
	$(FC) -fsyntax-only -J$(BUILD)/fortran $<
	@install -m 644 $(BUILD)/fortran/compiler $@

$(BUILD)/include/%.mod: $(BUILD)/lib/pmrt/modules.compiler
	@install -D -m 644 $(BUILD)/fortran/$(@F) $@

$(BUILD)/lib/pkgconfig/mpi-fort.pc: | $(BUILD)/lib/pkgconfig/pmrt-fortran.pc
	@ln -sf pmrt-fortran.pc $@

.PHONY: lint-fortran
lint-fortran:
	$(CC) -fsyntax-only $(WARNINGS) -Iinclude -Icrates/mpi/fortran/layer $(filter %.c,$(FORTRAN_LAYER))
	$(CARGO) run --quiet -p pmrt-bindings -- openmpi-header | install -D -m 644 /dev/stdin $(BUILD)/lint/fortran/mpi.h
	$(CC) -fsyntax-only $(WARNINGS) -I$(BUILD)/lint/fortran -Icrates/mpi/fortran/layer \
		$(filter %.c,$(OPENMPI_LAYER) $(OPENMPI_CXX))
