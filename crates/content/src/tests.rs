use std::sync::Arc;

use ::md5::{Digest, Md5};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use onefold_block::{Content, Domain, DomainId, MemoryStore};
use onefold_env::Env;
use onefold_reduce::{Cipher, Secret};

use crate::{Contents, Root, Written};

const DOMAIN: Domain = Domain { id: DomainId(1), key: [1; 32] };
const MIB: usize = 1 << 20;

fn contents(memory: usize) -> (MemoryStore, Contents) {
    let store = MemoryStore::default();
    (store.clone(), Contents::new(Arc::new(store), Env::simulated(0), memory))
}

fn sealing(contents: &Contents, key: u8) -> (Contents, Domain) {
    let cipher = Arc::new(Cipher::new(&Secret([key; 32])));
    (contents.sealed_by(cipher.clone()), cipher.domain.clone())
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

async fn write(contents: &Contents, domain: &Domain, bytes: &[u8]) -> Written {
    let mut writer = contents.writer(domain, bytes.len() as u64);
    writer.write(Bytes::copy_from_slice(bytes)).await.unwrap();
    writer.finish(Root::Carried).await.unwrap()
}

async fn read(contents: &Contents, content: &Content, start: usize, end: usize) -> Vec<u8> {
    contents.read(content.clone(), start as u64..end as u64).try_collect::<Vec<_>>().await.unwrap().concat()
}

#[tokio::test]
async fn any_range_reads_back_however_the_bytes_arrived() {
    let sizes =
        [0, 1, 4096, 32 << 10, (32 << 10) + 1, 100_000, 256 << 10, MIB, MIB + 1, 2 * MIB, 11 * MIB + 7];
    for (seed, len) in (0..).zip(sizes.into_iter().flat_map(|len| [len; 4])) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (_, contents) = contents([0, 64 * MIB][rng.usize(..2)]);
        let (contents, domain) = if seed % 2 == 0 { (contents, DOMAIN) } else { sealing(&contents, 1) };
        let mut bytes = noise(seed, len);
        bytes[rng.usize(..=len)..].iter_mut().take(MIB).for_each(|byte| *byte &= 3);

        let expected = [len, len / 2, 2 * len][seed as usize % 3];
        let mut writer = contents.writer(&domain, expected as u64);
        let mut rest = Bytes::from(bytes.clone());
        while !rest.is_empty() {
            writer.write(rest.split_to(rng.usize(..400_000).min(rest.len()))).await.unwrap();
        }
        let written = writer.finish(if rng.bool() { Root::Carried } else { Root::Stored }).await.unwrap();

        assert_eq!((written.len, written.md5), (len as u64, Md5::digest(&bytes).into()), "seed {seed}");
        assert!(read(&contents, &written.content, 0, len).await == bytes, "seed {seed}");
        for _ in 0..10 {
            let start = rng.usize(..=len);
            let end = rng.usize(start..=len);
            assert!(read(&contents, &written.content, start, end).await == bytes[start..end], "seed {seed}");
        }
        let beyond: Vec<_> = contents.read(written.content, 0..len as u64 + 1).collect().await;
        assert!(beyond.last().unwrap().is_err(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_shifted_copy_stores_only_what_changed_and_only_in_its_own_domain() {
    let (store, contents) = contents(64 * MIB);
    let mut bytes = noise(1, 24 * MIB);
    let first = write(&contents, &DOMAIN, &bytes).await;
    let stored = store.stored_bytes();
    assert_eq!(write(&contents, &DOMAIN, &bytes).await.content, first.content);
    assert_eq!(store.stored_bytes(), stored);

    bytes.splice(5 * MIB..5 * MIB, *b"inserted");
    write(&contents, &DOMAIN, &bytes).await;
    assert!(store.stored_bytes() - stored < MIB / 2);

    write(&contents, &Domain { id: DomainId(2), key: [2; 32] }, &bytes).await;
    assert!(store.stored_bytes() > 2 * stored);
}

#[tokio::test]
async fn sealed_bytes_deduplicate_and_read_back_under_their_key_alone() {
    for len in [100, 100_000, 4 * MIB] {
        let (store, plain) = contents(64 * MIB);
        let ((sealed, domain), (other, _)) = (sealing(&plain, 1), sealing(&plain, 2));
        let mut bytes = noise(1, len);
        let content = write(&sealed, &domain, &bytes).await.content;
        for wrong in [plain, other] {
            assert!(wrong.read(content.clone(), 0..1).try_next().await.is_err());
        }
        let stored = store.stored_bytes();
        bytes.insert(len / 2, 0);
        let content = write(&sealed, &domain, &bytes).await.content;
        assert!(store.stored_bytes() - stored < MIB / 2);
        assert!(read(&sealed, &content, 0, len + 1).await == bytes);
    }
}

#[tokio::test]
async fn joined_parts_read_as_one_and_a_small_range_reads_few_blocks() {
    let (store, contents) = contents(64 * MIB);
    let (mut parts, mut whole) = (Vec::new(), Vec::new());
    for seed in 0..10_000 {
        let bytes = noise(seed, [0, 70_000, 500_000].get(seed as usize % 2500).copied().unwrap_or(20));
        parts.push((write(&contents, &DOMAIN, &bytes).await.content, bytes.len() as u64));
        whole.extend(bytes);
    }
    let joined = contents.concat(&DOMAIN, parts).await.unwrap();
    assert!(read(&contents, &joined, 0, whole.len()).await == whole);

    let before = store.blocks_read();
    assert_eq!(read(&contents, &joined, 1_000_000, 1_000_010).await, whole[1_000_000..1_000_010]);
    assert!(store.blocks_read() - before <= 5);
}

#[tokio::test]
async fn an_object_of_some_hundred_chunks_stores_no_pointer_block() {
    for (len, is_flat) in [(20 * MIB, true), (48 * MIB, false)] {
        let (store, contents) = contents(64 * MIB);
        let bytes = noise(1, len);
        let content = write(&contents, &DOMAIN, &bytes).await.content;
        assert!(matches!(content, Content::Carried(_)));
        assert_eq!(store.stored_bytes() == len, is_flat);
        assert!(read(&contents, &content, 0, len).await == bytes);
    }
}
