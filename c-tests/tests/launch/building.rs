//! Building against a tree that has been moved to a path with spaces, with each kind of build system.

use pmrt_c_tests::{Job, Sandbox, Toolchain, installed, repository};

use super::{moved_tree, path_with, shell};

/// Runs `script` with `$TREE` a moved installation and `$PROJECT` a user's sources.
fn with_tree_at(name: &str, script: &str) -> Job {
    let sandbox = Sandbox::new();
    let tree = moved_tree(&sandbox, name);
    let job = Job::command("sh").args(["-ec", script]).within(&sandbox).limit(300);
    job.env("PATH", path_with(&tree.join("bin")))
        .env("TREE", tree)
        .env("PROJECT", repository("c-tests/programs/launch/project"))
}

/// `script` has to leave `out/in_c` and `out/in_cxx`, which then find the moved library by themselves.
#[track_caller]
fn builds(script: &str) {
    let Some(_) = installed("c++") else { return };
    let checks = "out/in_c; pmrun -n 2 out/in_cxx; ldd out/in_c | grep -F \"$TREE/lib\"";
    with_tree_at("moved tree", &format!("{script}\n{checks}"))
        .run()
        .succeeds()
        .stdout_has("1 on pmrt")
        .stdout_has("2 on pmrt");
}

#[test]
fn the_wrappers() {
    for face in ["", "--abi"] {
        builds(&format!(
            "mkdir out; mpicc {face} -Werror -c \"$PROJECT/in_c.c\"; mpicc {face} in_c.o -o out/in_c
             eval \"$(mpicxx {face} -show \"$PROJECT/in_cxx.cpp\" -o out/in_cxx)\""
        ));
    }
}

#[test]
fn cmake() {
    if installed("cmake").is_some() {
        builds(
            "cmake -S \"$PROJECT\" -B out; cmake --build out; cd out; ctest -V | grep '2 on pmrt'; cd ..",
        );
    }
}

#[test]
fn meson() {
    if installed("meson").is_some() {
        builds("meson setup out \"$PROJECT\"; meson compile -C out");
    }
}

#[test]
fn pkg_config() {
    if installed("pkg-config").is_some() {
        builds(
            "export PKG_CONFIG_PATH=\"$TREE/lib/pkgconfig\"; mkdir out
             eval cc '\"$PROJECT/in_c.c\"' -o out/in_c \"$(pkg-config --cflags --libs pmrt)\"
             eval c++ '\"$PROJECT/in_cxx.cpp\"' -o out/in_cxx \"$(pkg-config --cflags --libs mpi_abi)\"",
        );
    }
}

#[test]
fn the_compiler_can_be_chosen_and_asked() {
    shell("PMRT_CC='env cc' MPICH_CC=no mpicc --showme:command").run().stdout_is("env cc\n");
    shell("MPICH_CXX=no mpicxx x.cpp").run().fails().stderr_has("cannot run the compiler 'no'");
    shell("mpicc -v && mpicc -show -c x.c").run().succeeds().never_says("-lpmrt");
}

#[test]
fn an_mpich_binary_gets_pmrt_from_any_prefix_and_without_pmrun() {
    if installed(Toolchain::Mpich.compiler()).is_none() {
        return;
    }
    let build = "mpicc.mpich \"$PROJECT/in_c.c\" -o app";
    for prefix in ["with:colon,comma", &format!("{0}/{0}", "long".repeat(40))] {
        let script = format!("{build}; \"$TREE/bin/pmrun\" -n 2 ./app");
        with_tree_at(prefix, &script).run().succeeds().stdout_has("2 on pmrt");
    }
    with_tree_at("tree", &format!("{build}; LD_LIBRARY_PATH=$TREE/lib ./app"))
        .run()
        .stdout_has("1 on pmrt");
}
