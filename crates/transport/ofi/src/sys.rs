//! The part of libfabric's binary interface that is used here. Versions 1.9 to 2.x share it.
//!
//! The library allocates every description and object, so each structure ends after the last field
//! that is needed. A `usize` in a table of operations stands for a function that is never called.

use std::ffi::{c_char, c_int, c_void};

pub const MSG: u64 = 1 << 1;
pub const RMA: u64 = 1 << 2;
pub const ATOMIC: u64 = 1 << 4;
pub const READ: u64 = 1 << 8;
pub const WRITE: u64 = 1 << 9;
pub const RECV: u64 = 1 << 10;
pub const SEND: u64 = 1 << 11;
pub const REMOTE_READ: u64 = 1 << 12;
pub const REMOTE_WRITE: u64 = 1 << 13;
pub const COMPLETION: u64 = 1 << 24;
pub const DELIVERY_COMPLETE: u64 = 1 << 28;
/// Reads and writes of atomics, each after either.
pub const ORDER_ATOMICS: u64 = 0xf << 36;

pub const CONTEXT: u64 = 1 << 59;
pub const MSG_PREFIX: u64 = 1 << 58;
pub const ASYNC_IOV: u64 = 1 << 57;
pub const RX_CQ_DATA: u64 = 1 << 56;
pub const CONTEXT2: u64 = 1 << 52;

pub const MR_LOCAL: c_int = 1 << 2;
pub const MR_RAW: c_int = 1 << 3;
pub const MR_VIRT_ADDR: c_int = 1 << 4;
pub const MR_ALLOCATED: c_int = 1 << 5;
pub const MR_PROV_KEY: c_int = 1 << 6;
pub const MR_MMU_NOTIFY: c_int = 1 << 7;
pub const MR_RMA_EVENT: c_int = 1 << 8;
pub const MR_ENDPOINT: c_int = 1 << 9;
pub const MR_HMEM: c_int = 1 << 10;
pub const MR_COLLECTIVE: c_int = 1 << 11;

pub const EP_RDM: c_int = 3;
pub const THREAD_DOMAIN: c_int = 3;
pub const PROGRESS_MANUAL: c_int = 2;
pub const RM_ENABLED: c_int = 2;
pub const CQ_FORMAT_MSG: c_int = 2;
pub const WAIT_NONE: c_int = 0;
pub const WAIT_FD: c_int = 3;
/// `FI_SOCKADDR`, `FI_SOCKADDR_IN` and `FI_SOCKADDR_IN6`.
pub const SOCKET_ADDRESSES: std::ops::RangeInclusive<u32> = 1..=3;

pub const GETWAIT: c_int = 5;
pub const ENABLE: c_int = 6;
pub const GET_RAW_MR: c_int = 8;
pub const MAP_RAW_MR: c_int = 9;
pub const UNMAP_KEY: c_int = 10;
pub const REFRESH: c_int = 14;

pub const EAVAIL: c_int = 259;

/// `enum fi_datatype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum AtomicType {
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float,
    Double,
}

impl AtomicType {
    pub fn size(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float => 4,
            Self::Int64 | Self::Uint64 | Self::Double => 8,
        }
    }
}

/// `enum fi_op`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum AtomicOp {
    Min,
    Max,
    Sum,
    Prod,
    Lor,
    Land,
    Bor,
    Band,
    Lxor,
    Bxor,
    Read,
    Write,
    CompareAndSwap,
}

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    pub src_addrlen: usize,
    _dest_addrlen: usize,
    pub src_addr: *const libc::sockaddr,
    _dest_addr_and_handle: [usize; 2],
    pub tx: *mut TxAttr,
    pub rx: *mut RxAttr,
    pub ep: *mut EpAttr,
    pub domain: *mut DomainAttr,
    pub fabric: *mut FabricAttr,
}

#[repr(C)]
pub struct TxAttr {
    _caps_and_mode: [u64; 2],
    pub op_flags: u64,
    pub msg_order: u64,
    _comp_order: u64,
    pub inject_size: usize,
    pub size: usize,
}

