//! Whether a disk is still in service, and which errors end that.

use std::io;
use std::sync::OnceLock;

use onefold_block::{Error, Result};

use crate::fs::is_lack_of_space;

/// After a failed write or sync nothing is known about what the disk holds, so it stays out of service
/// until it is opened again. Lack of space is no failure.
pub(crate) struct Service {
    pub name: String,
    pub failure: OnceLock<String>,
}

impl Service {
    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            None => Ok(()),
            Some(why) => Err(Error::Unavailable(format!("disk {} is out of service: {why}", self.name))),
        }
    }

    pub fn fail(&self, error: io::Error) -> Error {
        if is_lack_of_space(&error) {
            return Error::Full;
        }
        // Running out of file descriptors says nothing about the disk either.
        let errno = rustix::io::Errno::from_io_error(&error);
        let is_passing =
            errno.is_some_and(|errno| [rustix::io::Errno::MFILE, rustix::io::Errno::NFILE].contains(&errno));
        if !is_passing && self.failure.set(error.to_string()).is_ok() {
            tracing::error!(disk = self.name, %error, "the disk is out of service");
        }
        Error::Unavailable(format!("disk {}: {error}", self.name))
    }
}
