//! Follows the CPU and memory of the run's own processes, and what the machine was short of.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::procfs::{self, Machine, MachineTimes};
use crate::results::{MachineLimit, Shortage};
use crate::sandbox::PERFDSL;

/// The kernel counts in steps of 10 ms, so a shorter interval is joined to the next.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A shortage is a limit once it has lasted this long, and for `LEAST_SHARE` of a phase.
pub const LEAST_SECONDS: f64 = 0.5;
const LEAST_SHARE: f64 = 0.2;
/// A shortage this long is a limit even in a phase that mostly waits.
const ALWAYS_SECONDS: f64 = 5.0;
/// Work of low priority can fill the CPUs and delay nobody. So the run's threads must also have
/// waited for a CPU, in all for this share of the shortage.
const LEAST_DELAY: f64 = 0.25;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_memory_bytes: f64,
}

/// The intervals that had one kind of shortage.
#[derive(Clone, Copy, Default)]
struct Intervals {
    seconds: f64,
    own_cpu_seconds: f64,
}

/// Running totals. Two of these give the figures of the stretch between them.
#[derive(Clone)]
pub struct Reading {
    pub at: Instant,
    /// By process, with all its replicas and restarts.
    pub usage: IndexMap<String, Usage>,
    shortages: HashMap<Shortage, Intervals>,
    run_queue_delay: f64,
}

pub struct Meter {
    machine: Option<Machine>,
    /// By name and id. A process that has ended keeps its last figures.
    processes: IndexMap<(String, u32), Usage>,
    thread_delays: HashMap<PathBuf, f64>,
    run_queue_delay: f64,
    shortages: HashMap<Shortage, Intervals>,
    /// When the present interval began, with the machine's times and our CPU seconds by then.
    interval: Option<(Instant, MachineTimes, f64)>,
}

/// A running process's name and id.
pub type Running<'a> = (&'a str, u32);

/// perfdsl's children are the sandbox and `exec` steps, which are not its cost.
fn members(&(name, pid): &Running) -> Vec<u32> {
    match name {
        PERFDSL => vec![pid],
        _ => procfs::with_descendants(pid),
    }
}

impl Meter {
    pub fn new() -> Meter {
        Meter {
            machine: Machine::find(),
            processes: IndexMap::new(),
            thread_delays: HashMap::new(),
            run_queue_delay: 0.0,
            shortages: HashMap::new(),
            interval: None,
        }
    }

    /// Ends an interval. This reads little unless the machine is short of something.
    pub fn sample(&mut self, running: &[Running]) {
        if self.end_interval(running) {
            self.read_delays(running);
        }
    }

    pub fn read(&mut self, running: &[Running]) -> Reading {
        self.end_interval(running);
        self.read_delays(running);
        for process @ &(name, pid) in running {
            let peaks = members(process).into_iter().map(procfs::peak_memory_bytes);
            if let Some(usage) = self.processes.get_mut(&(name.to_owned(), pid)) {
                usage.peak_memory_bytes = usage.peak_memory_bytes.max(peaks.flatten().sum());
            }
        }
        let mut by_name = IndexMap::<String, Usage>::new();
        for ((name, _), usage) in &self.processes {
            let all = by_name.entry(name.clone()).or_default();
            all.cpu_seconds += usage.cpu_seconds;
            all.peak_memory_bytes = all.peak_memory_bytes.max(usage.peak_memory_bytes);
        }
        Reading {
            at: Instant::now(),
            usage: by_name,
            shortages: self.shortages.clone(),
            run_queue_delay: self.run_queue_delay,
        }
    }

    /// Returns whether the interval had a shortage.
    fn end_interval(&mut self, running: &[Running]) -> bool {
        for process @ &(name, pid) in running {
            let times = members(process).into_iter().filter_map(procfs::cpu_seconds);
            let times = times.map(|(own, ended)| if name == PERFDSL { own } else { own + ended });
            if let Some(seconds) = times.reduce(|a, b| a + b) {
                let usage = self.processes.entry((name.to_owned(), pid)).or_default();
                usage.cpu_seconds = usage.cpu_seconds.max(seconds);
            }
        }
        if (self.interval).is_some_and(|(began, ..)| began.elapsed() < SHORTEST_INTERVAL) {
            return false;
        }
        let Some(times) = self.machine.as_ref().and_then(Machine::times) else {
            return false;
        };
        let own: f64 = self.processes.values().map(|usage| usage.cpu_seconds).sum();
        let Some((began, before, own_before)) = self.interval.replace((Instant::now(), times, own))
        else {
            return false;
        };
        let seconds = began.elapsed().as_secs_f64();
        let Some(shortage) = shortage(before, times, seconds) else {
            return false;
        };
        let intervals = self.shortages.entry(shortage).or_default();
        intervals.seconds += seconds;
        intervals.own_cpu_seconds += own - own_before;
        true
    }

