//! Black-box tests of the `perfdsl` program. They are one binary, so that they link once and share a cluster.

mod api_servers;
mod compare;
mod docs;
mod files;
mod fresh_machine;
mod job;
mod karpenter;
mod kubectl;
mod leaks;
mod lifecycle;
mod limits;
mod live;
mod params;
mod proxy;
mod real_kubelet;
mod reliability;
mod replicas;
mod reports;
mod shipped;
mod soak;
mod sources;
mod suites;
mod support;
mod validate;
mod verbs;
mod workloads;
