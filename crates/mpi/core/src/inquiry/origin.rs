//! The calls that have made the requests of collective operations, so that a report can name them.

use crate::collective::{Collective, Operands, Rooted};
use crate::envelope::Context;
use crate::{Comm, Request};
use pmrt_base::lock::BiasedMutex;

/// By the requests' places in their table. An entry stays until its place is used again.
static ORIGINS: BiasedMutex<Vec<Option<(Request, Origin)>>> = BiasedMutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct Origin {
    pub(super) call: &'static str,
    pub(super) context: Context,
    pub(super) root: Option<usize>,
    pub(super) bytes: Option<usize>,
}

impl Origin {
    pub fn new(call: &'static str, collective: &Collective, comm: &Comm) -> Origin {
        let itself = (!comm.is_inter()).then(|| comm.rank());
        let (root, bytes) = match collective {
            Collective::Broadcast { data, root } => (root.or(itself), Some(data.len())),
            Collective::Reduce { operands, root } => (root.or(itself), Some(operands.mine.len())),
            Collective::Gather { part, .. } | Collective::Scatter { part, .. } => match part {
                Rooted::Root { own, .. } => (itself, own.as_ref().map(|own| own.len())),
                Rooted::Leaf { root, own } => (Some(*root), Some(own.len())),
            },
            Collective::Allreduce(Operands { mine, .. })
            | Collective::Scan(Operands { mine, .. })
            | Collective::Exscan(Operands { mine, .. })
            | Collective::Allgather { own: Some(mine), .. } => (None, Some(mine.len())),
            _ => (None, None),
        };
        Origin { call, context: comm.context(), root, bytes }
    }

    /// Notes that it has made `request`, and returns that.
    pub fn has_made(self, request: Request) -> Request {
        let mut origins = ORIGINS.lock();
        if origins.len() <= request.index() {
            origins.resize(request.index() + 1, None);
        }
        origins[request.index()] = Some((request, self));
        request
    }

    pub(super) fn of(request: Request) -> Option<Origin> {
        let (known, origin) = (*ORIGINS.lock().get(request.index())?)?;
        (known == request).then_some(origin)
    }
}
