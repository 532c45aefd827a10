//! Drives the real tools. Each keeps its own state between calls, as it would in service.

use std::fmt::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use onefold_derrick::{Cluster, Layout};
use tempfile::TempDir;

use crate::GB;

/// `osdmaptool` makes no pool with more.
pub const CEPH_WIDEST: usize = 10;

pub struct Rival {
    folder: TempDir,
    groups: usize,
    width: usize,
    /// How many of the cluster's disks it has been told of.
    known: usize,
}

impl Rival {
    pub fn new(groups: usize, width: usize) -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir()?, groups, width, known: 0 })
    }

    /// CRUSH alone.
    pub fn crush(&self, cluster: &Cluster) -> Result<Layout> {
        self.compile(cluster)?;
        let (width, last) = (self.width, self.groups - 1);
        let mappings = self.run(&format!(
            "crushtool -i crush --test --show-mappings --num-rep {width} --min-x 0 --max-x {last}"
        ))?;
        self.bracketed(cluster, &mappings)
    }

    /// CRUSH, and then the upmap balancer at its strictest, until it finds nothing more.
    pub fn upmap(&mut self, cluster: &Cluster) -> Result<Layout> {
        self.compile(cluster)?;
        if std::mem::replace(&mut self.known, cluster.disks.len()) == 0 {
            // The pool gets a group for each device. Devices that CRUSH does not name get no data.
            let (devices, width) = (self.groups, self.width);
            self.run(&format!("osdmaptool map --createsimple {devices} --with-default-pool --pg-bits 0 --pgp-bits 0 --osd_pool_default_size={width}"))?;
        }
        ensure!(cluster.disks.len() <= self.groups, "the map has too few devices");
        self.run("osdmaptool map --import-crush crush --mark-up-in --save")?;
        self.run(
            "osdmaptool map --upmap commands --upmap-max 10000 --upmap-deviation 1 --upmap-active --save",
        )?;
        self.bracketed(cluster, &self.run("osdmaptool map --test-map-pgs-dump")?)
    }

    /// With `overload`, a device may take that share more than its due to keep a group's parts apart.
    pub fn swift(&mut self, cluster: &Cluster, overload: &str) -> Result<Layout> {
        if self.known == 0 {
            self.run(&format!(
                "swift-ring-builder ring.builder create {} {} 0",
                self.groups.ilog2(),
                self.width
            ))?;
            self.run(&format!("swift-ring-builder ring.builder set_overload {overload}"))?;
        }
        let mut add = String::from("swift-ring-builder ring.builder add");
        for disk in &cluster.disks[std::mem::replace(&mut self.known, cluster.disks.len())..] {
            write!(add, " r1z1-192.0.2.{}:6200/d{} {}", disk.home.node.0, disk.home.disk.0, disk.size / GB)?;
        }
        self.run(&add)?;
        // A rebalance moves one part of a group at most, and warns when it has nothing worth saving.
        for _ in 0..self.width {
            let output = self.command("swift-ring-builder ring.builder rebalance --seed 1").output()?;
            ensure!(output.status.code().is_some_and(|code| code < 2), "the rebalance failed: {output:?}");
            if !String::from_utf8_lossy(&output.stdout).contains("Reassigned") {
                break;
            }
        }
        // The file ends with a table of 16-bit device numbers, one row for each part.
        let ring = self.command("gzip -dc ring.ring.gz").output()?.stdout;
        let table =
            &ring[ring.len().checked_sub(2 * self.groups * self.width).context("the ring is short")?..];
        let device = |at: usize| usize::from(u16::from_ne_bytes([table[2 * at], table[2 * at + 1]]));
        let group = |group| {
            (0..self.width).map(|part| cluster.disks[device(part * self.groups + group)].home).collect()
        };
        Ok((0..self.groups).map(group).collect())
    }

    fn compile(&self, cluster: &Cluster) -> Result<()> {
        let mut map = String::new();
        for tunable in [
            "choose_local_tries 0",
            "choose_local_fallback_tries 0",
            "choose_total_tries 500",
            "chooseleaf_descend_once 1",
            "chooseleaf_vary_r 1",
            "chooseleaf_stable 1",
            "straw_calc_version 1",
            "allowed_bucket_algs 54",
        ] {
            writeln!(map, "tunable {tunable}")?;
        }
        (0..cluster.disks.len()).try_for_each(|disk| writeln!(map, "device {disk} osd.{disk}"))?;
        writeln!(map, "type 0 osd\ntype 1 host\ntype 2 root")?;
        let largest = cluster.disks.iter().map(|disk| disk.size).max().unwrap_or(1) as f64;
        let mut root = String::from("root default { id -1 alg straw2 hash 0\n");
        for (node, disks) in cluster.disks.chunk_by(|a, b| a.home.node == b.home.node).enumerate() {
            writeln!(map, "host h{node} {{ id -{} alg straw2 hash 0", node + 2)?;
            for disk in disks {
                writeln!(
                    map,
                    "item osd.{} weight {:.5}",
                    disk.home.disk.0,
                    8.0 * disk.size as f64 / largest
                )?;
            }
            writeln!(map, "}}")?;
            writeln!(root, "item h{node}")?;
        }
        writeln!(map, "{root}}}\nrule coded {{ id 0 type replicated min_size 1 max_size 12")?;
        writeln!(map, "step take default step chooseleaf indep 0 type host step emit }}")?;
        std::fs::write(self.folder.path().join("crush.txt"), map)?;
        self.run("crushtool -c crush.txt -o crush").map(drop)
    }

    /// Both of Ceph's tools print a group as `[3,1,4]`.
    fn bracketed(&self, cluster: &Cluster, text: &str) -> Result<Layout> {
        let lists = text.lines().filter_map(|line| Some(line.split_once('[')?.1.split_once(']')?.0));
        let home = |device: &str| Some(cluster.disks.get(device.parse::<usize>().ok()?)?.home);
        let layout: Layout = lists.map(|list| list.split(',').filter_map(home).collect()).collect();
        ensure!(layout.len() == self.groups, "expected {} groups in: {text}", self.groups);
        Ok(layout)
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(self.folder.path());
        command
    }

    fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line).output().with_context(|| format!("running {line}"))?;
        ensure!(output.status.success(), "{line} failed: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }
}
