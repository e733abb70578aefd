//! A sandbox for the crate's tests to share.

use std::path::Path;
use std::sync::LazyLock;

use super::guard::Guard;
use super::{Error, Overrides, Sandbox, Spec};

/// Dropping it removes a sandbox's logs.
pub struct Logs {
    _folder: Guard,
}

/// Never dropped: the guards end the sandbox and remove its logs when the test process exits.
static SHARED: LazyLock<Result<(Sandbox, Logs), Error>> = LazyLock::new(|| {
    // On a thread of its own, since the caller may be inside a runtime already.
    let thread = std::thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(start())
    });
    thread.join().unwrap()
});

/// A sandbox of the caller's own, whose servers it may restart.
pub async fn start() -> Result<(Sandbox, Logs), Error> {
    let logs = Guard::new(&std::env::temp_dir())?;
    let sandbox = Sandbox::start(&Spec::default(), &Overrides::default(), logs.folder()).await?;
    Ok((sandbox, Logs { _folder: logs }))
}

/// The test process's three-node sandbox, started on first use.
pub fn sandbox() -> &'static Sandbox {
    match &*SHARED {
        Ok((sandbox, _)) => sandbox,
        Err(error) => panic!("{error}"),
    }
}

/// The kubeconfig of [`sandbox`].
pub fn kubeconfig() -> &'static Path {
    sandbox().kubeconfig()
}
