//! The methods of strings.
//! Invariant: positions and widths count characters, as in Python, though the text is held as UTF-8.

use frit_interp::limits::{push_text, reserve_items, reserve_text};
use frit_interp::{Args, Builtin, Interpreter, Result, Slice, Value, bail, error};

use super::str_format::format;

pub(super) const METHODS: &[Builtin] = &[
    Builtin::new(
        "format(self, /, *values, **named)",
        "Fills the fields in braces.",
        ("'{} is {x:.1f}'.format('e', x=2.72)", "'e is 2.7'"),
        format,
    ),
    Builtin::new(
        "format_map(self, mapping, /)",
        "Like `format`, with the fields' values in a mapping.",
        ("'{a}'.format_map({'a': 1})", "'1'"),
        super::str_format::format_map,
    ),
    Builtin::new(
        "join(self, strings, /)",
        "The strings, with this one between them.",
        ("', '.join(['a', 'b'])", "'a, b'"),
        join,
    ),
    Builtin::new(
        "split(self, sep=None, maxsplit=-1)",
        "The parts between separators, or between runs of white space.",
        ("' a  b'.split()", "['a', 'b']"),
        |interp, args| split(interp, args, End::Left),
    ),
    Builtin::new(
        "rsplit(self, sep=None, maxsplit=-1)",
        "Like `split`, counting from the right.",
        ("'a.b.c'.rsplit('.', 1)", "['a.b', 'c']"),
        |interp, args| split(interp, args, End::Right),
    ),
    Builtin::new(
        "splitlines(self, keepends=False)",
        "The lines.",
        ("'a\\nb\\n'.splitlines()", "['a', 'b']"),
        split_lines,
    ),
    Builtin::new(
        "partition(self, sep, /)",
        "What comes before the first separator, the separator, and what follows.",
        ("'a=b=c'.partition('=')", "('a', '=', 'b=c')"),
        |_, args| {
            let (text, separator) = (args.str(0)?, separator(args)?);
            triple(text.split_once(separator).map_or([text, "", ""], |(before, after)| [before, separator, after]))
        },
    ),
    Builtin::new(
        "rpartition(self, sep, /)",
        "Like `partition`, at the last separator.",
        ("'a=b=c'.rpartition('=')", "('a=b', '=', 'c')"),
        |_, args| {
            let (text, separator) = (args.str(0)?, separator(args)?);
            triple(text.rsplit_once(separator).map_or(["", "", text], |(before, after)| [before, separator, after]))
        },
    ),
    Builtin::new(
        "strip(self, chars=None, /)",
        "Without white space, or these characters, at either end.",
        ("' a '.strip()", "'a'"),
        |_, args| Value::try_str(args.str(0)?.trim_matches(stripped(args)?)),
    ),
    Builtin::new(
        "lstrip(self, chars=None, /)",
        "Like `strip`, on the left alone.",
        ("'007'.lstrip('0')", "'7'"),
        |_, args| Value::try_str(args.str(0)?.trim_start_matches(stripped(args)?)),
    ),
    Builtin::new(
        "rstrip(self, chars=None, /)",
        "Like `strip`, on the right alone.",
        ("'1.50'.rstrip('0')", "'1.5'"),
        |_, args| Value::try_str(args.str(0)?.trim_end_matches(stripped(args)?)),
    ),
    Builtin::new(
        "removeprefix(self, prefix, /)",
        "Without the prefix, if it has it.",
        ("'run_7'.removeprefix('run_')", "'7'"),
        |_, args| args.str(0)?.strip_prefix(args.str(1)?).map_or_else(|| Ok(args[0].clone()), Value::try_str),
    ),
    Builtin::new(
        "removesuffix(self, suffix, /)",
        "Without the suffix, if it has it.",
        ("'a.npy'.removesuffix('.npy')", "'a'"),
        |_, args| args.str(0)?.strip_suffix(args.str(1)?).map_or_else(|| Ok(args[0].clone()), Value::try_str),
    ),
    Builtin::new(
        "replace(self, old, new, count=-1)",
        "With `new` for each `old`, or for the first `count`.",
        ("'a-b-c'.replace('-', '+')", "'a+b+c'"),
        replace,
    ),
    Builtin::new(
        "startswith(self, prefix, start=None, end=None, /)",
        "Whether it starts with a string, or one in a tuple.",
        ("'abc'.startswith('ab')", "True"),
        |interp, args| has_affix(interp, args, |text, affix| text.starts_with(affix)),
    ),
    Builtin::new(
        "endswith(self, suffix, start=None, end=None, /)",
        "Whether it ends with a string, or one in a tuple.",
        ("'a.csv'.endswith(('.csv', '.txt'))", "True"),
        |interp, args| has_affix(interp, args, |text, affix| text.ends_with(affix)),
    ),
    Builtin::new(
        "find(self, part, start=None, end=None, /)",
        "Where the part first is, or -1.",
        ("'banana'.find('an')", "1"),
        |interp, args| Ok(find(interp, args, End::Left)?.unwrap_or(Value::Int(-1))),
    ),
    Builtin::new(
        "rfind(self, part, start=None, end=None, /)",
        "Where the part last is, or -1.",
        ("'banana'.rfind('an')", "3"),
        |interp, args| Ok(find(interp, args, End::Right)?.unwrap_or(Value::Int(-1))),
    ),
    Builtin::new(
        "index(self, part, start=None, end=None, /)",
        "Where the part first is; it must be there.",
        ("'banana'.index('n')", "2"),
        |interp, args| find(interp, args, End::Left)?.ok_or_else(|| error!(ValueError, "substring not found")),
    ),
    Builtin::new(
        "rindex(self, part, start=None, end=None, /)",
        "Where the part last is; it must be there.",
        ("'banana'.rindex('n')", "4"),
        |interp, args| find(interp, args, End::Right)?.ok_or_else(|| error!(ValueError, "substring not found")),
    ),
    Builtin::new(
        "count(self, part, start=None, end=None, /)",
        "How often the part occurs, with no overlaps.",
        ("'banana'.count('a')", "3"),
        |interp, args| {
            let part = args.str(1)?;
            Ok(window(interp, args)?.map_or(0, |(_, text)| text.matches(part).count()).into())
        },
    ),
    Builtin::new(
        "ljust(self, width, fill=' ', /)",
        "Padded on the right.",
        ("'a'.ljust(3, '.')", "'a..'"),
        |interp, args| pad(interp, args, |_, _| 0),
    ),
    Builtin::new(
        "rjust(self, width, fill=' ', /)",
        "Padded on the left.",
        ("'a'.rjust(3)", "'  a'"),
        |interp, args| pad(interp, args, |room, _| room),
    ),
    Builtin::new(
        "center(self, width, fill=' ', /)",
        "Padded on both sides.",
        ("'a'.center(3, '*')", "'*a*'"),
        |interp, args| pad(interp, args, |room, width| room / 2 + (room & width & 1)),
    ),
    Builtin::new(
        "zfill(self, width, /)",
        "Padded with zeros, after any sign.",
        ("'-7'.zfill(4)", "'-007'"),
        |interp, args| {
            let text = args.str(0)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            Value::try_str(&[sign, &"0".repeat(room(interp, args)?), digits].concat())
        },
    ),
    Builtin::new("upper(self)", "In capitals.", ("'ab'.upper()", "'AB'"), |_, args| {
        Value::try_str(&with_room_for_a_copy(args.str(0)?)?.to_uppercase())
    }),
    Builtin::new("lower(self)", "In small letters.", ("'AB'.lower()", "'ab'"), |_, args| {
        Value::try_str(&with_room_for_a_copy(args.str(0)?)?.to_lowercase())
    }),
    Builtin::new(
        "capitalize(self)",
        "With a capital first, and the rest small.",
        ("'hi THERE'.capitalize()", "'Hi there'"),
        |_, args| recase(args, |previous, _| if previous.is_none() { Case::Title } else { Case::Lower }),
    ),
    Builtin::new(
        "title(self)",
        "With a capital at the start of each word.",
        ("'hi there'.title()", "'Hi There'"),
        |_, args| recase(args, |previous, _| if previous.is_some_and(is_cased) { Case::Lower } else { Case::Title }),
    ),
    Builtin::new(
        "swapcase(self)",
        "With capitals and small letters exchanged.",
        ("'aB'.swapcase()", "'Ab'"),
        |_, args| recase(args, |_, character| if character.is_lowercase() { Case::Upper } else { Case::Lower }),
    ),
    Builtin::new("isdigit(self)", "Whether it is all digits from 0 to 9.", ("'42'.isdigit()", "True"), |_, args| {
        is_all(args, |c| c.is_ascii_digit())
    }),
    Builtin::new(
        "isdecimal(self)",
        "Whether it is all digits from 0 to 9.",
        ("'4.2'.isdecimal()", "False"),
        |_, args| is_all(args, |c| c.is_ascii_digit()),
    ),
    Builtin::new(
        "isnumeric(self)",
        "Whether it is all numerals, of any script.",
        ("'½'.isnumeric()", "True"),
        |_, args| is_all(args, char::is_numeric),
    ),
    Builtin::new("isalpha(self)", "Whether it is all letters.", ("'ab'.isalpha()", "True"), |_, args| {
        is_all(args, char::is_alphabetic)
    }),
    Builtin::new("isalnum(self)", "Whether it is all letters and digits.", ("'a1'.isalnum()", "True"), |_, args| {
        is_all(args, char::is_alphanumeric)
    }),
    Builtin::new("isspace(self)", "Whether it is all white space.", ("' '.isspace()", "True"), |_, args| {
        is_all(args, is_space)
    }),
    Builtin::new("isascii(self)", "Whether it is all ASCII.", ("'é'.isascii()", "False"), |_, args| {
        Ok(args.str(0)?.is_ascii().into())
    }),
    Builtin::new(
        "isupper(self)",
        "Whether it has letters, and all are capitals.",
        ("'A1'.isupper()", "True"),
        |_, args| Ok((args.str(0)?.contains(char::is_uppercase) && !args.str(0)?.contains(char::is_lowercase)).into()),
    ),
    Builtin::new(
        "islower(self)",
        "Whether it has letters, and all are small.",
        ("'a1'.islower()", "True"),
        |_, args| Ok((args.str(0)?.contains(char::is_lowercase) && !args.str(0)?.contains(char::is_uppercase)).into()),
    ),
];

