//! A small value that is replaced whole. It is written to two files in turn, so a torn write spoils only
//! one, and rot in one cannot bring back an earlier value.

use std::io;

use crate::checksum;
use crate::fs::{Access, FileSystem, open_or_create};

pub(crate) struct Slots {
    name: &'static str,
    /// Counts the writes. Its parity names the file.
    next: u64,
}

impl Slots {
    /// The slots called `name`, and the latest value that is whole.
    pub fn open(fs: &dyn FileSystem, name: &'static str) -> io::Result<(Self, Option<Vec<u8>>)> {
        let latest = read(fs, &format!("{name}.0"))?.max(read(fs, &format!("{name}.1"))?);
        let next = latest.as_ref().map_or(0, |(count, _)| count + 1);
        Ok((Self { name, next }, latest.map(|(_, value)| value)))
    }

    pub fn write(&mut self, fs: &dyn FileSystem, value: &[u8]) -> io::Result<()> {
        (0..2).try_for_each(|_| self.write_older(fs, value))
    }

    fn write_older(&mut self, fs: &dyn FileSystem, value: &[u8]) -> io::Result<()> {
        let body = [&self.next.to_le_bytes(), value].concat();
        // Written over in place, so that a value of the usual size needs no new space.
        let file = open_or_create(fs, &format!("{}.{}", self.name, self.next % 2))?;
        file.write_at(&[&checksum(&body).to_le_bytes(), &body], 0)?;
        file.truncate((size_of::<u32>() + body.len()) as u64)?;
        file.sync()?;
        fs.sync()?;
        self.next += 1;
        Ok(())
    }
}

fn read(fs: &dyn FileSystem, name: &str) -> io::Result<Option<(u64, Vec<u8>)>> {
    let file = match fs.open(name, Access::Buffered) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    // It may be the unsynced write of a killed process, and the other file is about to be overwritten.
    file.sync()?;
    fs.sync()?;
    let mut bytes = vec![0; file.size()? as usize];
    file.read_at(&mut bytes, 0)?;
    let whole = bytes.split_first_chunk().filter(|(sum, body)| u32::from_le_bytes(**sum) == checksum(body));
    Ok(whole
        .and_then(|(_, body)| body.split_first_chunk())
        .map(|(count, value)| (u64::from_le_bytes(*count), value.to_vec())))
}
