//! Reads a request's XML into s3s's types.

use s3s::xml::{Deserialize, Deserializer};

use crate::error::{Result, error};

pub fn parse<T: for<'xml> Deserialize<'xml>>(document: &[u8]) -> Result<T> {
    let parse = || {
        let document = simplify(str::from_utf8(document).ok()?)?;
        let mut deserializer = Deserializer::new(document.as_bytes());
        let value = T::deserialize(&mut deserializer).ok()?;
        deserializer.expect_eof().ok().map(|()| value)
    };
    parse().ok_or_else(|| error!(MalformedXML, "The XML is not well formed, or does not fit the schema."))
}

/// Spells out CDATA sections and numeric references. s3s drops the first, which would make a key into another
/// key, and refuses the second for control characters and emoji, which keys may hold.
fn simplify(mut rest: &str) -> Option<String> {
    let mut plain = String::with_capacity(rest.len());
    while let Some(at) = rest.find(['<', '&']) {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(section) = rest.strip_prefix("<![CDATA[") {
            let text;
            (text, rest) = section.split_once("]]>")?;
            text.chars().for_each(|character| push_text(&mut plain, character));
        } else if let Some(comment) = rest.strip_prefix("<!--") {
            (_, rest) = comment.split_once("-->")?;
        } else if let Some(reference) = rest.strip_prefix("&#") {
            let digits;
            (digits, rest) = reference.split_once(';')?;
            let code =
                digits.strip_prefix('x').map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
            push_text(&mut plain, char::from_u32(code.ok()?)?);
        } else {
            plain.push_str(&rest[..1]);
            rest = &rest[1..];
        }
    }
    Some(plain + rest)
}

fn push_text(plain: &mut String, character: char) {
    match character {
        '&' => plain.push_str("&amp;"),
        '<' => plain.push_str("&lt;"),
        '>' => plain.push_str("&gt;"),
        '"' => plain.push_str("&quot;"),
        '\'' => plain.push_str("&apos;"),
        _ => plain.push(character),
    }
}

#[cfg(test)]
mod tests {
    use s3s::dto::Delete;

    use super::*;

    fn key(text: &str) -> Option<String> {
        let delete =
            parse::<Delete>(format!("<Delete><Object><Key>{text}</Key></Object></Delete>").as_bytes());
        Some(delete.ok()?.objects.remove(0).key)
    }

    #[test]
    fn every_spelling_of_a_key_gives_that_key() {
        assert_eq!(key("a<![CDATA[<b>&#1;]]><!-- &# -->c").unwrap(), "a<b>&#1;c");
        assert_eq!(key(" &#1;&#x0;&#13;&#128512;&#60;&#38;lt;&amp; ").unwrap(), " \u{1}\0\r😀<&lt;& ");
    }

    #[test]
    fn broken_text_is_refused() {
        for text in ["&#xd800;", "&#;", "&bomb;", "<![CDATA[a", "<b/>"] {
            assert_eq!(key(text), None, "{text}");
        }
    }
}