/// The end that a search starts from.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Left,
    Right,
}

/// Python also counts ASCII's four separators.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

fn triple(parts: [&str; 3]) -> Result<Value> {
    let [before, separator, after] = parts.map(Value::try_str);
    Ok(Value::tuple([before?, separator?, after?]))
}

fn strings<'a>(interp: &mut Interpreter, parts: impl Iterator<Item = &'a str>) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for part in parts {
        interp.check_interrupt()?;
        reserve_items(&mut items, 1)?;
        items.push(Value::try_str(part)?);
    }
    Ok(items)
}

fn separator<'a>(args: &'a Args) -> Result<&'a str> {
    Some(args.str(1)?).filter(|separator| !separator.is_empty()).ok_or_else(|| error!(ValueError, "empty separator"))
}

fn stripped<'a>(args: &'a Args) -> Result<impl Fn(char) -> bool + 'a> {
    let listed = args.optional_str(1)?;
    Ok(move |character: char| listed.map_or(is_space(character), |listed| listed.contains(character)))
}

fn join(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (separator, mut joined) = (args.str(0)?, String::new());
    for (position, item) in interp.collect(&args[1])?.iter().enumerate() {
        let Some(text) = item.as_str() else {
            let error =
                error!(TypeError, "sequence item {position}: expected str instance, {} found", item.type_name());
            return Err(error.with_help("convert the items first: sep.join(str(item) for item in items)"));
        };
        push_text(&mut joined, if position > 0 { separator } else { "" })?;
        push_text(&mut joined, text)?;
    }
    Ok(joined.into())
}

