//! One statement of a policy, and whether it applies to a request.

use crate::condition::Condition;
use crate::json::{Fields, Json};
use crate::pattern::Pattern;
use crate::policy::{Result, malformed};
use crate::principal::Principal;
use crate::{Action, Holder, Key, Request, Target, Truth};

pub struct Statement {
    pub allows: bool,
    /// `None` in a key's policy.
    principals: Option<Clause<Principal>>,
    /// With wildcards and `NotAction` worked out.
    actions: Vec<Action>,
    resources: Clause<Pattern>,
    conditions: Vec<Condition>,
}

/// An element, or its `Not` form.
struct Clause<T> {
    negated: bool,
    items: Vec<T>,
}

impl<T> Clause<T> {
    fn take(fields: &mut Fields, name: &str, parse: impl Fn(Json) -> Result<Vec<T>>) -> Result<Option<Self>> {
        match (fields.take(name), fields.take(&format!("Not{name}"))) {
            (None, None) => Ok(None),
            (Some(element), None) => Ok(Some(Self { negated: false, items: parse(element)? })),
            (None, Some(element)) => Ok(Some(Self { negated: true, items: parse(element)? })),
            (Some(_), Some(_)) => Err(malformed!("a statement has both {name} and Not{name}")),
        }
    }

    fn require(fields: &mut Fields, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Self> {
        let clause = Self::take(fields, name, |element| element.each(name, &parse))?;
        clause.ok_or_else(|| malformed!("a statement has no {name}"))
    }

    fn covers(&self, fits: impl Fn(&T) -> bool) -> bool {
        self.items.iter().any(fits) != self.negated
    }
}

impl Statement {
    pub fn parse(element: Json) -> Result<Self> {
        let mut fields = element.fields("a statement")?;
        fields.take("Sid").map(|sid| sid.text("Sid")).transpose()?;
        let allows = match fields.require("Effect")?.text("Effect")?.as_str() {
            "Allow" => true,
            "Deny" => false,
            other => return Err(malformed!("the effect {other:?} is neither Allow nor Deny")),
        };
        let principals = Clause::take(&mut fields, "Principal", Principal::parse_all)?;
        let named = Clause::require(&mut fields, "Action", actions)?;
        let actions: Vec<_> =
            Action::ALL.iter().copied().filter(|it| named.covers(|some| some.contains(it))).collect();
        let resources = Clause::require(&mut fields, "Resource", resource)?;
        let conditions = fields.take("Condition").map_or(Ok(Vec::new()), Condition::parse_all)?;
        fields.finish()?;

        if allows && principals.as_ref().is_some_and(|clause| clause.negated) {
            return Err(malformed!("NotPrincipal goes only with Deny"));
        }
        if conditions.iter().any(|condition| matches!(condition.key, Key::ExistingTag(_)))
            && !actions.iter().any(|action| action.is_on_stored_version())
        {
            return Err(malformed!("s3:ExistingObjectTag applies to none of its statement's actions"));
        }
        Ok(Self { allows, principals, actions, resources, conditions })
    }

    /// Refuses what would be out of place in this holder's policy, or would have no effect there.
    pub fn check(&self, holder: Holder<'_>) -> Result<()> {
        let bucket = match (holder, &self.principals) {
            (Holder::Key, None) => return Ok(()),
            (Holder::Key, Some(_)) => return Err(malformed!("a key's policy names no Principal")),
            (Holder::Bucket(_), None) => return Err(malformed!("a statement has no Principal")),
            (Holder::Bucket(bucket), Some(_)) => bucket,
        };
        let (resources, folder) = (&self.resources, format!("{bucket}/"));
        if !resources.items.iter().all(|it| it.matches(bucket) || it.reaches_under(&folder)) {
            return Err(malformed!("a resource lies outside the bucket {bucket}"));
        }
        let applies = |action: &Action| match action.target() {
            Target::Service => false,
            Target::Bucket => resources.covers(|it| it.matches(bucket)),
            Target::Object => resources.negated || resources.covers(|it| it.reaches_under(&folder)),
        };
        match self.actions.iter().any(applies) {
            true => Ok(()),
            false => Err(malformed!("a statement's actions apply to none of its resources")),
        }
    }

    pub fn applies(&self, request: &Request<'_>) -> Truth {
        if !self.actions.contains(&request.action)
            || self.principals.as_ref().is_some_and(|clause| !clause.covers(|it| it.covers(request.account)))
        {
            return Truth::No;
        }
        let named = |resource| self.resources.covers(|pattern| pattern.matches(resource)).into();
        match request.resource.map_or(Truth::Maybe, named) {
            Truth::No => Truth::No,
            named => self.conditions.iter().map(|condition| condition.holds(request)).fold(named, Truth::min),
        }
    }

    /// How many of its patterns search a text.
    pub fn searches(&self) -> usize {
        let patterns =
            self.resources.items.iter().chain(self.conditions.iter().flat_map(Condition::patterns));
        patterns.filter(|pattern| pattern.searches()).count()
    }

    pub fn scans(&self) -> usize {
        self.conditions.len() + self.searches()
    }

    pub fn principals(&self) -> &[Principal] {
        self.principals.as_ref().map_or(&[], |clause| &clause.items)
    }

    pub fn is_public(&self) -> bool {
        self.allows
            && self.principals().contains(&Principal::Everyone)
            && !self.conditions.iter().any(Condition::excludes_the_public)
    }
}

/// Case does not count in an action's name.
fn actions(text: &str) -> Result<Vec<Action>> {
    let pattern = Pattern::parse(&text.to_ascii_lowercase())?;
    let fits = |action: &Action| pattern.matches(&action.name().to_ascii_lowercase());
    let found: Vec<_> = Action::ALL.iter().copied().filter(fits).collect();
    if found.is_empty() { Err(malformed!("the action {text:?} is unknown")) } else { Ok(found) }
}

fn resource(text: &str) -> Result<Pattern> {
    match text.strip_prefix("arn:aws:s3:::").or((text == "*").then_some(text)) {
        None | Some("") => {
            Err(malformed!("the resource {text:?} is neither * nor arn:aws:s3:::BUCKET[/KEY]"))
        }
        Some(path) => Pattern::parse(path),
    }
}
