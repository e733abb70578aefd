//! How many threads a load gets, and each one's part of its connections, clients and watchers.

use super::Spec;

const MAX_THREADS: usize = 16;
/// A load gets a thread for this many requests a second, since a request may be a list of megabytes.
const RATE_PER_THREAD: f64 = 100.0;
const CLIENTS_PER_THREAD: usize = 8;
const WATCHERS_PER_THREAD: usize = 500;

/// One thread's part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub connections: Option<usize>,
    pub concurrency: usize,
    /// For each of `Spec::watchers`.
    pub watchers: Vec<usize>,
}

/// Connections are dealt to threads, and clients and watchers to connections.
pub fn parts(spec: &Spec, cores: usize) -> Vec<Part> {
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
        None => concurrency.div_ceil(CLIENTS_PER_THREAD),
    };
    let wanted = for_requests.max(watchers.iter().sum::<usize>().div_ceil(WATCHERS_PER_THREAD));
    // Some cores are left for the threads that stamp events and run the steps.
    let most = spec.threads.unwrap_or((cores - cores / 4).min(MAX_THREADS));
    let threads = wanted
        .min(most)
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
