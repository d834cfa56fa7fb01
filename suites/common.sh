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

# on_pmrt SECONDS RANKS PROGRAM...: pmrun with a time limit. These programs would pass on their own
# MPI too, so it also fails unless the loader's log shows pmrt in every rank and no other MPI in any.
on_pmrt() {
    local seconds=$1 ranks=$2 status=0 logs
    shift 2
    [[ -x $pmrun ]] || die "$pmrun is missing: run make first"
    logs=$(mktemp -d "$scratch/loader.XXXXXX")
    timeout --foreground -k 5 "$seconds" "$pmrun" -n "$ranks" \
        env LD_DEBUG=libs LD_DEBUG_OUTPUT="$logs/log" "$@" || status=$?
    if (($(grep -l 'calling init: .*/libpmrt\.so' "$logs"/* | wc -l) < ranks)) ||
        grep -hE 'calling init: .*/libmpi(ch|_abi|_mpifh|_cxx|_usempi[a-z0-9_]*)?\.so' "$logs"/* | grep -vF "$root/build/"; then
        echo "${0##*/}: $1 did not run on pmrt" >&2
        status=125
    fi
    rm -r "$logs"
    return "$status"
}

# on_open_mpi SECONDS RANKS PROGRAM...: the same under Open MPI's own launcher, for reference. That is
# Debian's, unless the variable mpirun names another.
on_open_mpi() {
    timeout --foreground -k 5 "$1" "${mpirun:-mpirun.openmpi}" --allow-run-as-root --oversubscribe \
        --bind-to none --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1 -n "${@:2}"
}

# Shows a command's output only if it fails, and then ends the script.
quietly() {
    "$@" >"$scratch/quiet.log" 2>&1 && return
    cat "$scratch/quiet.log"
    die "$* failed"
}

# debian PACKAGE...: installs those that are missing.
debian() {
    local as_root=() states
    states=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>&1 || true)
    grep -qvx installed <<<"$states" || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes \
        --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >&2
}

# agree TOLERANCE FILE FILE: fails unless they have the same words, and some. Two numbers may differ by
# that fraction of the larger, or of 1.
agree() {
    awk -v tolerance="$1" '
        function size(x) { return x < 0 ? -x : x }
        function is_number(word) { return word ~ /^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$/ }
        { for (at = 1; at <= NF; at++) words[FILENAME, ++count[FILENAME]] = $at }
        END {
            wrong = !count[ARGV[1]] || count[ARGV[1]] != count[ARGV[2]]
            for (at = 1; !wrong && at <= count[ARGV[1]]; at++) {
                a = words[ARGV[1], at]; b = words[ARGV[2], at]
                scale = size(a + 0) > size(b + 0) ? size(a + 0) : size(b + 0)
                if (is_number(a) && is_number(b)) wrong = size(a - b) > tolerance * (scale > 1 ? scale : 1)
                else wrong = a != b
            }
            exit wrong
        }' "$2" "$3" && return
    diff "$2" "$3" | head -n 20 || true
    die "$2 and $3 are empty or do not agree"
}
