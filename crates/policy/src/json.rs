//! JSON in which no name comes twice, since readers disagree on which of the two counts.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::policy::{Result, malformed};

pub enum Json {
    /// A string, or a number or boolean as written.
    Text(String),
    List(Vec<Json>),
    Object(Fields),
}

#[derive(Default)]
pub struct Fields(pub BTreeMap<String, Json>);

impl Json {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| malformed!("it is not valid JSON: {error}"))
    }

    /// Here and below, `what` names the element for an error.
    pub fn text(self, what: &str) -> Result<String> {
        let Self::Text(text) = self else { return Err(malformed!("{what} must be a string")) };
        Ok(text)
    }

    pub fn fields(self, what: &str) -> Result<Fields> {
        let Self::Object(fields) = self else { return Err(malformed!("{what} must be an object")) };
        Ok(fields)
    }

    /// One item stands for a list of one.
    pub fn items(self, what: &str) -> Result<Vec<Self>> {
        match self {
            Self::List(items) if items.is_empty() => Err(malformed!("{what} is an empty list")),
            Self::List(items) => Ok(items),
            item => Ok(vec![item]),
        }
    }

    pub fn each<T>(self, what: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        self.items(what)?.into_iter().map(|item| parse(&item.text(what)?)).collect()
    }
}

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<Json> {
        self.0.remove(name)
    }

    pub fn require(&mut self, name: &str) -> Result<Json> {
        self.take(name).ok_or_else(|| malformed!("{name} is missing"))
    }

    /// Refuses whatever has not been taken.
    pub fn finish(self) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |name| Err(malformed!("the element {name:?} is unknown")))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader)
    }
}

struct Reader;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Json, E> {
            Ok(Json::Text(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for Reader {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_f64: f64);

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut fields = Fields::default();
        while let Some((name, value)) = entries.next_entry::<String, _>()? {
            if fields.0.contains_key(&name) {
                return Err(A::Error::custom(format_args!("{name:?} is given twice")));
            }
            fields.0.insert(name, value);
        }
        Ok(Json::Object(fields))
    }
}
