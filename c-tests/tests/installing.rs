//! `make install` and `make uninstall` of the staged tree. `suites/installing` tries whole builds.
//! Also what an upgrade leaves behind.

use std::ffi::OsStr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;

use pmrt_c_tests::{Job, Outcome, Sandbox, Source, Toolchain, installed, repository};

/// In `script`, `make` finds no cargo. So it installs what is staged, and leaves that alone for
/// the other tests.
fn with_make(script: &str) -> Outcome {
    let make = r#"make() { command make -s CARGO=absent -C "$ROOT" PREFIX="$PWD/p" "$@"; }"#;
    let job = Job::command("sh").arg("-ec").arg(format!("{make}\n{script}"));
    job.env("ROOT", repository("")).env("MAKEFLAGS", "").limit(120).run()
}

#[test]
fn below_a_destdir_with_a_space() {
    let outcome = with_make(
        r#"make install DESTDIR="$PWD/dest dir" PREFIX=/opt/p
           (cd 'dest dir/opt/p'; bin/mpiexec -n 1 echo runs; find bin include lib)
           make uninstall DESTDIR="$PWD/dest dir" PREFIX=/opt/p
           test -z "$(find 'dest dir' ! -type d)""#,
    );
    outcome.succeeds().stdout_has("\nruns\n");
    for file in ["bin/mpif77", "include/mpif.h", "lib/libmpich.so.12", "lib/libmpi_abi.so.1"] {
        outcome.stdout_has(&format!("\n{file}\n"));
    }
}

/// dpkg works on a root of the test's own, where a stand-in has MPICH's place among the alternatives.
#[test]
fn a_debian_package_joins_the_alternatives_without_taking_over() {
    let Some(_) = installed("dpkg-deb") else { return };
    with_make(
        r#"DPKG_DEB_COMPRESSOR_LEVEL=1 make deb DEB_DIR="$PWD"
           export DPKG_ROOT="$PWD/r" PATH="$PATH:/usr/sbin:/sbin"
           mkdir -p r/usr/bin r/etc/alternatives r/var/lib/dpkg/alternatives r/var/log; touch r/usr/bin/mpicc.mpich
           update-alternatives --quiet --install /usr/bin/mpicc mpi /usr/bin/mpicc.mpich 40
           on_root() { dpkg --root "$DPKG_ROOT" --log log --force-script-chrootless,not-root,depends "$@" >&2; }
           chosen() { for name in mpi mpirun; do readlink r/etc/alternatives/$name || echo none; done; }
           on_root --install pmrt_*.deb; chosen
           r/usr/bin/mpicc.pmrt "$ROOT/examples-c/hello.c"; r/usr/bin/mpiexec.pmrt -n 2 ./a.out | grep -q '1 of 2'
           update-alternatives --quiet --set mpi /usr/bin/mpicc.pmrt; chosen
           on_root --purge pmrt; chosen; test -z "$(find r/usr -name '*pmrt*')""#,
    )
    .succeeds()
    .stdout_has(
        ".deb\n/usr/bin/mpicc.mpich\n/usr/bin/mpirun.pmrt\n\
         /usr/bin/mpicc.pmrt\n/usr/bin/mpirun.pmrt\n/usr/bin/mpicc.mpich\nnone\n",
    );
}

#[test]
fn a_static_link_is_refused_with_its_reason() {
    let mpicc =
        |flags: &[&str]| Job::tool("mpicc").args(flags).arg(repository("examples-c/hello.c")).run();
    mpicc(&["-static"]).fails().stderr_has("cannot be linked statically");
    mpicc(&["-static", "-c"]).succeeds();
    mpicc(&["-static-libgcc", "-Wl,-Bstatic", "-lm", "-Wl,-Bdynamic"]).succeeds();
}

#[test]
fn the_files_of_another_mpi_are_neither_replaced_nor_removed() {
    with_make(
        r#"mkdir -p p/bin p/lib; echo theirs > p/bin/mpicc; ln -s absent p/lib/libmpi.so
           if make install; then exit 1; fi
           make uninstall; find p ! -type d | sort"#,
    )
    .succeeds()
    .stderr_has("has files of another MPI: bin/mpicc lib/libmpi.so\n")
    .stdout_has("\np/bin/mpicc\np/lib/libmpi.so\n");
}

