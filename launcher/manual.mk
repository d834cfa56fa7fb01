# Man pages and shell completions, as part of the tree.

MAN_PAGES := $(patsubst %,share/man/man1/%.1,pmrt pmrun mpicc)
MPIEXEC_PAGES := $(patsubst %,share/man/man1/%.1,mpiexec mpirun)
COMPILER_PAGES := $(patsubst %,share/man/man1/%.1,mpicxx mpifort)
BASH_COMPLETIONS := $(addprefix share/bash-completion/completions/,pmrt pmrun)
ZSH_COMPLETIONS := share/zsh/site-functions/_pmrt
FISH_COMPLETIONS := $(patsubst %,share/fish/vendor_completions.d/%.fish,pmrt pmrun)
TREE += $(MAN_PAGES) $(MPIEXEC_PAGES) $(COMPILER_PAGES) $(BASH_COMPLETIONS) $(ZSH_COMPLETIONS) $(FISH_COMPLETIONS)

$(BUILD)/share/man/man1/%.1: $(BUILD)/bin/pmrt
	@mkdir -p $(@D)
	@$(EMULATOR) $(BUILD)/bin/pmrt man $* > $@

$(addprefix $(BUILD)/,$(MPIEXEC_PAGES)): | $(BUILD)/share/man/man1/pmrun.1
	@ln -sf pmrun.1 $@

$(addprefix $(BUILD)/,$(COMPILER_PAGES)): | $(BUILD)/share/man/man1/mpicc.1
	@ln -sf mpicc.1 $@

$(addprefix $(BUILD)/,$(BASH_COMPLETIONS)): launcher/completions/pmrt.bash
$(addprefix $(BUILD)/,$(ZSH_COMPLETIONS)): launcher/completions/pmrt.zsh
$(addprefix $(BUILD)/,$(FISH_COMPLETIONS)): launcher/completions/pmrt.fish
$(addprefix $(BUILD)/,$(BASH_COMPLETIONS) $(ZSH_COMPLETIONS) $(FISH_COMPLETIONS)):
	@install -D -m 644 $< $@
