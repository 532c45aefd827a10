//! Many deletes at once, so that they share syncs of the log.
//!
//! Updates of one key cannot share a sync, since each holds the key until it commits. So a key's versions go
//! in one update.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use onefold_policy::Truth;
use serde::{Deserialize, Serialize};
use tokio::task::coop::unconstrained;

use crate::checked::Checked;
use crate::layout::{Family, Space};
use crate::permit::{Evidence, Permit};
use crate::ranges::{Call, Held, Miss};
use crate::revision::Revision;
use crate::{Bucket, Error, Governance, Objects, Refusal, Removal, Result, Summary, VersionId};

/// The handle that is to delete, the key, and what of it.
type Deletion = (Objects, Bytes, Removal);
type Outcome = Result<Option<Summary>>;

/// Removes those of a key's versions whose locks allow it.
#[derive(Serialize, Deserialize)]
pub struct Discard {
    key: Bytes,
    versions: Vec<(VersionId, Governance)>,
}

impl Checked<Discard> {
    fn family(&self) -> Family {
        Space::objects(self.bucket.id).family(&self.request.key)
    }
}

impl Call for Checked<Discard> {
    type Answer = Vec<Outcome>;
    const REPEATABLE: bool = false;
    const IN_FAMILY: bool = true;

    fn place(&self) -> Bytes {
        self.family().into()
    }

    async fn serve(&self, held: &Held, named: Option<u64>) -> Result<Self::Answer, Miss> {
        let (mut revision, mut outcomes) =
            (Revision::begin(self, self.family(), held, named).await?, Vec::new());
        for &(id, governance) in &self.request.versions {
            outcomes.push(revision.remove(id, governance).await);
        }
        revision.commit(Ok(outcomes)).await
    }
}

struct Unanimous(Vec<Arc<dyn Permit>>);

impl Permit for Unanimous {
    fn judge(&self, bucket: &Bucket, evidence: Evidence<'_>) -> Result<Truth, Refusal> {
        self.0.iter().try_fold(Truth::Yes, |least, permit| Ok(least.min(permit.judge(bucket, evidence)?)))
    }
}

impl Objects {
    /// The handles may differ in their permits only. The outcomes are in the order of the deletions.
    pub async fn delete_all(bucket: &Bucket, deletions: Vec<Deletion>) -> Vec<Outcome> {
        let (mut singles, mut by_key) = (Vec::new(), BTreeMap::<Bytes, Vec<_>>::new());
        for (at, deletion) in deletions.into_iter().enumerate() {
            match &deletion {
                (_, key, Removal { version: Some(VersionId::Ranked(_)), conditions, .. })
                    if conditions.is_empty() =>
                {
                    by_key.entry(key.clone()).or_default().push((at, deletion))
                }
                _ => singles.push(vec![(at, deletion)]),
            }
        }
        let delete = |group: Vec<(usize, Deletion)>| async {
            let (places, group): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            places.into_iter().zip(delete_of_one_key(bucket, group).await)
        };
        // Within tokio's budget for one turn, only some dozens would reach the log together.
        let outcomes =
            unconstrained(join_all(singles.into_iter().chain(by_key.into_values()).map(delete))).await;
        BTreeMap::from_iter(outcomes.into_iter().flatten()).into_values().collect()
    }
}

async fn delete_of_one_key(bucket: &Bucket, deletions: Vec<Deletion>) -> Vec<Outcome> {
    if let [(objects, key, _), _, ..] = &deletions[..] {
        let permits = deletions.iter().filter_map(|(objects, ..)| objects.permit.clone()).collect();
        let versions =
            deletions.iter().filter_map(|(.., removal)| Some((removal.version?, removal.governance)));
        let discard = Discard { key: key.clone(), versions: versions.collect() };
        match Box::pin(objects.clone().permitted(Arc::new(Unanimous(permits))).ask(bucket, discard)).await {
            Ok(outcomes) => return outcomes,
            // A policy may allow some of the versions.
            Err(Error::Refused(Refusal::AccessDenied)) => {}
            Err(error) => return vec![Err(error); deletions.len()],
        }
    }
    let mut outcomes = Vec::new();
    for (objects, key, removal) in deletions {
        outcomes.push(objects.delete(bucket, key, removal).await);
    }
    outcomes
}
