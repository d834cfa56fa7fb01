//! `mpifort`, and the build systems that ask it.

use pmrt_c_tests::{Job, Outcome, installed, repository, tree};

use super::has_gfortran;

/// Runs `script` with a copy of the tree in `$TREE` and first in `PATH`, and an empty home.
fn with_tree(script: &str) -> Outcome {
    let setup = r#"export HOME=$PWD/home TMPDIR=$PWD/tmp TREE="$PWD/moved tree"; unset XDG_CACHE_HOME
        mkdir home tmp out "$TREE"; cp -a "$BUILD/bin" "$BUILD/lib" "$BUILD/include" "$TREE"
        PATH=$TREE/bin:$PATH
        built_without_gfortran() { rm "$TREE"/include/*.mod "$TREE/lib/pmrt/modules.compiler"; }"#;
    let job = Job::command("sh").arg("-ec").arg(format!("{setup}\n{script}")).limit(300);
    job.env("BUILD", tree()).env("PROJECT", repository("c-tests/programs/fortran/project")).run()
}

/// `script` has to leave `out/hello`.
#[track_caller]
fn builds(script: &str) {
    if has_gfortran() {
        with_tree(&format!("{script}\nout/hello; pmrun -n 2 out/hello"))
            .succeeds()
            .stdout_has("1 on pmrt\n2 on pmrt\n");
    }
}

#[test]
fn every_name_of_the_wrapper_builds_without_a_warning_or_a_cache() {
    builds(
        r#"mpifort -std=f2018 -Wall -Wextra -Werror -c "$PROJECT/hello.f90"; mpif90 hello.o -o out/hello
           printf "      INCLUDE 'mpif.h'\n      END\n" | tee fixed.f > free.f90
           mpif77 -std=f95 -Wall -Werror -c fixed.f free.f90; mpif77 -ffixed-line-length-none -c fixed.f
           rmdir home tmp"#,
    );
}

#[test]
fn a_module_catches_wrong_arguments() {
    if has_gfortran() {
        with_tree(
            r#"echo "use mpi; call MPI_Barrier(MPI_COMM_WORLD, x); end" > a.f90; mpifort a.f90"#,
        )
        .fails()
        .stderr_has("ierror");
        with_tree(r#"echo "use mpi_f08; call MPI_Barrier(MPI_SUM); end" > a.f90; mpifort a.f90"#)
            .fails()
            .stderr_has("mpi_barrier");
    }
}

#[test]
fn cmake_finds_modules_that_are_compiled_on_first_use_outside_the_tree() {
    if installed("cmake").is_some() {
        builds(
            r#"built_without_gfortran; find "$TREE" > before
               cmake -S "$PROJECT" -B out; cmake --build out
               find "$TREE" | cmp - before; test "$(find home -type f -name '*.mod' | wc -l)" = 2"#,
        );
    }
}

#[test]
fn another_compiler_gets_modules_of_its_own_in_a_parallel_build_without_a_home() {
    builds(
        r#"echo "GNU Fortran (other) 99" > "$TREE/lib/pmrt/modules.compiler"
           echo unreadable > "$TREE/include/mpi.mod"; HOME=/dev/null
           mpifort -c "$PROJECT/hello.f90" & mpifort "$PROJECT/hello.f90" -o out/hello; wait $!
           test "$(find tmp -mindepth 3 | wc -l)" = 2"#,
    );
}

#[test]
fn meson() {
    if installed("meson").is_some() {
        builds(r#"meson setup out "$PROJECT"; meson compile -C out"#);
    }
}

#[test]
fn libtool_with_cxx_and_a_fortran_library() {
    if ["c++", "autoreconf", "automake", "libtoolize"].iter().all(|tool| installed(tool).is_some())
    {
        // libtool cannot cope with the space in the name of $TREE.
        builds(
            r#"PATH=$BUILD/bin:$PATH; cp "$PROJECT"/../libtool/* out
               (cd out; autoreconf --install; ./configure CC=mpicc CXX=mpicxx FC=mpifort; make) >&2"#,
        );
    }
}

#[test]
fn a_flag_that_changes_default_kinds_is_refused_by_name() {
    let defaults =
        ["-fdefault-integer-8", "-fdefault-real-8", "-fdefault-real-16", "-freal-4-real-8"];
    for flag in defaults {
        let refused = Job::tool("mpifort").args([flag, "-c", "a.f90"]).run();
        refused.fails().stderr_has(flag).stderr_has("--explicit-kinds");
    }
    for flag in ["-finteger-4-integer-8", "-freal-8-real-16"] {
        let refused = Job::tool("mpifort").args(["--explicit-kinds", flag, "a.f90"]).run();
        refused.fails().stderr_has(flag).never_says("--explicit-kinds");
    }
    with_tree(
        r#"echo -O2 -fdefault-real-8 > flags; mpifort @flags -fno-default-real-8 -show
           mpifort @flags -show || PMRT_FC="gfortran -fdefault-integer-8" mpifort -show"#,
    )
    .fails()
    .stdout_has("@flags -fno-default-real-8")
    .stderr_has("-fdefault-real-8 changes")
    .stderr_has("-fdefault-integer-8 changes");
}

#[test]
fn other_default_kinds_need_a_program_that_is_explicit_even_without_the_wrapper() {
    builds(
        r#"for flag in -fdefault-integer-8 -fdefault-real-8; do
               gfortran -I"$TREE/include" $flag -c "$PROJECT/explicit.f90" 2> complaint && exit 1
               line=$(sed -n 's/.*mpif.h:\([0-9]*\):.*/\1/p' complaint | head -1)
               sed -n "${line}p" "$TREE/include/mpif.h" | grep -qe $flag
           done
           mpifort --explicit-kinds -fdefault-integer-8 -fdefault-real-8 "$PROJECT/explicit.f90" -o out/hello"#,
    );
}

#[test]
fn pkg_config() {
    if installed("pkg-config").is_some() {
        builds(
            r#"flags=$(PKG_CONFIG_PATH="$TREE/lib/pkgconfig" pkg-config --cflags --libs mpi-fort)
               eval gfortran '"$PROJECT/hello.f90"' -o out/hello "$flags""#,
        );
    }
}

#[test]
fn mistakes_are_named() {
    with_tree("mpifort -fc=absent a.f").fails().stderr_has("cannot run the compiler 'absent'");
    with_tree("mpifort --abi a.f").fails().stderr_has("leave out --abi");
    let odd = r#"printf '#!/bin/sh\necho Odd 1.0; test $1 = --version\n' > odd; chmod +x odd"#;
    with_tree(&format!("{odd}; PMRT_FC=./odd mpifort -show"))
        .succeeds()
        .stderr_has("only mpif.h works: 'Odd 1.0' cannot compile")
        .never_says("-fallow");
    with_tree(&format!(
        "{odd}; mkdir -m 777 tmp/pmrt-fortran-$(id -u); HOME= PMRT_FC=./odd mpifort -show"
    ))
    .stderr_has("is not yours alone");
}
