//! What Linux tells of a process, of the machine and of a cgroup. Elsewhere all is `None` or empty.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

/// `USER_HZ`, which is the same on every architecture that Kubernetes supports.
const TICKS_A_SECOND: f64 = 100.0;
const CGROUPS: &str = "/sys/fs/cgroup";

/// The number after `key`, on the first line that starts with it.
fn number_after(key: &str, text: &str) -> Option<f64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// A process and all that it has started, since an add-on may be a script around a program.
pub fn with_descendants(pid: u32) -> Vec<u32> {
    let children = read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let children = children.split_whitespace().flat_map(str::parse);
    std::iter::once(pid)
        .chain(children.flat_map(with_descendants))
        .collect()
}

/// The CPU seconds of a process, and those of its children that have ended.
pub fn cpu_seconds(pid: u32) -> Option<(f64, f64)> {
    let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes first, and may hold spaces and brackets.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut seconds = || Some(fields.next()?.parse::<f64>().ok()? / TICKS_A_SECOND);
    Some((seconds()? + seconds()?, seconds()? + seconds()?))
}

pub fn peak_memory_bytes(pid: u32) -> Option<f64> {
    let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(number_after("VmHWM:", &status)? * 1024.0)
}

/// Each thread of a process, with the seconds for which it was ready to run and had no CPU.
pub fn run_queue_delays(pid: u32) -> impl Iterator<Item = (PathBuf, f64)> {
    let threads = read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    threads.flatten().filter_map(|thread| {
        let stat = read_to_string(thread.path().join("schedstat")).ok()?;
        let nanoseconds: f64 = stat.split_whitespace().nth(1)?.parse().ok()?;
        Some((thread.path(), nanoseconds / 1e9))
    })
}

/// The CPUs and the cgroup that perfdsl and its children run in.
pub struct Machine {
    /// The names of their lines in `/proc/stat`.
    cpus: Vec<String>,
    quota: Option<Quota>,
    memory_pressure: PathBuf,
}

struct Quota {
    cpus: f64,
    period_seconds: f64,
    stat: PathBuf,
}

/// Seconds since some start. The first three are summed over the CPUs.
#[derive(Clone, Copy, Default)]
pub struct MachineTimes {
    pub all: f64,
    pub idle: f64,
    pub stolen: f64,
    /// The length of the periods in which the cgroup used up its quota.
    pub throttled: f64,
    pub stalled_on_memory: f64,
}

impl Machine {
    pub fn find() -> Option<Machine> {
        Machine::under(Path::new(CGROUPS), Path::new("/proc/self"))
    }

    fn under(cgroups: &Path, process: &Path) -> Option<Machine> {
        let status = read_to_string(process.join("status")).ok()?;
        let mut lines = status.lines();
        let allowed = lines.find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
        let mut cpus = Vec::new();
        for range in allowed.trim().split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
            cpus.extend(numbers.map(|number| format!("cpu{number}")));
        }
        // The list may name CPUs that are offline.
        let stat = read_to_string("/proc/stat").ok()?;
        cpus.retain(|cpu| stat.contains(&format!("\n{cpu} ")));

