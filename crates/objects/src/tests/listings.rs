use std::collections::BTreeSet;

use futures::future::join_all;

use super::*;
use crate::update::Change;

const KEYS: [&str; 12] = ["\0", "a", "a\0", "a\0/b", "a+", "a/", "a//", "a/b", "a/b/c", "a1", "b//c", "é/\0"];

fn listing(prefix: &str, delimiter: &str, limit: usize) -> Listing {
    Listing { prefix: key(prefix), delimiter: key(delimiter), after: Bytes::new(), limit }
}

fn names<T>(page: &Page<T>) -> Vec<Bytes> {
    let mut names: Vec<_> = page.items.iter().map(|(key, _)| key).chain(&page.prefixes).cloned().collect();
    names.sort();
    names
}

/// What a listing of `KEYS` must give, worked out the slow way.
fn model(prefix: &str, delimiter: &str, after: &str) -> Vec<Bytes> {
    let roll_up = |name: &'static str| match name[prefix.len()..].find(delimiter) {
        Some(at) if !delimiter.is_empty() => &name[..prefix.len() + at + delimiter.len()],
        _ => name,
    };
    let names: BTreeSet<_> = KEYS.into_iter().filter(|name| name.starts_with(prefix)).map(roll_up).collect();
    names.into_iter().filter(|name| *name > after).map(key).collect()
}

#[tokio::test(start_paused = true)]
async fn pages_of_objects_and_of_uploads_add_up_to_the_model() {
    check_pages(&Store::new().await).await;
}

#[tokio::test(start_paused = true)]
async fn pages_span_owners() {
    let nodes = Store::spread(&["a\0/", "a/", "a//", "a/b/c", "a2", "a3"]).await;
    for (node, name) in [(6, "a/"), (5, "a/b"), (4, "c")] {
        nodes[node].split(Space::upload_index(nodes[0].bucket.id), name, NodeId(node as u64 - 1)).await;
    }
    check_pages(&nodes[0]).await;
}

async fn check_pages(store: &Store) {
    for name in KEYS {
        store.put(name, b"").await;
        store.put_part(name, store.start_upload(name).await, 1, b"").await.unwrap();
    }
    let cases = ["", "a", "a/", "a\0", "z"].into_iter().flat_map(|prefix| {
        ["", "/", "//", "\0"].into_iter().flat_map(move |delimiter| {
            [("", 1), ("", 100), ("a", 2), ("a/b", 3), ("zz", 1)]
                .map(|(after, limit)| (prefix, delimiter, after, limit))
        })
    });
    for case @ (prefix, delimiter, after, limit) in cases {
        let (mut all, mut next) = (Vec::new(), Some(key(after)));
        while let Some(after) = next {
            let listing = Listing { after, ..listing(prefix, delimiter, limit) };
            let page = store.objects.list(&store.bucket, listing.clone()).await.unwrap();
            let uploads = store.objects.list_uploads(&store.bucket, listing, None).await.unwrap();
            assert_eq!((names(&page), &page.next), (names(&uploads), &uploads.next), "{case:?}");
            assert!(page.next.is_none() || names(&page).len() == limit, "{case:?}");
            all.extend(names(&page));
            next = page.next;
        }
        assert_eq!(all, model(prefix, delimiter, after), "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn uploads_of_one_key_resume_by_id_and_stale_index_entries_are_not_listed() {
    let store = Store::new().await;
    let mut ids = join_all((0..100).map(|_| store.start_upload("key"))).await;
    ids.sort();
    for name in ["crashed/key", "key"] {
        store.objects.change(&store.bucket, key(name), Change::Index(UploadId([0; 16]))).await.unwrap();
    }
    let first = store.objects.list_uploads(&store.bucket, listing("", "/", 70), None).await.unwrap();
    let rest = Listing { after: first.next.unwrap(), ..listing("", "/", 30) };
    let second = store.objects.list_uploads(&store.bucket, rest, Some(ids[69])).await.unwrap();
    assert!(first.items.iter().chain(&second.items).map(|(_, upload)| upload.id).eq(ids));
    assert_eq!((first.prefixes, second.next), (vec![], None));
}

#[tokio::test(start_paused = true)]
async fn listings_seek_past_what_they_do_not_show() {
    let store = Store::new().await;
    let (long, upload) = ("x".repeat(1000), store.start_upload("b").await);
    let names_under_a: Vec<_> = (0..3000).map(|n| format!("a/{n}{long}")).collect();
    join_all(names_under_a.iter().map(|name| store.put(name, b""))).await;
    join_all((1..=10_000).map(|number| store.put_part("b", upload, number, b""))).await;
    store.put("c", b"").await;
    let store = store.restart().await;

    let before = store.world.blocks.blocks_read();
    assert_eq!(names(&store.objects.list(&store.bucket, listing("", "/", 1000)).await.unwrap()), ["a/", "c"]);
    assert_eq!(
        names(&store.objects.list_uploads(&store.bucket, listing("", "", 1000), None).await.unwrap()),
        ["b"]
    );
    let (read, all) = (store.world.blocks.blocks_read() - before, store.world.blocks.block_count() as u64);
    assert!(read * 8 < all, "read {read} of {all} blocks");
}
