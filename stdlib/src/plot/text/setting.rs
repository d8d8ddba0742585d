//! Lays a formula out, by TeX's rules in a simpler form. Lengths are in font sizes.

use pulldown_latex::event::Font;

use super::font::{Family, Ink, SLANT, Style};
use super::formula::{Class, Node, gaps};

/// The size of a script, beside its base.
const SMALLER: f64 = 0.7;
/// The height of a minus sign, on which fractions and brackets are centred.
const AXIS: f64 = 0.31;
const RULE: f64 = 0.065;
const CLEARANCE: f64 = 0.11;

pub fn set(node: &Node, family: Family) -> Ink {
    Setter { family, level: 0 }.set(node)
}

#[derive(Clone, Copy)]
struct Setter {
    family: Family,
    /// How many scripts deep it is.
    level: u32,
}

impl Setter {
    fn set(self, node: &Node) -> Ink {
        match node {
            Node::Symbols(text, Class::Large, _) => {
                let sign = self.upright(text);
                let size = (1.15 / sign.height().max(0.5)).max(1.0);
                on_axis(sign.scaled([size; 2]))
            }
            Node::Symbols(text, _, font) => Ink::of(text, self.style(text, *font)),
            Node::Space(width) => Ink::space(*width),
            Node::Row(nodes) => {
                let mut row = Ink::default();
                for (node, gap) in nodes.iter().zip(gaps(nodes)) {
                    row.width += if self.level == 0 { gap } else { gap / 3.0 };
                    row.append(self.set(node));
                }
                row
            }
            Node::Fenced(brackets, inner) => self.fenced(*brackets, self.set(inner)),
            Node::Scripts { base, scripts, are_stacked } => {
                let scripts = [0, 1].map(|k| scripts[k].as_deref().map(|script| self.small(script)));
                if *are_stacked { stacked(self.set(base), scripts) } else { beside(self.set(base), scripts) }
            }
            Node::Accent { base, mark, is_below } => self.accented(self.set(base), *mark, *is_below),
            Node::Fraction { parts, has_rule, is_large } => fraction(
                parts.each_ref().map(|part| if *is_large { self.set(part) } else { self.small(part) }),
                *has_rule,
            ),
            Node::Root { base, index } => {
                root(self.set(base), index.as_deref().map(|index| self.small(index).scaled([0.75; 2])))
            }
            Node::Negated(base) => {
                let mut ink = self.set(base);
                ink.rule([[ink.width / 2.0 - 0.2, AXIS - 0.4], [ink.width / 2.0 + 0.2, AXIS + 0.4]], RULE);
                ink
            }
        }
    }

    fn small(self, node: &Node) -> Ink {
        Setter { level: self.level + 1, ..self }.set(node).scaled([if self.level < 2 { SMALLER } else { 1.0 }; 2])
    }

    fn upright(self, text: &str) -> Ink {
        Ink::of(text, Style { family: self.family, ..Style::default() })
    }

    fn style(self, text: &str, font: Option<Font>) -> Style {
        use Font::*;
        let is_variable = text.chars().all(|c| c.is_ascii_alphabetic() || ('α'..='ϵ').contains(&c));
        let family = match font {
            Some(Monospace) => Family::Mono,
            Some(Script | BoldScript | Fraktur | BoldFraktur) => Family::Serif,
            Some(SansSerif | SansSerifItalic | BoldSansSerif | SansSerifBoldItalic) => Family::Sans,
            _ => self.family,
        };
        let is_bold = matches!(
            font,
            Some(Bold | BoldItalic | BoldSymbol | BoldScript | BoldFraktur | BoldSansSerif | SansSerifBoldItalic)
        );
        let is_italic = match font {
            None | Some(BoldSymbol | Script | BoldScript) => is_variable,
            _ => matches!(font, Some(Italic | BoldItalic | SansSerifItalic | SansSerifBoldItalic)),
        };
        Style { family, is_bold, is_italic }
    }

    fn fenced(self, brackets: [Option<char>; 2], inner: Ink) -> Ink {
        let height = 2.0 * (inner.ascent - AXIS).max(inner.descent + AXIS) + CLEARANCE;
        let [open, close] = brackets.map(|bracket| {
            let glyph = self.upright(&bracket.map(String::from).unwrap_or_default());
            let growth = (height / glyph.height().max(0.5)).max(1.0);
            on_axis(glyph.scaled([growth.cbrt(), growth]))
        });
        let mut row = Ink::default();
        [open, inner, close].into_iter().for_each(|part| row.append(part));
        row
    }

