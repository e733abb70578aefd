//! The TCP load balancer in front of several API servers.
//!
//! It is a process of its own (`perfdsl sandbox balance`), so that it outlives `sandbox up`, ends
//! with the other processes, and shares no thread with a run's watches.

use std::io;
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use super::Error;

/// The name of its process and log.
pub const NAME: &str = "kube-apiserver-balancer";

const BUFFER_BYTES: usize = 64 * 1024;

/// The loopback ports that the balancer joins.
#[derive(clap::Args)]
pub struct Balancer {
    /// The port that clients connect to
    pub port: u16,
    /// The API servers' ports
    #[arg(required = true)]
    pub backends: Vec<u16>,
}

impl Balancer {
    /// The command that calls [`Balancer::serve`] in another process.
    pub(super) fn command(&self) -> Result<Command, Error> {
        let perfdsl = std::env::current_exe()
            .map_err(|cause| Error::Setup(format!("cannot find perfdsl's own binary: {cause}")))?;
        let mut command = Command::new(perfdsl);
        command
            .args(["sandbox", "balance", &self.port.to_string()])
            .args(self.backends.iter().map(u16::to_string))
            .current_dir("/")
            .env_clear();
        Ok(command)
    }

    /// Hands each connection to the next backend. It returns only if it cannot listen.
    pub async fn serve(mut self) -> Result<(), Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .await
            .map_err(|cause| Error::Setup(format!("port {}: {cause}", self.port)))?;
        loop {
            match listener.accept().await {
                Ok((client, _)) => {
                    // A connection that fails is closed, which tells the client.
                    tokio::spawn(forward(client, self.backends.clone()));
                    self.backends.rotate_left(1);
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

/// Joins the client to the first backend that accepts.
async fn forward(mut client: TcpStream, backends: Vec<u16>) -> io::Result<()> {
    for port in backends {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            Ok(mut server) => {
                // Nagle's algorithm would hold a watch event back for up to 40 ms.
                client.set_nodelay(true)?;
                server.set_nodelay(true)?;
                let size = BUFFER_BYTES;
                tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, size, size)
                    .await?;
                break;
            }
            Err(cause) => tracing::warn!("passing over port {port}: {cause}"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::sandbox::api::until;
    use crate::sandbox::ports::Ports;

    /// Answers each connection with `name` and all that it was sent.
    async fn backend(name: &'static str) -> u16 {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            loop {
                let (mut client, _) = listener.accept().await.unwrap();
                let mut text = name.to_owned();
                client.read_to_string(&mut text).await.unwrap();
                client.write_all(text.as_bytes()).await.unwrap();
            }
        });
        port
    }

    #[tokio::test]
    async fn connections_take_turns_and_pass_over_a_dead_backend() {
        let mut ports = Ports::default();
        let [port, dead] = [(); 2].map(|()| ports.claim().unwrap());
        let backends = vec![backend("a").await, dead, backend("b").await];
        tokio::spawn(Balancer { port, backends }.serve());

        let mut answers = String::new();
        for turn in ["1 ", "2 ", "3 ", "4"] {
            let connect = || async {
                let connected = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await;
                connected.map_err(|cause| cause.to_string())
            };
            let mut stream = until(connect).await.unwrap();
            stream.write_all(turn.as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
            stream.read_to_string(&mut answers).await.unwrap();
        }
        assert_eq!(answers, "a1 b2 b3 a4");
    }
}
