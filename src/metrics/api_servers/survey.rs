//! Finding the API servers behind one address, by opening many connections to it.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use http::Request;
use serde_json::Value as Json;

use crate::cluster::Client;
use crate::metrics::Error;
use crate::metrics::process::START;
use crate::metrics::reply::{Attempt, Reply};

/// A small page that has the server's start time.
pub const SLIS: &str = "/metrics/slis";
/// Connections for each server that is known, and for one more. A balancer that chooses at random
/// hides a second server from 16 connections once in 30,000 times.
const CONNECTIONS_A_SERVER: usize = 8;
const MOST_ROUNDS: usize = 8;
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How often one connection is asked who it leads to, to see that the answer stays the same.
const REPEATS: usize = 12;

/// Who answers. Two servers may advertise one address, and two may start in the same 10 ms.
#[derive(Clone, Default, PartialEq)]
pub struct Identity {
    pub address: String,
    pub start: Option<f64>,
}

/// A client with one connection, which a TCP balancer keeps on one server.
pub struct Pin {
    pub client: Client,
    pub socket: Option<SocketAddr>,
    pub server: Identity,
}

pub struct Survey<'a> {
    pub client: &'a Client,
    /// The page from which start times are read, if any.
    pub start_page: Option<&'a str>,
}

impl Survey<'_> {
    /// Adds a pin for each server that has none. Returns whether some connections got no answer in
    /// time, as when a server hangs.
    pub async fn extend(&self, pins: &mut Vec<Pin>) -> bool {
        // A whole page of metrics costs a server too much to ask for as often.
        let is_costly = self.start_page.is_some_and(|page| page != SLIS);
        let each = CONNECTIONS_A_SERVER / if is_costly { 2 } else { 1 };
        let (mut answered, mut some_hang) = (0, false);
        for _ in 0..MOST_ROUNDS {
            let wanted = (each * (pins.len().max(1) + 1)).saturating_sub(answered);
            let before = answered;
            for probe in join_all((0..wanted).map(|_| self.probe())).await {
                match probe {
                    Ok(pin) => {
                        answered += 1;
                        if pins.iter().all(|known| known.server != pin.server) {
                            pins.push(pin);
                        }
                    }
                    Err(error) => some_hang |= matches!(error, Error::Deadline { .. }),
                }
            }
            if answered == before || some_hang {
                break;
            }
        }
        some_hang && !pins.is_empty()
    }

    /// Whether the balancer keeps a connection on one server, and does not choose for each request.
    pub async fn is_sticky(&self, pin: &Pin) -> bool {
        for _ in 0..REPEATS {
            let address = address(&pin.client).await;
            if address.is_ok_and(|(address, _)| address != pin.server.address) {
                return false;
            }
        }
        for page in std::iter::repeat_n(self.start_page, REPEATS).flatten() {
            let reply = get(&pin.client, page).await;
            if reply.is_ok_and(|reply| start_time(&reply) != pin.server.start) {
                return false;
            }
        }
        pin.socket.is_some()
    }

    async fn probe(&self) -> Result<Pin, Error> {
        let client = self.client.fork()?;
        let (address, mut socket) = address(&client).await?;
        let mut start = None;
        if let Some(page) = self.start_page {
            let reply = get(&client, page).await?;
            if reply.socket != socket {
                // The two answers may be of two servers, so ask again on the newer connection.
                let (again, newer) = self::address(&client).await?;
                socket = newer.filter(|_| newer == reply.socket);
                let server = Identity {
                    address: again,
                    start: start_time(&reply),
                };
                return Ok(Pin {
                    client,
                    socket,
                    server,
                });
            }
            start = start_time(&reply);
        }
        let server = Identity { address, start };
        Ok(Pin {
            client,
            socket,
            server,
        })
    }
}

/// The address that a server advertises, which every user may read, and the connection it came on.
async fn address(client: &Client) -> Result<(String, Option<SocketAddr>), Error> {
    let reply = get(client, "/api").await?;
    let versions: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
    let address = &versions["serverAddressByClientCIDRs"][0]["serverAddress"];
    Ok((address.as_str().unwrap_or_default().into(), reply.socket))
}

pub async fn get(client: &Client, path: &str) -> Result<Reply, Error> {
    let attempt = Attempt::new(format!("`{path}` on the API server"), PROBE_DEADLINE);
    let reply = attempt.on_server(client, &Request::default(), path).await?;
    // The connection returns to its pool in a task of its own. A request that left before that
    // would open another.
    tokio::task::yield_now().await;
    match reply.status {
        200 => Ok(reply),
        status => Err(Error::Status {
            place: attempt.place,
            status,
            detail: String::new(),
        }),
    }
}

/// Reads one line of a page of metrics, without parsing the others.
pub fn start_time(reply: &Reply) -> Option<f64> {
    let name = format!("\n{START} ");
    let at = memchr::memmem::rfind(&reply.body, name.as_bytes())? + name.len();
    let value = reply.body[at..].split(u8::is_ascii_whitespace).next()?;
    str::from_utf8(value).ok()?.parse().ok()
}
