//! The embedded fonts, and glyphs and rules placed around a baseline.
//! Invariant: no system font is consulted, so a figure looks the same everywhere.

use std::sync::LazyLock;

use tiny_skia::{PathBuilder, Transform};
use ttf_parser::{Face, GlyphId, OutlineBuilder};

use crate::plot::chart::Point;

/// For each family, its regular and its bold face.
static FACES: LazyLock<[[Face<'static>; 2]; 3]> = LazyLock::new(|| {
    use dejavu::{sans, sans_mono, serif};
    [[sans::regular(), sans::bold()], [serif::regular(), serif::bold()], [sans_mono::regular(), sans_mono::bold()]]
        .map(|family| family.map(|bytes| Face::parse(bytes, 0).expect("the embedded font is valid")))
});

/// Italics are the upright glyphs, leaning by this much as in DejaVu's own oblique faces.
pub const SLANT: f64 = 0.194;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Family {
    #[default]
    Sans,
    Serif,
    Mono,
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub family: Family,
    pub is_bold: bool,
    pub is_italic: bool,
}

enum Shape {
    Glyph(&'static Face<'static>, GlyphId),
    /// A stroke of some thickness.
    Rule([Point; 2], f64),
}

/// Shapes with the box around them, in font sizes, from the left end of the baseline. Here y points up.
#[derive(Default)]
pub struct Ink {
    shapes: Vec<(Shape, Transform)>,
    pub width: f64,
    pub ascent: f64,
    pub descent: f64,
}

fn glyph(character: char, style: Style) -> Option<(&'static Face<'static>, GlyphId)> {
    let faces = [&FACES[style.family as usize][usize::from(style.is_bold)], &FACES[0][0], &FACES[1][0]];
    faces.into_iter().find_map(|face| Some((face, face.glyph_index(character)?)))
}

pub fn has_glyph(character: char) -> bool {
    glyph(character, Style::default()).is_some()
}

impl Ink {
    pub fn space(width: f64) -> Ink {
        Ink { width, ..Ink::default() }
    }

    /// Its ascent and descent are those of the glyphs themselves, so a descent may be negative.
    pub fn of(text: &str, style: Style) -> Ink {
        let mut ink = Ink { descent: -1.0, ..Ink::default() };
        for character in text.chars() {
            let (face, id) = glyph(character, style).unwrap_or((&FACES[0][0], GlyphId(0)));
            let unit = 1.0 / f64::from(face.units_per_em());
            let lean = if style.is_italic { SLANT * unit } else { 0.0 };
            // The lean is about the middle of a small letter, which so keeps its place.
            let left = ink.width - if style.is_italic { 0.3 * SLANT } else { 0.0 };
            let place = Transform::from_row(unit as f32, 0.0, lean as f32, unit as f32, left as f32, 0.0);
            ink.shapes.push((Shape::Glyph(face, id), place));
            ink.width += f64::from(face.glyph_hor_advance(id).unwrap_or(0)) * unit;
            if let Some(bounds) = face.tables().glyf.and_then(|table| table.bbox(id)) {
                ink.ascent = ink.ascent.max(f64::from(bounds.y_max) * unit);
                ink.descent = ink.descent.max(-f64::from(bounds.y_min) * unit);
            }
        }
        Ink { descent: ink.descent.max(-ink.ascent), ..ink }
    }

    pub fn height(&self) -> f64 {
        self.ascent + self.descent
    }

    pub fn scaled(mut self, [x, y]: Point) -> Ink {
        self.shapes.iter_mut().for_each(|(_, place)| *place = place.post_scale(x as f32, y as f32));
        Ink { shapes: self.shapes, width: self.width * x, ascent: self.ascent * y, descent: self.descent * y }
    }

    /// Adds another, with the left end of its baseline at a point.
    pub fn place(&mut self, other: Ink, [x, y]: Point) {
        self.width = self.width.max(x + other.width);
        (self.ascent, self.descent) = (self.ascent.max(other.ascent + y), self.descent.max(other.descent - y));
        let moved = |(shape, place): (Shape, Transform)| (shape, place.post_translate(x as f32, y as f32));
        self.shapes.extend(other.shapes.into_iter().map(moved));
    }

    pub fn append(&mut self, other: Ink) {
        let end = self.width + other.width;
        self.place(other, [self.width, 0.0]);
        self.width = end;
    }

    pub fn rule(&mut self, ends: [Point; 2], thickness: f64) {
        for [_, y] in ends {
            (self.ascent, self.descent) = (self.ascent.max(y + thickness / 2.0), self.descent.max(thickness / 2.0 - y));
        }
        self.shapes.push((Shape::Rule(ends, thickness), Transform::identity()));
    }

    /// Draws it on a page, where y points down.
    pub fn outline(&self, path: &mut PathBuilder, [x, y]: Point) {
        for (shape, place) in &self.shapes {
            let mut pen = Pen { path, place: place.post_scale(1.0, -1.0).post_translate(x as f32, y as f32) };
            match *shape {
                Shape::Glyph(face, id) => _ = face.outline_glyph(id, &mut pen),
                Shape::Rule([from, to], thickness) => {
                    let (sine, cosine) = (to[1] - from[1]).atan2(to[0] - from[0]).sin_cos();
                    let aside = |[x, y]: Point, side: f64| {
                        ((x - side * sine * thickness / 2.0) as f32, (y + side * cosine * thickness / 2.0) as f32)
                    };
                    // Clockwise, as a glyph is, so that the two add up where they overlap.
                    let corners = [aside(from, 1.0), aside(to, 1.0), aside(to, -1.0), aside(from, -1.0)];
                    pen.move_to(corners[0].0, corners[0].1);
                    corners[1..].iter().for_each(|&(x, y)| pen.line_to(x, y));
                    pen.close();
                }
            }
        }
    }
}

struct Pen<'a> {
    path: &'a mut PathBuilder,
    place: Transform,
}

impl Pen<'_> {
    fn at(&self, x: f32, y: f32) -> (f32, f32) {
        let Transform { sx, kx, sy, tx, ty, .. } = self.place;
        (sx * x + kx * y + tx, sy * y + ty)
    }
}

impl OutlineBuilder for Pen<'_> {
    fn move_to(&mut self, x: f32, y: f32) {
        let (x, y) = self.at(x, y);
        self.path.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        let (x, y) = self.at(x, y);
        self.path.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        let ((x1, y1), (x, y)) = (self.at(x1, y1), self.at(x, y));
        self.path.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        let ((x1, y1), (x2, y2), (x, y)) = (self.at(x1, y1), self.at(x2, y2), self.at(x, y));
        self.path.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.path.close();
    }
}