        let folders = cgroup_folders(cgroups, process);
        let quotas = folders.iter().filter_map(|folder| Quota::of(folder));
        let mut pressures = folders.iter().map(|folder| folder.join("memory.pressure"));
        Some(Machine {
            cpus,
            quota: quotas.min_by(|a, b| a.cpus.total_cmp(&b.cpus)),
            memory_pressure: (pressures.find(|file| file.exists()))
                .unwrap_or("/proc/pressure/memory".into()),
        })
    }

    pub fn cpus(&self) -> f64 {
        self.cpus.len() as f64
    }

    /// How many CPUs' worth of time the cgroup may use, if it has a quota.
    pub fn quota(&self) -> Option<f64> {
        self.quota.as_ref().map(|quota| quota.cpus)
    }

    pub fn times(&self) -> Option<MachineTimes> {
        let mut times = MachineTimes::default();
        for line in read_to_string("/proc/stat").ok()?.lines() {
            let mut words = line.split_whitespace();
            let name = words.next().unwrap_or_default();
            if self.cpus.iter().any(|cpu| cpu == name) {
                // user, nice, system, idle, iowait, irq, softirq, steal
                let ticks: Vec<f64> = words.take(8).flat_map(str::parse).collect();
                times.all += ticks.iter().sum::<f64>() / TICKS_A_SECOND;
                times.idle += (ticks.get(3)? + ticks.get(4)?) / TICKS_A_SECOND;
                times.stolen += ticks.get(7)? / TICKS_A_SECOND;
            }
        }
        let throttled = self.quota.as_ref().and_then(Quota::throttled_seconds);
        times.throttled = throttled.unwrap_or(0.0);
        times.stalled_on_memory = stalled_seconds(&self.memory_pressure).unwrap_or(0.0);
        Some(times)
    }
}

/// The process's cgroups that may limit its CPU, each followed by its parents.
fn cgroup_folders(cgroups: &Path, process: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let memberships = read_to_string(process.join("cgroup")).unwrap_or_default();
    for line in memberships.lines() {
        let (root, path) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", path] => (cgroups.to_owned(), path),
            [_, v1, path] if v1.split(',').any(|name| name == "cpu") => (cgroups.join("cpu"), path),
            _ => continue,
        };
        let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
        folders.extend(ancestors.map(|path| root.join(path)));
    }
    folders
}

impl Quota {
    /// No quota is `max` in cgroup v2, and -1 in v1.
    fn of(folder: &Path) -> Option<Quota> {
        let read = |name: &str| read_to_string(folder.join(name)).ok();
        let v1 = || Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?);
        let both = read("cpu.max").or_else(v1)?;
        let mut microseconds = both.split_whitespace().map(str::parse::<u64>);
        let (quota, period) = (microseconds.next()?.ok()?, microseconds.next()?.ok()?);
        Some(Quota {
            cpus: quota as f64 / period as f64,
            period_seconds: period as f64 / 1e6,
            stat: folder.join("cpu.stat"),
        })
    }

    fn throttled_seconds(&self) -> Option<f64> {
        let periods = number_after("nr_throttled", &read_to_string(&self.stat).ok()?)?;
        Some(periods * self.period_seconds)
    }
}

/// The time in which some task was stalled, from a file of pressure stall information.
fn stalled_seconds(file: &Path) -> Option<f64> {
    let text = read_to_string(file).ok()?;
    let microseconds: f64 = text.lines().next()?.split_once("total=")?.1.parse().ok()?;
    Some(microseconds / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Making a cgroup takes root, so these are the files as the kernel writes them.
    fn machine(files: &[(&str, &str)]) -> (Option<f64>, MachineTimes) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("status", "Cpus_allowed_list:\t0\n")].iter().chain(files) {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let machine = Machine::under(folder.path(), folder.path()).unwrap();
        (machine.quota(), machine.times().unwrap())
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_tightest_quota_is_found_in_either_version_of_cgroups() {
        let pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total=2500000\nfull total=1\n";
        let (quota, times) = machine(&[
            ("cgroup", "0::/pod/container/init\n"),
            ("pod/container/init/cpu.max", "max 100000\n"),
            ("pod/container/init/memory.pressure", pressure),
            ("pod/container/cpu.max", "400000 100000\n"),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/cpu.stat", "nr_periods 90\nnr_throttled 30\n"),
        ]);
        assert_eq!(quota, Some(1.5));
        assert_eq!((times.throttled, times.stalled_on_memory), (3.0, 2.5));

        // In a container, the cgroup that `/proc` names is mounted as the root.
        let v1 = |quota| {
            machine(&[
                ("cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n"),
                ("cpu/cpu.cfs_quota_us", quota),
                ("cpu/cpu.cfs_period_us", "100000\n"),
            ])
        };
        assert_eq!((v1("50000\n").0, v1("-1\n").0), (Some(0.5), None));
    }
}
