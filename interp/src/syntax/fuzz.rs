//! Feeds the scanner, the parser and the resolver seeded nonsense.
//! Invariant under test: any text gives a tree, or an error whose span lies in the text.

use super::{Setting, completeness, highlight, parse, resolve};
use crate::source::Sources;

const PROGRAM: &str = r#"#!/usr/bin/env frit
from math import (sqrt as root, pi)
def f(a, /, b: int = 0x1F, *rest, c=1e-3, **more) -> None:
    '''Doc.'''
    global g
    for i, (j, *k) in zip(a[1:, ::2, ...], b):
        if not i < j <= 3 is None: continue
        elif i: a[i] **= -2j @ b; del a.x
    else:
        return lambda x=1: {x: [y for y in x if y], **more}
%time f(x for x in "é\n\u00e9")  # note
print(f"{a!r:>{w}.2f} {{}} {d['k']=}", 1_000 if a else \
      r'\d')
@decorated(1)
class A(B, key=1):
    __x: int = 1 << 200
    def m(self):
        try:
            with open(p) as f, g: yield from {b'\x00', *s}
        except (E, F) as e:
            raise G from e
        finally:
            return (n := super().m(self.__x))
match p, q:
    case [1, *r] | {'k': r} if r: pass
    case A(1, y=-2j) as z: from . import z
"#;

const PIECES: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "'''",
    "f'",
    "f\"{",
    "\\",
    "\n",
    "\n    ",
    "\t",
    " ",
    ":",
    ",",
    ";",
    "=",
    "*",
    "**",
    ".",
    "%",
    "%%",
    "?",
    "!",
    "#",
    "é",
    "𝛑",
    "ｉｆ ",
    "\0",
    "\r",
    "0",
    "1e",
    "0x",
    "_",
    "j",
    "x",
    "if ",
    "else ",
    "for ",
    "in ",
    "not ",
    "lambda ",
    "def ",
    "nonlocal ",
    "\\u",
    "\\x",
    "import ",
    "del ",
    "class ",
    "<<",
    "-",
    "@",
    ":=",
    "|",
    "b'",
    "as ",
    "try:",
    "except ",
    "finally:",
    "with ",
    "yield ",
    "from ",
    "match ",
    "case ",
    "return ",
    "break",
    "async ",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

fn is_valid(text: &str) -> bool {
    completeness(text);
    assert!(highlight(text).into_iter().all(|(range, _)| text.get(range).is_some()), "{text:?}");
    let source = Sources::default().add("fuzz", text, false).unwrap();
    let (text, setting) =
        (&*source.text, Setting { source: &source, keeps_annotations_as_text: true, class_name: None });
    let Err(error) = parse(text, source.base).and_then(|mut block| resolve(&mut block, setting, &mut |_| 0)) else {
        return true;
    };
    let span = error.0.span.unwrap_or_else(|| panic!("no span for {error} in {text:?}"));
    assert!(
        text.get((span.start - source.base) as usize..(span.end - source.base) as usize).is_some(),
        "{error} at {span:?} in {text:?}"
    );
    false
}

#[test]
fn damaged_programs_parse_or_fail_cleanly() {
    assert!(is_valid(PROGRAM));
    let mut random = Random(1);
    let mut valid = 0;
    for _ in 0..3000 {
        let mut text = PROGRAM.to_owned();
        for _ in 0..=random.below(3) {
            let start = text.floor_char_boundary(random.below(text.len()));
            let end = text.floor_char_boundary(start + random.below(4));
            text.replace_range(start..end, PIECES[random.below(PIECES.len())]);
        }
        valid += usize::from(is_valid(&text));
    }
    assert!((100..2900).contains(&valid), "{valid} were valid, so one outcome is hardly tested");
}

#[test]
fn token_soup_parses_or_fails_cleanly() {
    let mut random = Random(2);
    for _ in 0..30_000 {
        let text: String = (0..=random.below(9)).map(|_| PIECES[random.below(PIECES.len())]).collect();
        is_valid(&text);
    }
}
