//! Text with the wildcards `*` and `?`, matched in time linear in the text.
//!
//! Stars cut a pattern into stretches. The first and last are anchored, and each of the others is taken at its
//! leftmost place, which never has to be undone.

use std::collections::BTreeMap;

use crate::policy::{Result, malformed};

/// `None` is `?`.
type Symbols = Vec<Option<char>>;

pub struct Pattern {
    first: Symbols,
    middle: Vec<Stretch>,
    /// `None` if there is no star.
    last: Option<Symbols>,
}

enum Stretch {
    Literal(String),
    /// For a shift-and search: the places at which each character fits, and those at which any does.
    Gapped {
        places: BTreeMap<char, u128>,
        gaps: u128,
        len: usize,
    },
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut stretches, mut current) = (Vec::new(), Symbols::new());
        for (character, escaped) in unescape(text)? {
            match character {
                '*' if !escaped => stretches.push(std::mem::take(&mut current)),
                '?' if !escaped => current.push(None),
                _ => current.push(Some(character)),
            }
        }
        let mut stretches = stretches.into_iter();
        let Some(first) = stretches.next() else {
            return Ok(Self { first: current, middle: Vec::new(), last: None });
        };
        let middle = stretches.filter(|symbols| !symbols.is_empty()).map(Stretch::new);
        Ok(Self { first, middle: middle.collect::<Result<_>>()?, last: Some(current) })
    }

    pub fn matches(&self, text: &str) -> bool {
        let fits = |symbol: &Option<char>, next: Option<char>| {
            next.is_some_and(|next| symbol.is_none_or(|wanted| wanted == next))
        };
        let mut rest = text.chars();
        if !self.first.iter().all(|symbol| fits(symbol, rest.next())) {
            return false;
        }
        let Some(last) = &self.last else { return rest.next().is_none() };
        last.iter().rev().all(|symbol| fits(symbol, rest.next_back()))
            && self.middle.iter().try_fold(rest.as_str(), |rest, stretch| stretch.skip(rest)).is_some()
    }

    /// Whether it matches some text that starts with `prefix`.
    pub fn reaches_under(&self, prefix: &str) -> bool {
        let fits = |(symbol, next): (&Option<char>, char)| symbol.is_none_or(|wanted| wanted == next);
        self.first.iter().zip(prefix.chars()).all(fits)
            && (self.last.is_some() || self.first.len() >= prefix.chars().count())
    }

    /// Whether matching may read the whole text, and not only its ends.
    pub fn searches(&self) -> bool {
        !self.middle.is_empty()
    }

    /// Whether it has no wildcard.
    pub fn is_fixed(&self) -> bool {
        self.last.is_none() && !self.first.contains(&None)
    }
}

impl Stretch {
    fn new(symbols: Symbols) -> Result<Self> {
        if let Some(literal) = symbols.iter().copied().collect() {
            return Ok(Self::Literal(literal));
        }
        if symbols.len() > u128::BITS as usize {
            return Err(malformed!("text with a ? between two stars is at most 128 characters"));
        }
        let (mut places, mut gaps) = (BTreeMap::new(), 0);
        for (place, symbol) in symbols.iter().enumerate() {
            *symbol.map_or(&mut gaps, |character| places.entry(character).or_default()) |= 1 << place;
        }
        Ok(Self::Gapped { places, gaps, len: symbols.len() })
    }

    /// What follows its leftmost match.
    fn skip<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Literal(literal) => Some(text.split_once(literal.as_str())?.1),
            Self::Gapped { places, gaps, len } => {
                let (mut rest, mut matched) = (text.chars(), 0u128);
                while matched >> (len - 1) == 0 {
                    matched = (matched << 1 | 1) & (gaps | places.get(&rest.next()?).unwrap_or(&0));
                }
                Some(rest.as_str())
            }
        }
    }
}

/// Text in which `*` and `?` are not wildcards.
pub fn literal(text: &str) -> Result<String> {
    Ok(unescape(text)?.into_iter().map(|(character, _)| character).collect())
}

/// Each character, and whether it was written as `${*}`, `${?}` or `${$}`.
fn unescape(text: &str) -> Result<Vec<(char, bool)>> {
    let (mut characters, mut rest) = (Vec::new(), text.chars());
    while let Some(character) = rest.next() {
        characters.push(match (character, rest.as_str().as_bytes()) {
            ('$', [b'{', escaped @ (b'*' | b'?' | b'$'), b'}', ..]) => {
                rest.nth(2);
                (char::from(*escaped), true)
            }
            ('$', [b'{', ..]) => return Err(malformed!("{text:?} has a variable, and none is supported")),
            _ => (character, false),
        });
    }
    Ok(characters)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['*', rest @ ..], _) => (0..=text.len()).any(|taken| by_definition(rest, &text[taken..])),
            ([symbol, rest @ ..], [next, text @ ..]) => {
                ['?', *next].contains(symbol) && by_definition(rest, text)
            }
            (_, []) => false,
        }
    }

    fn string(of: &'static [char]) -> impl Strategy<Value = Vec<char>> {
        prop::collection::vec(prop::sample::select(of), 0..9)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]

        #[test]
        fn it_matches_what_the_definition_does(pattern in string(&['a', 'é', '*', '?']), text in string(&['a', 'é'])) {
            let (parsed, whole) = (Pattern::parse(&String::from_iter(&pattern)).unwrap(), String::from_iter(&text));
            prop_assert_eq!(parsed.matches(&whole), by_definition(&pattern, &text));
            if parsed.matches(&whole) {
                prop_assert!(whole.char_indices().all(|(end, _)| parsed.reaches_under(&whole[..end])));
            }
        }
    }

    #[test]
    fn a_pattern_that_would_stall_a_backtracker_ends() {
        let text = "a".repeat(200_000);
        for stretch in ["a", "a?", &"a".repeat(5000), &"a?".repeat(64)] {
            let pattern = format!("{}*b*", format!("*{stretch}").repeat(30));
            assert!(!Pattern::parse(&pattern).unwrap().matches(&text));
        }
    }

    #[test]
    fn an_escaped_wildcard_is_itself() {
        let pattern = Pattern::parse("$a${*}${?}${$}{").unwrap();
        assert!(pattern.is_fixed() && pattern.matches("$a*?${") && !pattern.matches("$axy${"));
    }
}
