//! How the time of a cycle and of a verify grows with the store. Half of its objects have just been deleted.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, stream};
use onefold_harness::{KIB, MIB, random_bytes};

use crate::site::Site;
use crate::{Options, row};

const AT_ONCE: usize = 16;

/// The seconds of a cycle, and of a verify.
async fn seconds(options: &Options, objects: u64) -> Result<[f64; 2]> {
    let site = Site::start(options).await;
    let len = |key: u64| if key % 100 < 2 { 4 * MIB } else { 16 * KIB };
    stream::iter(0..objects)
        .for_each_concurrent(AT_ONCE, |key| site.put(key, random_bytes(key, len(key))))
        .await;
    // So that the small objects are in runs, and in old ones.
    site.collect().await?;
    stream::iter((0..objects).step_by(2)).for_each_concurrent(AT_ONCE, |key| site.delete(key)).await;
    let (cycle, began) = (site.collect().await?, Instant::now());
    site.store.nodectl(&["verify"]).success();
    Ok([cycle, began.elapsed().as_secs_f64()])
}

pub async fn measure(options: &Options) -> Result<()> {
    let objects = options.size(5000, 20);
    let (small, large) = (seconds(options, objects).await?, seconds(options, 10 * objects).await?);
    for (at, name) in ["A cycle", "A verify"].into_iter().enumerate() {
        row(
            &format!("{name} on {} objects, against {objects}", 10 * objects),
            format!("{:.2} s against {:.2} s: {:.1} times", large[at], small[at], large[at] / small[at]),
        );
    }
    Ok(())
}
