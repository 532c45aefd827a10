//! Veeam's Smart Object Storage API.

use onefold_harness::{Auth, Client, Keys, MIB, Request, etag_of, random_bytes};

use crate::fixture::{Bucket, setup};

const SYSTEM: &str = ".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c/system.xml";
const CAPACITY: &str = ".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c/capacity.xml";

async fn space(client: &Client, bucket: &str) -> [usize; 3] {
    let xml = client.send(Request::get(CAPACITY).in_bucket(bucket)).await.ok().xml();
    ["Capacity", "Available", "Used"].map(|name| xml.text(name).parse().unwrap())
}

#[tokio::test]
async fn the_system_file_reads_as_an_object_but_is_not_listed_and_hides_none() {
    let bucket = Bucket::new().await;
    let answer = bucket.send(Request::get(SYSTEM)).await.ok();
    let xml = answer.xml();
    assert_eq!(
        (xml.text("ProtocolVersion"), xml.text("ProtocolCapabilities/CapacityInfo")),
        ("\"1.0\"", "true")
    );
    assert_eq!(bucket.head(SYSTEM).await.header("etag"), etag_of(&answer.body));
    bucket.send(Request::get(SYSTEM).header("range", "bytes=2-4")).await.has_status(206).has_body("xml");
    bucket.send(Request::get(SYSTEM).auth(Auth::Anonymous)).await.fails(403, "AccessDenied");
    bucket.assert_lacks(&SYSTEM.replace("system.xml", "other.xml")).await;
    assert!(bucket.keys().await.is_empty());

    bucket.put(SYSTEM, "stored").await;
    bucket.assert_holds(SYSTEM, "stored").await;
}

#[tokio::test]
async fn capacity_is_that_of_the_disks_less_parity_or_the_tightest_quota() {
    let store = setup().disks(6).disk_size("100MiB").start();
    let bucket = Bucket::on(&store).await;
    let [capacity, before, _] = space(&bucket.client, &bucket.name).await;
    // Four of the six disks hold data, and each keeps a reserve.
    assert!((300 * MIB..=400 * MIB).contains(&capacity), "{capacity}");
    for key in ["first", "same again"] {
        bucket.put(key, random_bytes(1, 12 * MIB)).await;
    }
    let [_, available, used] = space(&bucket.client, &bucket.name).await;
    assert!((12 * MIB..13 * MIB).contains(&used), "{used}");
    assert!((10 * MIB..24 * MIB).contains(&(before - available)), "{before} {available}");

    let account = store.json(&["account", "create", "veeam", "--quota", "10MiB"]);
    let [access, secret] = ["access_key", "secret_key"].map(|name| account[name].as_str().unwrap().into());
    let client = Client::new(store.s3(), Keys { access, secret });
    for name in ["/one", "/two"] {
        client.send(Request::put(name)).await.ok();
        client.send(Request::put(format!("{name}/key")).body(vec![0; MIB])).await.ok();
    }
    store.json(&["bucket", "set", "two", "--quota", "4MiB"]);
    assert_eq!(space(&client, "one").await, [10 * MIB, 8 * MIB, 2 * MIB]);
    assert_eq!(space(&client, "two").await, [4 * MIB, 3 * MIB, MIB]);
    client.send(Request::get(bucket.path(CAPACITY))).await.fails(403, "AccessDenied");

    store.json(&["account", "set", "veeam", "--quota", "1TiB"]);
    let [capacity, left, _] = space(&client, "one").await;
    assert!(capacity == 1 << 40 && left <= available + MIB, "{capacity} {left}");
}
