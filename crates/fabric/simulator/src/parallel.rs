//! Spreads independent runs over all cores. Results keep the order of the inputs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

/// `progress` is called on this thread with the number done and the number in all.
pub fn map<I: Sync, O: Send>(
    inputs: &[I],
    work: impl Fn(&I) -> O + Sync,
    mut progress: impl FnMut(usize, usize),
) -> Vec<O> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (next, work) = (&AtomicUsize::new(0), &work);
    let (sender, receiver) = mpsc::channel();
    let mut results = Vec::with_capacity(inputs.len());
    thread::scope(|scope| {
        for sender in vec![sender; cores.min(inputs.len())] {
            scope.spawn(move || {
                loop {
                    let position = next.fetch_add(1, Ordering::Relaxed);
                    let Some(input) = inputs.get(position) else { return };
                    if sender.send((position, work(input))).is_err() {
                        return;
                    }
                }
            });
        }
        for result in receiver {
            results.push(result);
            progress(results.len(), inputs.len());
        }
    });
    results.sort_unstable_by_key(|&(position, _)| position);
    results.into_iter().map(|(_, output)| output).collect()
}
