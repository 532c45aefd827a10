//! Marking, in this process, of trees whose pointer blocks are really on disks.
//!
//! Marking reads no data block, so theirs are only addresses: in order, as many to a run as 8 MiB holds.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use onefold_block::{Address, BlockStore, BlockWriter, Domain, Epoch, Fingerprint, Kind, RunId, Serial};
use onefold_env::Env;
use onefold_harness::Usage;
use onefold_node::{Config, Drive, FolderDrive, Memory, Node};
use onefold_reduce::Plain;

use crate::site::DISKS;
use crate::{Options, row};

const BLOCKS_PER_RUN: u64 = 117;
/// The average of real pointer blocks.
const CHILDREN: u64 = 96;

fn data_block(index: u64) -> Address {
    let serial = Serial { incarnation: u32::MAX, count: index / BLOCKS_PER_RUN };
    let run = RunId::new(fastrand::Rng::with_seed(serial.count).u64(..), false, Epoch(0), serial);
    let mut fingerprint = Fingerprint([0; 32]);
    fastrand::fill(&mut fingerprint.0);
    Address { run, number: (index % BLOCKS_PER_RUN) as u32, fingerprint }
}

async fn parent(writer: &dyn BlockWriter, children: Vec<Address>) -> Result<Address> {
    let lengths = vec![0; 4 * children.len()];
    Ok(writer.put(vec![Plain::new(&Domain::SYSTEM, Kind::Node, children, lengths.into()).pack()]).await?[0])
}

/// An object of 160 pointer blocks, which is about 1 GiB, in runs of its own.
async fn object(node: &Node, number: u64) -> Result<(Address, u64)> {
    const POINTERS: u64 = 160;
    let (writer, mut pointers) = (node.engine.upkeep_writer(), Vec::new());
    for first in (number * POINTERS..).take(POINTERS as usize).map(|pointer| pointer * CHILDREN) {
        pointers.push(parent(&*writer, (first..first + CHILDREN).map(data_block).collect()).await?);
    }
    let root = parent(&*writer, pointers).await?;
    writer.commit().await?;
    Ok((root, 1 + POINTERS * (1 + CHILDREN)))
}

pub async fn measure(options: &Options) -> Result<()> {
    let folder = tempfile::tempdir_in(&options.dir)?;
    let drive = |disk| {
        Ok(Arc::new(FolderDrive::new(&folder.path().join(format!("{disk}")), None)?) as Arc<dyn Drive>)
    };
    let config =
        Config::alone("marking".into(), (0..DISKS).map(drive).collect::<Result<_>>()?, Memory(1 << 30));
    let node = Node::start(Config { access: false, ..config }, Env::system()).await?;
    let mut objects = Vec::new();
    for number in 0..options.size(1300, 10) {
        objects.push(object(&node, number).await?);
    }

    let cpu = || Usage::of(&[std::process::id()]).cpu;
    for objects in [&objects[..objects.len() / 10], &objects] {
        let (roots, blocks): (Vec<Address>, Vec<u64>) = objects.iter().copied().unzip();
        let (began, used) = (Instant::now(), cpu());
        let marks = node.collector.mark(&roots).await?;
        let (took, used, blocks) = (began.elapsed(), cpu() - used, blocks.iter().sum::<u64>());
        ensure!(marks.count() == blocks, "{} of {blocks} blocks were marked", marks.count());
        let millions = blocks as f64 / 1e6;
        row(
            &format!("Marking {millions:.1} million blocks"),
            format!(
                "{took:.2?}: {:.1} million a second of processor time, {:.2} bits a block",
                millions / used.as_secs_f64(),
                8.0 * marks.memory() as f64 / blocks as f64
            ),
        );
    }
    node.stop().await;
    Ok(())
}
