//! Windows of every flavour, on the direct route and on the route by messages.

use pmrt_c_tests::{Job, Source, Toolchain, passes, passes_on_pmrt};

/// The second setting stands for a kernel that forbids copying between processes.
const OTHER_ROUTES: [(&str, &str); 2] =
    [("PMRT_ONE_SIDED", "messages"), ("PMRT_SINGLE_COPY", "off")];

#[track_caller]
fn passes_on_other_routes(program: &str, sizes: &[usize]) {
    let program = Source::new(program).build(Toolchain::Pmrt);
    for (name, value) in OTHER_ROUTES {
        for &size in sizes {
            Job::pmrun(size, &program).env(name, value).run().succeeds();
        }
    }
}

#[test]
fn operations() {
    passes("one_sided/access", &[1, 2, 5]);
    passes_on_other_routes("one_sided/access", &[1, 3]);
}

#[test]
fn synchronization() {
    passes("one_sided/epochs", &[1, 2, 5]);
    passes_on_other_routes("one_sided/epochs", &[1, 3]);
}

#[test]
fn progress_without_the_target() {
    passes_on_pmrt("one_sided/progress", &[3]);
    passes_on_other_routes("one_sided/progress", &[3]);
}

#[test]
fn small_operations_on_plain_memory() {
    passes_on_pmrt("one_sided/delegated", &[2, 7]);
}

#[test]
fn bad_input() {
    passes_on_pmrt("one_sided/bad_input", &[1, 2]);
    passes_on_other_routes("one_sided/bad_input", &[2]);
}

#[test]
fn a_hang_in_a_window_is_reported() {
    let program = Source::new("one_sided/deadlocks").build(Toolchain::Pmrt);
    let cases = [
        ("crossed_locks", "MPI_Win_lock"),
        ("nobody_starts", "MPI_Win_wait"),
        ("lone_fence", "MPI_Win_fence"),
    ];
    for route in ["direct", "messages"] {
        for (case, call) in cases {
            let outcome = Job::pmrun(2, &program).arg(case).env("PMRT_ONE_SIDED", route).run();
            outcome.fails().stderr_has("deadlock").stderr_has(call);
        }
    }
}

#[test]
fn many_attachments_work_and_limits_name_themselves() {
    Job::pmrun(3, Source::new("one_sided/limits").build(Toolchain::Pmrt)).run().succeeds();
}

#[test]
fn memory_from_alloc_mem_is_shared_with_ranks_and_not_with_children() {
    let program = Source::new("one_sided/alloc_mem").build(Toolchain::Pmrt);
    Job::pmrun(3, &program).run().succeeds();
    Job::pmrun(2, &program).arg("it_works_without_descriptors").run().succeeds();
    passes_on_other_routes("one_sided/alloc_mem", &[2]);
}
