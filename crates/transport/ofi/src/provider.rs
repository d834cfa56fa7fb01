//! Which providers a host has, and which of them a rank takes.
//!
//! libfabric lists them best first, and leaves out those that `FI_PROVIDER` does not name.

use crate::library::{Library, text, unnoticed, version_text};
use crate::sys::{self, Info};
use std::net::IpAddr;
use std::{fs, io, ptr};

/// Providers that stand on the kernel's sockets or on shared memory.
const SOFTWARE: [&str; 6] = ["tcp", "net", "udp", "sockets", "shm", "sm2"];
/// Where the kernel lists the devices that the others need.
const DEVICE_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// Every operation has a context of the larger size and one buffer, and none carries remote data.
const MODES: u64 =
    sys::CONTEXT | sys::CONTEXT2 | sys::MSG_PREFIX | sys::ASYNC_IOV | sys::RX_CQ_DATA;
/// The last three concern counters, device memory and collectives, none of which is used.
const MR_MODES: i32 = sys::MR_LOCAL
    | sys::MR_RAW
    | sys::MR_VIRT_ADDR
    | sys::MR_ALLOCATED
    | sys::MR_PROV_KEY
    | sys::MR_MMU_NOTIFY
    | sys::MR_ENDPOINT
    | sys::MR_RMA_EVENT
    | sys::MR_HMEM
    | sys::MR_COLLECTIVE;

/// What a provider can do for a rank.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Abilities {
    Messages,
    /// Also reads and writes of remote memory, which can report their delivery.
    Rma,
    /// Also atomic operations that keep their order, as MPI's must.
    Atomics,
}

impl Abilities {
    pub fn text(self) -> &'static str {
        match self {
            Abilities::Messages => "messages",
            Abilities::Rma => "messages, RMA",
            Abilities::Atomics => "messages, RMA, atomics",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    /// The device or the interface.
    pub domain: String,
    pub abilities: Abilities,
    address: Option<IpAddr>,
}

impl Provider {
    pub fn is_hardware(&self) -> bool {
        !SOFTWARE.contains(&self.name.split(';').next().unwrap_or_default())
    }

    fn is_same(&self, other: &Provider) -> bool {
        (&self.name, &self.domain, self.address) == (&other.name, &other.domain, other.address)
    }
}

/// A provider, with libfabric's description of it.
pub(crate) struct Offer {
    pub provider: Provider,
    pub info: *mut Info,
    pub library: &'static Library,
}

impl Drop for Offer {
    fn drop(&mut self) {
        // SAFETY: the description is ours, and is no longer part of a list.
        unsafe { (self.library.freeinfo)(self.info) };
    }
}

/// libfabric's version, and the providers that could serve a job.
pub fn list() -> io::Result<(String, Vec<Provider>)> {
    let library = Library::get()?;
    let mut providers = Vec::<Provider>::new();
    for Offer { provider: new, .. } in &offers(library) {
        if !providers.iter().any(|old| (&old.name, &old.domain) == (&new.name, &new.domain)) {
            providers.push(new.clone());
        }
    }
    Ok((version_text(library.version), providers))
}

/// The best provider with hardware behind it. libfabric is loaded only on a host with such a device.
pub fn hardware() -> Option<Provider> {
    let has_devices = |class| fs::read_dir(class).is_ok_and(|mut all| all.next().is_some());
    DEVICE_CLASSES.into_iter().any(has_devices).then_some(())?;
    list().ok()?.1.into_iter().find(Provider::is_hardware)
}

/// The best provider, at the first of the host's `addresses` that it has. Hardware needs none of them.
pub(crate) fn choose(addresses: &[IpAddr]) -> io::Result<Offer> {
    let library = Library::get()?;
    let place = |offer: &Offer| {
        let own = addresses.iter().position(|&own| Some(own) == offer.provider.address);
        own.or(offer.provider.is_hardware().then_some(addresses.len()))
    };
    let mut offers = offers(library);
    let elsewhere = offers.first().map(|offer| offer.provider.clone());
    offers.retain(|offer| place(offer).is_some());
    let best = offers.first().map(|offer| offer.provider.name.clone());
    offers.retain(|offer| Some(&offer.provider.name) == best.as_ref());
    offers.into_iter().min_by_key(place).ok_or_else(|| {
        let version = version_text(library.version);
        let filter = std::env::var("FI_PROVIDER");
        let filter = filter.map_or(String::new(), |names| format!(" under FI_PROVIDER={names}"));
        io::Error::other(match elsewhere {
            Some(Provider { name, domain, .. }) => format!(
                "libfabric {version} has no provider for the addresses {addresses:?}{filter}; it has \
                 {name} on {domain}, which --iface can choose"
            ),
            None => format!(
                "libfabric {version} has no provider of reliable datagrams between hosts{filter}"
            ),
        })
    })
}

/// In the order of those that carry messages, each with the most that it can do.
fn offers(library: &'static Library) -> Vec<Offer> {
    let mut offers = ask(library, Abilities::Messages);
    // Shared memory leads to no other host.
    offers.retain(|offer| offer.provider.is_hardware() || offer.provider.address.is_some());
    for abler in [Abilities::Rma, Abilities::Atomics].map(|more| ask(library, more)) {
        for offer in abler {
            let same = offers.iter_mut().find(|known| known.provider.is_same(&offer.provider));
            if let Some(known) = same.filter(|it| it.provider.abilities < offer.provider.abilities)
            {
                *known = offer;
            }
        }
    }
    offers
}

fn ask(library: &'static Library, abilities: Abilities) -> Vec<Offer> {
    let (mut offers, mut next) = (Vec::new(), ptr::null_mut::<Info>());
    // SAFETY: the library makes each description with all its parts, and the list is ours to cut up.
    unsafe {
        let Some(hints) = (library.dupinfo)(ptr::null()).as_mut() else { return offers };
        (hints.caps, hints.mode) = (sys::MSG, MODES);
        (*hints.ep).kind = sys::EP_RDM;
        let domain = &mut *hints.domain;
        (domain.threading, domain.data_progress) = (sys::THREAD_DOMAIN, sys::PROGRESS_MANUAL);
        (domain.resource_mgmt, domain.mr_mode) = (sys::RM_ENABLED, MR_MODES);
        if abilities >= Abilities::Rma {
            hints.caps |= sys::RMA;
            (*hints.tx).op_flags = sys::DELIVERY_COMPLETE;
        }
        if abilities == Abilities::Atomics {
            hints.caps |= sys::ATOMIC;
            (*hints.tx).msg_order = sys::ORDER_ATOMICS;
            (*hints.rx).msg_order = sys::ORDER_ATOMICS;
        }
        let (version, none) = (library.interface_version(), ptr::null());
        let status = unnoticed(|| (library.getinfo)(version, none, none, 0, hints, &mut next));
        (library.freeinfo)(hints);
        while status == 0
            && let Some(info) = next.as_mut()
        {
            next = std::mem::replace(&mut info.next, ptr::null_mut());
            let (name, domain) = (text((*info.fabric).prov_name), text((*info.domain).name));
            let provider = Provider { name, domain, abilities, address: address_of(info) };
            offers.push(Offer { provider, info, library });
        }
    }
    offers
}

fn address_of(info: &Info) -> Option<IpAddr> {
    let (address, len) = (info.src_addr, info.src_addrlen);
    let is_socket = sys::SOCKET_ADDRESSES.contains(&info.addr_format) && !address.is_null();
    // SAFETY: the address has the type that its format and its family say.
    unsafe {
        match (is_socket && len > 0).then(|| i32::from((*address).sa_family))? {
            libc::AF_INET => {
                Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}
