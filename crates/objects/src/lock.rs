//! Object Lock: what keeps a version from being removed, and how that may change.

use serde::{Deserialize, Serialize};

use crate::{Description, Refusal, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockMode {
    Governance,
    Compliance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub mode: LockMode,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DefaultRetention {
    Days(LockMode, u32),
    Years(LockMode, u32),
}

/// Whether a request sets GOVERNANCE retention aside. Nothing sets COMPLIANCE or a legal hold aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Governance {
    #[default]
    Obey,
    Bypass,
}

impl DefaultRetention {
    pub(crate) fn starting(self, now: Timestamp) -> Retention {
        match self {
            Self::Days(mode, days) => Retention { mode, until: now.plus_days(days) },
            Self::Years(mode, years) => Retention { mode, until: now.plus_years(years) },
        }
    }
}

impl Description {
    pub(crate) fn has_lock(&self) -> bool {
        self.retention.is_some() || self.legal_hold == Some(true)
    }

    pub(crate) fn check_removal(&self, now: Timestamp, governance: Governance) -> Result<(), Refusal> {
        if self.legal_hold == Some(true) {
            return Err(Refusal::OnHold);
        }
        self.check_retention(None, now, governance)
    }

    /// A retention that binds may only be extended, in its own mode.
    pub(crate) fn check_retention(
        &self,
        new: Option<Retention>,
        now: Timestamp,
        governance: Governance,
    ) -> Result<(), Refusal> {
        match self.retention {
            None => Ok(()),
            Some(old) if old.until <= now => Ok(()),
            Some(old) if old.mode == LockMode::Governance && governance == Governance::Bypass => Ok(()),
            Some(old) if new.is_some_and(|new| new.mode == old.mode && new.until >= old.until) => Ok(()),
            Some(_) => Err(Refusal::Retained),
        }
    }
}
