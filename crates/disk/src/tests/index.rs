//! The index on real files.

use std::path::Path;

use super::*;
use crate::fs::Folder;
use crate::index::{Edit, Index, LsmIndex};

fn files_under(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn a_real_index_that_is_stale_cut_short_or_missing_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let (index, aside) = (folder.path().join("index"), folder.path().join("aside"));
    let (mut rng, mut written) = (Rng::with_seed(1), BTreeMap::new());
    let cut_short = |keep: fn(u64) -> u64| {
        for path in files_under(&index) {
            let used = std::fs::read(&path).unwrap().iter().rposition(|&byte| byte != 0).unwrap_or(0);
            std::fs::File::options().write(true).open(path).unwrap().set_len(keep(used as u64)).unwrap();
        }
    };
    let faults: [&dyn Fn(); 6] = [
        &|| (),
        &|| std::fs::rename(&index, &aside).unwrap(),
        &|| std::fs::remove_dir_all(&index).and_then(|()| std::fs::rename(&aside, &index)).unwrap(),
        &|| cut_short(|used| if used > 2000 { used / 2 } else { used + 100 }),
        &|| cut_short(|used| used / 2),
        &|| (),
    ];
    for fault in faults {
        let (fs, lsm) = (Folder::open(folder.path()).unwrap(), LsmIndex::open(&index, 1 << 20).unwrap());
        let disk = LocalDisk::open(Arc::new(fs), Arc::new(lsm), LABEL, Pool::Tasks, options()).unwrap();
        assert!(fragments_of(&disk).await == written);
        for _ in 0..60 {
            let (position, bytes) = (rng.u64(..300), noise(&mut rng));
            disk.write(vec![fragment(position, bytes.clone())], Purpose::Client, 0).await.unwrap();
            written.insert(position, bytes);
        }
        let dead: Vec<_> = written.keys().copied().filter(|_| rng.u8(..3) == 0).collect();
        disk.discard(dead.iter().map(|&position| key(position)).collect(), None).await.unwrap();
        written.retain(|position, _| !dead.contains(position));
        compact_all(&disk).await.unwrap();
        drop(disk);
        fault();
    }
}

fn bytes_under(folder: &Path) -> u64 {
    files_under(folder).iter().map(|path| path.metadata().unwrap().len()).sum()
}

#[test]
fn an_index_keeps_its_writes_across_restarts_and_gives_back_the_space_of_removals() {
    let folder = tempfile::tempdir().unwrap();
    let (mut rng, mut model) = (Rng::with_seed(1), BTreeMap::new());
    let open = || LsmIndex::open(folder.path(), 64 << 10).unwrap();
    let all = |index: &LsmIndex| BTreeMap::from_iter(index.scan(&[], &[255; 3], usize::MAX).unwrap());
    for _ in 0..8 {
        let index = open();
        assert!(all(&index) == model);
        for _ in 0..20 {
            let edit =
                |_| (rng.u16(..2000).to_be_bytes().into(), (rng.u8(..4) > 0).then(|| vec![rng.u8(..); 200]));
            let edits: Vec<Edit> = (0..40).map(edit).collect();
            index.write(edits.clone()).unwrap();
            for (key, value) in edits {
                match value {
                    Some(value) => model.insert(key, value),
                    None => model.remove(&key),
                };
            }
        }
    }
    let index = open();
    assert!(bytes_under(folder.path()) > 250_000);
    index.write(model.into_keys().map(|key| (key, None)).collect()).unwrap();
    index.reclaim().unwrap();
    drop(index);
    assert!(bytes_under(folder.path()) < 10_000);
    assert!(all(&open()).is_empty());
}

#[test]
fn a_journal_that_outlives_its_flush_brings_back_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (open, journal) = (|| LsmIndex::open(folder.path(), 1 << 20).unwrap(), folder.path().join("journal"));
    let index = open();
    index.write(vec![(b"key".into(), Some(b"value".into()))]).unwrap();
    let stale = std::fs::read(&journal).unwrap();
    index.write(vec![(b"key".into(), None)]).unwrap();
    index.reclaim().unwrap();
    drop(index);
    std::fs::write(&journal, stale).unwrap();
    assert_eq!(open().get(b"key").unwrap(), None);
}
