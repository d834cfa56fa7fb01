//! What carries all ports to the ranks that share no memory with this one, as its process sees it.

use crate::endpoint::Endpoint;
use crate::interface::{Port, Transport};
use crate::net::{Connections, NetPort, Network};
use std::os::fd::RawFd;

pub trait Interconnect: Sync {
    /// A process opens each port once.
    fn open_port(&'static self, port: Port) -> Box<dyn Transport>;

    /// The network thread, which acknowledges and receives while the program does not.
    fn serve(&self) -> !;

    /// Has `listener` called for each frame of `port`, by whichever thread brings that in.
    fn on_frame(&self, port: Port, listener: fn());

    /// It is readable when a poll that listens would find something. Where there is none, the
    /// network thread brings in the frames of a port with a listener without delay.
    fn descriptor(&self) -> Option<RawFd>;

    /// Says whether SMS runs. Its pages may need the network when they are touched, and its thread
    /// polls a port whenever [`Interconnect::descriptor`] is readable.
    fn set_has_reader(&self, has_reader: bool);

    fn has_reader(&self) -> bool;

    /// For [`Rdma`](crate::net::ofi::Rdma). It does nothing unless libfabric carries the job.
    fn with_ofi(&self, action: &mut dyn FnMut(&mut pmrt_ofi::Ofi));

    /// Whether all that was sent has arrived, or never can. The rank's bell rings when it has.
    fn is_drained(&self) -> bool;

    /// For a thread that is about to park: lets the network drain as fast as it can.
    fn drain(&self);

    /// Tells every rank that has been in touch that this one has left.
    fn say_goodbye(&self);

    fn has_left(&self, peer: Endpoint) -> bool;

    /// Whether anything has come since this was last asked, which is progress even if it ends no wait.
    fn was_stirred(&self) -> bool;

    /// Whether the program has looked for frames itself since this was last asked.
    fn was_listened_to(&self) -> bool;

    /// Lets other threads have the CPU. A program that was reading the sockets keeps that job meanwhile.
    fn yield_now(&self);
}

impl<C: Connections> Interconnect for Network<C> {
    fn open_port(&'static self, port: Port) -> Box<dyn Transport> {
        Box::new(NetPort::open(self, port))
    }

    fn serve(&self) -> ! {
        Network::serve(self)
    }

    fn on_frame(&self, port: Port, listener: fn()) {
        Network::on_frame(self, port, listener);
    }

    fn descriptor(&self) -> Option<RawFd> {
        C::HAS_PLAIN_DESCRIPTOR.then(|| self.as_raw_fd())
    }

    fn set_has_reader(&self, has_reader: bool) {
        Network::set_has_reader(self, has_reader);
    }

    fn has_reader(&self) -> bool {
        Network::has_reader(self)
    }

    fn with_ofi(&self, action: &mut dyn FnMut(&mut pmrt_ofi::Ofi)) {
        Network::with_ofi(self, action);
    }

    fn is_drained(&self) -> bool {
        Network::is_drained(self)
    }

    fn drain(&self) {
        Network::drain(self);
    }

    fn say_goodbye(&self) {
        Network::say_goodbye(self);
    }

    fn has_left(&self, peer: Endpoint) -> bool {
        Network::has_left(self, peer)
    }

    fn was_stirred(&self) -> bool {
        Network::was_stirred(self)
    }

    fn was_listened_to(&self) -> bool {
        Network::was_listened_to(self)
    }

    fn yield_now(&self) {
        Network::yield_now(self);
    }
}
