//! Where a model call may go. One bad address refuses the call, since any of them may be used.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::api::{Check, Destination, Expectation, Failure, Form, Reason};
use crate::field_error::{FieldError, Verdict, items};

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Public,
    Private,
    /// Not even for a listed origin: a cloud's metadata service is link-local.
    Barred,
}

pub fn check_destination(destination: &Destination) -> Result<(), Failure> {
    let Destination { origin, is_listed, addresses, private_ranges } = destination;
    items("/addresses", addresses.len(), 1..=256).or_blame("destination")?;
    let ranges = (private_ranges.iter().enumerate()).map(|(index, text)| {
        let path = format_args!("/privateRanges/{index}");
        Range::parse(text)
            .ok_or_else(|| FieldError::new(path, Expectation::Form(Form::AddressRange), Some(text)))
    });
    let ranges = ranges.collect::<Result<Vec<_>, _>>().or_blame("destination")?;
    let reach = |address| match reach(address) {
        Reach::Public if ranges.iter().any(|range| range.contains(address)) => Reach::Private,
        reach => reach,
    };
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
            Err(FieldError::new("", Expectation::Form(form), None)
                .refusal(Check::Destination, Reason::ModelDestinationForbidden))
        }
        None => Ok(()),
    }
}

/// A block of addresses, written like `34.118.224.0/20`.
struct Range {
    first: IpAddr,
    prefix_bits: u32,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (first, prefix_bits) = text.split_once('/')?;
        let range = Self { first: first.parse().ok()?, prefix_bits: prefix_bits.parse().ok()? };
        (range.prefix_bits <= if range.first.is_ipv4() { 32 } else { 128 }).then_some(range)
    }

    fn contains(&self, address: IpAddr) -> bool {
        let shared_bits = |address| match (self.first, address) {
            (IpAddr::V4(first), IpAddr::V4(other)) => {
                Some((first.to_bits() ^ other.to_bits()).leading_zeros())
            }
            (IpAddr::V6(first), IpAddr::V6(other)) => {
                Some((first.to_bits() ^ other.to_bits()).leading_zeros())
            }
            _ => None,
        };
        shared_bits(address).max(shared_bits(unwrapped(address))) >= Some(self.prefix_bits)
    }
}

/// An IPv4 address inside an IPv6 one, whether mapped, NAT64 or 6to4, is judged as IPv4.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn reach(address: IpAddr) -> Reach {
    match unwrapped(address) {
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
        // Protocol assignments, benchmarking and documentation, which some networks use inside.
        [192, 0, 0 | 2, _] | [198, 18 | 19, ..] | [198, 51, 100, _] | [203, 0, 113, _] => {
            Reach::Private
        }
        _ => Reach::Public,
    }
}

fn reach_v6(address: Ipv6Addr) -> Reach {
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Reach::Private,
        // Protocol assignments (2001::/23), and the two blocks for documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Reach::Private,
        // Unique local, and the older site-local.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Reach::Private,
        [0x2000..=0x3fff, ..] => Reach::Public,
        _ => Reach::Barred,
    }
}
