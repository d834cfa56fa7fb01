# shellcheck shell=bash
_pmrt() {
    mapfile -t COMPREPLY < <(pmrt complete "${COMP_WORDS[@]:0:COMP_CWORD+1}" 2>/dev/null)
}
complete -o default -F _pmrt pmrt pmrun
