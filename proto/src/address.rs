//! Hosts and ports.

/// Below the ports that the kernel hands out by itself, so that they stay free between starts.
const PORTS: std::ops::Range<u16> = 10_000..30_000;

/// The ports to try for a server that has not been given one.
pub fn ports_to_try() -> impl Iterator<Item = u16> {
    (0..100).map(|_| rand::random_range(PORTS))
}

/// The `HOST` of `HOST:PORT`. An IPv6 address keeps its brackets.
pub fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or("", |(host, _)| host)
}
