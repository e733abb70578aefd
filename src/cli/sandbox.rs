//! `perfdsl sandbox`: a sandbox that outlives a run, for kubectl and other tools.

use std::process::ExitCode;
use std::time::Duration;

use super::loading::pair;
use super::{BROKEN, INVALID, fail, say, tell};
use crate::sandbox::{self, AddonRequest, Balancer, Error, Overrides, Spec};

/// Starts or stops a local cluster that stays up, for kubectl and other tools
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Which sandbox, when several run side by side
    #[arg(long, global = true, default_value = "default")]
    name: String,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Starts a sandbox, and prints the path of its kubeconfig
    Up(Up),
    /// Stops a sandbox, and removes its data
    Down,
    #[command(hide = true)]
    Balance(Balancer),
}

#[derive(clap::Args)]
struct Up {
    /// How many nodes it starts with
    #[arg(long, default_value_t = Spec::default().nodes)]
    nodes: u32,
    /// How many API servers it has; several stand behind one TCP load balancer
    #[arg(long, value_name = "N", default_value_t = Spec::default().api_servers)]
    #[arg(value_parser = sandbox::api_server_count)]
    api_servers: u32,
    /// How long a pod takes to become ready, such as 300ms
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = super::duration)]
    ready_delay: Duration,
    /// An add-on's name or file; NAME=VERSION_OR_PATH or NAME.KEY=VALUE also configures it
    #[arg(long, value_name = "NAME[=VERSION_OR_PATH]")]
    addon: Vec<String>,
    /// A flag for one process, such as kube-scheduler=--v=4
    #[arg(long, value_name = "PROCESS=FLAG", value_parser = pair)]
    flag: Vec<(String, String)>,
}

/// Runs the command.
pub async fn run(args: Args) -> ExitCode {
    let outcome = match args.action {
        Action::Up(options) => up(&args.name, &options).await,
        Action::Down => down(&args.name).await,
        Action::Balance(balancer) => balancer.serve().await,
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let is_usage = matches!(error, Error::Usage(_));
    fail(if is_usage { INVALID } else { BROKEN }, error)
}

async fn up(name: &str, options: &Up) -> Result<(), Error> {
    let (spec, overrides) = options.request();
    let mistakes = sandbox::check(&spec);
    if !mistakes.is_empty() {
        return Err(Error::Usage(mistakes.join("\nerror: ")));
    }
    let kubeconfig = sandbox::up(name, &spec, &overrides).await?;
    tell(&format!("the sandbox `{name}` is up; its kubeconfig is:"));
    say(&kubeconfig.to_string_lossy());
    Ok(())
}

async fn down(name: &str) -> Result<(), Error> {
    let state = if sandbox::down(name).await? {
        "is down"
    } else {
        "was not up"
    };
    tell(&format!("the sandbox `{name}` {state}"));
    Ok(())
}

impl Up {
    fn request(&self) -> (Spec, Overrides) {
        let mut spec = Spec {
            nodes: self.nodes,
            api_servers: self.api_servers,
            ready_delay: self.ready_delay,
            ..Spec::default()
        };
        for (process, flag) in &self.flag {
            spec.flags
                .entry(process.clone())
                .or_default()
                .push(flag.clone());
        }
        let overrides: Vec<_> = self
            .addon
            .iter()
            .filter_map(|text| pair(text).ok())
            .collect();
        let plain = self
            .addon
            .iter()
            .map(String::as_str)
            .filter(|text| !text.contains('='));
        // Configuring a built-in add-on asks for it too.
        let configured = overrides
            .iter()
            .filter_map(|(key, _)| key.split('.').next());
        for name in plain.chain(configured) {
            let present = sandbox::has_process(&spec, name)
                || spec.addons.iter().any(|addon| addon.name == name);
            if !present {
                spec.addons.push(AddonRequest {
                    name: name.to_owned(),
                    ..AddonRequest::default()
                });
            }
        }
        (spec, Overrides(overrides))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        up: Up,
    }

    #[test]
    fn configuring_an_addon_asks_for_it_once() {
        let line = "up --ready-delay 1.5s --addon grove=op --addon grove.crds=a,b --addon karpenter --addon scheduler=v1.34.1 --flag kwok=--v=4";
        let (spec, overrides) = Line::parse_from(line.split(' ')).up.request();
        let addons: Vec<_> = spec.addons.iter().map(|addon| &addon.name).collect();
        assert_eq!(addons, ["karpenter", "grove"]);
        assert_eq!(overrides.0.len(), 3);
        assert_eq!(spec.ready_delay, Duration::from_millis(1500));
        assert_eq!(spec.flags["kwok"], ["--v=4"]);
    }
}
