//! The arguments that choose stored runs.

use std::path::PathBuf;

use crate::compare::{Error, Side};

#[derive(clap::Args)]
pub struct Stored {
    /// A folder with runs at any depth
    #[arg(default_value = "results")]
    pub dir: PathBuf,
    /// Take only the scenario of this name
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// Take only this variant; a part such as `size=10` takes each that has it
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

/// How to print a verdict.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

impl Stored {
    pub fn load(&self) -> Result<Side, Error> {
        let mut side = Side::load(&self.dir)?;
        if let Some(scenario) = &self.scenario {
            side.narrow(scenario)?;
        }
        side.variant = self.variant.clone();
        side.keep_variant()?;
        Ok(side)
    }
}
