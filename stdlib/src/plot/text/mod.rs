//! Text, with TeX between dollars: as outlines for a picture, and as Unicode for a terminal.
//! Invariant: a formula is set as TeX means it, or is an error.

mod font;
mod formula;
mod setting;
mod unicode;

use font::Ink;
pub use font::{Family, Style};
use formula::Node;
use frit_interp::{Result, bail, error};
use tiny_skia::{Path, PathBuilder};
pub use unicode::superscript;

use super::chart::Point;
use super::colour::Colour;

/// In font sizes: the least that a line reaches above and below its baseline.
const ASCENT: f64 = 0.95;
const DESCENT: f64 = 0.25;
const MOST_CHARACTERS: usize = 10_000;

#[derive(Clone)]
enum Piece {
    /// With the space that follows it, if one does. Only there may a line be broken.
    Word(String),
    Formula(Node),
}

/// Lines of pieces, with no control characters.
#[derive(Clone, Default)]
pub struct Text(Vec<Vec<Piece>>);

impl Text {
    pub fn parse(text: &str) -> Result<Text> {
        if text.chars().count() > MOST_CHARACTERS {
            bail!(ValueError, "a text in a figure holds at most {MOST_CHARACTERS} characters");
        }
        let line = |line: &str| -> Result<Vec<Piece>> {
            let line = line.replace('\0', " ").replace("\\$", "\0");
            if !line.matches('$').count().is_multiple_of(2) {
                return Ok(words(&line.replace('\0', "$")));
            }
            let part = |(k, part): (usize, &str)| match k % 2 {
                0 => Ok(words(&part.replace('\0', "$"))),
                // Python has read the start of `\bar` or `\theta` as an escape of its own.
                _ if part.contains(|c: char| c.is_control() && c != '\0') => {
                    let error = error!(ValueError, "the formula {:?} holds a control character", format!("${part}$"));
                    Err(error.with_help("write r before the string, to keep its backslashes"))
                }
                _ => Ok(vec![Piece::Formula(formula::parse(&part.replace('\0', "\\$"))?)]),
            };
            Ok(line.split('$').enumerate().map(part).collect::<Result<Vec<_>>>()?.concat())
        };
        text.lines().map(line).collect::<Result<_>>().map(Text)
    }

    /// One line of frit's own, with no formula.
    pub fn literal(text: &str) -> Text {
        Text(text.lines().map(words).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// On one line.
    pub fn to_unicode(&self) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Word(word) => word.clone(),
            Piece::Formula(node) => unicode::text(node),
        };
        self.0.iter().map(|line| line.iter().map(piece).collect::<String>()).collect::<Vec<_>>().join(" ")
    }
}

fn words(text: &str) -> Vec<Piece> {
    text.split_inclusive(' ').map(|word| Piece::Word(word.replace(char::is_control, " "))).collect()
}

#[derive(Clone, Copy)]
pub struct Font {
    /// In points.
    pub size: f64,
    pub style: Style,
    pub colour: Colour,
}

impl Default for Font {
    fn default() -> Font {
        Font { size: 10.0, style: Style::default(), colour: Colour::BLACK }
    }
}

#[derive(Clone, Default)]
pub struct Label {
    pub text: Text,
    pub font: Font,
    /// The width in points that it must keep to: it is wrapped, and made smaller if that is not enough.
    pub room: Option<f64>,
}

impl Label {
    pub fn new(text: Text, font: Font) -> Label {
        Label { text, font, room: None }
    }

    /// Its lines at size 1, and the size at which they are drawn.
    fn lines(&self) -> (Vec<Ink>, f64) {
        let room = self.room.map_or(f64::INFINITY, |room| room.max(1.0) / self.font.size);
        let mut lines = Vec::new();
        for pieces in &self.text.0 {
            let mut line = Ink::default();
            for run in pieces.split_inclusive(|piece| matches!(piece, Piece::Word(word) if word.ends_with(' '))) {
                let mut ink = Ink::default();
                run.iter().for_each(|piece| match piece {
                    Piece::Word(word) => ink.append(Ink::of(word, self.font.style)),
                    Piece::Formula(node) => ink.append(setting::set(node, self.font.style.family)),
                });
                if line.width > 0.0 && line.width + ink.width > room {
                    lines.push(std::mem::take(&mut line));
                }
                line.append(ink);
            }
            lines.push(line);
        }
        for line in &mut lines {
            (line.ascent, line.descent) = ((line.ascent + 0.1).max(ASCENT), line.descent.max(DESCENT));
        }
        let size = self.font.size * (room / widest(&lines)).min(1.0);
        (lines, size)
    }

