//! The one error type.

use std::collections::TryReserveError;
use std::fmt;

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Data or a parameter that the caller must correct.
    #[error("{0}")]
    Invalid(String),
    /// Data that the caller must correct, at a known place in X.
    #[error("{0}")]
    InTable(Box<TableFault>),
    /// The system refused memory or threads.
    #[error("{0}")]
    Exhausted(String),
    /// The [`Job`](crate::Job) was cancelled.
    #[error("cancelled")]
    Cancelled,
}

/// What is wrong in X, and where. The row and column are kept apart from the message, so that a
/// caller can put in the column's name, or the row's number in a longer table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableFault {
    /// The message, with `{row}` and `{column}` standing for the place.
    pub template: String,
    /// None if the whole column is at fault.
    pub row: Option<usize>,
    /// The column of X.
    pub column: usize,
}

impl fmt::Display for TableFault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let message = self.template.replace("{column}", &self.column.to_string());
        formatter.write_str(&message.replace("{row}", &self.row.unwrap_or(0).to_string()))
    }
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn in_table(row: Option<usize>, column: usize, template: String) -> Self {
        Self::InTable(Box::new(TableFault { template, row, column }))
    }
}

impl From<TryReserveError> for Error {
    fn from(error: TryReserveError) -> Self {
        Self::Exhausted(error.to_string())
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// As [`ensure`], about a column of X. The message has `{{column}}` where it names the column.
macro_rules! ensure_column {
    ($column:expr, $condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::in_table(None, $column, format!($($message)+)));
        }
    };
}
pub(crate) use ensure_column;

/// The choice that has this `name`, or an error that lists the names which `parameter` accepts.
pub(crate) fn choose<T>(
    parameter: &str,
    name: &str,
    choices: impl Iterator<Item = (&'static str, T)> + Clone,
) -> Result<T> {
    let found = choices.clone().find(|(known, _)| *known == name);
    found.map(|(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.map(|(known, _)| known).collect();
        Error::Invalid(format!("{parameter} must be one of {names:?}, not {name:?}"))
    })
}
