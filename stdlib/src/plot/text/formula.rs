//! A formula as a tree, from the events of pulldown-latex's parser.
//! Invariant: a tree is shallow, and holds nothing that `setting` cannot draw.

use std::iter::Peekable;

use frit_interp::{Result, error};
use pulldown_latex::event::{
    Content, DelimiterType, DimensionUnit, Event, Font, Grouping, ScriptPosition, ScriptType, StateChange, Style,
    Visual,
};
use pulldown_latex::{Parser, Storage};

use super::font::has_glyph;

pub const BINARY_GAP: f64 = 0.2;

const DEEPEST: usize = 40;
/// The parser recurses once for each group that it passes over.
const LONGEST: usize = 1000;

/// What matplotlib's TeX has, and the parser's spelling of it.
const SPELLINGS: &[(&str, &str)] = &[
    ("%", r"\%"),
    (r"\/", r"\,"),
    (r"\AA", "{Å}"),
    (r"\mathbfit", r"\boldsymbol"),
    (r"\mathdefault", r"\mathrm"),
    (r"\mathregular", r"\mathrm"),
    (r"\mathscr", r"\mathcal"),
    (r"\widebar", r"\overline"),
    (r"\perthousand", "{‰}"),
    (r"\slash", "{/}"),
    (r"\minus", "{-}"),
    (r"\plus", "{+}"),
    (r"\endash", "{–}"),
    (r"\emdash", "{—}"),
];

/// What decides the space around a symbol.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Ordinary,
    Function,
    Large,
    Binary,
    Relation,
    Open,
    Close,
    Comma,
}

#[derive(Clone)]
pub enum Node {
    Symbols(String, Class, Option<Font>),
    /// In font sizes.
    Space(f64),
    Row(Vec<Node>),
    /// Brackets that grow with what they hold.
    Fenced([Option<char>; 2], Box<Node>),
    /// The scripts are the lower and the upper.
    Scripts {
        base: Box<Node>,
        scripts: [Option<Box<Node>>; 2],
        are_stacked: bool,
    },
    Accent {
        base: Box<Node>,
        mark: char,
        is_below: bool,
    },
    Fraction {
        parts: Box<[Node; 2]>,
        has_rule: bool,
        is_large: bool,
    },
    Root {
        base: Box<Node>,
        index: Option<Box<Node>>,
    },
    Negated(Box<Node>),
}

impl Node {
    pub fn class(&self) -> Class {
        match self {
            Node::Symbols(_, class, _) => *class,
            Node::Scripts { base, .. } | Node::Negated(base) => base.class(),
            _ => Class::Ordinary,
        }
    }
}

pub fn parse(source: &str) -> Result<Node> {
    let tree = || -> Result<Node, String> {
        let (source, storage) = (standard(source)?, Storage::new());
        let events: Result<Vec<_>, _> = Parser::new(&source, &storage).collect();
        let events = events.map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            unknown_command(&source).map_or(cause, |name| format!("Unknown symbol: \\{name}"))
        })?;
        Reader(events.into_iter().peekable()).row(Setting::default()).map(Node::Row)
    };
    tree().map_err(|problem| {
        error!(ValueError, "the formula ${source}$ cannot be set: {problem}").with_help(r"for a dollar sign, write \$")
    })
}

/// The source in the parser's TeX, where matplotlib's differs.
fn standard(mut rest: &str) -> Result<String, String> {
    if rest.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let mut source = String::new();
    while let Some(at) = rest.find(['\\', '%']) {
        source += &rest[..at];
        let letters = rest[at + 1..].bytes().take_while(u8::is_ascii_alphabetic).count();
        let end = if rest[at..].starts_with('%') { at + 1 } else { rest.ceil_char_boundary(at + 1 + letters.max(1)) };
        let command = &rest[at..end];
        rest = &rest[end..];
        // The parser takes only the first symbol of a root's index, unless that is a group.
        if let ("\\sqrt", Some((index, after))) =
            (command, rest.strip_prefix('[').and_then(|rest| rest.split_once(']')))
        {
            source += &format!(r"\sqrt[{{{}}}]", standard(index)?);
            rest = after;
            continue;
        }
        source += match command {
            r"\" | r"\\" | r"\begin" | r"\char" | r"\let" | r"\futurelet" | r"\def" => return Err(lacks(command)),
            _ if command.ends_with("command") => return Err(lacks(command)),
            _ => SPELLINGS.iter().find(|(own, _)| *own == command).map_or(command, |(_, usual)| usual),
        };
    }
    Ok(source + rest)
}

