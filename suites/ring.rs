//! A user's program on the `mpi` crate, for suites/rust.

use mpi::collective::{SystemOperation, UserOperation};
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI is not yet initialized");
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);

    let sent = vec![f64::from(rank); 100_000];
    mpi::request::scope(|scope| {
        let request = world.process_at_rank(right).immediate_send(scope, &sent[..]);
        let (got, status) = world.any_process().receive_vec::<f64>();
        assert_eq!((status.source_rank(), got), (left, vec![f64::from(left); sent.len()]));
        request.wait();
    });

    let (mut sum, mut bits) = (0, 0);
    world.all_reduce_into(&rank, &mut sum, SystemOperation::sum());
    let or = UserOperation::commutative(|from, into| {
        let (from, into) = (from.downcast::<i32>().unwrap(), into.downcast::<i32>().unwrap());
        into.iter_mut().zip(from).for_each(|(into, from)| *into |= from);
    });
    world.duplicate().all_reduce_into(&(1 << rank), &mut bits, &or);
    assert_eq!((sum, bits), (size * (size - 1) / 2, (1 << size) - 1));

    if rank == 0 {
        let library = mpi::environment::library_version().expect("it is text");
        println!("{size} ranks on {}", &library[..4]);
    }
}
