//! Percent-encoding, as paths, queries and listings use it.

use std::borrow::Cow;

/// `None` if the result is not UTF-8. A `%` that starts no escape stands for itself.
pub fn decode(text: &str) -> Option<Cow<'_, str>> {
    if !text.contains('%') {
        return Some(text.into());
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut rest, mut decoded) = (text.as_bytes(), Vec::with_capacity(text.len()));
    while let [first, tail @ ..] = rest {
        rest = if let (b'%', [high, low, after @ ..]) = (first, tail)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            decoded.push((high << 4 | low) as u8);
            after
        } else {
            decoded.push(*first);
            tail
        };
    }
    String::from_utf8(decoded).ok().map(Cow::Owned)
}

/// Leaves unreserved characters and `/` as they are.
pub fn encode(bytes: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    for &byte in bytes {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'~' | b'/') {
            out.push(byte);
        } else {
            out.extend([b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_survives_a_round_trip() {
        let (text, mut encoded) = ("a+b c/%\0é", Vec::new());
        encode(text.as_bytes(), &mut encoded);
        assert_eq!(encoded, b"a%2Bb%20c/%25%00%C3%A9");
        assert_eq!(decode(str::from_utf8(&encoded).unwrap()).unwrap(), text);
    }

    #[test]
    fn a_stray_percent_sign_is_kept_and_bad_utf8_is_refused() {
        assert_eq!(decode("100%-%zz%4").unwrap(), "100%-%zz%4");
        assert_eq!(decode("%ff"), None);
    }
}
