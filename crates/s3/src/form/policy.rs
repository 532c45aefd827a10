//! The signed document that says what a form may hold, and until when.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use base64_simd::STANDARD;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Fields;
use crate::error::{Error, Result, error};

/// The fields that need no condition, besides those that start with `x-ignore-`.
const EXEMPT: [&str; 4] = ["awsaccesskeyid", "policy", "signature", "x-amz-signature"];

pub struct Policy {
    expiration: SystemTime,
    conditions: Vec<Condition>,
    pub sizes: RangeInclusive<u64>,
}

struct Condition {
    /// In lower case.
    field: String,
    test: Test,
    operand: String,
}

enum Test {
    Equals,
    StartsWith,
}

fn invalid(why: &str) -> Error {
    error!(InvalidPolicyDocument, "Invalid policy: {why}.")
}

impl Policy {
    pub fn parse(base64: &str) -> Result<Self> {
        let base64: String = base64.split_ascii_whitespace().collect();
        let text = STANDARD.decode_to_vec(base64).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let json = text.and_then(|text| serde_json::from_str(&with_json_escapes(&text)).ok());
        let Some(Value::Object(document)) = json else {
            return Err(invalid("it is not a JSON object in base64"));
        };
        let (2, Some(Value::String(expiration)), Some(Value::Array(conditions))) =
            (document.len(), document.get("expiration"), document.get("conditions"))
        else {
            return Err(invalid("it must have an expiration, a list of conditions, and nothing else"));
        };
        let expiration =
            OffsetDateTime::parse(expiration, &Rfc3339).ok().filter(|_| expiration.contains('T'));
        let expiration =
            expiration.ok_or_else(|| invalid("its expiration is not like 2030-01-01T12:00:00Z"))?;
        let mut policy = Self { expiration: expiration.into(), conditions: Vec::new(), sizes: 0..=u64::MAX };
        for condition in conditions {
            policy.add(condition).ok_or_else(|| invalid(&format!("{condition} is not a condition")))?;
        }
        Ok(policy)
    }

    fn add(&mut self, condition: &Value) -> Option<()> {
        let (field, test, operand) = match condition {
            Value::Object(pair) if pair.len() == 1 => {
                pair.iter().next().map(|(field, operand)| (field.as_str(), Test::Equals, operand))?
            }
            _ => {
                let [test, first, second] = condition.as_array()?.as_slice() else { return None };
                let test = match &*test.as_str()?.to_ascii_lowercase() {
                    "eq" => Test::Equals,
                    "starts-with" => Test::StartsWith,
                    "content-length-range" => {
                        let size = |size: &Value| size.as_u64().or_else(|| size.as_str()?.parse().ok());
                        self.sizes =
                            size(first)?.max(*self.sizes.start())..=size(second)?.min(*self.sizes.end());
                        return Some(());
                    }
                    _ => return None,
                };
                (first.as_str()?.strip_prefix('$')?, test, second)
            }
        };
        let operand = match operand {
            Value::Number(_) | Value::Bool(_) => operand.to_string(),
            _ => operand.as_str()?.into(),
        };
        self.conditions.push(Condition { field: field.to_ascii_lowercase(), test, operand });
        Some(())
    }

    /// A field that is missing counts as empty.
    pub fn check(&self, fields: &Fields, now: SystemTime) -> Result<()> {
        let denied = |why: String| Err(error!(AccessDenied, "Invalid according to the policy: {why}."));
        if self.expiration < now {
            return denied("it has expired".into());
        }
        for Condition { field, test, operand } in &self.conditions {
            let value = fields.get(field).map_or("", String::as_str);
            let holds = match test {
                Test::Equals => value == operand,
                // A browser takes the last of a list of types.
                Test::StartsWith if field == "content-type" => {
                    value.split(',').all(|kind| kind.trim_start().starts_with(operand))
                }
                Test::StartsWith => value.starts_with(operand),
            };
            if !holds {
                return denied(format!("the condition on {field:?} fails"));
            }
        }
        let is_covered = |name: &str| {
            EXEMPT.contains(&name)
                || name.starts_with("x-ignore-")
                || self.conditions.iter().any(|condition| condition.field == name)
        };
        fields
            .keys()
            .find(|name| !is_covered(name))
            .map_or(Ok(()), |name| denied(format!("{name:?} has no condition")))
    }
}

/// A policy may also use `\$` and `\v`.
fn with_json_escapes(text: &str) -> String {
    let pieces = text.split(r"\\").map(|piece| piece.replace(r"\$", "$").replace(r"\v", r"\u000b"));
    pieces.collect::<Vec<_>>().join(r"\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_backslash_escapes_nothing_more() {
        assert_eq!(with_json_escapes(r"\$a \\$b \\\$c \v \\v"), r"$a \\$b \\$c \u000b \\v");
    }
}
