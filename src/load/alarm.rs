//! Sleeping until a moment. tokio's timer is up to 2 ms late, which would count as latency.

use std::io;
use std::time::Instant;

#[cfg(target_os = "linux")]
pub use timerfd::Alarm;

#[cfg(target_os = "linux")]
mod timerfd {
    use std::os::fd::{AsFd, AsRawFd, RawFd};

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::io::{Interest, unix::AsyncFd};

    use super::{Instant, io};

    pub struct Alarm(AsyncFd<Timer>);

    struct Timer(TimerFd);

    impl AsRawFd for Timer {
        fn as_raw_fd(&self) -> RawFd {
            self.0.as_fd().as_raw_fd()
        }
    }

    impl Alarm {
        #[expect(
            deprecated,
            reason = "its successor is unsafe, and `Timer` owns its descriptor"
        )]
        pub fn new() -> io::Result<Alarm> {
            let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
            let timer = Timer(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?);
            Ok(Alarm(AsyncFd::with_interest(timer, Interest::READABLE)?))
        }

        pub async fn until(&self, moment: Instant) {
            while let Some(left) = moment
                .checked_duration_since(Instant::now())
                .filter(|left| !left.is_zero())
            {
                // Setting it also clears its last expiry, so it is never read.
                let set = self
                    .0
                    .get_ref()
                    .0
                    .set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty());
                if set.is_err() {
                    return tokio::time::sleep_until(moment.into()).await;
                }
                if let Ok(mut expiry) = self.0.readable().await {
                    expiry.clear_ready();
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Alarm;

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn new() -> io::Result<Alarm> {
        Ok(Alarm)
    }

    pub async fn until(&self, moment: Instant) {
        let sleep = move || std::thread::sleep(moment.saturating_duration_since(Instant::now()));
        let early = moment
            .checked_sub(std::time::Duration::from_millis(3))
            .unwrap_or(moment);
        if early > Instant::now() {
            tokio::time::sleep_until(early.into()).await;
        }
        tokio::task::spawn_blocking(sleep).await.ok();
    }
}
