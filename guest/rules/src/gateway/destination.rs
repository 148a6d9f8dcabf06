//! Decides where a model call may go. One bad address refuses the call, because any of the addresses may be used.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::api::{Check, Destination, Expectation, Failure, Form, Reason};
use crate::field_error::{FieldError, Verdict, items};

#[derive(Clone, Copy, PartialEq)]
enum AddressClass {
    Public,
    Private,
    /// The address is refused even for a listed origin. A cloud's metadata service, which is link-local, is one
    /// example.
    Barred,
}

pub fn check_destination(destination: &Destination) -> Result<(), Failure> {
    let Destination { origin, is_listed, addresses, private_ranges } = destination;
    items("/addresses", addresses.len(), 1..=256).or_mistake("destination")?;
    let ranges = (private_ranges.iter().enumerate()).map(|(index, text)| {
        let path = format_args!("/privateRanges/{index}");
        Range::parse(text)
            .ok_or_else(|| FieldError::new(path, Expectation::Form(Form::AddressRange), Some(text)))
    });
    let ranges = ranges.collect::<Result<Vec<_>, _>>().or_mistake("destination")?;
    let classify = |address| match classify(address) {
        AddressClass::Public if ranges.iter().any(|range| range.contains(address)) => {
            AddressClass::Private
        }
        class => class,
    };
    let is_https = origin.starts_with("https://");
    let is_allowed = |text: &&String| match text.parse().map_or(AddressClass::Barred, classify) {
        AddressClass::Public => is_https,
        AddressClass::Private => *is_listed,
        AddressClass::Barred => false,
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

/// Returns the IPv4 address inside a mapped, NAT64 or 6to4 address, so that it is judged as IPv4. Any other address is
/// returned unchanged.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn classify(address: IpAddr) -> AddressClass {
    match unwrapped(address) {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> AddressClass {
    match address.octets() {
        // These are "this network", link-local, multicast, and the reserved block that ends in broadcast.
        [0, ..] | [169, 254, ..] | [224..=255, ..] => AddressClass::Barred,
        [10 | 127, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => {
            AddressClass::Private
        }
        // These blocks are for protocol assignments, benchmarking and documentation. Some networks use them internally.
        [192, 0, 0 | 2, _] | [198, 18 | 19, ..] | [198, 51, 100, _] | [203, 0, 113, _] => {
            AddressClass::Private
        }
        _ => AddressClass::Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> AddressClass {
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => AddressClass::Private,
        // These are the block for protocol assignments (2001::/23) and the two blocks for documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => AddressClass::Private,
        // These are the unique local addresses and the older site-local ones.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => AddressClass::Private,
        [0x2000..=0x3fff, ..] => AddressClass::Public,
        _ => AddressClass::Barred,
    }
}
