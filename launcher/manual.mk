# Man pages and shell completions, as part of the tree.

MAN_PAGES := $(patsubst %,share/man/man1/%.1,pmrt pmrun mpicc)
BASH_COMPLETIONS := $(addprefix share/bash-completion/completions/,pmrt pmrun)
ZSH_COMPLETIONS := share/zsh/site-functions/_pmrt
FISH_COMPLETIONS := $(patsubst %,share/fish/vendor_completions.d/%.fish,pmrt pmrun)
TREE += $(MAN_PAGES) $(BASH_COMPLETIONS) $(ZSH_COMPLETIONS) $(FISH_COMPLETIONS)
.DEFAULT_GOAL := all

build/share/man/man1/%.1: build/bin/pmrt
	@mkdir -p $(@D)
	@build/bin/pmrt man $* > $@

$(addprefix build/,$(BASH_COMPLETIONS)): launcher/completions/pmrt.bash
$(addprefix build/,$(ZSH_COMPLETIONS)): launcher/completions/pmrt.zsh
$(addprefix build/,$(FISH_COMPLETIONS)): launcher/completions/pmrt.fish
$(addprefix build/,$(BASH_COMPLETIONS) $(ZSH_COMPLETIONS) $(FISH_COMPLETIONS)):
	@install -D -m 644 $< $@
