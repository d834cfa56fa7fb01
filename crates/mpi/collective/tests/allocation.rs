//! Small collectives between two ranks stay off the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::pin::pin;
use std::task::{Context, Waker};

use pmrt_collective::{self as collective, Blocks, Link, Rooted};
use pmrt_datatype::{Buffer, Datatype, Kernel, Named, Operator, Reduction};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: both calls go to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// One of two ranks, whose transfers complete at once and move nothing.
struct Alone(usize);

impl Link for Alone {
    type Error = Infallible;
    type Board = pmrt_collective::shared::NoBoard<Infallible>;
    type Transfer = Ready<Result<(), Infallible>>;

    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        2
    }

    fn crowded(&self) -> bool {
        false
    }

    fn send(&self, _: usize, _: &Buffer) -> Self::Transfer {
        ready(Ok(()))
    }

    fn recv(&self, _: usize, _: &Buffer) -> Self::Transfer {
        ready(Ok(()))
    }

    fn recv_reducing(
        &self,
        _: usize,
        _: Kernel,
        _: &Buffer,
        _: &Buffer,
        _: bool,
    ) -> Self::Transfer {
        ready(Ok(()))
    }
}

#[test]
fn two_ranks_allocate_nothing() {
    let double = Datatype::named(Named::Double);
    let sum = Reduction::predefined(Operator::Sum, &double).unwrap();
    let mut memory = [0f64; 16];
    // SAFETY: `memory` outlives the buffer, and is used only through it.
    let whole = unsafe { Buffer::new(memory.as_mut_ptr().cast(), 16, double) };
    let (mine, out) = (whole.elements(0, 4), whole.elements(8, 4));
    let [outgoing, incoming] =
        [0, 8].map(|first| Blocks::Even { all: whole.elements(first, 8), count: 4 });
    let before = ALLOCATIONS.get();
    let program = pin!(async {
        for link in &[Alone(0), Alone(1)] {
            let part = match link.rank() {
                0 => Rooted::Root { all: incoming.clone(), own: Some(mine.clone()) },
                _ => Rooted::Leaf { root: 0, own: mine.clone() },
            };
            collective::barrier(link).await?;
            collective::broadcast(link, &mine, 0).await?;
            collective::gather(link, &part).await?;
            collective::scatter(link, &part).await?;
            collective::allgather(link, Some(&mine), &incoming).await?;
            collective::alltoall(link, Some(&outgoing), &incoming).await?;
            collective::reduce(link, &sum, &mine, (link.rank() == 0).then_some(&out), 0).await?;
            collective::allreduce(link, &sum, &mine, &out).await?;
            collective::allreduce(link, &sum, &out, &out).await?;
            collective::scan(link, &sum, &mine, &out).await?;
        }
        Ok::<_, Infallible>(())
    });
    assert!(program.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    assert_eq!(ALLOCATIONS.get(), before);
}
