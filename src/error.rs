//! The one error type.

use std::collections::TryReserveError;

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Data or a parameter that the caller must correct.
    #[error("{0}")]
    Invalid(String),
    /// The system refused memory or threads.
    #[error("{0}")]
    Exhausted(String),
    /// The [`Job`](crate::Job) was cancelled.
    #[error("cancelled")]
    Cancelled,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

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
