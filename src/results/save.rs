//! Writing `results.json`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::Results;

impl Results {
    /// Replaces `results.json` in `folder` in one step, so a reader never sees half of it.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join("results.json");
        let draft = folder.join(".results.json.partial");
        let saved = self.write(&draft).and_then(|()| fs::rename(&draft, &path));
        saved.map_err(|error| {
            // On a full disk, cleanup may need the space.
            let _ = fs::remove_file(&draft);
            io::Error::new(
                error.kind(),
                format!("cannot write `{}`: {error}", path.display()),
            )
        })
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        serde_json::to_writer_pretty(&mut file, self)?;
        file.write_all(b"\n")?;
        file.into_inner()?.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_again_replaces_the_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        for scenario in ["first", "second"] {
            let results = Results {
                scenario: scenario.into(),
                ..Results::default()
            };
            results.save(folder.path()).unwrap();
        }
        let text = fs::read(folder.path().join("results.json")).unwrap();
        assert_eq!(
            serde_json::from_slice::<Results>(&text).unwrap().scenario,
            "second"
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_failure_names_the_path() {
        let folder = tempfile::tempdir().unwrap();
        let error = Results::default()
            .save(&folder.path().join("gone"))
            .unwrap_err();
        assert!(error.to_string().contains("gone/results.json"), "{error}");
    }
}
