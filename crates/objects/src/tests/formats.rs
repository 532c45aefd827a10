//! The bytes on disk. If one of these tests fails, existing stores can no longer be read.

use std::fmt::Debug;

use hex_simd::AsciiCase;
use onefold_block::record::Record;
use onefold_block::{Domain, DomainId};
use onefold_policy::{Holder, Policy};

use super::*;
use crate::catalog::{Deletion, LastId};
use crate::history::NullRank;
use crate::keys::{Keyring, Origin};
use crate::layout;
use crate::upload::Indexed;

const TIME: Timestamp = Timestamp(1_800_000_000_000);
const RANK: Rank = Rank { generation: 3, count: 4 };
const UPLOAD: UploadId = UploadId([0xdd; 16]);
const ETAG: ETag = ETag { md5: [0xee; 16], parts: 0, hidden_by: None };
const RETENTION: Option<Retention> = Some(Retention { mode: LockMode::Compliance, until: TIME });

const DESCRIPTION: &str = "01 0161 0162 01 0163 0164 0101fd00505c18a3010000 0101 0107 01010200 00";

fn description() -> Description {
    Description {
        attributes: vec![("a".into(), "b".into())],
        tags: vec![("c".into(), "d".into())],
        retention: RETENTION,
        legal_hold: Some(true),
        acl: Acl {
            owner: Some(AccountId(7)),
            grants: Some(vec![Grant { grantee: Grantee::Everyone, permission: Permission::Read }]),
        },
        encryption: None,
    }
}

fn hex(bytes: &[u8]) -> String {
    hex_simd::encode_to_string(bytes, AsciiCase::Lower)
}

#[track_caller]
fn assert_stored_as<R: Record + Debug + PartialEq>(record: R, golden: &str) {
    let bytes = record.encode();
    assert_eq!(hex(&bytes), golden.replace(' ', ""));
    assert_eq!(R::decode(&bytes).unwrap(), record);
}

#[test]
fn entries_keep_their_places() {
    let family = Space::objects(BucketId(2)).family(b"k\0");
    let start = "6f00000000000000026b00ff0000";
    assert_eq!(hex(&family.version(Rank::UNVERSIONED)), format!("{start}01ffffffffffffffff"));
    assert_eq!(hex(&family.version(RANK)), format!("{start}01fffffffffffffffcfffffffffffffffb"));
    assert_eq!(hex(&family.null_rank()), format!("{start}03"));
    assert_eq!(hex(&family.part(UPLOAD, PartNumber::new(3).unwrap())), format!("{start}02{UPLOAD}0003"));
    let indexed = Space::upload_index(BucketId(2)).family(b"k").upload(UPLOAD);
    assert_eq!(hex(&indexed), format!("7500000000000000026b000002{UPLOAD}"));
    assert_eq!(layout::account(AccountId::ROOT), b"ca\0\0\0\0\0\0\0\x01"[..]);
    assert_eq!((layout::bucket("name"), layout::LAST_ID), (key("cbname"), &b"cn"[..]));
}

#[test]
fn the_catalog_keeps_its_format() {
    let domain = Domain { id: DomainId(9), key: [0xaa; 32] };
    let policy = r#"{"Statement":{"Effect":"Deny","Action":"*","Resource":"*"}}"#;
    let limit = Some(Limit::Document(Policy::parse(policy, Holder::Key).unwrap()));
    let key = AccessKey { pair: key_pair("k"), limit, created: Timestamp(3), expires: Some(Timestamp(4)) };
    let account = Account { id: AccountId(1), name: "n".into(), domain, keys: vec![key], quota: Some(5) };
    let key = format!("016b 06736563726574 0102 3b{} 03 0104", hex(policy.as_bytes()));
    assert_stored_as(account, &format!("01 01 016e 09 {} 01 {key} 0105", "aa".repeat(32)));
    let access = Access {
        policy: None,
        grants: Some(vec![Grant::full_control(AccountId(6))]),
        ownership: Some(Ownership::BucketOwnerPreferred),
        block: Some(PublicAccessBlock { ignore_acls: true, ..Default::default() }),
    };
    let bucket = Bucket {
        id: BucketId(2),
        name: "b".into(),
        owner: AccountId(1),
        created: TIME,
        region: "r".into(),
        cors: vec![CorsRule {
            id: Some("i".into()),
            origins: vec!["o".into()],
            methods: vec!["m".into()],
            headers: vec!["h".into()],
            exposed: vec!["e".into()],
            max_age_seconds: Some(9),
        }],
        versioning: Versioning::Suspended,
        object_lock: true,
        default_retention: Some(DefaultRetention::Years(LockMode::Governance, 7)),
        lifecycle: Lifecycle::default(),
        tags: vec![("t".into(), "u".into())],
        access,
        quota: Some(8),
        encryption: Some(DefaultEncryption { method: Method::Named(Some("k".into())), bucket_key: true }),
    };
    assert_stored_as(
        bucket,
        "01 02 0162 01 fd00505c18a3010000 0172 01 010169 01016f 01016d 010168 010165 0109 \
         02 01 01010007 00 0101000604 0101 0100010000 0108 00 01 0174 0175 01 0101016b 01",
    );
    assert_stored_as(LastId(5), "01 05");
    assert_stored_as(Deletion::Closed(7), "01 00 07");
    assert_stored_as(Deletion::Removed, "01 01");
}