#[repr(C)]
pub struct RxAttr {
    _caps_mode_and_flags: [u64; 3],
    pub msg_order: u64,
    _comp_order_and_buffering: [u64; 2],
    pub size: usize,
}

#[repr(C)]
pub struct EpAttr {
    pub kind: c_int,
    _protocol_and_version: [u32; 2],
    pub max_msg_size: usize,
    pub msg_prefix_size: usize,
    /// For read after write, write after read, and write after write.
    pub max_order_sizes: [usize; 3],
}

#[repr(C)]
pub struct DomainAttr {
    _domain: usize,
    pub name: *const c_char,
    pub threading: c_int,
    _control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    _fabric_and_name: [usize; 2],
    pub prov_name: *const c_char,
}

/// The start of every object.
#[repr(C)]
pub struct Fid {
    _class_and_context: [usize; 2],
    pub ops: &'static FidOps,
}

#[repr(C)]
pub struct FidOps {
    _size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, *mut c_void) -> c_int,
}

/// An object whose own operations are in one table.
#[repr(C)]
pub struct Object<Ops: 'static> {
    _fid: Fid,
    pub ops: &'static Ops,
}

pub type Fabric = Object<FabricOps>;
pub type Av = Object<AvOps>;
pub type Cq = Object<CqOps>;
/// The context of an operation, the descriptor of a registration, or any other opaque pointer.
pub type Opaque = *mut c_void;
type Open<Parent, Attr, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attr, *mut *mut Child, Opaque) -> c_int;

#[repr(C)]
pub struct FabricOps {
    _size: usize,
    pub domain: Open<Fabric, Info, Domain>,
    _unused: [usize; 3],
    pub trywait: unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int,
}

#[repr(C)]
pub struct Domain {
    _fid: Fid,
    pub ops: &'static DomainOps,
    pub mr: &'static MrOps,
}

#[repr(C)]
pub struct DomainOps {
    _size: usize,
    pub av_open: Open<Domain, AvAttr, Av>,
    pub cq_open: Open<Domain, CqAttr, Cq>,
    pub endpoint: Open<Domain, Info, Ep>,
}

#[repr(C)]
pub struct MrOps {
    _size: usize,
    /// The memory, and then its access, offset, requested key and flags.
    pub reg: unsafe extern "C" fn(
        *mut Domain,
        *const u8,
        usize,
        u64,
        u64,
        u64,
        u64,
        *mut *mut Mr,
        Opaque,
    ) -> c_int,
}

#[repr(C)]
pub struct Mr {
    _fid: Fid,
    pub desc: Opaque,
    pub key: u64,
}

/// `struct fi_mr_raw_attr`.
#[repr(C)]
pub struct GetRawKey {
    pub flags: u64,
    pub base: *mut u64,
    pub raw: *mut u8,
    pub size: *mut usize,
}

/// `struct fi_mr_map_raw`.
#[repr(C)]
pub struct MapRawKey {
    pub flags: u64,
    pub base: u64,
    pub raw: *const u8,
    pub size: usize,
    pub key: *mut u64,
}

/// `struct fi_mr_modify`, with room for what later versions append.
#[repr(C)]
pub struct Refresh {
    pub flags: u64,
    pub iov: *const Span,
    pub iov_count: usize,
    pub rest: [u64; 16],
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub rest: [usize; 4],
}