    fn accented(self, mut base: Ink, mark: char, is_below: bool) -> Ink {
        let near = if is_below { -base.descent - CLEARANCE } else { base.ascent + CLEARANCE };
        // An accent follows the lean of an italic letter.
        let lean = if is_below { 0.0 } else { SLANT * (near - 0.3) };
        if matches!(mark, '‾' | '_') {
            let height = near + if is_below { -RULE / 2.0 } else { RULE / 2.0 };
            base.rule([[0.06 + lean, height], [base.width - 0.06 + lean, height]], RULE);
            return base;
        }
        let glyph = match mark {
            '^' => self.upright("ˆ"),
            '~' => self.upright("˜"),
            '→' | '←' | '↔' => self.upright(&mark.to_string()).scaled([SMALLER; 2]),
            _ => self.upright(&mark.to_string()),
        };
        let is_wide = base.width > 1.1 && !matches!(mark, '˙' | '¨' | '˚' | '´' | '`');
        let growth = if is_wide { base.width / glyph.width.max(0.1) } else { 1.0 };
        let (glyph, width) = (glyph.scaled([growth, 1.0]), base.width);
        let at =
            [(width - glyph.width) / 2.0 + lean, if is_below { near - glyph.ascent } else { near + glyph.descent }];
        base.place(glyph, at);
        base.width = width;
        base
    }
}

fn on_axis(ink: Ink) -> Ink {
    let (mut centred, lift) = (Ink::default(), AXIS - (ink.ascent - ink.descent) / 2.0);
    centred.place(ink, [0.0, lift]);
    centred
}

fn beside(mut base: Ink, [lower, upper]: [Option<Ink>; 2]) -> Ink {
    let left = base.width;
    let mut drop = lower.as_ref().map_or(0.0, |lower| (base.descent - 0.05).max(0.17).max(lower.ascent - 0.45));
    let mut lift = upper.as_ref().map_or(0.0, |upper| (base.ascent - 0.35).max(0.38).max(upper.descent + 0.15));
    if let (Some(lower), Some(upper)) = (&lower, &upper) {
        let overlap = (CLEARANCE + (lower.ascent - drop) - (lift - upper.descent)).max(0.0);
        (drop, lift) = (drop + overlap / 2.0, lift + overlap / 2.0);
    }
    lower.into_iter().for_each(|lower| base.place(lower, [left, -drop]));
    upper.into_iter().for_each(|upper| base.place(upper, [left + 0.05, lift]));
    base.width += 0.04;
    base
}

fn stacked(base: Ink, [lower, upper]: [Option<Ink>; 2]) -> Ink {
    let lower = lower.map(|ink| (-base.descent - CLEARANCE - ink.ascent, ink));
    let upper = upper.map(|ink| (base.ascent + CLEARANCE + ink.descent, ink));
    centred([lower, upper, Some((0.0, base))].into_iter().flatten().collect(), 0.0)
}

/// Parts one above another, each with the height of its baseline.
fn centred(parts: Vec<(f64, Ink)>, margin: f64) -> Ink {
    let width = parts.iter().map(|(_, ink)| ink.width).fold(0.0, f64::max) + 2.0 * margin;
    let mut whole = Ink::space(width);
    for (height, ink) in parts {
        let left = (width - ink.width) / 2.0;
        whole.place(ink, [left, height]);
    }
    whole
}

fn fraction([above, below]: [Ink; 2], has_rule: bool) -> Ink {
    let gap = CLEARANCE + RULE / 2.0;
    let mut whole =
        centred(vec![(AXIS + gap + above.descent, above), (AXIS - gap - below.ascent.max(0.45), below)], 0.12);
    if has_rule {
        whole.rule([[0.08, AXIS], [whole.width - 0.08, AXIS]], RULE);
    }
    whole
}

fn root(base: Ink, index: Option<Ink>) -> Ink {
    let (top, bottom) = (base.ascent.max(0.55) + CLEARANCE + RULE, -base.descent.max(0.0) - 0.08);
    let hook = bottom + 0.45 * (top - bottom);
    let (mut whole, left) = (Ink::default(), index.as_ref().map_or(0.0, |index| (index.width - 0.35).max(0.0)));
    if let Some(index) = index {
        let at = [left + 0.35 - index.width, hook + CLEARANCE + index.descent];
        whole.place(index, at);
    }
    let end = left + 0.68 + base.width;
    let corners =
        [[left + 0.04, hook - 0.06], [left + 0.16, hook], [left + 0.32, bottom], [left + 0.56, top], [end, top]];
    corners.windows(2).for_each(|pair| whole.rule([pair[0], pair[1]], RULE));
    whole.place(base, [left + 0.62, 0.0]);
    whole.width = end + 0.05;
    whole
}
