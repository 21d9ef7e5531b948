//! Failures, by what the user can do about them.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A model is missing, damaged, unsupported or closed.
    #[error("{0}")]
    Model(String),
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    ContextOverflow(String),
    #[error("{0}")]
    Grammar(String),
}

impl Error {
    /// Names the file that the failure is about.
    pub(crate) fn in_file(self, path: &std::path::Path) -> Self {
        match self {
            Self::Model(cause) => Self::Model(format!("{}: {cause}", path.display())),
            other => other,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Model(match error.kind() {
            std::io::ErrorKind::UnexpectedEof => "the file ends early; download it again".into(),
            _ => error.to_string(),
        })
    }
}

/// Returns an [`Error`] of one kind with a formatted message.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::$kind(format!($($message)+)))
    };
}

macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::error::bail!($kind, $($message)+),
        }
    };
}

pub(crate) use {bail, ensure};

/// Turns a panic, ours or a library's, into an error.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        bail!(Model, "internal error, please report it: {message}")
    })
}