fn lacks(what: &str) -> String {
    format!("frit lacks {what}")
}

fn unknown_command(source: &str) -> Option<&str> {
    let names = source.split('\\').skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
    names.filter(|name| !name.is_empty() && !matches!(*name, "right" | "middle" | "limits" | "nolimits")).find(|name| {
        let (alone, storage) = (format!("\\{name}"), Storage::new());
        let error = Parser::new(&alone, &storage).next().and_then(Result::err);
        error.is_some_and(|error| error.to_string().contains("unknown primitive"))
    })
}

#[derive(Clone, Copy, Default)]
struct Setting {
    font: Option<Font>,
    is_display: bool,
    depth: usize,
}

struct Reader<'a>(Peekable<std::vec::IntoIter<Event<'a>>>);

impl Reader<'_> {
    /// Up to the end of the group.
    fn row(&mut self, mut setting: Setting) -> Result<Vec<Node>, String> {
        let mut nodes = Vec::new();
        loop {
            match self.0.next_if(|event| matches!(event, Event::End | Event::StateChange(_))) {
                Some(Event::StateChange(StateChange::Font(font))) => setting.font = font,
                Some(Event::StateChange(StateChange::Style(style))) => setting.is_display = style == Style::Display,
                Some(Event::StateChange(StateChange::Color(_))) => return Err(lacks("colours in a formula")),
                None if self.0.peek().is_some() => nodes.push(*self.node(setting)?),
                _ => return Ok(nodes),
            }
        }
    }

    fn node(&mut self, setting: Setting) -> Result<Box<Node>, String> {
        let setting = Setting { depth: setting.depth + 1, ..setting };
        if setting.depth > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} deep"));
        }
        Ok(Box::new(match self.0.next().ok_or("an argument is missing")? {
            Event::Content(content) => symbols(content, setting.font),
            Event::Begin(Grouping::Normal) => Node::Row(self.row(setting)?),
            Event::Begin(Grouping::LeftRight(open, close)) => {
                Node::Fenced([open, close], Node::Row(self.row(setting)?).into())
            }
            Event::Visual(Visual::SquareRoot) => Node::Root { base: self.node(setting)?, index: None },
            Event::Visual(Visual::Root) => Node::Root { base: self.node(setting)?, index: Some(self.node(setting)?) },
            Event::Visual(Visual::Negation) => Node::Negated(self.node(setting)?),
            Event::Visual(Visual::Fraction(rule)) => {
                let inner = Setting { is_display: false, ..setting };
                let parts = Box::new([*self.node(inner)?, *self.node(inner)?]);
                Node::Fraction {
                    parts,
                    has_rule: rule.is_none_or(|rule| rule.value > 0.0),
                    is_large: setting.is_display,
                }
            }
            Event::Script { ty, position } => self.scripts(ty, position, setting)?,
            Event::Space { width, .. } => Node::Space(width.map_or(0.0, |width| {
                let unit = match width.unit {
                    DimensionUnit::Em => 1.0,
                    DimensionUnit::Ex => 0.5,
                    DimensionUnit::Mu => 1.0 / 18.0,
                    DimensionUnit::Cm => 2.8,
                    _ => 0.1,
                };
                (f64::from(width.value) * unit).clamp(-1.0, 100.0)
            })),
            Event::End | Event::StateChange(_) => return Err("an argument is missing".to_owned()),
            Event::Begin(_) | Event::EnvironmentFlow(_) => return Err(lacks("rows and columns in a formula")),
        }))
    }

    fn scripts(&mut self, kind: ScriptType, position: ScriptPosition, setting: Setting) -> Result<Node, String> {
        let base = self.node(setting)?;
        // The parser gives an accent as a bare character above or below its base.
        if position == ScriptPosition::AboveBelow
            && kind != ScriptType::SubSuperscript
            && let Some(&Event::Content(Content::Ordinary { content: mark, .. })) = self.0.peek()
            && !(mark.is_alphanumeric() && mark != 'ˇ')
        {
            self.0.next();
            return Ok(Node::Accent { base, mark, is_below: kind == ScriptType::Subscript });
        }
        let mut script = |absent_in| (kind != absent_in).then(|| self.node(setting)).transpose();
        let scripts = [script(ScriptType::Superscript)?, script(ScriptType::Subscript)?];
        Ok(Node::Scripts { base, scripts, are_stacked: position != ScriptPosition::Right })
    }
}

