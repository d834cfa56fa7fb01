# The project's own tests: see docs/testing.md.

.PHONY: test test-transports soak record-abi
test: all
	@c-tests/count-skipped $(CARGO) test --workspace --no-fail-fast

# The suites of messages once more, with every pair of ranks on each network transport.
AREAS = p2p:: collectives:: communicators:: datatype:: one_sided:: io:: pm:: environment:: examples::
test-transports: all
	set -e; for transport in udp tcp; do export PMRT_TRANSPORT=$$transport; \
		$(CARGO) test -p pmrt-c-tests -- $(AREAS); suites/mpi4py 2 $(ARGS); done

# The same over libfabric, and mpi4py's between test hosts, for each library and provider.
OFI_LIBRARIES ?= libfabric.so.1 $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pmrt/mpich5/lib/libfabric.so.1
OFI_PROVIDERS ?= 'tcp;ofi_rxm' sockets
# These leave a provider no descriptors or no memory.
OFI_SKIPS = --skip io::limits_name_themselves --skip p2p::many_ranks_need_little_address_space
.PHONY: test-ofi
test-ofi: all
	suites/install mpich5 mpi4py
	set -e; for library in $(OFI_LIBRARIES); do for provider in $(OFI_PROVIDERS); do \
		export PMRT_OFI_LIBRARY=$$library FI_PROVIDER=$$provider; \
		$(CARGO) test -p pmrt-transport --test suite ofi; \
		PMRT_TRANSPORT=ofi $(CARGO) test -p pmrt-c-tests -- $(AREAS) $(OFI_SKIPS); \
		$(CARGO) test -p pmrt-c-tests -- --ignored ofi::; done; done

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

# 500 runs of the solver with kills at random moments, and 20 rounds of the corpus of mistakes.
.PHONY: test-seeds
test-seeds: all
	TEST_SEEDS=250 $(CARGO) test -p pmrt-c-tests -- failures::the_solver
	TEST_SEEDS=20 $(CARGO) test -p pmrt-c-tests -- mistakes::the_corpus_in_c

.PHONY: test-sms
test-sms: all
	$(CARGO) test -p pmrt-sms -- --include-ignored
	$(CARGO) test -p pmrt-c-tests -- --include-ignored sms::

SOAK_SECONDS ?= 1800
soak: all
	SOAK_SECONDS=$(SOAK_SECONDS) $(CARGO) test -p pmrt-c-tests -- --nocapture soak::

# Adds what is new to include/released.txt. It never takes a line out.
record-abi: all
	RECORD_ABI=1 $(CARGO) test -p pmrt-c-tests released::

# The packages for glibc 2.28 and the C tests, on that glibc. For aarch64 they run under qemu-user.
.PHONY: test-glibc test-aarch64 test-packages test-tree
test-glibc:
	$(MAKE) GLIBC=2.28 test-packages test-tree

# rustup's standard library for aarch64 if it is there, and otherwise conda-forge's Rust.
test-aarch64:
	test -d "$$(rustc --print target-libdir --target aarch64-unknown-linux-gnu)" || \
		{ suites/install rust-aarch64 && PATH="$(CACHE)/rust-aarch64/bin:$$PATH"; } && \
		$(MAKE) ARCH=aarch64 test-packages test-tree

test-packages: dist wheel
	suites/portable $(ARCH) dist/$(DIST).tar.gz dist/pmrt-$(VERSION)-py3-none-manylinux_2_28_$(ARCH).whl

test-tree: all
	TEST_TREE="$(CURDIR)/$(BUILD)" $(CROSS_ENVIRONMENT) c-tests/count-skipped $(CARGO) test -p pmrt-c-tests \
		--target-dir "$(OUTPUT)" --target $(TRIPLE) --config 'target.$(TRIPLE).runner = ["$(CURDIR)/suites/old-host", "$(ARCH)"]' \
		-- $(or $(ARGS),$(TREE_AREAS)) $(TREE_SKIPS)
TREE_AREAS = $(AREAS) errors:: threads:: sms:: dynamic:: failures:: $(if $(EMULATOR),,drop_in::)
# The first are of other areas. For the second, the linker would look for MPICH inside the old glibc's directory.
TREE_SKIPS = --skip hosts:: --skip drop_in::linked_through_a_library
# qemu-user ignores limits on address space, and has neither subreapers nor process_vm_readv.
TREE_SKIPS += $(if $(EMULATOR),$(addprefix --skip ,limits_name_themselves a_copy_that_finds_no_memory \
	many_ranks_need_little_address_space a_childs_failure children_are_waited_for each_job_gets_a_profile \
	long_messages_are_pulled))
# It also adds a thread that could wake any other, so a deadlock of SMS, which any thread may call, is only suspected.
TREE_SKIPS += $(if $(EMULATOR),--skip a_deadlock_names_the_lock)
