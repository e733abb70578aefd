//! A real Prometheus server, on loopback.

use std::net::TcpListener;

use super::{Case, Running};

/// Starts it with the configuration that `config` makes from its address, and gives that address.
pub fn prometheus(config: impl FnOnce(&str) -> String) -> (Running, String) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let case = Case::empty().file("prometheus.yml", &config(&address));
    let found = case.command("prometheus").arg("--version").output();
    found.expect("this test needs `prometheus` on PATH");
    let mut command = case.command("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={address}"));
    let mut running = Running::start(&mut command, case);
    running.wait_for("Server is ready");
    (running, address)
}
