//! What a message is matched by, and what its receiver learns about it.

/// The other end of a point-to-point operation, by its rank in the communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partner {
    Rank(u32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

/// A tag from 0 to [`Tag::MAX`], or the wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub u32);

impl Tag {
    pub const MAX: Tag = Tag(i32::MAX as u32);
    pub const ANY: Tag = Tag(u32::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Partner,
    pub tag: Tag,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Status =
        Status { source: Partner::Any, tag: Tag::ANY, bytes: 0, cancelled: false };
    /// What a receive from [`Partner::Null`] gives.
    pub const NULL: Status = Status { source: Partner::Null, ..Status::EMPTY };
    pub const CANCELLED: Status = Status { cancelled: true, ..Status::EMPTY };
}

/// The kinds of traffic on one communicator. They never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    PointToPoint,
    Collective,
    /// Operations among some members only, told apart by a tag that the user gave.
    Aside,
    Partitioned,
}

/// One plane of one communicator in the process that receives. It fits in 56 bits, and a process
/// never uses one twice, so a stray message cannot reach a later communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

impl Context {
    pub(crate) const PLANES: u64 = 4;

    #[inline]
    pub fn on(self, plane: Plane) -> Context {
        Context(self.0 - self.0 % Context::PLANES + plane as u64)
    }

    pub fn plane(self) -> Plane {
        [Plane::PointToPoint, Plane::Collective, Plane::Aside, Plane::Partitioned]
            [(self.0 % Context::PLANES) as usize]
    }
}

/// A message's address or, with wildcards, what a receive accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in its own group.
    pub source: u32,
    pub tag: Tag,
}

impl Envelope {
    pub const ANY_SOURCE: u32 = u32::MAX;

    #[inline]
    pub fn accepts(&self, message: &Envelope) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Envelope::ANY_SOURCE)
            && (self.tag == message.tag || self.tag == Tag::ANY)
    }

    /// All patterns that accept this message.
    pub(crate) fn patterns(self) -> [Envelope; 4] {
        let any_source = Envelope { source: Envelope::ANY_SOURCE, ..self };
        [
            self,
            any_source,
            Envelope { tag: Tag::ANY, ..self },
            Envelope { tag: Tag::ANY, ..any_source },
        ]
    }

    #[inline]
    pub(crate) fn status(&self, bytes: usize) -> Status {
        Status { source: Partner::Rank(self.source), tag: self.tag, bytes, cancelled: false }
    }
}
