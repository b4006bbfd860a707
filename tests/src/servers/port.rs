//! Loopback ports that stay a test's own while its server restarts.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Below the ports that the kernel gives to outgoing connections.
const PORTS: Range<u16> = 20_000..25_000;

static TRIED: AtomicUsize = AtomicUsize::new(0);

/// A TCP port. The UDP port of the same number is held, which keeps other test processes off it.
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        let next = || {
            let place = 97 * std::process::id() as usize + TRIED.fetch_add(1, Ordering::Relaxed);
            let number = PORTS.start + (place % PORTS.len()) as u16;
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| Self { number, _claim: claim })
        };
        PORTS.clone().find_map(|_| next()).expect("a port is free")
    }

    pub fn is_listening(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
