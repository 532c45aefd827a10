//! A block of IP addresses.

use std::net::IpAddr;

pub struct Network {
    address: IpAddr,
    prefix: u32,
}

/// An address's bits, and how many they are.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

impl Network {
    /// CIDR notation, or one address.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, prefix)| (a, Some(prefix)));
        let address = address.parse().ok()?;
        let (_, width) = bits(address);
        let prefix = prefix.map_or(Ok(width), str::parse).ok()?;
        (prefix <= width).then_some(Self { address, prefix })
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let ((own, width), (other, other_width)) = (bits(self.address), bits(address.to_canonical()));
        width == other_width && (own ^ other).unbounded_shr(width - self.prefix) == 0
    }

    /// AWS takes a wider block for the public.
    pub fn is_narrow(&self) -> bool {
        self.prefix >= if self.address.is_ipv4() { 8 } else { 32 }
    }
}