fn split(interp: &mut Interpreter, args: &Args, end: End) -> Result<Value> {
    let text = args.str(0)?;
    let most = usize::try_from(args.int(interp, 2)?).map_or(usize::MAX, |cuts| cuts + 1);
    let mut parts = match (args.optional(1), end) {
        (None, _) => strings(interp, words(text, most, end))?,
        (_, End::Left) => strings(interp, text.splitn(most, separator(args)?))?,
        (_, End::Right) => strings(interp, text.rsplitn(most, separator(args)?))?,
    };
    if end == End::Right {
        parts.reverse();
    }
    Ok(Value::list(parts))
}

/// At most `most` words from one end; the last takes all that is left.
fn words(mut rest: &str, most: usize, end: End) -> impl Iterator<Item = &str> {
    (1..=most).map_while(move |count| {
        rest = if end == End::Left { rest.trim_start_matches(is_space) } else { rest.trim_end_matches(is_space) };
        let cut = match end {
            _ if count == most => None,
            End::Left => rest.split_once(is_space),
            End::Right => rest.rsplit_once(is_space).map(|(rest, word)| (word, rest)),
        };
        let word;
        (word, rest) = cut.unwrap_or((rest, ""));
        (!word.is_empty()).then_some(word)
    })
}

fn split_lines(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (mut rest, keep_ends) = (args.str(0)?, args.bool(interp, 1)?);
    let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let lines = std::iter::from_fn(|| {
        let (end, ending) = rest.match_indices(is_break).next().unwrap_or((rest.len(), ""));
        let line;
        (line, rest) = rest.split_at(end + if rest[end..].starts_with("\r\n") { 2 } else { ending.len() });
        (!line.is_empty()).then(|| if keep_ends { line } else { &line[..end] })
    });
    strings(interp, lines).map(Value::list)
}

