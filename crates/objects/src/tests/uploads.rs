use super::*;
use crate::update::Change;
use crate::version::Draft;

const PART: usize = 5 << 20;

impl Store {
    async fn complete(&self, id: UploadId, completion: Completion) -> Result<Summary> {
        self.objects
            .complete_upload(&self.bucket, key("key"), id, completion)
            .await
            .map(|(summary, _)| summary)
    }
}

fn of(parts: &[ChosenPart]) -> Completion {
    Completion { parts: parts.to_vec(), ..Completion::default() }
}

#[tokio::test(start_paused = true)]
async fn completing_joins_the_chosen_parts_drops_the_rest_and_may_be_repeated() {
    let store = Store::new().await;
    let (id, body) = (store.start_upload("key").await, noise(1, PART + 10));
    store.put_part("key", id, 2, b"replaced").await.unwrap();
    let first = store.put_part("key", id, 2, &body[..PART]).await.unwrap();
    store.put_part("key", id, 3, b"unused").await.unwrap();
    let last = store.put_part("key", id, 10_000, &body[PART..]).await.unwrap();
    assert_eq!(store.usage().await, (0, body.len() as u64 + 6));

    let digest = Some(Digest::Crc32(crc_fast::crc32_iso_hdlc(&body).to_be_bytes()));
    let completion = Completion { digest, scope: Some(Scope::FullObject), ..of(&[first, last]) };
    let summary = store.complete(id, completion.clone()).await.unwrap();
    assert_eq!((summary.etag.parts, store.usage().await), (2, (1, body.len() as u64)));

    let store = store.restart().await;
    let object = store.get("key").await.unwrap();
    assert_eq!(store.bytes(&object).await, body);
    assert_eq!((object.part(1), object.part(2)), (Some((PART as u64..body.len() as u64, last.digest)), None));
    assert_eq!(store.complete(id, completion).await.unwrap(), summary);
    assert_eq!(refusal(store.complete(id, of(&[first])).await), Refusal::NoSuchUpload);
    assert_eq!(refusal(store.put_part("key", id, 1, b"late").await), Refusal::NoSuchUpload);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_completion_leaves_the_upload_as_it_was() {
    let store = Store::new().await;
    store.put("key", b"old").await;
    let scheme = Scheme::new(Algorithm::Crc32, None);
    let id =
        store.objects.create_upload(&store.bucket, key("key"), Description::default(), scheme).await.unwrap();
    let a = store.put_part("key", id, 1, b"a").await.unwrap();
    let b = store.put_part("key", id, 2, b"b").await.unwrap();
    let absent = Conditions { if_none_match: Some(Tags::Any), ..Conditions::default() };
    for (completion, expected) in [
        (of(&[b, a]), Refusal::PartOrder),
        (of(&[a, a]), Refusal::PartOrder),
        (of(&[a, b]), Refusal::PartTooSmall(a.number)),
        (of(&[ChosenPart { etag: b.etag, ..a }]), Refusal::WrongPart(a.number)),
        (of(&[ChosenPart { digest: b.digest, ..a }]), Refusal::WrongPart(a.number)),
        (of(&[ChosenPart { digest: None, ..a }]), Refusal::PartChecksumMissing(a.number)),
        (Completion { size: Some(2), ..of(&[a]) }, Refusal::WrongSize),
        (Completion { digest: a.digest, ..of(&[a]) }, Refusal::WrongChecksum),
        (Completion { scope: Some(Scope::FullObject), ..of(&[a]) }, Refusal::WrongScheme),
        (Completion { conditions: absent, ..of(&[a]) }, Refusal::PreconditionFailed),
    ] {
        assert_eq!(refusal(store.complete(id, completion).await), expected);
        assert_eq!(store.usage().await, (1, 5));
    }
    assert_eq!(store.complete(id, of(&[b])).await.unwrap().checksum.unwrap().scope, Scope::Composite);
}

#[tokio::test(start_paused = true)]
async fn the_owner_refuses_a_completion_whose_part_was_replaced_on_the_way() {
    let store = Store::new().await;
    let upload = store.start_upload("key").await;
    let old = store.put_part("key", upload, 1, b"").await.unwrap();
    store.put_part("key", upload, 1, b"new").await.unwrap();
    let (details, content) = Default::default();
    let draft = Draft { size: 0, etag: old.etag, checksum: None, details, content };
    let change = Change::Complete { upload, parts: vec![old], draft, conditions: Conditions::default() };
    assert_eq!(
        refusal(store.objects.change(&store.bucket, key("key"), change).await),
        Refusal::WrongPart(old.number)
    );
}

#[tokio::test(start_paused = true)]
async fn parts_come_in_pages_and_an_abort_drops_only_its_own() {
    let store = Store::new().await;
    let (kept, aborted) = (store.start_upload("key").await, store.start_upload("key").await);
    for number in [300, 1, 255, 256] {
        store.put_part("key", kept, number, b"k").await.unwrap();
        store.put_part("key", aborted, number, b"aborted").await.unwrap();
    }
    store.objects.abort_upload(&store.bucket, key("key"), aborted).await.unwrap();
    assert_eq!(store.usage().await, (0, 4));
    for (after, numbers, truncated) in [(0, [1, 255], true), (255, [256, 300], false)] {
        let page = store
            .objects
            .list_parts(&store.bucket, key("key"), kept, PartNumber::new(after), 2)
            .await
            .unwrap();
        assert!(page.parts.iter().map(|part| part.number.get()).eq(numbers));
        assert_eq!(page.truncated, truncated);
    }
}
