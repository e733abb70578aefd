//! `--label`

use indexmap::IndexMap;

#[derive(clap::Args)]
pub struct Labels {
    /// Store this with each run, such as `commit=abc123`. The last value of a key wins
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Labels {
    pub fn to_map(&self) -> IndexMap<String, String> {
        self.label.iter().cloned().collect()
    }
}

/// The key has to serve as a column's name, and as a key of Go's benchmark format.
fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("expected a key, `=` and a value")?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    match key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(is_allowed) {
        true => Ok((key.to_owned(), value.to_owned())),
        false => {
            Err("a key starts with a letter, and has only letters, digits, `-`, `_`, `.` and `/`")
        }
    }
}
