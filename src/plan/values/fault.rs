//! Why an expression has no value.

use serde::{Deserialize, Serialize};

use crate::syntax::{Cause, Diagnostic, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// There is nothing to measure, which never passes.
    #[error("no data: {0}")]
    NoData(Missing),
    #[error("{0}")]
    Invalid(String),
    /// A value or a template would be too large. Like `Invalid`, it is the scenario's mistake.
    #[error("{0}")]
    OverLimit(String),
}

/// Why there is no data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Missing {
    #[error("{0}")]
    Absent(String),
    /// A map lacks `key`, but has one that is spelt much like it.
    #[error("there is no key `{key}`; did you mean `{near}`?")]
    MisspeltKey { key: String, near: String },
    /// Something was too slow or too large to measure, and this is its lower bound.
    #[error("the value is only known to be {0}")]
    OnlyBounded(String),
    /// There was something to measure, but the run did not see all of it.
    #[error("{0}")]
    Unobserved(String),
}

impl<T: Into<String>> From<T> for Missing {
    fn from(why: T) -> Self {
        Missing::Absent(why.into())
    }
}

impl Fault {
    pub fn no_data(why: impl Into<Missing>) -> Self {
        Fault::NoData(why.into())
    }

    /// Whether there was nothing to measure, rather than something too slow or too large to measure.
    pub fn is_absence(&self) -> bool {
        matches!(
            self,
            Fault::NoData(Missing::Absent(_) | Missing::MisspeltKey { .. })
        )
    }

    pub(in crate::plan) fn cause(&self) -> Cause {
        match self {
            Fault::OverLimit(_) => Cause::OverLimit,
            Fault::NoData(_) | Fault::Invalid(_) => Cause::Other,
        }
    }

    pub(in crate::plan) fn at(&self, span: &Span) -> Diagnostic {
        Diagnostic::at(span, self.to_string()).because(self.cause())
    }

    /// A template that an expression reads could not be rendered.
    pub(in crate::plan) fn unrendered(error: Diagnostic) -> Self {
        match error.is_over_a_limit() {
            true => Fault::OverLimit(error.to_string()),
            false => Fault::Invalid(error.to_string()),
        }
    }
}
