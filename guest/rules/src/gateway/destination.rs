//! Where a model call may go. One bad address refuses the call, since any of them may be used.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::api::{Check, Destination, Expectation, Failure, Form, Reason};
use crate::flaw::{Flaw, Verdict, items};

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Public,
    Private,
    /// Not even for a listed origin: a cloud's metadata service is link-local.
    Barred,
}

pub fn check_destination(destination: &Destination) -> Result<(), Failure> {
    let Destination { origin, is_listed, addresses } = destination;
    items("/addresses", addresses.len(), 1..=256).or_blame("destination")?;
    let is_https = origin.starts_with("https://");
    let is_allowed = |text: &&String| match text.parse().map_or(Reach::Barred, reach) {
        Reach::Public => is_https,
        Reach::Private => *is_listed,
        Reach::Barred => false,
    };
    match addresses.iter().find(|address| !is_allowed(address)) {
        // The address is not shown, or a caller could map the gateway's network with it.
        Some(_) => {
            let form = if is_https { Form::PublicAddress } else { Form::PrivateAddress };
            Err(Flaw::new("", Expectation::Form(form), None)
                .refusal(Check::Destination, Reason::ModelDestinationForbidden))
        }
        None => Ok(()),
    }
}

fn reach(address: IpAddr) -> Reach {
    match address {
        IpAddr::V4(address) => reach_v4(address),
        IpAddr::V6(address) => reach_v6(address),
    }
}

fn reach_v4(address: Ipv4Addr) -> Reach {
    match address.octets() {
        // "This network", link-local, multicast, and the reserved block that ends in broadcast.
        [0, ..] | [169, 254, ..] | [224..=255, ..] => Reach::Barred,
        [10 | 127, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => {
            Reach::Private
        }
        // Protocol assignments and benchmarking, which some networks use inside.
        [192, 0, 0, _] | [198, 18 | 19, ..] => Reach::Private,
        _ => Reach::Public,
    }
}

fn reach_v6(address: Ipv6Addr) -> Reach {
    let inner =
        |high: u16, low: u16| reach_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Reach::Private,
        // IPv4 inside IPv6: mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => inner(high, low),
        // Unique local, and the older site-local.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Reach::Private,
        [0x2000..=0x3fff, ..] => Reach::Public,
        _ => Reach::Barred,
    }
}
