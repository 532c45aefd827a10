//! Each step that touches every byte, alone on one core.

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use md5_many::{Md5Many, Md5State};
use onefold_block::{DiskId, Domain, Kind, NodeId};
use onefold_derrick::{Class, Home, Plan};
use onefold_engine::coding::{Body, decode, encode};
use onefold_harness::{MIB, random_bytes};
use onefold_reduce::{Cipher, Plain, Secret, cut, unpack};

/// One batch of an upload.
const BATCH: usize = 2 * MIB;

fn chunks(mut bytes: Bytes) -> Vec<Bytes> {
    cut(&bytes, true).into_iter().map(|len| bytes.split_to(len)).collect()
}

fn log_lines() -> Bytes {
    let mut rng = fastrand::Rng::with_seed(1);
    let line =
        |at| format!("{at:>9} host-{} stored {} bytes in {} ms\n", rng.u8(..40), rng.u32(..), rng.u8(..));
    (0..).map(line).flat_map(String::into_bytes).take(BATCH).collect()
}

fn kernels(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("kernels");
    group.throughput(Throughput::Bytes(BATCH as u64));
    let mut measure =
        |name: &str, step: &dyn Fn()| _ = group.bench_function(name, |bencher| bencher.iter(step));
    let noise = random_bytes(1, BATCH);
    let pieces = chunks(noise.clone());

    measure("cut", &|| drop(black_box(cut(&noise, true))));
    measure("fingerprint", &|| drop(black_box(Domain::SYSTEM.fingerprint_chunks(&pieces))));
    measure("fingerprint one at a time", &|| {
        _ = black_box(Domain::SYSTEM.fingerprint(Kind::Data, &[], &noise))
    });
    measure("checksum", &|| _ = black_box(onefold_disk::checksum(&noise)));
    for streams in [1, 8, 32] {
        measure(&format!("md5 of {streams}"), &|| {
            let mut hashes = vec![Md5State::new(); streams];
            onefold_content::update_md5_lanes(
                Md5Many::new(),
                &mut hashes,
                noise.chunks(BATCH / streams).collect(),
            );
            black_box(hashes);
        });
    }

    let text = chunks(log_lines());
    let pack =
        || Plain::of_chunks(&Domain::SYSTEM, text.clone()).into_iter().map(Plain::pack).collect::<Vec<_>>();
    let packed = pack();
    measure("fingerprint and pack text", &|| drop(black_box(pack())));
    measure("unpack text", &|| packed.iter().for_each(|block| drop(black_box(unpack(block)))));

    let cipher = Cipher::new(&Secret([1; 32]));
    let seal = || cipher.seal(Plain::of_chunks(&cipher.domain, pieces.clone()), [2; 12]);
    measure("fingerprint and seal", &|| drop(black_box(seal())));
    measure("fingerprint, seal and open", &|| cipher.open(&mut seal()).expect("its own blocks"));

    for (data, parity) in [(4, 2), (9, 3)] {
        let plan = Plan { homes: vec![Home { node: NodeId(0), disk: DiskId(0) }; data + parity], data };
        let body = Body { class: Class::Data, pieces: pieces.clone() };
        measure(&format!("encode {data}+{parity}"), &|| drop(black_box(encode(&body, &plan))));
        let (shape, fragments) = encode(&body, &plan).expect("a valid code");
        let others: Vec<_> = (0..).zip(fragments).map(|(index, payload)| (index, payload.bytes)).collect();
        measure(&format!("decode {data}+{parity}"), &|| {
            drop(black_box(decode(&shape, 0, &others[1..=data])))
        });
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
