//! The folder of an A/B, and what it takes to judge its runs again.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Comparison, Error, Rules, Side, compare};

const FILE: &str = "ab.json";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Experiment {
    #[serde(flatten)]
    pub rules: Rules,
    /// It made all the runs that it meant to.
    pub finished: bool,
}

impl Experiment {
    /// The folders of A's runs and of B's.
    pub const SIDES: [&str; 2] = ["a", "b"];
    pub const PAGE: &str = "comparison.html";
    /// Between the scenario's name and the id, in the folder's name.
    pub const INFIX: &str = "-ab-";

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(FILE), serde_json::to_vec_pretty(self)?)
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// `None` if the folder is not an A/B's. One that has not stored its rules gets `usual`.
    pub fn read(folder: &Path, usual: Rules) -> Result<Option<Experiment>, Error> {
        let file = folder.join(FILE);
        if file.exists() {
            let read = || Ok(serde_json::from_slice(&fs::read(&file)?)?);
            return read().map_err(|error| Error::Experiment(file.clone(), error));
        }
        let path = folder.canonicalize().unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_one = name.contains(Self::INFIX) || folder.join(Self::PAGE).exists();
        Ok(is_one.then_some(Experiment {
            rules: usual,
            finished: true,
        }))
    }

    pub fn compare(&self, folder: &Path) -> Result<Comparison, Error> {
        let [a, b] = Self::SIDES.map(|side| Side::load(&folder.join(side)));
        let (a, mut b) = (a?, b?);
        if !self.finished {
            b.gaps.push("the A/B has not made all of its runs".into());
        }
        compare(&a, &b, self.rules)
    }
}
