//! A whole policy. It is stored as the text that it was given as.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::principal::Principal;
use crate::statement::Statement;
use crate::{Key, Request, Truth};

/// Judging costs the product of these two. The first is the longest Referer that browsers send.
const MAX_VALUE_BYTES: usize = 4096;
const MAX_SEARCHES: usize = 100;

pub type Result<T, E = Malformed> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(crate) String);

/// Quote a user's text with `{:?}`, which escapes control characters.
macro_rules! malformed {
    ($($why:tt)+) => {
        $crate::Malformed(format!($($why)+))
    };
}
pub(crate) use malformed;

/// What a policy is attached to.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Bucket(&'a str),
    Key,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Arc<str>", into = "Arc<str>")]
pub struct Policy {
    text: Arc<str>,
    statements: Arc<[Statement]>,
    is_public: bool,
}

/// Whether some statement allows a request, and whether some statement denies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub allows: Truth,
    pub denies: Truth,
}

impl Verdict {
    pub const SILENT: Self = Self { allows: Truth::No, denies: Truth::No };

    /// The outcome where nothing but this policy can allow.
    pub fn outcome(self) -> Truth {
        self.allows.min(!self.denies)
    }
}

impl Policy {
    pub fn parse(text: &str, holder: Holder<'_>) -> Result<Self> {
        let most_kib = match holder {
            Holder::Bucket(_) => 20,
            Holder::Key => 10,
        };
        if text.len() > most_kib << 10 {
            return Err(malformed!("it is longer than {most_kib} KiB"));
        }
        let policy = Self::try_from(Arc::from(text))?;
        if policy.statements.iter().map(Statement::searches).sum::<usize>() > MAX_SEARCHES {
            return Err(malformed!("more than {MAX_SEARCHES} of its patterns have text between two stars"));
        }
        policy.statements.iter().try_for_each(|statement| statement.check(holder))?;
        Ok(policy)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A request is denied if a condition looks at a value that is too long. A part of it could dodge a denial.
    pub fn judge(&self, request: &Request<'_>) -> Verdict {
        let too_long = Cell::new(false);
        let facts = |key: &Key| {
            let values = if too_long.get() { None } else { (request.facts)(key) }?;
            too_long.set(values.iter().any(|value| value.len() > MAX_VALUE_BYTES));
            (!too_long.get()).then_some(values)
        };
        let request = &Request { facts: &facts, ..*request };
        let mut verdict = Verdict::SILENT;
        for statement in self.statements.iter() {
            let side = if statement.allows { &mut verdict.allows } else { &mut verdict.denies };
            if *side != Truth::Yes {
                *side = statement.applies(request).max(*side);
            }
        }
        if too_long.get() { Verdict { allows: Truth::No, denies: Truth::Yes } } else { verdict }
    }

    /// The most passes over a request's text that judging it takes.
    pub fn scans(&self) -> usize {
        self.statements.iter().map(Statement::scans).sum()
    }

    /// Whether it allows something to everyone, with no condition that fixes who they are or where.
    pub fn is_public(&self) -> bool {
        self.is_public
    }

    /// The accounts that it names as principals.
    pub fn accounts(&self) -> impl Iterator<Item = u64> {
        self.statements.iter().flat_map(Statement::principals).filter_map(|principal| match *principal {
            Principal::Account(id) => Some(id),
            Principal::Everyone => None,
        })
    }
}

impl TryFrom<Arc<str>> for Policy {
    type Error = Malformed;

    fn try_from(text: Arc<str>) -> Result<Self> {
        let mut fields = Json::parse(&text)?.fields("a policy")?;
        let version = fields.take("Version").map(|version| version.text("Version")).transpose()?;
        if version.is_some_and(|version| version != "2012-10-17" && version != "2008-10-17") {
            return Err(malformed!("Version is 2012-10-17 or 2008-10-17"));
        }
        fields.take("Id").map(|id| id.text("Id")).transpose()?;
        let statements = fields.require("Statement")?.items("Statement")?;
        fields.finish()?;
        let statements: Arc<[_]> = statements.into_iter().map(Statement::parse).collect::<Result<_>>()?;
        Ok(Self { text, is_public: statements.iter().any(Statement::is_public), statements })
    }
}

impl From<Policy> for Arc<str> {
    fn from(policy: Policy) -> Self {
        policy.text
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Policy {}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
