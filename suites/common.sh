# shellcheck shell=bash
# What the scripts in this directory share. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # the scripts use it
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pmrt
pmrun=$root/build/bin/pmrun

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Moves to a scratch directory that goes away at exit, with a pmrt instance of its own.
enter_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || die "cannot enter $scratch"
    export PMRT_INSTANCE=suite-$$ UCX_NET_DEVICES=lo FI_TCP_IFACE=lo
}

# on_pmrt SECONDS RANKS PROGRAM...: pmrun with a time limit. These programs would pass on MPICH
# too, so it also fails unless the loader's log shows pmrt in every rank and no other MPI in any.
on_pmrt() {
    local seconds=$1 ranks=$2 status=0 logs
    shift 2
    [[ -x $pmrun ]] || die "$pmrun is missing: run make first"
    logs=$(mktemp -d "$scratch/loader.XXXXXX")
    timeout --foreground -k 5 "$seconds" "$pmrun" -n "$ranks" \
        env LD_DEBUG=libs LD_DEBUG_OUTPUT="$logs/log" "$@" || status=$?
    if (($(grep -l 'calling init: .*/libpmrt\.so' "$logs"/* | wc -l) < ranks)) ||
        grep -hE 'calling init: .*/libmpi(ch|_abi)?\.so' "$logs"/* | grep -vF "$root/build/"; then
        echo "${0##*/}: $1 did not run on pmrt" >&2
        status=125
    fi
    rm -r "$logs"
    return "$status"
}
