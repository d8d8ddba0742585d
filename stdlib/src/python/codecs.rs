//! Text to bytes and back, as `encode`, `decode` and `open` do it.
//! Invariant: unless `errors` says otherwise, what does not convert exactly is an error.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use frit_interp::{Args, Result, bail, error, limits};

use crate::files::encoding_named;

#[derive(Clone, Copy, PartialEq)]
enum Table {
    /// Each byte up to this one is the character with its code: ASCII and Latin-1, which the web reads as Windows-1252.
    Codes(u8),
    Web(&'static Encoding),
}

#[derive(Clone, Copy)]
pub(crate) struct Codec {
    table: Table,
    /// Whether its bytes start with a byte order mark.
    pub has_mark: bool,
    /// Whether what does not convert is left out, or else replaced. With neither, it is an error.
    ignores: Option<bool>,
}

impl Codec {
    pub const UTF_8: Codec = Codec { table: Table::Web(&encoding_rs::UTF_8_INIT), has_mark: false, ignores: None };

    /// From the arguments `encoding` and `errors`, which start at this position.
    pub fn from_args(args: &Args, position: usize) -> Result<Codec> {
        let name = args.optional_str(position)?.unwrap_or("utf-8");
        let errors = args.optional_str(position + 1)?.unwrap_or("strict");
        let short = name.to_lowercase().replace(['-', '_'], "");
        let table = match &*short {
            "ascii" | "usascii" => Table::Codes(0x7f),
            "latin1" | "latin" | "l1" | "iso88591" => Table::Codes(0xff),
            _ => Table::Web(encoding_named(name).ok_or_else(|| error!(LookupError, "unknown encoding: {name:.40}"))?),
        };
        let ignores = match errors {
            // No string holds a surrogate.
            "strict" | "surrogatepass" => None,
            "ignore" | "replace" => Some(errors == "ignore"),
            _ => bail!(LookupError, "errors must be 'strict', 'ignore' or 'replace', not '{errors:.40}'"),
        };
        Ok(Codec { table, has_mark: matches!(&*short, "utf8sig" | "utf16"), ignores })
    }

    /// The codec for what follows a byte order mark, if the bytes start with one, and the mark's length.
    pub fn after_mark(self, bytes: &[u8]) -> (Codec, usize) {
        let (table, length) =
            Encoding::for_bom(bytes).map_or((self.table, 0), |(own, length)| (Table::Web(own), length));
        (Codec { table, has_mark: false, ..self }, length)
    }

    /// Whether the byte of a line feed may be part of another character.
    pub fn is_wide(self) -> bool {
        [UTF_16LE, UTF_16BE].map(Table::Web).contains(&self.table)
    }

    pub fn name(self) -> String {
        match self.table {
            Table::Codes(last) => if last.is_ascii() { "ascii" } else { "latin-1" }.into(),
            Table::Web(encoding) => encoding.name().to_lowercase(),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Result<String> {
        limits::check_room(3 * bytes.len())?;
        let (codec, start) = if self.has_mark { self.after_mark(bytes) } else { (self, 0) };
        let (text, has_errors) = match codec.table {
            Table::Web(encoding) => encoding.decode_without_bom_handling(&bytes[start..]),
            Table::Codes(last) => {
                let character = |&byte: &u8| if byte <= last { byte.into() } else { char::REPLACEMENT_CHARACTER };
                (bytes.iter().map(character).collect(), bytes.iter().any(|&byte| byte > last))
            }
        };
        match self.ignores {
            None if has_errors => Err(error!(UnicodeDecodeError, "the bytes are not text in {}", codec.name())
                .with_help("give encoding=, such as 'cp1252' (Western Windows), 'latin-1' or 'utf-16'")),
            Some(true) if has_errors => Ok(match codec.table {
                Table::Web(encoding) => well_formed(encoding, &bytes[start..], text.len()),
                Table::Codes(_) => text.replace(char::REPLACEMENT_CHARACTER, ""),
            }),
            _ => Ok(text.into_owned()),
        }
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>> {
        limits::check_room(2 * text.len())?;
        let text = if self.has_mark { Cow::Owned(format!("\u{feff}{text}")) } else { text.into() };
        if let Some(bytes) = self.exactly(&text) {
            return Ok(bytes);
        }
        let mut bytes = Vec::new();
        for character in text.chars() {
            match (self.exactly(character.encode_utf8(&mut [0; 4])), self.ignores) {
                (Some(own), _) => bytes.extend(own),
                (None, Some(ignores)) => bytes.extend((!ignores).then_some(b'?')),
                (None, None) => {
                    bail!(UnicodeEncodeError, "'{}' codec can't encode character {character:?}", self.name())
                }
            }
        }
        Ok(bytes)
    }

    fn exactly(self, text: &str) -> Option<Vec<u8>> {
        match self.table {
            Table::Codes(last) => text.chars().map(|own| u8::try_from(own).ok().filter(|&byte| byte <= last)).collect(),
            Table::Web(encoding) if encoding == UTF_8 => Some(text.into()),
            Table::Web(encoding) if encoding == UTF_16LE => {
                Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
            }
            Table::Web(encoding) if encoding == UTF_16BE => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            Table::Web(encoding) => {
                Some(encoding.encode(text)).filter(|(.., has_errors)| !has_errors).map(|(bytes, ..)| bytes.into())
            }
        }
    }
}

/// The text without its malformed bytes. With them replaced, it is `length` bytes long.
fn well_formed(encoding: &'static Encoding, mut bytes: &[u8], length: usize) -> String {
    let (mut decoder, mut text) = (encoding.new_decoder_without_bom_handling(), String::with_capacity(length));
    loop {
        let (result, read) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => text.reserve(length),
            DecoderResult::Malformed(..) => {}
        }
    }
}
