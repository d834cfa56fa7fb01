# Builds for other machines than this one: `make dist GLIBC=2.28`, `make wheel ARCH=aarch64`.
#
# Both use conda-forge's C compiler, which brings the glibc of Red Hat 8, and stage a tree of their own. Other tools
# export variables of these names, so only make's command line sets them.
HOST_ARCH := $(shell uname -m)
ARCH := $(HOST_ARCH)
GLIBC := $(if $(filter $(HOST_ARCH),$(ARCH)),,2.28)
TRIPLE := $(if $(GLIBC),$(ARCH)-unknown-linux-gnu)
EMULATOR :=
OUTPUT := $(CARGO_TARGET_DIR)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pmrt

.PHONY: toolchain
ifdef TRIPLE
ifeq ($(filter x86_64 aarch64,$(ARCH)),)
$(error ARCH is x86_64 or aarch64, not $(ARCH))
endif
ifneq ($(GLIBC),2.28)
$(error GLIBC can only be 2.28, which serves every later one too)
endif

BUILD := build/$(ARCH)-glibc$(GLIBC)
# With another linker cargo would remake the macros of the usual build, and then all that uses them.
OUTPUT := $(CARGO_TARGET_DIR)/glibc$(GLIBC)
TOOLCHAIN := $(CACHE)/gcc-$(ARCH)
TOOLS := $(TOOLCHAIN)/bin/$(ARCH)-conda-linux-gnu
override CC := $(TOOLS)-gcc
CROSS_ENVIRONMENT := CC_$(subst -,_,$(TRIPLE))=$(CC) AR_$(subst -,_,$(TRIPLE))=$(TOOLS)-ar \
	CARGO_TARGET_$(shell echo $(TRIPLE) | tr a-z- A-Z_)_LINKER=$(CC)

ifneq ($(ARCH),$(HOST_ARCH))
# The man pages come out of the binary.
EMULATOR := $(shell command -v qemu-$(ARCH)-static || echo qemu-$(ARCH)) \
	-L $(TOOLCHAIN)/$(ARCH)-conda-linux-gnu/sysroot
# Compiled modules are for one architecture. mpifort makes them on first use.
override FC := false
endif

toolchain:
	@test -d "$$(rustc --print target-libdir --target $(TRIPLE))" || \
		{ echo "Rust has no standard library for $(ARCH) here: run 'rustup target add $(TRIPLE)'" >&2; exit 1; }
	@test -z "$(EMULATOR)" || command -v $(firstword $(EMULATOR)) >/dev/null || \
		{ echo "Building for $(ARCH) needs qemu-$(ARCH), from qemu-user-static" >&2; exit 1; }
	@suites/install gcc-$(ARCH)
endif
