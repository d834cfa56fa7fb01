//! Bad input: error classes, handlers, and what the default handler says.

use pmrt_c_tests::{Job, Source, Toolchain, passes, passes_on_pmrt};

#[test]
fn handlers() {
    passes_on_pmrt("errors/handlers", &[2]);
}

#[test]
fn bad_arguments_give_their_class() {
    passes_on_pmrt("errors/arguments", &[2]);
}

#[test]
fn the_default_handler_names_rank_call_argument_and_value() {
    let mistakes: [(&str, &[&str]); 10] = [
        ("rank", &["MPI_Send", "dest", "4711"]),
        ("count", &["MPI_Recv", "count", "-38"]),
        ("tag", &["MPI_Ssend", "tag", "-93"]),
        ("datatype", &["MPI_Bcast", "datatype", "MPI_DATATYPE_NULL"]),
        ("root", &["MPI_Bcast", "root", "815"]),
        ("operation", &["MPI_Allreduce", "MPI_BXOR", "MPI_DOUBLE"]),
        ("pointer", &["MPI_Comm_size", "size", "null"]),
        ("freed", &["MPI_Barrier", "comm", "freed"]),
        ("truncation", &["MPI_Sendrecv", "12", "4"]),
        ("name", &["MPI_Lookup_name", "nobody"]),
    ];
    for face in Toolchain::FACES {
        let program = Source::new("errors/fatal").build(face);
        for (mistake, words) in mistakes {
            let outcome = Job::pmrun(2, &program).arg(mistake).run();
            outcome.fails().stdout_has("not flushed").never_says("survived").never_says("panic");
            let explains = |line: &str| {
                line.contains("rank 1") && words.iter().all(|word| line.contains(word))
            };
            outcome
                .require(outcome.stderr.lines().any(explains), &format!("a line with {words:?}"));
        }
    }
}

#[test]
fn a_call_outside_the_life_of_mpi_is_explained() {
    let program = Source::new("errors/fatal").build(Toolchain::Pmrt);
    for (mistake, cause) in [("early", "MPI_Init"), ("late", "MPI_Finalize")] {
        let outcome = Job::pmrun(2, &program).arg(mistake).run();
        outcome.fails().stderr_has("MPI_Barrier").stderr_has(cause).never_says("survived");
    }
}

#[test]
fn a_cxx_handler_may_throw() {
    if pmrt_c_tests::installed("c++").is_some() {
        passes("errors/throwing.cpp", &[2]);
    }
}

#[test]
fn a_copy_that_finds_no_memory_names_the_limit() {
    Job::pmrun(2, Source::new("errors/no_memory").build(Toolchain::Pmrt)).run().succeeds();
}
