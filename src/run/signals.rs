//! The first signal ends the run in good order. The second leaves at once.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::run::Stop;

pub struct Signals(watch::Receiver<Vec<i32>>);

impl Signals {
    pub fn listen() -> io::Result<Signals> {
        let (sender, receiver) = watch::channel(Vec::new());
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            if kind == SignalKind::hangup() && !io::IsTerminal::is_terminal(&io::stderr()) {
                // Under `nohup` the signal is ignored, and a handler would undo that.
                continue;
            }
            let (mut stream, sender) = (signal(kind)?, sender.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    sender.send_modify(|received| received.push(kind.as_raw_value()));
                }
            });
        }
        Ok(Signals(receiver))
    }

    /// The number of the first signal, if one has come.
    pub fn received(&self) -> Option<i32> {
        self.0.borrow().first().copied()
    }

    pub async fn unless_received<T>(
        &self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        self.until(1, work).await.unwrap_or(Err(Stop::Interrupted))
    }

    pub async fn unless_repeated<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.until(2, work).await
    }

    async fn until<T>(&self, signals: usize, work: impl Future<Output = T>) -> Option<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
            biased;
            _ = receiver.wait_for(|received| received.len() >= signals) => None,
            done = work => Some(done),
        }
    }
}
