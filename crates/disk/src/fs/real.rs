//! A folder of the real file system, locked against other processes.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::{Access, File, FileSystem, Space};

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("it is in use by another process, or is named twice")]
    InUse,
    #[error("it cannot be written: {0}")]
    Unwritable(#[from] io::Error),
}

pub struct Folder {
    path: PathBuf,
    /// Holds the lock.
    handle: fs::File,
}

impl Folder {
    /// Creates the folder if need be, for its owner alone.
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        let missing = path.ancestors().take_while(|step| !step.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let path = path.canonicalize()?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let handle = fs::File::open(&path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => FolderError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).map_err(io::Error::from)?;
        Ok(Self { path, handle })
    }

    fn open_with(&self, options: &mut OpenOptions, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let file = options.read(true).write(true).open(self.path.join(name))?;
        if access == Access::Direct {
            match rustix::fs::fcntl_setfl(&file, OFlags::DIRECT) {
                // Some file systems have no direct I/O. The sync that follows each write serves either way.
                Ok(()) | Err(Errno::INVAL) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Arc::new(file))
    }
}

impl FileSystem for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        self.open_with(OpenOptions::new().create(true).truncate(true).mode(0o600), name, access)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        self.open_with(&mut OpenOptions::new(), name, access)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn device(&self) -> io::Result<Option<u64>> {
        Ok(Some(self.handle.metadata()?.dev()))
    }

    fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::fstatvfs(&self.handle)?;
        Ok(Space { total: stats.f_blocks * stats.f_frsize, free: stats.f_bavail * stats.f_frsize })
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn allocated(&self) -> io::Result<u64> {
        Ok(self.metadata()?.blocks() * 512)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        match rustix::io::retry_on_intr(|| rustix::fs::fallocate(self, FallocateFlags::empty(), 0, len)) {
            Err(Errno::OPNOTSUPP) => {
                // Zeros would take no space on a file system that compresses.
                let size = self.size()?;
                let mut noise = vec![0; len.saturating_sub(size) as usize];
                fastrand::Rng::with_seed(size).fill(&mut noise);
                self.write_all_at(&noise, size)
            }
            result => Ok(result?),
        }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn write_at(&self, parts: &[&[u8]], mut offset: u64) -> io::Result<()> {
        let mut slices: Vec<IoSlice> = parts.iter().map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, rest, offset))?;
            offset += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        let len = buffer.len();
        rustix::io::preadv2(self, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) == Ok(len)
    }

    fn punch(&self, offset: u64, len: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len)?)
    }
}
