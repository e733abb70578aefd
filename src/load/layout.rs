//! How many threads a load gets, and each one's part of its connections, clients and watchers.

use super::Spec;

const MAX_THREADS: usize = 16;
// A load starts with one thread for this much. A second thread that is not needed adds half to the CPU.
const RATE_PER_THREAD: f64 = 20_000.0;
const WATCHERS_PER_THREAD: usize = 1000;

/// One thread's part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub connections: Option<usize>,
    pub concurrency: usize,
    /// For each of `Spec::watchers`.
    pub watchers: Vec<usize>,
}

impl Part {
    /// Gives half of the clients and connections to another thread, if they can be parted.
    pub fn split(&mut self) -> Option<Part> {
        let has_watchers = self.watchers.iter().any(|count| *count > 0);
        if self.concurrency < 2
            || self
                .connections
                .is_some_and(|connections| connections < 2 || has_watchers)
        {
            return None;
        }
        let half = |whole: &mut usize| {
            let half = *whole / 2;
            *whole -= half;
            half
        };
        Some(Part {
            connections: self.connections.as_mut().map(half),
            concurrency: half(&mut self.concurrency),
            watchers: vec![0; self.watchers.len()],
        })
    }
}

/// Of four cores or more, some are left for the threads that stamp events and run the steps.
pub fn most_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores - cores / 4).min(MAX_THREADS)
}

/// The threads that a load starts with. Connections are dealt to threads, and clients and watchers to connections.
pub fn parts(spec: &Spec, most_threads: usize) -> Vec<Part> {
    let shard = spec.shard;
    let connections = spec.connections.map(|all| shard.part(all).max(1));
    let concurrency = shard.part(spec.concurrency).max(1);
    let watchers: Vec<_> = spec
        .watchers
        .iter()
        .map(|group| shard.part(group.count))
        .collect();
    let for_requests = match &spec.schedule {
        _ if spec.mix.is_empty() => 0,
        Some(schedule) => {
            concurrency.min((schedule.peak / shard.of as f64 / RATE_PER_THREAD).ceil() as usize)
        }
        None => 1,
    };
    let wanted = for_requests.max(watchers.iter().sum::<usize>().div_ceil(WATCHERS_PER_THREAD));

    let threads = wanted
        .min(most_threads)
        .min(connections.unwrap_or(usize::MAX))
        .max(1);
    let lanes = connections.unwrap_or(threads);
    let part = |thread| {
        let among_first = |items: usize| -> usize {
            let own_lanes = (thread..lanes).step_by(threads);
            own_lanes
                .map(|lane| items / lanes + usize::from(lane < items % lanes))
                .sum()
        };
        let mut dealt = 0;
        let deal = |count: &usize| {
            dealt += count;
            among_first(dealt) - among_first(dealt - count)
        };
        Part {
            connections: connections.map(among_first),
            concurrency: if spec.mix.is_empty() {
                0
            } else {
                among_first(concurrency)
            },
            watchers: watchers.iter().map(deal).collect(),
        }
    };
    (0..threads).map(part).collect()
}
