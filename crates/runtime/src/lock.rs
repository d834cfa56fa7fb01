//! The lock around what the program's threads share with each other.

pub(crate) use pmrt_base::lock::BiasedMutex as Lock;