    /// Threads come and go, and their delays with them, so each thread's gain is added on its own.
    fn read_delays(&mut self, running: &[Running]) {
        let pids = running.iter().flat_map(members);
        let now: HashMap<_, _> = pids.flat_map(procfs::run_queue_delays).collect();
        for (thread, delay) in &now {
            let before = self.thread_delays.get(thread).unwrap_or(&0.0);
            self.run_queue_delay += (delay - before).max(0.0);
        }
        self.thread_delays = now;
    }

    /// Whether the machine was the limit between two readings.
    pub fn limit(&self, start: &Reading, end: &Reading) -> Option<MachineLimit> {
        let machine = self.machine.as_ref()?;
        end.limit_since(start, machine.cpus(), machine.quota())
    }
}

/// What the machine was short of in an interval of `seconds`.
fn shortage(before: MachineTimes, after: MachineTimes, seconds: f64) -> Option<Shortage> {
    let all = after.all - before.all;
    if after.stalled_on_memory - before.stalled_on_memory >= 0.1 * seconds {
        Some(Shortage::Memory)
    } else if after.throttled - before.throttled >= 0.5 * seconds {
        Some(Shortage::Quota)
    } else if after.stolen - before.stolen > 0.2 * all {
        Some(Shortage::Steal)
    } else {
        (after.idle - before.idle < 0.1 * all).then_some(Shortage::Cpu)
    }
}

impl Reading {
    /// Each process with the CPU that it has used since `start`, and its peak memory so far.
    pub fn usage_since<'a>(&'a self, start: &'a Reading) -> impl Iterator<Item = (&'a str, Usage)> {
        self.usage.iter().map(|(name, &usage)| {
            let before = start.usage.get(name).map_or(0.0, |usage| usage.cpu_seconds);
            let cpu_seconds = ((usage.cpu_seconds - before) * 100.0).round() / 100.0;
            let gained = Usage {
                cpu_seconds,
                ..usage
            };
            (name.as_str(), gained)
        })
    }

    fn limit_since(&self, start: &Reading, cpus: f64, quota: Option<f64>) -> Option<MachineLimit> {
        let length = (self.at - start.at).as_secs_f64();
        let delay = self.run_queue_delay - start.run_queue_delay;
        let gains = self.shortages.iter().map(|(&cause, all)| {
            let before = start.shortages.get(&cause).copied().unwrap_or_default();
            let own = all.own_cpu_seconds - before.own_cpu_seconds;
            (cause, all.seconds - before.seconds, own)
        });
        let least = (LEAST_SHARE * length).clamp(LEAST_SECONDS, ALWAYS_SECONDS);
        let limits = gains.filter(|&(cause, seconds, _)| {
            seconds >= least && (cause != Shortage::Cpu || delay >= LEAST_DELAY * seconds)
        });
        let (cause, seconds, own) = limits.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let cpus = quota.filter(|_| cause == Shortage::Quota).unwrap_or(cpus);
        let usage = self.usage_since(start);
        let (busiest, _) = usage.max_by(|a, b| a.1.cpu_seconds.total_cmp(&b.1.cpu_seconds))?;
        Some(MachineLimit {
            cause,
            seconds: seconds.min(length),
            cpus,
            own_share: (own / (cpus * seconds)).min(1.0),
            busiest: busiest.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_short_of_what_the_kernel_shows() {
        let after = |idle, stolen, throttled, stalled_on_memory| MachineTimes {
            all: 4.0,
            idle,
            stolen,
            throttled,
            stalled_on_memory,
        };
        for (times, expected) in [
            (after(1.0, 0.1, 0.2, 0.01), None),
            (after(0.2, 0.0, 0.0, 0.0), Some(Shortage::Cpu)),
            (after(3.0, 0.0, 0.9, 0.0), Some(Shortage::Quota)),
            (after(1.0, 1.5, 0.0, 0.0), Some(Shortage::Steal)),
            (after(0.2, 0.0, 0.0, 0.3), Some(Shortage::Memory)),
            // Some container runtimes show a `/proc/stat` that never moves.
            (MachineTimes::default(), None),
        ] {
            assert_eq!(shortage(MachineTimes::default(), times, 1.0), expected);
        }
    }

    #[test]
    fn busy_cpus_are_a_limit_only_if_they_last_and_delay_the_run() {
        let own_share = |length, seconds: f64, run_queue_delay| {
            let start = Reading {
                at: Instant::now(),
                usage: [(PERFDSL.into(), Usage::default())].into(),
                shortages: HashMap::new(),
                run_queue_delay: 0.0,
            };
            let intervals = Intervals {
                seconds,
                own_cpu_seconds: seconds,
            };
            let end = Reading {
                at: start.at + Duration::from_secs(length),
                shortages: [(Shortage::Cpu, intervals)].into(),
                run_queue_delay,
                ..start.clone()
            };
            let limit = end.limit_since(&start, 4.0, Some(8.0));
            limit.map(|limit| limit.own_share)
        };
        assert_eq!(own_share(10, 4.0, 6.0), Some(0.25));
        assert_eq!(own_share(600, 8.0, 6.0), Some(0.25));
        assert_eq!(own_share(10, 1.0, 6.0), None);
        assert_eq!(own_share(1, 0.3, 6.0), None);
        assert_eq!(own_share(10, 10.0, 0.5), None);
    }
}
