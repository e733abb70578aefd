//! Tells the user where the process differs from the operator's pod.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

/// The differences that can change a figure, which a run keeps with its results.
#[derive(Default)]
pub struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    /// Prints a warning, and keeps it.
    pub fn add(&self, addon: &str, warning: &str) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push(warn(addon, warning));
    }

    pub fn all(&self) -> Vec<String> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

/// Prints a warning about an add-on, and gives its whole text.
pub fn warn(addon: &str, warning: &str) -> String {
    let text = format!("add-on `{addon}`: {warning}");
    _ = writeln!(io::stderr(), "warning: {text}");
    text
}
