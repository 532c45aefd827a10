//! A search of every byte on a disk, for what encryption must keep off it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use onefold_harness::{Checksum, KIB, Request, Store, etag_of, multipart_etag_of, random_bytes};

use super::{ENCRYPTED, KEY, Sse, base64};
use crate::fixture::{Bucket, MIN_PART, setup};

/// Byte strings of at least two bytes, with their names.
#[derive(Default)]
pub struct Needles(Vec<(String, Vec<u8>)>);

impl Needles {
    pub fn add_hex(&mut self, name: &str, hex: &str) {
        self.0.push((name.into(), hex_simd::decode_to_vec(hex).unwrap()));
    }

    fn add_etag(&mut self, name: &str, etag: &str) {
        self.add_hex(&format!("{name}: MD5"), &etag[1..33]);
    }

    fn add_checksum(&mut self, name: &str, value: &str) {
        let raw = base64_simd::STANDARD.decode_to_vec(value.split('-').next().unwrap()).unwrap();
        self.0.push((format!("{name}: checksum"), raw));
    }

    fn add_body(&mut self, name: &str, body: &[u8], checksum: Checksum) {
        self.0.push((format!("{name}: start"), body[..16].to_vec()));
        self.0.push((format!("{name}: end"), body[body.len() - 16..].to_vec()));
        self.add_etag(name, &etag_of(body));
        self.add_checksum(name, &checksum.of(body));
    }

    fn names(&self) -> BTreeSet<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub fn found_in(&self, path: &Path) -> BTreeSet<&str> {
        if let Ok(entries) = fs::read_dir(path) {
            return entries.flatten().flat_map(|entry| self.found_in(&entry.path())).collect();
        }
        let bytes = fs::read(path).unwrap_or_default();
        let mut starts = vec![[false; 256]; 256];
        self.0.iter().for_each(|(_, needle)| starts[needle[0] as usize][needle[1] as usize] = true);
        let (mut found, mut at) = (BTreeSet::new(), 0);
        while at + 1 < bytes.len() {
            if starts[bytes[at] as usize][bytes[at + 1] as usize] {
                let here = self.0.iter().filter(|(_, needle)| bytes[at..].starts_with(needle));
                found.extend(here.map(|(name, _)| name.as_str()));
            }
            // A needle may begin with a few zeros, but not with a page of them.
            let is_blank = at % 4096 == 0 && bytes[at..].starts_with(&[0; 4096 + 64]);
            at += if is_blank { 4096 } else { 1 };
        }
        found
    }
}

/// Just the needles of the plain control must be found, both in the log and once that is merged.
fn assert_only_plain_is_found(store: &Store, needles: &Needles) {
    let mut plain = needles.names();
    plain.retain(|name| name.starts_with("Plain"));
    assert!(!plain.is_empty());
    assert_eq!(needles.found_in(&store.disk(0)), plain);
    store.json(&["gc"]);
    assert_eq!(needles.found_in(&store.disk(0)), plain);
}

#[tokio::test]
async fn no_content_hash_or_key_is_on_the_disks() {
    let master = "5a".repeat(16) + &"c3".repeat(16);
    let store = setup().env("ONEFOLD_MASTER_KEY", &master).args(&["--log", "debug"]).start();
    let (bucket, mut needles, mut seeds) = (Bucket::on(&store).await, Needles::default(), 0..);
    let mut fresh = |len| -> Bytes { random_bytes(seeds.next().unwrap(), len) };
    let kinds = [&ENCRYPTED[..], &[Sse::Plain]].concat();
    let put = async |sse: Sse, name: &str, body: &Bytes, checksum: Checksum| {
        let request = Request::put(name).body(body.clone()).header(&checksum.header(), checksum.of(body));
        sse.told(bucket.send(sse.writing(request)).await);
    };

    // Four bytes are sought only while there is too little on the disk to have them by chance.
    for (&sse, checksum) in kinds.iter().flat_map(|sse| Checksum::ALL.map(|checksum| (sse, checksum))) {
        let (name, body) = (format!("{sse:?} small {checksum:?}"), fresh(100));
        put(sse, &name, &body, checksum).await;
        needles.add_body(&name, &body, checksum);
    }
    assert_only_plain_is_found(&store, &needles);
    needles.0.retain(|(_, needle)| needle.len() > 4);

    let sha = Checksum::Sha256;
    for sse in kinds {
        let (name, large) = (|what: &str| format!("{sse:?} {what}"), fresh(300 * KIB));
        put(sse, &name("large"), &large, sha).await;
        needles.add_body(&name("large"), &large, sha);

        let (parts, upload) =
            ([fresh(MIN_PART), fresh(100)], sse.start_upload(&bucket, &name("whole"), Some(sha)).await);
        let chosen =
            sse.put_part(&upload, 1, &parts[0], sha).await + &sse.put_part(&upload, 2, &parts[1], sha).await;
        bucket.send(sse.opening(upload.completion(&chosen))).await.ok();
        needles.add_etag(&name("whole"), &multipart_etag_of(&parts));
        needles.add_checksum(&name("whole"), &sha.composite_of(&parts));
        needles.add_checksum(&name("first part"), &sha.of(&parts[0]));
        needles.0.push((name("first part"), parts[0][1_000_000..][..16].to_vec()));

        let (part, unfinished) = (fresh(100), sse.start_upload(&bucket, &name("unfinished"), None).await);
        sse.put_part(&unfinished, 1, &part, sha).await;
        needles.add_body(&name("unfinished"), &part, sha);
    }
    let export = store.json(&["secrets", "export"]);
    assert_eq!(export["master_key"], master);
    needles.add_hex("the master key", &master);
    needles.add_hex("the data key", export["data_keys"][0].as_str().unwrap());
    needles.add_etag("the client's key", &etag_of(KEY));
    needles.0.extend([KEY.to_vec(), base64(KEY).into()].map(|key| ("the client's key".into(), key)));
    assert_only_plain_is_found(&store, &needles);
    assert!(!store.log().contains(&master) && !store.log().contains(&base64(KEY)));
}
