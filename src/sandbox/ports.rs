//! Free loopback ports that stay free until a child binds them.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use super::Error;

/// Below the range that the system hands to outgoing connections and to `bind(0)`.
const RANGE: Range<u16> = 20_000..30_000;

/// Claims on TCP ports. A child must find its port unbound, so the claim that other sandboxes see
/// is a UDP socket with the same number, which the system releases however we end.
#[derive(Default)]
pub struct Ports(Vec<UdpSocket>);

impl Ports {
    /// A port that nothing listens on, and that no other sandbox will pick.
    pub fn claim(&mut self) -> Result<u16, Error> {
        self.claim_among(std::iter::repeat_with(|| fastrand::u16(RANGE)).take(1000))
    }

    /// The first of these ports that is free in the same sense.
    pub fn claim_among(&mut self, candidates: impl IntoIterator<Item = u16>) -> Result<u16, Error> {
        for port in candidates {
            let address = (Ipv4Addr::LOCALHOST, port);
            if let Ok(claim) = UdpSocket::bind(address)
                && TcpListener::bind(address).is_ok()
            {
                self.0.push(claim);
                return Ok(port);
            }
        }
        Err(Error::Setup(format!(
            "no loopback port in {RANGE:?} is free"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_or_busy_port_is_passed_over() {
        let mut first = Ports::default();
        let claimed = first.claim().unwrap();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let busy = listener.local_addr().unwrap().port();
        assert!(Ports::default().claim_among([claimed, busy]).is_err());
    }
}
