//! One group of workloads on one fresh server: what is prepared, what is timed, and what is checked afterwards.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onefold_harness::{MIB, Usage};

use crate::Options;
use crate::bodies::Bodies;
use crate::features::Feature;
use crate::load::{BUCKET, Expected, Load, Turns, sorted_keys};
use crate::report::Sample;
use crate::server::Server;
use crate::workloads::{Content, Group, Row, Step};

/// A PUT step ends early at this many bytes, which take 21 GiB with parity.
const MOST_BYTES: usize = 14 << 30;

/// How much data the steps need around them.
struct Scale {
    /// The earlier upload that mostly duplicate bodies repeat.
    base_size: usize,
    /// Reads cover this many times the server's cache.
    caches_read: usize,
    /// A listing has at least this many keys.
    keys_listed: usize,
}

const FULL: Scale = Scale { base_size: 256 * MIB, caches_read: 4, keys_listed: 5000 };
const SMOKE: Scale = Scale { base_size: 16 * MIB, caches_read: 0, keys_listed: 1100 };

pub struct Trial<'a> {
    server: &'a Server,
    group: &'a Group,
    feature: Feature,
    duration: Duration,
    scale: Scale,
    load: Load,
    bodies: Vec<Bodies>,
    /// How many objects have been written.
    objects: usize,
}

impl<'a> Trial<'a> {
    pub async fn run(
        server: &'a Server,
        group: &'a Group,
        feature: Feature,
        options: &Options,
    ) -> Result<Vec<(Row, Sample)>> {
        let scale = if options.smoke { SMOKE } else { FULL };
        let load = Load { client: server.client(), clients: group.clients };
        load.create_bucket(BUCKET, feature).await?;
        let bodies = Bodies::for_clients(group, scale.base_size);
        let mut trial =
            Self { server, group, feature, duration: options.duration, scale, load, bodies, objects: 0 };

        let mut samples = Vec::new();
        // The PUT runs even when it is not reported, so that the other steps always meet the same store.
        for row in group.rows(options.layout()).filter(|row| row.step == Step::Put || options.selects(row)) {
            let sample = match row.step {
                Step::Put => trial.put(&row).await?,
                Step::Get => trial.get(&row).await?,
                Step::List => trial.list(&row).await?,
                Step::Delete => trial.delete(&row).await?,
            };
            eprintln!("  {}: {}", row.name, sample.describe(&row));
            if options.selects(&row) {
                samples.push((row, sample));
            }
        }
        Ok(samples)
    }

    async fn put(&mut self, row: &Row) -> Result<Sample> {
        if self.group.content == Content::MostlyDuplicate {
            self.load.put_base(self.bodies[0].base(), self.feature).await?;
        }
        let before = self.server.stored_bytes();
        let meter = Meter::start(self.server)?;
        let turns = Turns::new(0, self.group.clients, MOST_BYTES / self.group.size, self.duration);
        self.objects = self.load.put(turns, &mut self.bodies).await?;
        let sample = meter.stop(row, self.objects);

        if let Some((before, after)) = before.zip(self.server.stored_bytes()) {
            let share = (after as f64 - before as f64) / (self.objects * self.group.size) as f64;
            let expected = match self.group.content {
                // Metadata comes on top, and for small objects it is a large share.
                Content::New => 0.99..f64::INFINITY,
                // A chunk or two at each seam is new as well.
                Content::MostlyDuplicate => 0.09..0.16,
            };
            eprintln!("  stored {:.1}% of the bytes sent", share * 100.0);
            ensure!(expected.contains(&share), "{}: the share stored should be in {expected:?}", row.name);
        }
        Ok(sample)
    }

    async fn get(&mut self, row: &Row) -> Result<Sample> {
        let past_the_cache = (self.scale.caches_read * self.server.cache_size()).div_ceil(self.group.size);
        self.fill_to(past_the_cache).await?;
        let mut objects: Vec<_> = (0..self.objects)
            .map(|object| Expected { object, crc: self.bodies[0].crc_of(object as u64) })
            .collect();
        fastrand::Rng::with_seed(0).shuffle(&mut objects);

        let meter = Meter::start(self.server)?;
        let turns = Turns::new(0, past_the_cache.max(1), usize::MAX, self.duration);
        Ok(meter.stop(row, self.load.get(turns, &objects, self.group.size).await?))
    }

    async fn list(&mut self, row: &Row) -> Result<Sample> {
        self.fill_to(self.scale.keys_listed).await?;
        let keys = sorted_keys(0..self.objects);
        let meter = Meter::start(self.server)?;
        // A listing has no merge to span, so half the time will do.
        Ok(meter.stop(row, self.load.list(Turns::new(0, 1, usize::MAX, self.duration / 2), &keys).await?))
    }

    async fn delete(&mut self, row: &Row) -> Result<Sample> {
        let meter = Meter::start(self.server)?;
        let deleted = self.load.delete(Turns::new(0, 1, self.objects, self.duration)).await?;
        let sample = meter.stop(row, deleted);
        self.load.check_listing(&sorted_keys(deleted..self.objects)).await?;
        Ok(sample)
    }

    /// Writes more objects, untimed, until there are this many.
    async fn fill_to(&mut self, objects: usize) -> Result<()> {
        self.objects = self
            .load
            .put(Turns::new(self.objects, objects, objects, Duration::ZERO), &mut self.bodies)
            .await?;
        Ok(())
    }
}

/// The time and CPU that pass during a step.
struct Meter<'a> {
    server: &'a Server,
    server_cpu: Duration,
    client_cpu: Duration,
    started: Instant,
}

impl<'a> Meter<'a> {
    fn start(server: &'a Server) -> Result<Self> {
        server.settle()?;
        Ok(Self { server, server_cpu: server.usage().cpu, client_cpu: own_cpu(), started: Instant::now() })
    }

    fn stop(self, row: &Row, objects: usize) -> Sample {
        let units = objects as f64 * row.units_per_object;
        let micros_per_unit = |cpu: Duration| cpu.as_secs_f64() * 1e6 / units;
        Sample {
            rate: units / self.started.elapsed().as_secs_f64(),
            server_cpu: micros_per_unit(self.server.usage().cpu - self.server_cpu),
            client_cpu: micros_per_unit(own_cpu() - self.client_cpu),
        }
    }
}

fn own_cpu() -> Duration {
    Usage::of(&[std::process::id()]).cpu
}
