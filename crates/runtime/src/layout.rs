//! How the APIs divide a job's ports and its shared memory.

use pmrt_job::Api;
use pmrt_transport::Port;
use pmrt_transport::shm::Domain;

pub const MPI_PORT: Port = Port::Pooled(0);
pub const SMS_PORT: Port = Port::Pooled(1);
/// What MPI has for each rank of a host, beside its port. Most of it is never touched.
pub const MPI_BYTES: usize = 12 << 20;

/// Where the ports start, on a host with so many of the job's ranks.
pub(crate) fn ports_offset(ranks: usize) -> u64 {
    (ranks * MPI_BYTES) as u64
}

/// Where an API's own memory starts. MPI's comes before the ports, and the rest is SMS's.
pub(crate) fn offset(api: Api, ranks: usize) -> u64 {
    match api {
        Api::Mpi => 0,
        Api::Sms => ports_offset(ranks) + Domain::memory_len(ranks),
        Api::Pm => unreachable!("PM has only ports"),
    }
}
