//! The ways a store can fail its caller.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Error {
    /// Trying again may work. A write that ends this way may or may not have taken effect.
    #[error("unavailable: {0}")]
    Unavailable(String),
    #[error("the disks are full")]
    Full,
    /// Stored bytes cannot be recovered.
    #[error("damaged: {0}")]
    Damaged(String),
    /// A newer owner has taken over the log.
    #[error("another owner has taken over the log")]
    Deposed,
}

impl Error {
    /// A task that the caller waited for was dropped.
    pub fn stopping() -> Self {
        Self::Unavailable("the node is stopping".into())
    }
}
