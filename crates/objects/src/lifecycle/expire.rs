//! Applying the rules to one key, under its lock.
//!
//! The request names a key and no version, so an overwrite that came first is what gets judged. It carries the
//! rules of the catalog version that it names, so an owner that enforces a later one refuses it.

use bytes::Bytes;
use onefold_meta::Cursor;
use serde::{Deserialize, Serialize};

use super::Lifecycle;
use crate::checked::Checked;
use crate::history::{Found, History};
use crate::layout::{Family, Space};
use crate::query::read_upload;
use crate::ranges::{Call, Held, Miss};
use crate::revision::Revision;
use crate::{Governance, Rank, Refusal, Removal, Result, Timestamp, UploadId};

/// The versions that one request looks at. It must be well above the 100 that a rule may keep.
const BATCH: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Expire {
    pub key: Bytes,
    pub rules: Lifecycle,
    pub target: Target,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Target {
    /// Those newer than this rank have been seen to.
    Versions(Option<Rank>),
    Upload(UploadId),
}

impl Checked<Expire> {
    fn family(&self) -> Family {
        Space::objects(self.bucket.id).family(&self.request.key)
    }
}

impl Call for Checked<Expire> {
    /// What is left to do for the key.
    type Answer = Option<Target>;
    const REPEATABLE: bool = false;

    fn place(&self) -> Bytes {
        self.family().into()
    }

    async fn serve(&self, held: &Held, named: Option<u64>) -> Result<Self::Answer, Miss> {
        let mut revision = Revision::begin(self, self.family(), held, named).await?;
        let outcome = match self.request.target {
            Target::Versions(resume) => self.request.versions(&mut revision, resume).await,
            Target::Upload(id) => self.request.upload(&mut revision, id).await.map(|()| None),
        };
        revision.commit(outcome).await
    }
}

impl Expire {
    async fn versions(&self, revision: &mut Revision<'_>, resume: Option<Rank>) -> Result<Option<Target>> {
        let mut review = Review::new(revision.history(), &self.key, &self.rules, resume);
        let now = revision.now.earliest;
        while let Some(due) = review.next(&revision.family, now).await? {
            match due {
                Due::Version(found) => revision.discard(&found, Governance::Obey)?,
                Due::Current => drop(revision.delete(&Removal::default()).await?),
                Due::Unseen(rank) => return Ok(Some(Target::Versions(Some(rank)))),
            }
        }
        Ok(None)
    }

    async fn upload(&self, revision: &mut Revision<'_>, id: UploadId) -> Result<()> {
        let upload = read_upload(revision.transaction.view(), &revision.family, id).await?;
        let due = self.rules.abortion(&self.key, upload.created);
        due.filter(|(due, _)| *due <= revision.now.earliest).ok_or(Refusal::PreconditionFailed)?;
        revision.drop_upload(id);
        Ok(())
    }
}

pub(super) enum Due {
    /// It goes for good.
    Version(Box<Found>),
    /// The key is deleted as a client would delete it. Nothing follows.
    Current,
    /// The batch is over, and the next goes on from this rank. Nothing follows.
    Unseen(Rank),
}

/// A walk down a key's versions that gives what is due.
pub(super) struct Review<'a> {
    key: &'a [u8],
    rules: &'a Lifecycle,
    /// None once the walk is over.
    versions: Option<Cursor>,
    /// Once enough have stayed for every rule's count, the walk leaps to here.
    resume: Option<Rank>,
    most_kept: Option<u32>,
    current: Option<Found>,
    /// The last version that stays. What follows has been noncurrent at least since it was made.
    successor: (Rank, Timestamp),
    /// The noncurrent versions that stay, counting those leapt over as one.
    kept: u32,
    seen: usize,
}

impl<'a> Review<'a> {
    /// It finds nothing due in a key that may have lost versions.
    pub fn new(history: History<'_>, key: &'a [u8], rules: &'a Lifecycle, resume: Option<Rank>) -> Self {
        let versions = (!history.may_have_lost()).then(|| history.versions());
        let most_kept = rules.covering(key).filter_map(|rule| Some(rule.noncurrent?.keep.unwrap_or(0))).max();
        let successor = (Rank::UNVERSIONED, Timestamp::default());
        Self { key, rules, versions, resume, most_kept, current: None, successor, kept: 0, seen: 0 }
    }

    pub async fn next(&mut self, family: &Family, now: Timestamp) -> Result<Option<Due>> {
        let Some(mut versions) = self.versions.take() else { return Ok(None) };
        while let Some(found) = Found::next(&mut versions).await? {
            self.seen += 1;
            let stays = (found.rank, found.object.summary.modified);
            if self.current.is_none() {
                self.current = Some(found);
            } else if self.is_due(&found, now) {
                self.versions = Some(versions);
                return Ok(Some(match self.seen > BATCH {
                    true => self.pause(),
                    false => Due::Version(found.into()),
                }));
            } else {
                self.kept += 1;
            }
            self.successor = stays;
            match self.most_kept {
                None if self.kept > 0 => break,
                _ if self.seen > BATCH => return Ok(Some(self.pause())),
                Some(most) if self.kept >= most => {
                    if let Some(resume) = self.resume.take().filter(|resume| *resume < stays.0) {
                        versions.seek(&family.version(resume));
                        self.kept += 1;
                    }
                }
                _ => {}
            }
        }
        Ok(self.current.take().and_then(|current| self.judge_current(current, now)))
    }

    fn pause(&mut self) -> Due {
        self.versions = None;
        Due::Unseen(self.successor.0)
    }

    fn is_due(&self, Found { object, .. }: &Found, now: Timestamp) -> bool {
        let (description, since) = (&object.details.description, self.successor.1);
        let due = self.rules.noncurrent_expiry(
            self.key,
            (object.summary.size, &description.tags),
            since,
            self.kept,
        );
        due.is_some_and(|due| due <= now) && description.check_removal(now, Governance::Obey).is_ok()
    }

    fn judge_current(&self, current: Found, now: Timestamp) -> Option<Due> {
        let (summary, tags) = (&current.object.summary, &current.object.details.description.tags);
        self.rules.expiry(self.key, summary, tags).filter(|(due, _)| *due <= now)?;
        match summary.delete_marker {
            true => (self.kept == 0).then(|| Due::Version(current.into())),
            false => Some(Due::Current),
        }
    }
}