fn replace(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (text, old, new) = (args.str(0)?, args.str(1)?, args.str(2)?);
    let most = usize::try_from(args.int(interp, 3)?).unwrap_or(usize::MAX);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(old).take(most) {
        push_text(&mut replaced, &text[copied..start])?;
        push_text(&mut replaced, new)?;
        copied = start + old.len();
    }
    push_text(&mut replaced, &text[copied..])?;
    Ok(replaced.into())
}

/// The text between the arguments `start` and `end`, with their positions; `None` if they cross.
fn window<'a>(interp: &mut Interpreter, args: &'a Args) -> Result<Option<([usize; 2], &'a str)>> {
    let Value::Str(text) = args[0].plain() else { return Err(args.wrong_type(0, "a str")) };
    let len = text.characters();
    if args[2].is_none() && args[3].is_none() {
        return Ok(Some(([0, len], text)));
    }
    let range = interp.slice_range(&Slice { start: args[2].clone(), stop: args[3].clone(), step: Value::None }, len)?;
    let starts_past_end = interp.to_python(&args[2])?.as_int().is_some_and(|start| start > len as i128);
    let (start, stop) = (range.start as usize, range.stop as usize);
    Ok((start <= stop && !starts_past_end).then(|| ([start, stop], text.between(start, stop))))
}