    /// The size in points of the upright box around it, when it is turned by `rotation` degrees.
    pub fn measure(&self, rotation: f64) -> Point {
        let (lines, size) = self.lines();
        let height: f64 = lines.iter().map(|line| line.ascent + line.descent).sum();
        let (width, (sine, cosine)) = (widest(&lines), rotation.to_radians().sin_cos());
        [width * cosine.abs() + height * sine.abs(), width * sine.abs() + height * cosine.abs()].map(|side| side * size)
    }

    /// In points, from the upper left corner of its box. `alignment` is 0 for flush left and 1 for flush right.
    pub fn outline(&self, alignment: f64) -> Option<Path> {
        let ((lines, size), mut path, mut top) = (self.lines(), PathBuilder::new(), 0.0);
        let width = widest(&lines);
        for line in &lines {
            line.outline(&mut path, [(width - line.width) * alignment, top + line.ascent]);
            top += line.ascent + line.descent;
        }
        path.finish()?.transform(tiny_skia::Transform::from_scale(size as f32, size as f32))
    }
}

fn widest(lines: &[Ink]) -> f64 {
    lines.iter().map(|line| line.width).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(text: &str) -> Label {
        Label::new(Text::parse(text).unwrap(), Font::default())
    }

    #[test]
    fn a_formula_keeps_its_meaning_in_unicode() {
        for (text, shown) in [
            (r"$\sin(\omega t)$ at $x_{10}^2$", "sin(ωt) at x₁₀²"),
            (r"$\frac{\pi}{n+1} e^{-q}$", "(π/(n+1))e^(−q)"),
            (r"$\bar{x} \sqrt{x+1} \sqrt[n+1]{2}$", "x\u{304}√(x+1)ⁿ⁺¹√2"),
            (r"$\sigma_y^2 t$, $50%$, $20^\circ$C", "σ_y² t, 50%, 20°C"),
            (r"$\sin x \not= \mathbb{R}$", "sin x =\u{338} ℝ"),
            ("costs $5, or \\$6\x1b[2J", "costs $5, or $6 [2J"),
        ] {
            assert_eq!(label(text).text.to_unicode(), shown);
        }
    }

    #[test]
    fn scripts_accents_and_fractions_leave_the_line() {
        let ink = |text| label(text).outline(0.0).unwrap().bounds();
        assert!(ink(r"$\sigma_y$").bottom() > ink(r"$\sigma y$").bottom());
        assert!(ink(r"$\bar{x}$").top() < ink("$x$").top() && ink(r"$\bar{x}$").width() < 1.3 * ink("$x$").width());
        assert!(ink(r"$\sqrt{x+1}$").height() > ink("$x+1$").height());
        assert!(ink(r"$\frac{a}{b}$").height() > ink(r"$\frac{a}{b}$").width());
        assert!(ink("$l$").width() > 1.5 * ink(r"$\mathrm{l}$").width());
    }

    #[test]
    fn a_long_text_keeps_to_its_room() {
        for text in ["many short words ".repeat(9), "x".repeat(90)] {
            let [width, height] = Label { room: Some(100.0), ..label(&text) }.measure(0.0);
            assert!((70.0..100.1).contains(&width) && (height > 50.0) == text.contains(' '), "{width} by {height}");
        }
    }

    #[test]
    fn any_formula_is_set_or_refused() {
        let parts = r"\frac \sqrt \bar \left( \right) \text \mathrm \not \sum \big \char \over \def \\ \ \%";
        let parts = format!("{parts} {{ }} [ ] ^ _ % & # ~ é 1 x . '");
        let parts: Vec<&str> = parts.split(' ').chain([" ", r"\color{red}", r"\begin{cases}", r"\hspace{1}"]).collect();
        let (mut state, mut set) = (1_u64, 0);
        for _ in 0..20_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let chosen = (0..=state >> 61).map(|k| parts[(state >> (12 + 6 * k) & 63) as usize % parts.len()]);
            if let Ok(text) = Text::parse(&format!("${} $", chosen.collect::<String>())) {
                text.to_unicode();
                assert!(Label::new(text, Font::default()).measure(0.0).iter().all(|side| side.is_finite()));
                set += 1;
            }
        }
        assert!(set > 1000, "{set}");
        assert!(Text::parse(&format!("${}x{}$", "{".repeat(400), "}".repeat(400))).is_err());
    }
}
