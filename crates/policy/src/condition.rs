//! One condition of a statement: an operator, a key, and the values that the request's are compared with.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::json::Json;
use crate::key::Kind;
use crate::network::Network;
use crate::pattern::{Pattern, literal};
use crate::policy::{Result, malformed};
use crate::{Key, Request, Truth};

pub struct Condition {
    pub key: Key,
    test: Test,
    negated: bool,
    /// Every value of the request must pass, rather than one.
    for_all: bool,
    /// The answer for a request that lacks the key.
    if_absent: bool,
}

/// A value passes if it fits any of these.
enum Test {
    Equal(Vec<String>),
    /// In lower case.
    EqualIgnoringCase(Vec<String>),
    Like(Vec<Pattern>),
    Number(&'static [Ordering], Vec<f64>),
    Date(&'static [Ordering], Vec<f64>),
    Within(Vec<Network>),
    /// `Null`: whether the key must be absent.
    Absent(Vec<bool>),
}

impl Condition {
    /// The conditions of a statement's `Condition` element.
    pub fn parse_all(element: Json) -> Result<Vec<Self>> {
        let mut conditions = Vec::new();
        for (operator, keys) in element.fields("Condition")?.0 {
            let keys = keys.fields("a condition")?.0;
            if keys.is_empty() {
                return Err(malformed!("the condition {operator:?} has no key"));
            }
            for (key, values) in keys {
                conditions.push(Self::parse(&operator, &key, values)?);
            }
        }
        Ok(conditions)
    }

    fn parse(operator: &str, name: &str, values: Json) -> Result<Self> {
        let unknown = || malformed!("the condition operator {operator:?} is unknown");
        let (for_all, rest) = match operator.split_once(':') {
            None => (None, operator),
            Some(("ForAllValues", rest)) => (Some(true), rest),
            Some(("ForAnyValue", rest)) => (Some(false), rest),
            Some(_) => return Err(unknown()),
        };
        let (base, if_exists) = rest.strip_suffix("IfExists").map_or((rest, false), |base| (base, true));
        let ordered = |family| base.strip_prefix(family).and_then(relation);
        let what = "a condition's value";
        let (kind, test) = match base {
            "StringEquals" | "StringNotEquals" => {
                (Some(Kind::Text), Test::Equal(values.each(what, literal)?))
            }
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => {
                let lower = values.each(what, |text| Ok(literal(text)?.to_lowercase()))?;
                (Some(Kind::Text), Test::EqualIgnoringCase(lower))
            }
            "StringLike" | "StringNotLike" | "ArnLike" | "ArnNotLike" | "ArnEquals" | "ArnNotEquals" => {
                (Some(Kind::Text), Test::Like(values.each(what, Pattern::parse)?))
            }
            "Bool" => {
                let spelled = read(values, "true or false", |text| Some(boolean(text)?.to_string()))?;
                (Some(Kind::Bool), Test::Equal(spelled))
            }
            "IpAddress" | "NotIpAddress" => {
                (Some(Kind::Address), Test::Within(read(values, "a block of addresses", Network::parse)?))
            }
            "Null" if operator == base => (None, Test::Absent(read(values, "true or false", boolean)?)),
            _ => match (ordered("Numeric"), ordered("Date")) {
                (Some(it), _) => (Some(Kind::Number), Test::Number(it, read(values, "a number", number)?)),
                (_, Some(it)) => (Some(Kind::Date), Test::Date(it, read(values, "a date", date)?)),
                _ => return Err(unknown()),
            },
        };
        let (key, kinds) = Key::parse(name)?;
        if kind.is_some_and(|kind| !kinds.contains(&kind)) {
            return Err(malformed!("{operator} cannot compare the values of {name:?}"));
        }
        let negated = base.contains("Not");
        let for_all = for_all.unwrap_or(negated);
        Ok(Self { key, test, negated, for_all, if_absent: if_exists || for_all })
    }

    pub fn holds(&self, request: &Request<'_>) -> Truth {
        let Some(values) = (request.facts)(&self.key) else { return Truth::Maybe };
        let passes = |value: &String| self.test.fits(value) != self.negated;
        Truth::from(match &self.test {
            Test::Absent(wanted) => wanted.contains(&values.is_empty()),
            _ if values.is_empty() => self.if_absent,
            _ if self.for_all => values.iter().all(passes),
            _ => values.iter().any(passes),
        })
    }

    pub fn patterns(&self) -> &[Pattern] {
        if let Test::Like(patterns) = &self.test { patterns } else { &[] }
    }

    /// Whether only some fixed callers can meet it.
    pub fn excludes_the_public(&self) -> bool {
        let fixed = match &self.test {
            Test::Equal(values) | Test::EqualIgnoringCase(values) => {
                !values.iter().any(|value| value == "anonymous")
            }
            Test::Like(patterns) => patterns.iter().all(|it| it.is_fixed() && !it.matches("anonymous")),
            Test::Within(networks) => networks.iter().all(Network::is_narrow),
            Test::Number(..) | Test::Date(..) | Test::Absent(_) => false,
        };
        fixed && self.key.identifies() && !self.negated && !self.if_absent
    }
}

impl Test {
    fn fits(&self, value: &str) -> bool {
        let stands = |value: Option<f64>, relation: &[Ordering], bounds: &[f64]| {
            let compare = |bound| value?.partial_cmp(bound);
            bounds.iter().filter_map(compare).any(|order| relation.contains(&order))
        };
        match self {
            Self::Equal(texts) => texts.iter().any(|text| text == value),
            Self::EqualIgnoringCase(texts) => texts.contains(&value.to_lowercase()),
            Self::Like(patterns) => patterns.iter().any(|pattern| pattern.matches(value)),
            Self::Number(relation, bounds) => stands(number(value), relation, bounds),
            Self::Date(relation, bounds) => stands(date(value), relation, bounds),
            Self::Within(networks) => value.parse().is_ok_and(|ip| networks.iter().any(|it| it.contains(ip))),
            Self::Absent(_) => false,
        }
    }
}

fn read<T>(values: Json, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    values
        .each("a condition's value", |text| parse(text).ok_or_else(|| malformed!("{text:?} is not {wanted}")))
}

fn relation(name: &str) -> Option<&'static [Ordering]> {
    Some(match name {
        "Equals" | "NotEquals" => &[Equal],
        "LessThan" => &[Less],
        "LessThanEquals" => &[Less, Equal],
        "GreaterThan" => &[Greater],
        "GreaterThanEquals" => &[Greater, Equal],
        _ => return None,
    })
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whole seconds since 1970, from that, or from a day or a time in ISO 8601.
fn date(text: &str) -> Option<f64> {
    let parse = |text: &str| OffsetDateTime::parse(text, &Rfc3339).ok().map(|it| it.unix_timestamp() as f64);
    number(text).or_else(|| parse(text)).or_else(|| parse(&format!("{text}T00:00:00Z")))
}
