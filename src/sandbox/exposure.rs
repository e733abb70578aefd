//! Finds the ports on which a process can be reached from other machines.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

/// The state `LISTEN` in the kernel's tables.
const LISTENING: &str = "0A";

/// The TCP ports where the process listens on every interface. Only Linux tells.
pub fn open_ports(pid: u32) -> BTreeSet<u16> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter();
    let own: HashSet<PathBuf> = (descriptors.flatten().flatten())
        .filter_map(|entry| entry.path().read_link().ok())
        .collect();
    let open_port = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let (address, port) = columns.get(1)?.split_once(':')?;
        let socket = PathBuf::from(format!("socket:[{}]", columns.get(9)?));
        let is_open = columns[3] == LISTENING && address.bytes().all(|digit| digit == b'0');
        let port = u16::from_str_radix(port, 16).ok();
        port.filter(|_| is_open && own.contains(&socket))
    };
    let read = |table| std::fs::read_to_string(format!("/proc/{pid}/net/{table}"));
    let tables = ["tcp", "tcp6"].map(|table| read(table).unwrap_or_default());
    let lines = tables.iter().flat_map(|table| table.lines());
    lines.filter_map(open_port).collect()
}