fn has_affix(interp: &mut Interpreter, args: &Args, has: fn(&str, &str) -> bool) -> Result<Value> {
    let affixes = if let Value::Tuple(affixes) = &args[1] { affixes } else { &args[1..2] };
    let window = window(interp, args)?;
    for affix in affixes {
        let affix = affix.as_str().ok_or_else(|| args.wrong_type(1, "a str or a tuple of them"))?;
        if window.is_some_and(|(_, text)| has(text, affix)) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn find(interp: &mut Interpreter, args: &Args, end: End) -> Result<Option<Value>> {
    let part = args.str(1)?;
    let Some(([start, stop], text)) = window(interp, args)? else { return Ok(None) };
    // Only what the search has gone over is counted, so that finding every match takes linear time.
    let position = match (end, part.as_bytes()) {
        (End::Left, &[byte]) => {
            memchr::memchr(byte, text.as_bytes()).map(|offset| start + text[..offset].chars().count())
        }
        (End::Left, bytes) => {
            memchr::memmem::find(text.as_bytes(), bytes).map(|offset| start + text[..offset].chars().count())
        }
        (End::Right, bytes) => {
            memchr::memmem::rfind(text.as_bytes(), bytes).map(|offset| stop - text[offset..].chars().count())
        }
    };
    Ok(position.map(Value::from))
}

/// How many characters the text lacks of the argument `width`.
fn room(interp: &mut Interpreter, args: &Args) -> Result<usize> {
    let room = (args.int(interp, 1)?.max(0) as usize).saturating_sub(args.str(0)?.chars().count());
    reserve_text(&mut String::new(), room).map(|()| room)
}

/// `on_left` takes the padding needed and the width, and says how much goes on the left.
fn pad(interp: &mut Interpreter, args: &Args, on_left: fn(usize, usize) -> usize) -> Result<Value> {
    let (text, fill, room) = (args.str(0)?, args.str(2)?, room(interp, args)?);
    if fill.chars().count() != 1 {
        bail!(TypeError, "The fill character must be exactly one character long");
    }
    let left = on_left(room, room + text.chars().count());
    let mut padded = String::new();
    reserve_text(&mut padded, text.len() + room * fill.len())?;
    padded.extend(std::iter::repeat_n(fill, left).chain([text]).chain(std::iter::repeat_n(fill, room - left)));
    Value::try_str(&padded)
}

/// For std's methods, which abort if they cannot allocate.
fn with_room_for_a_copy(text: &str) -> Result<&str> {
    frit_interp::limits::check_room(text.len()).map(|()| text)
}

fn is_cased(character: char) -> bool {
    character.is_lowercase() || character.is_uppercase()
}

enum Case {
    Lower,
    Upper,
    /// Differs from `Upper` where one letter becomes several: `ß` gives `Ss`.
    Title,
}

/// `case` takes the character before, and the character.
fn recase(args: &Args, case: fn(Option<char>, char) -> Case) -> Result<Value> {
    let (mut text, mut previous) = (String::new(), None);
    reserve_text(&mut text, args.str(0)?.len())?;
    // A sigma's small form depends on its neighbours.
    let lowered = args.str(0)?.to_lowercase();
    let mut lowered = lowered.chars();
    for character in args.str(0)?.chars() {
        let small: String = lowered.by_ref().take(character.to_lowercase().len()).collect();
        let mut capitals = character.to_uppercase();
        match case(previous.replace(character), character) {
            Case::Lower => text.push_str(&small),
            Case::Upper => text.extend(capitals),
            Case::Title => text.extend(capitals.next().into_iter().chain(capitals.flat_map(char::to_lowercase))),
        }
    }
    Value::try_str(&text)
}

fn is_all(args: &Args, test: fn(char) -> bool) -> Result<Value> {
    let text = args.str(0)?;
    Ok((!text.is_empty() && text.chars().all(test)).into())
}

pub(super) const MAKETRANS: Builtin = Builtin::new(
    "maketrans(old, new=None, left_out='', /)",
    "A table for `translate`, from a dict, or from characters and those that replace them.",
    ("str.maketrans('a', 'x', 'c')", "{97: 120, 99: None}"),
    |interp, args| {
        let table = interp.builtin("str._translation")?;
        interp.call(&table, [args[0].clone(), args[1].clone(), args[2].clone()])
    },
);
