//! The stored bytes, pinned. Changing them needs a new version, and a way to read this one.

use std::sync::Arc;

use onefold_block::record::Record;
use onefold_block::{Address, Block, CodecId, Content, DomainId, Error, Fingerprint, Kind, RunId, Serial};
use onefold_reduce::unpack;

use crate::change::{Batch, Change, Effect};
use crate::tree::{Entry, Node};
use crate::{Tally, Value};

const TALLY: Tally = Tally { objects: 1, bytes: 300 };
const ADDRESS: Address = Address {
    run: RunId { position: 5, serial: Serial { incarnation: 6, count: 7 } },
    number: 8,
    fingerprint: Fingerprint([9; 32]),
};

#[test]
fn a_log_record_keeps_its_format() {
    let block = Block {
        domain: DomainId(4),
        kind: Kind::Pointer,
        fingerprint: Fingerprint([3; 32]),
        children: vec![ADDRESS],
        codec: CodecId(0),
        plain_len: 2,
        body: "xy".into(),
    };
    let put = |content| Effect::Put(Value { bytes: "v".into(), content, tally: TALLY });
    let batch = Batch(vec![
        Change::new("a".into(), put(Content::Empty)),
        Change::new("b".into(), put(Content::Stored(ADDRESS))),
        Change::new("c".into(), put(Content::Carried(Arc::new(block)))),
        Change::new("d".into(), Effect::Delete),
        Change::new("e".into(), Effect::DeleteUntil("f".into())),
    ]);
    let (address, tally) = (&[&[5, 6, 7, 8][..], &[9; 32]].concat()[..], &[1, 251, 44, 1][..]);
    let golden = [
        vec![1, 5],
        [b"\x01a\x00\x01v\x00", tally].concat(),
        [b"\x01b\x00\x01v\x02", address, tally].concat(),
        [b"\x01c\x00\x01v\x01\x04\x01", &[3; 32][..], &[1], address, b"\x00\x02\x02xy", tally].concat(),
        b"\x01d\x01".to_vec(),
        b"\x01e\x02\x01f".to_vec(),
    ]
    .concat();
    assert_eq!(batch.encode(), golden);
    assert_eq!(Batch::decode(&golden).unwrap().encode(), golden);
}

fn leaf() -> Block {
    let entries = [
        Entry { key: "a".into(), bytes: "uv".into(), address: None, tally: TALLY },
        Entry { key: "bc".into(), bytes: "".into(), address: Some(ADDRESS), tally: Tally::default() },
    ];
    Node::build(0, &entries).unwrap().1
}

#[test]
fn a_node_keeps_its_format() {
    let block = leaf();
    let golden = [&[1, 0, 2][..], &[1, 2, 0, 1, 251, 44, 1], &[2, 0, 1, 0, 0], b"\x05auvbc"].concat();
    assert_eq!(unpack(&block).unwrap(), golden);
    assert_eq!((block.domain, &block.children[..]), (DomainId(0), &[ADDRESS][..]));
    assert_eq!(Node::decode(block).unwrap().value(1).content, Content::Stored(ADDRESS));
}

#[test]
fn a_node_that_contradicts_itself_is_damaged() {
    let with_byte = |at: usize, byte| {
        let mut body = leaf().body.to_vec();
        body[at] = byte;
        Block { body: body.into(), ..leaf() }
    };
    let (newer, inner_without_child, long_key) = (with_byte(0, 2), with_byte(1, 1), with_byte(3, 200));
    let (orphaned, data) = (Block { children: Vec::new(), ..leaf() }, Block { kind: Kind::Data, ..leaf() });
    for block in [newer, inner_without_child, long_key, orphaned, data] {
        assert!(matches!(Node::decode(block), Err(Error::Damaged(_))));
    }
}
