//! A sandbox for the crate's tests to share.

use std::path::Path;
use std::sync::LazyLock;

use super::guard::Guard;
use super::{Error, Overrides, Sandbox, Spec};

/// Never dropped: the guards end the sandbox and remove its logs when the test process exits.
static SHARED: LazyLock<Result<(Sandbox, Guard), Error>> = LazyLock::new(|| {
    // On a thread of its own, since the caller may be inside a runtime already.
    let start = std::thread::spawn(|| {
        let logs = Guard::new(&std::env::temp_dir())?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let sandbox = runtime.block_on(Sandbox::start(
            &Spec::default(),
            &Overrides::default(),
            logs.folder(),
        ))?;
        Ok((sandbox, logs))
    });
    start.join().unwrap()
});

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
