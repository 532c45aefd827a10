//! Whom a statement is about. Accounts are the only principals.

use crate::json::Json;
use crate::policy::{Result, malformed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Principal {
    /// With or without a signature.
    Everyone,
    Account(u64),
}

impl Principal {
    pub fn parse_all(element: Json) -> Result<Vec<Self>> {
        if matches!(&element, Json::Text(text) if text == "*") {
            return Ok(vec![Self::Everyone]);
        }
        let mut principals = Vec::new();
        for (kind, names) in element.fields("a principal other than \"*\"")?.0 {
            if kind != "AWS" && kind != "CanonicalUser" {
                return Err(malformed!("principals of the kind {kind:?} do not exist here"));
            }
            principals.extend(names.each("a principal", Self::parse)?);
        }
        if principals.is_empty() { Err(malformed!("a principal is empty")) } else { Ok(principals) }
    }

    fn parse(name: &str) -> Result<Self> {
        let id =
            name.strip_prefix("arn:aws:iam::").and_then(|rest| rest.strip_suffix(":root")).unwrap_or(name);
        match id.parse() {
            Ok(number) if id == format!("{number:012}") => Ok(Self::Account(number)),
            _ if name == "*" => Ok(Self::Everyone),
            _ => Err(malformed!("the principal {name:?} is not *, a 12-digit id or arn:aws:iam::ID:root")),
        }
    }

    pub fn covers(self, account: Option<u64>) -> bool {
        self == Self::Everyone || Some(self) == account.map(Self::Account)
    }
}