#[test]
fn versions_keep_their_format() {
    let usual = Summary {
        id: VersionId::Null,
        delete_marker: false,
        owner: AccountId(1),
        modified: TIME,
        size: 4096,
        etag: ETAG,
        checksum: None,
    };
    assert_stored_as(usual, &format!("01 00 00 01 fd00505c18a3010000 fb0010 {ETAG}0000 00"));
    let checksum = Some(Checksum { digest: Digest::Crc32c([1, 2, 3, 4]), scope: Scope::Composite });
    let full = Summary { id: VersionId::Ranked(RANK), delete_marker: true, checksum, ..usual };
    assert_stored_as(full, &format!("01 010304 01 01 fd00505c18a3010000 fb0010 {ETAG}0000 01 0101020304 01"));

    assert_stored_as(NullRank(RANK), "01 03 04");

    let details = Details {
        domain: DomainId(9),
        description: description(),
        upload: Some(UPLOAD),
        segments: vec![Segment { size: 6, digest: Some(Digest::Crc64Nvme([0xcc; 8])) }],
    };
    let golden = format!("01 09 {DESCRIPTION} 01{UPLOAD} 01 06 0102cccccccccccccccc");
    assert_stored_as(details, &golden);
}

#[test]
fn uploads_keep_their_format() {
    let upload = Upload {
        id: UPLOAD,
        initiator: AccountId(1),
        created: TIME,
        scheme: Scheme::new(Algorithm::Sha256, None),
        description: description(),
    };
    assert_stored_as(upload, &format!("01 {UPLOAD} 01 fd00505c18a3010000 010401 {DESCRIPTION}"));
    assert_stored_as(Indexed(UPLOAD), &format!("01 {UPLOAD}"));
    let digest = Some(Digest::Sha1([0xcc; 20]));
    let part = Part { number: PartNumber::new(3).unwrap(), modified: TIME, size: 6, etag: ETAG, digest };
    assert_stored_as(part, &format!("01 03 fd00505c18a3010000 06 {ETAG}0000 0103{}", "cc".repeat(20)));
}

#[test]
fn keys_keep_their_format() {
    let (secret, stored) = (Secret([0xaa; 32]), "aa".repeat(32));
    let ring = Keyring {
        master_id: 1,
        master: Some(secret.clone()),
        data_keys: vec![(2, secret.wrap(&secret, [0xbb; 12]))],
        changes: 4,
        saved: 3,
        makes_unknown: true,
    };
    let wrapped =
        "71447ac225e4eb8261454a2f3f531529d565982fa5c38cbc34fa4edaccc0024f01f8c28178b666eea0a1757d48b28ae9";
    assert_stored_as(ring, &format!("01 01 01{stored} 01 02 {} {wrapped} 04 03 01", "bb".repeat(12)));
    let (account, state) = (AccountId(1), KeyState::Disabled(5));
    let named = NamedKey { account, name: "k".into(), created: Timestamp(3), state, material: vec![secret] };
    assert_stored_as(named, &format!("01 01 016b 03 0105 01{stored}"));
    assert_eq!(
        (layout::named_key(account, "k"), layout::KEYRING),
        (key("cm\0\0\0\0\0\0\0\x01k"), &b"ck"[..])
    );

    let key = AccountKey { data_key: 2, account, guest: Some(7) };
    let (number, etag) = (PartNumber::new(3).unwrap(), ETag { hidden_by: Some(key), ..ETAG });
    let part = Part { number, modified: Timestamp(3), size: 6, etag, digest: None };
    assert_stored_as(part, &format!("01 03 03 06 {ETAG}00 0102010107 00"));
    let name = KeyName { name: "k".into(), context: Some("c".into()), bucket_key: true };
    for (origin, golden) in [
        (Origin::Managed(key), "00 02010107".into()),
        (Origin::Named(key, name), "01 02010107 016b 010163 01".into()),
        (Origin::Customer { salt: [0xcc; 16] }, format!("02 {}", "cc".repeat(16))),
    ] {
        let encryption = Some(Box::new(Encryption { origin, domain: DomainId(9), cipher: None }));
        let details =
            Details { description: Description { encryption, ..Default::default() }, ..Default::default() };
        assert_stored_as(details, &format!("01 00 00000000 0000 01 {golden} 09 00 00"));
    }
}

#[test]
fn lifecycle_rules_keep_their_format() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct InBucket(Lifecycle);

    impl Record for InBucket {
        const NAME: &'static str = "rules";
        const VERSION: u8 = 1;
    }

    let (prefix, tags) = (Some("p".into()), description().tags);
    let rule = Rule {
        id: "i".into(),
        enabled: true,
        filter: Filter { form: FilterForm::And, prefix, tags, larger_than: Some(1), smaller_than: Some(2) },
        expiration: Some(Expiration::Date(TIME)),
        noncurrent: Some(Noncurrent { days: 3, keep: Some(4) }),
        abort_after: Some(5),
    };
    let golden = "01 01 0169 01 02 010170 0101630164 0101 0102 0101fd00505c18a3010000 01030104 0105";
    assert_stored_as(InBucket(Lifecycle(vec![rule])), golden);
}
