//! The wording of syntax errors, with what to write instead.
//! Invariant: each construct that frit lacks is named, and so is each common habit from MATLAB, Julia and C.

use super::scanner::{Kind, Token, quote_length};
use super::syntax_error;
use crate::{Error, ErrorKind, Span};

/// Ends the message of each error that more lines could mend.
pub(super) const NEVER_CLOSED: &str = "was never closed";

pub(super) fn unsupported(span: Span, what: &str, instead: &str) -> Error {
    syntax_error(span, format!("frit does not support {what}")).with_help(instead)
}

/// The error for a token that starts a construct which frit lacks.
pub(super) fn unsupported_token(token: &Token) -> Option<Error> {
    let instead = "use plain functions; array work already runs in the background";
    matches!(token.text, "async" | "await").then(|| unsupported(token.span, "'async' and 'await'", instead))
}

/// The error for finding `token` where `wanted` should be.
pub(super) fn expected(wanted: &str, token: &Token) -> Error {
    if let Some(error) = unsupported_token(token) {
        return error;
    }
    let found = match token.kind {
        Kind::Indent => return Error::new(ErrorKind::IndentationError, "unexpected indent").at(token.span),
        Kind::Newline | Kind::Dedent => "the end of the line".to_owned(),
        Kind::End => "the end of the input".to_owned(),
        Kind::String => "a string".to_owned(),
        Kind::Number => "a number".to_owned(),
        _ => format!("'{}'", token.text.chars().take(40).collect::<String>()),
    };
    let error = syntax_error(token.span, format!("expected {wanted}, found {found}"));
    let starts_value = matches!(token.kind, Kind::Name | Kind::Number | Kind::String);
    let instead = match (token.text, wanted) {
        ("&&", _) => "write 'and', or '&' for arrays",
        ("||", _) => "write 'or', or '|' for arrays",
        ("~", _) => "'not equal' is written '!='",
        ("=", "':'") => "to compare, write '=='",
        (":=", _) => "put it in brackets, or for a statement write '='",
        ("if", "':'") => "'else if' is written 'elif'",
        ("*" | "/" | "^", "a name") => "*, / and ** already work element by element, with no dot",
        ("%" | "//", "an expression") => "a comment starts with '#'",
        (";", "']'") => "write a matrix as nested lists: array([[1, 2], [3, 4]])",
        (":", "')'" | "the end of the line") => "for a run of numbers, write range(a, b) or arange(a, b)",
        (_, "')'" | "']'" | "'}'") if starts_value => "is a comma missing?",
        _ => return error,
    };
    error.with_help(instead)
}

/// The error for a line that starts with a name which is a keyword somewhere else.
pub(super) fn foreign_statement(first: &Token) -> Option<Error> {
    let instead = match first.text {
        "print" => "print is a function: print(value)",
        "function" | "fn" | "func" => "define a function with 'def name(parameters):'",
        "elseif" | "elsif" => "write 'elif'",
        "let" | "var" | "const" => "a variable needs no declaration: name = value",
        "using" => "write 'import'",
        _ => return None,
    };
    Some(syntax_error(first.span, "invalid syntax").with_help(instead))
}

pub(super) fn bad_token(token: &Token, previous: Option<&Token>) -> Error {
    if token.kind == Kind::OpenString {
        let quoted = token.text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        if quote_length(quoted.as_bytes()) == 3 {
            return syntax_error(token.span, format!("the triple-quoted string {NEVER_CLOSED}"));
        }
        let error = syntax_error(token.span, "unterminated string literal");
        let follows_value = previous.is_some_and(|p| matches!(p.kind, Kind::Name | Kind::Close));
        return if follows_value && quoted.starts_with('\'') {
            error.with_help("to transpose, write x.T")
        } else {
            error
        };
    }
    let character = token.text.chars().next().unwrap_or_default();
    let message = format!("invalid character '{}' (U+{:04X})", character.escape_debug(), u32::from(character));
    let error = syntax_error(token.span, message);
    let instead = match character {
        '!' => "write 'not', or '~' for arrays",
        '?' => "write 'a if condition else b'; for help, put 'name?' on a line of its own",
        '\\' => "a backslash must end its line; to solve a system, write np.linalg.solve(a, b)",
        '“' | '”' | '‘' | '’' => "use straight quotes",
        '−' | '–' | '—' => "use the plain minus sign, '-'",
        '×' | '·' => "write '*'",
        '²' | '³' => "a power is written x**2",
        '\u{a0}' => "this is a no-break space; use a plain one",
        _ => return error,
    };
    error.with_help(instead)
}
