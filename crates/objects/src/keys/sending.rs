//! What encryption adds to an update on its way to the key's owner, which has no keys.

use onefold_block::Hold;

use super::KeyFault;
use crate::catalog::State;
use crate::update::{Change, Update};
use crate::{Bucket, Checksum, Conditions, ETag, Error, Objects, Refusal, Result, Summary};

/// The object may be replaced by one under another key between two tries.
const TRIES: usize = 4;

impl Change {
    /// Gives the ETag and checksum of a version that it makes, as they were.
    pub fn hide_hashes(&mut self) -> Result<Option<(ETag, Option<Checksum>)>, KeyFault> {
        let (draft, parts) = match self {
            Self::Put { draft, .. } => (draft, &mut [][..]),
            Self::Complete { draft, parts, .. } => (draft, &mut parts[..]),
            _ => return Ok(None),
        };
        let Some(encryption) = &draft.details.description.encryption else { return Ok(None) };
        parts.iter_mut().try_for_each(|part| encryption.hide_part(&mut part.etag, &mut part.digest))?;
        let shown = (draft.etag, draft.checksum);
        draft.hide_hashes().map(|()| Some(shown))
    }

    fn conditions_on_tags(&mut self) -> Option<&mut Conditions> {
        let conditions = match self {
            Self::Put { conditions, .. } | Self::Complete { conditions, .. } => conditions,
            Self::Delete(removal) => &mut removal.conditions,
            _ => return None,
        };
        conditions.names_tags().then_some(conditions)
    }
}

impl Update {
    /// It is asked under the version of the catalog that the owner will enforce.
    fn vet(&self, state: &State, bucket: &Bucket) -> Result<(), Refusal> {
        let (description, is_new) = match &self.change {
            Change::Put { draft, .. } => (&draft.details.description, true),
            Change::CreateUpload(upload) => (&upload.description, true),
            Change::Complete { draft, .. } => (&draft.details.description, false),
            _ => return Ok(()),
        };
        match &description.encryption {
            Some(encryption) => Ok(encryption.vet(&state.keys, is_new)?),
            None if is_new && bucket.encryption.is_some() => Err(KeyFault::Outdated.into()),
            None => Ok(()),
        }
    }
}

impl Objects {
    /// `hold` keeps the addresses in it.
    pub(crate) async fn send(
        &self,
        hold: Option<&dyn Hold>,
        bucket: &Bucket,
        mut update: Update,
    ) -> Result<Option<Summary>> {
        match update.change.conditions_on_tags() {
            None => self.ask_under(hold, bucket, update, Update::vet).await,
            Some(_) => Box::pin(self.send_with_tags(hold, bucket, update)).await,
        }
    }

    async fn send_with_tags(
        &self,
        hold: Option<&dyn Hold>,
        bucket: &Bucket,
        mut update: Update,
    ) -> Result<Option<Summary>> {
        for _ in 1..TRIES {
            let outcome = self.ask_under(hold, bucket, update.clone(), Update::vet).await;
            match (outcome, update.change.conditions_on_tags()) {
                (Err(Error::Refused(Refusal::Key(KeyFault::HiddenBy(key)))), Some(conditions)) => {
                    self.hide_conditions(conditions, key).await?;
                }
                (outcome, _) => return outcome,
            }
        }
        self.ask_under(hold, bucket, update, Update::vet).await
    }
}