#[repr(C)]
pub struct AvOps {
    _size: usize,
    pub insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Opaque) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub rest: [usize; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CqEntry {
    pub context: usize,
    pub flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub entry: CqEntry,
    pub details: [u64; 4],
    pub err: c_int,
    pub prov_errno: c_int,
    /// With room for what later versions append.
    pub rest: [u64; 8],
}

#[repr(C)]
pub struct CqOps {
    _size: usize,
    pub read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
    _readfrom: usize,
    pub readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
}

/// A table is there only for the capabilities that were asked for.
#[repr(C)]
pub struct Ep {
    _fid: Fid,
    _ops: usize,
    pub cm: *const CmOps,
    pub msg: *const MsgOps,
    pub rma: *const RmaOps,
    _tagged: usize,
    pub atomic: *const AtomicOps,
}

#[repr(C)]
pub struct CmOps {
    _size_and_setname: [usize; 2],
    pub getname: unsafe extern "C" fn(*mut Ep, *mut u8, *mut usize) -> c_int,
}

/// The buffer, its descriptor, the peer and the context.
type Transfer = unsafe extern "C" fn(*mut Ep, *mut u8, usize, Opaque, u64, Opaque) -> isize;

#[repr(C)]
pub struct MsgOps {
    _size: usize,
    pub recv: Transfer,
    _recvv_and_recvmsg: [usize; 2],
    pub send: Transfer,
    _sendv_and_sendmsg: [usize; 2],
    pub inject: unsafe extern "C" fn(*mut Ep, *const u8, usize, u64) -> isize,
}

/// `struct iovec` or, with a count of values, `struct fi_ioc`.
#[repr(C)]
pub struct Span {
    pub start: *mut u8,
    pub count: usize,
}

/// `struct fi_rma_iov` or, with a count of values, `struct fi_rma_ioc`.
#[repr(C)]
pub struct RemoteSpan {
    pub address: u64,
    pub count: usize,
    pub key: u64,
}

/// What `struct fi_msg_rma` and `struct fi_msg_atomic` begin with.
#[repr(C)]
pub struct Spans {
    pub local: *const Span,
    pub desc: *mut Opaque,
    pub local_count: usize,
    pub peer: u64,
    pub remote: *const RemoteSpan,
    pub remote_count: usize,
}

#[repr(C)]
pub struct RmaMsg {
    pub spans: Spans,
    pub context: Opaque,
    pub data: u64,
}

#[repr(C)]
pub struct RmaOps {
    _size_read_and_readv: [usize; 3],
    pub readmsg: unsafe extern "C" fn(*mut Ep, *const RmaMsg, u64) -> isize,
    _write_and_writev: [usize; 2],
    pub writemsg: unsafe extern "C" fn(*mut Ep, *const RmaMsg, u64) -> isize,
}

#[repr(C)]
pub struct AtomicMsg {
    pub spans: Spans,
    pub datatype: AtomicType,
    pub op: AtomicOp,
    pub context: Opaque,
    pub data: u64,
}

pub type Valid = unsafe extern "C" fn(*mut Ep, AtomicType, AtomicOp, *mut usize) -> c_int;

#[repr(C)]
pub struct AtomicOps {
    _size_write_and_writev: [usize; 3],
    pub writemsg: unsafe extern "C" fn(*mut Ep, *const AtomicMsg, u64) -> isize,
    _inject_readwrite_and_readwritev: [usize; 3],
    /// After the message: the result's spans, their descriptors and their number, and the flags.
    pub readwritemsg: unsafe extern "C" fn(
        *mut Ep,
        *const AtomicMsg,
        *const Span,
        *mut Opaque,
        usize,
        u64,
    ) -> isize,
    _compwrite_and_compwritev: [usize; 2],
    /// The same, with the expected values before the result.
    pub compwritemsg: unsafe extern "C" fn(
        *mut Ep,
        *const AtomicMsg,
        *const Span,
        *mut Opaque,
        usize,
        *const Span,
        *mut Opaque,
        usize,
        u64,
    ) -> isize,
    pub writevalid: Valid,
    pub readwritevalid: Valid,
    pub compwritevalid: Valid,
}

/// `fi_control`.
///
/// # Safety
/// `object` is open, and `argument` is what the command takes.
pub unsafe fn control<T, A>(object: *mut T, command: c_int, argument: *mut A) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ((*object.cast::<Fid>()).ops.control)(object.cast(), command, argument.cast()) }
}

/// `fi_ep_bind` or `fi_mr_bind`.
///
/// # Safety
/// Both objects are open.
pub unsafe fn bind<T, U>(object: *mut T, other: *mut U, flags: u64) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ((*object.cast::<Fid>()).ops.bind)(object.cast(), other.cast(), flags) }
}

/// `fi_close`.
///
/// # Safety
/// `object` is open, and is not used again.
pub unsafe fn close<T>(object: *mut T) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { ((*object.cast::<Fid>()).ops.close)(object.cast()) }
}
