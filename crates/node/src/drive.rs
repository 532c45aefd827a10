//! A place where the operator wants a disk, whatever it holds.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use onefold_disk::fs::{FileSystem, Folder, FolderError};
use onefold_disk::index::{Index, LsmIndex};

pub trait Drive: Send + Sync {
    fn path(&self) -> String;
    /// The most that the disk may hold.
    fn cap(&self) -> Option<u64>;
    /// Where the file system that holds it, or would, is mounted.
    fn mount(&self) -> String;
    fn exists(&self) -> bool;
    /// Creates it if need be, and keeps other processes out.
    fn open(&self) -> Result<Arc<dyn FileSystem>, FolderError>;
    fn index(&self, name: &str, memory_bytes: usize) -> io::Result<Arc<dyn Index>>;
    /// Another drive of the same machine, at an absolute path.
    fn beside(&self, path: &str, cap: Option<u64>) -> Arc<dyn Drive>;
}

pub struct FolderDrive {
    path: PathBuf,
    cap: Option<u64>,
}

impl FolderDrive {
    pub fn new(path: &Path, cap: Option<u64>) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(path)?.components().collect(), cap })
    }
}

impl Drive for FolderDrive {
    fn path(&self) -> String {
        self.path.display().to_string()
    }

    fn cap(&self) -> Option<u64> {
        self.cap
    }

    fn mount(&self) -> String {
        let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
        let real = self.path.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        let top = real.ancestors().take_while(|path| device(path) == device(&real)).last();
        top.unwrap_or(&real).display().to_string()
    }

    fn exists(&self) -> bool {
        self.path.exists()
    }

    fn open(&self) -> Result<Arc<dyn FileSystem>, FolderError> {
        Ok(Arc::new(Folder::open(&self.path)?))
    }

    fn index(&self, name: &str, memory_bytes: usize) -> io::Result<Arc<dyn Index>> {
        Ok(Arc::new(LsmIndex::open(&self.path.join(name), memory_bytes as u64)?))
    }

    fn beside(&self, path: &str, cap: Option<u64>) -> Arc<dyn Drive> {
        Arc::new(Self { path: Path::new(path).components().collect(), cap })
    }
}