#[test]
fn an_upgrade_drops_old_files_and_an_uninstall_spares_a_later_mpi() {
    with_make(
        r#"make install
           echo old | tee p/include/old.h > p/include/pm.h; sed -i '/pm.h/d' p/lib/pmrt/manifest
           for file in old.h pm.h; do echo "include/$file $(echo old | cksum)"; done >> p/lib/pmrt/manifest
           make install; cmp p/include/pm.h "$ROOT/include/pm.h"; test ! -e p/include/old.h
           echo theirs > p/include/mpi.h
           make uninstall; test "$(find p ! -type d)" = p/include/mpi.h"#,
    )
    .succeeds()
    .stdout_has("include/mpi.h, which pmrt did not install");
}

/// The stand-in for ldconfig describes a system that searches the prefix, as it does /usr/local.
#[test]
fn a_prefix_that_the_loader_searches_does_not_hide_the_systems_mpi() {
    with_make(
        r#"printf '#!/bin/sh\ncat "$0$1"\n' > ldconfig; chmod +x ldconfig; PATH=$PWD:$PATH
           echo "$PWD/p/lib: (from ld.so.conf:1)" > ldconfig-vNX
           printf '\tlibmpich.so.12 (libc6) => %s/p/lib/libmpich.so.12\n' "$PWD" > ldconfig-p
           make install; test -e p/lib/libmpich.so.12
           printf '\tlibmpich.so.12 (libc6) => /usr/lib/libmpich.so.12\n' >> ldconfig-p
           make install; test ! -e p/lib/pkgconfig/mpi.pc
           test -z "$(find p/lib -maxdepth 1 -name 'libmpi.so*' -o -maxdepth 1 -name 'libmpich*')"
           p/bin/mpicc "$ROOT/examples-c/hello.c" -o hello; p/bin/pmrun -n 2 ./hello"#,
    )
    .succeeds()
    .stdout_has("Left out libmpi.so")
    .stdout_has("rank 1 of 2");
}

#[test]
fn a_program_gets_the_library_of_its_pmrun_when_its_own_is_gone() {
    with_make(
        r#"make install; p/bin/mpicc "$ROOT/examples-c/hello.c" -o hello; mv p q
           q/bin/pmrun -n 2 ./hello"#,
    )
    .succeeds()
    .stdout_has("rank 1 of 2");
}

/// The second word of a job's block is its layout. `PMRT_JOB` is `pid:descriptor:token`.
#[test]
fn a_library_refuses_the_job_of_a_launcher_with_another_layout() {
    let script = r#"fd=${PMRT_JOB#*:}
        printf '\377' | dd of="/proc/$$/fd/${fd%:*}" bs=1 seek=4 conv=notrunc status=none; exec "$0""#;
    let hello = Source::example("hello").build(Toolchain::Pmrt);
    let outcome = Job::pmrun(1, "sh").args(["-c", script]).arg(hello).run();
    outcome.fails().stderr_has("use the pmrun that was installed with the library");
}

#[test]
fn an_old_daemon_is_named_and_can_be_stopped() {
    let sandbox = Sandbox::new();
    let name = OsStr::from_bytes(sandbox.daemon_address().as_abstract_name().unwrap()).to_owned();
    let program = Source::new("installing/old_daemon").build(Toolchain::Plain);
    let old = Job::command(program).arg(name).within(&sandbox).spawn();
    old.await_output("listening");

    let hello = Source::example("hello").build(Toolchain::Pmrt);
    let run = || Job::pmrun(2, &hello).within(&sandbox).run();
    let pmrt = |words: &[&str]| Job::tool("pmrt").args(words).within(&sandbox).run();
    run().succeeds().stdout_has("rank 1 of 2").stderr_has("run 'pmrt daemon stop'");
    pmrt(&["ps"]).fails().stderr_has("run 'pmrt daemon stop'");
    pmrt(&["daemon", "stop"]).succeeds();
    old.wait().succeeds();
    run().succeeds().never_says("warning");
}
