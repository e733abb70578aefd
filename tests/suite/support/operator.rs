//! The operator in `tests/operator`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Case, repository};

/// Its binary, which is built on first use.
pub fn operator_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        // This folder outlives the tests, so Go links the binary again only when it has changed.
        let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join("widget-operator");
        let case = Case::empty().env("CGO_ENABLED", "0");
        let mut go = case.command("go");
        go.current_dir(repository("tests/operator"));
        let built = go.args(["build", "-o"]).arg(&binary).arg("./cmd").output();
        let built = built.expect("these tests need `go` on PATH");
        let errors = String::from_utf8_lossy(&built.stderr);
        assert!(built.status.success(), "{errors}");
        binary
    });
    &BINARY
}