fn symbols(content: Content, font: Option<Font>) -> Node {
    let (text, class) = match content {
        Content::Text("&nbsp;") => return Node::Space(0.33),
        Content::Text(text) => {
            let plain =
                ["%", "$", "&", "_", "#"].iter().fold(text.to_owned(), |text, c| text.replace(&format!("\\{c}"), c));
            return Node::Symbols(plain, Class::Ordinary, font.or(Some(Font::UpRight)));
        }
        Content::Function(name) => return Node::Symbols(name.to_owned(), Class::Function, Some(Font::UpRight)),
        Content::Number(digits) => (digits.to_owned(), Class::Ordinary),
        Content::Ordinary { content, .. } => (in_alphabet(content, font).into(), Class::Ordinary),
        Content::LargeOp { content, .. } => (content.into(), Class::Large),
        Content::BinaryOp { content, .. } => (content.into(), Class::Binary),
        Content::Relation { content, .. } => {
            (String::from_utf8_lossy(content.encode_utf8_to_buf(&mut [0; 8])).into_owned(), Class::Relation)
        }
        Content::Delimiter { content, ty: DelimiterType::Open, .. } => (content.into(), Class::Open),
        Content::Delimiter { content, .. } => (content.into(), Class::Close),
        Content::Punctuation(mark) => (mark.into(), if mark == '.' { Class::Ordinary } else { Class::Comma }),
    };
    Node::Symbols(text, class, font)
}

/// The character that Unicode has for a capital in blackboard bold, script or Fraktur, if the fonts have it too.
fn in_alphabet(letter: char, font: Option<Font>) -> char {
    let (first, letters, older) = match font {
        Some(Font::DoubleStruck) => (0x1d538, "CHNPQRZ", "ℂℍℕℙℚℝℤ"),
        Some(Font::Script) => (0x1d49c, "BEFHILMR", "ℬℰℱℋℐℒℳℛ"),
        Some(Font::Fraktur) => (0x1d504, "CHIRZ", "ℭℌℑℜℨ"),
        _ => return letter,
    };
    let regular = || char::from_u32(first + u32::from(letter) - u32::from('A')).filter(|_| letter.is_ascii_uppercase());
    letters
        .find(letter)
        .and_then(|at| older.chars().nth(at))
        .or_else(regular)
        .filter(|&c| has_glyph(c))
        .unwrap_or(letter)
}

/// The space before each node of a row, in font sizes.
pub fn gaps(row: &[Node]) -> Vec<f64> {
    use Class::*;
    let mut before = None;
    let gap = |node: &Node| {
        let class = match (before, node.class()) {
            _ if matches!(node, Node::Space(_)) => return 0.0,
            // With nothing to its left, it is a sign.
            (None | Some(Binary | Relation | Open | Comma | Large | Function), Binary) => Open,
            (_, class) => class,
        };
        match (before.replace(class), class) {
            (None | Some(Open), _) | (Some(Relation), Relation) | (_, Close | Comma) => 0.0,
            (Some(Relation), _) | (_, Relation) => 0.27,
            (Some(Binary), _) | (_, Binary) => BINARY_GAP,
            (Some(Function), Open) => 0.0,
            (Some(Function), _) if matches!(node, Node::Fenced(..)) => 0.0,
            (Some(Function | Large | Comma), _) | (_, Function | Large) => 0.17,
            _ => 0.0,
        }
    };
    row.iter().map(gap).collect()
}
