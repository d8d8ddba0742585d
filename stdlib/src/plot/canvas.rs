//! Shapes on a page, which `formats` writes out.
//! Invariant: text is held as outlines, so it looks alike in every viewer.

mod formats;

use tiny_skia::{self as skia, Path, PathBuilder, Pixmap, Transform};

use super::chart::{Arrow, Dot, Marker, POINTS_IN_AN_INCH, Pen, Point, Raster, Stroke};
use super::colour::Colour;
use super::text::Label;

/// Filling takes time quadratic in the number of edges that cross a row, so a long line is drawn in pieces.
const POINTS_IN_A_PIECE: usize = 400;

/// In pixels, from the upper left corner of the page.
#[derive(Clone, Copy, PartialEq)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Area {
    pub fn size(self) -> Point {
        [self.right - self.left, self.bottom - self.top]
    }

    /// The place of a point given in fractions from the lower left corner.
    pub fn at(self, [x, y]: Point) -> Point {
        [self.left + x * (self.right - self.left), self.bottom - y * (self.bottom - self.top)]
    }

    pub fn grown(self, margin: f64) -> Area {
        Area {
            left: self.left - margin,
            top: self.top - margin,
            right: self.right + margin,
            bottom: self.bottom + margin,
        }
    }

    pub fn corners(self) -> [Point; 4] {
        [[self.left, self.top], [self.right, self.top], [self.right, self.bottom], [self.left, self.bottom]]
    }
}

/// The centre of the pixel that holds a place, where a thin line is sharp.
pub fn sharp(place: f64) -> f64 {
    place.floor() + 0.5
}

enum Shape {
    Fill(Path, Colour),
    Stroke(Path, Stroke),
    Text(Path, Colour, String),
    Image(Pixmap, Transform, bool),
    /// Confines the shapes that follow.
    Clip(Option<Area>),
}

pub struct Canvas {
    size: Point,
    /// Pixels in a typographic point.
    pub point: f64,
    shapes: Vec<Shape>,
}

fn polyline(points: &[Point], is_closed: bool) -> Option<Path> {
    let mut path = PathBuilder::new();
    path.move_to(points.first()?[0] as f32, points[0][1] as f32);
    points[1..].iter().for_each(|&[x, y]| path.line_to(x as f32, y as f32));
    if is_closed {
        path.close();
    }
    path.finish()
}

impl Canvas {
    pub fn new(size: Point, dpi: f64) -> Canvas {
        Canvas { size, point: dpi / POINTS_IN_AN_INCH, shapes: Vec::new() }
    }

    pub fn clip(&mut self, area: Option<Area>) {
        self.shapes.push(Shape::Clip(area));
    }

    pub fn line(&mut self, points: &[Point], stroke: &Stroke) {
        for start in (0..points.len()).step_by(POINTS_IN_A_PIECE) {
            let piece = polyline(&points[start..points.len().min(start + POINTS_IN_A_PIECE + 1)], false);
            self.shapes.extend(piece.map(|path| Shape::Stroke(path, stroke.clone())));
        }
    }

    pub fn polygon(&mut self, corners: &[Point], fill: Colour, edge: Option<&Stroke>) {
        self.closed(polyline(corners, true), fill, edge);
    }

    fn closed(&mut self, path: Option<Path>, fill: Colour, edge: Option<&Stroke>) {
        let Some(path) = path else { return };
        let edge = edge.map(|edge| Shape::Stroke(path.clone(), edge.clone()));
        self.shapes.extend((fill.opacity() > 0.0).then_some(Shape::Fill(path, fill)).into_iter().chain(edge));
    }

    /// `dot.at` is in pixels.
    pub fn marker(&mut self, marker: Marker, dot: Dot) {
        let radius = (dot.diameter.min(1000.0) / if marker == Marker::Point { 4.0 } else { 2.0 } + 0.4) * self.point;
        let around = |degrees: f64, reach: f64| {
            let (sine, cosine) = degrees.to_radians().sin_cos();
            [dot.at[0] + sine * reach * radius, dot.at[1] - cosine * reach * radius]
        };
        let edge = dot.edge.map(|edge| Stroke::solid(edge, 1.0));
        let corners: Vec<Point> = match marker {
            Marker::Circle | Marker::Point => {
                let circle = PathBuilder::from_circle(dot.at[0] as f32, dot.at[1] as f32, radius as f32);
                return self.closed(circle, dot.fill, edge.as_ref());
            }
            Marker::Strokes(angles) => {
                let stroke = Stroke::solid(dot.edge.unwrap_or(dot.fill), 1.2);
                return angles.iter().for_each(|&angle| self.line(&[around(angle, 1.0), around(angle, -1.0)], &stroke));
            }
            Marker::Polygon(count, turn, reach) => {
                (0..count).map(|k| around(turn + 360.0 * f64::from(k) / f64::from(count), reach)).collect()
            }
            Marker::Star => (0..10).map(|k| around(36.0 * f64::from(k), if k % 2 == 0 { 1.4 } else { 0.55 })).collect(),
        };
        self.polygon(&corners, dot.fill, edge.as_ref());
    }

    /// Its ends are in pixels. One that is shorter than its head shrinks as a whole, down to a dot.
    pub fn arrow(&mut self, Arrow { ends: [from, to], colour }: Arrow, pen: Pen) {
        let middle = [0, 1].map(|k| (from[k] + to[k]) / 2.0);
        let single = Pen { has_heads: [false, true], ..pen };
        match pen.has_heads {
            [false, false] => return self.line(&[from, to], &Stroke::solid(colour, pen.width)),
            [true, false] => return self.arrow(Arrow { ends: [to, from], colour }, single),
            [true, true] => {
                return [from, to]
                    .into_iter()
                    .for_each(|tip| self.arrow(Arrow { ends: [middle, tip], colour }, single));
            }
            [false, true] => {}
        }
        let (sine, cosine) = (to[1] - from[1]).atan2(to[0] - from[0]).sin_cos();
        let length = (to[0] - from[0]).hypot(to[1] - from[1]) / self.point;
        if length < pen.width {
            let dot = PathBuilder::from_circle(to[0] as f32, to[1] as f32, (pen.width * self.point / 2.0) as f32);
            return self.closed(dot, colour, None);
        }
        let ([barbs, neck], size) = (pen.head_lengths, (length / pen.head_lengths[0]).min(1.0));
        let side = [[length / size, pen.width / 2.0], [neck, pen.width / 2.0], [barbs, pen.head_width / 2.0]];
        let outline =
            side.into_iter().chain([[0.0; 2]]).chain(side.into_iter().rev().map(|[back, aside]| [back, -aside]));
        let corners: Vec<Point> = outline
            .map(|corner| corner.map(|part| part * size * self.point))
            .map(|[back, aside]| [to[0] - back * cosine - aside * sine, to[1] - back * sine + aside * cosine])
            .collect();
        self.polygon(&corners, colour, None);
    }

    /// The upright box around a text that is turned by `rotation` degrees, when its point `anchor` lies `at`.
    pub fn text_box(&self, label: &Label, at: Point, anchor: Point, rotation: f64) -> Area {
        let [width, height] = label.measure(rotation).map(|side| side * self.point);
        let (left, bottom) = (at[0] - anchor[0] * width, at[1] + anchor[1] * height);
        Area { left, top: bottom - height, right: left + width, bottom }
    }

    /// `anchor` is in fractions from the lower left corner of that box.
    pub fn text(&mut self, label: &Label, at: Point, anchor: Point, rotation: f64) {
        let ([width, height], centre) = (label.measure(0.0), self.text_box(label, at, anchor, rotation).at([0.5; 2]));
        let place = Transform::from_translate(-width as f32 / 2.0, -height as f32 / 2.0)
            .post_scale(self.point as f32, self.point as f32)
            .post_rotate(-rotation as f32)
            .post_translate(centre[0] as f32, centre[1] as f32);
        let path = label.outline(if rotation == 0.0 { anchor[0] } else { 0.5 }).and_then(|path| path.transform(place));
        self.shapes.extend(path.map(|path| Shape::Text(path, label.font.colour, label.text.to_unicode())));
    }

    /// The raster's corners are in fractions of `area`.
    pub fn image(&mut self, raster: &Raster, area: Area) {
        let Some(mut pixmap) = Pixmap::new(raster.width as u32, raster.height as u32) else { return };
        for (pixel, &Colour([red, green, blue, opacity])) in pixmap.pixels_mut().iter_mut().zip(&raster.pixels) {
            *pixel = skia::ColorU8::from_rgba(red, green, blue, opacity).premultiply();
        }
        let [first, last] = raster.corners.map(|corner| area.at(corner));
        let [x, y] = [(last[0] - first[0]) / raster.width as f64, (last[1] - first[1]) / raster.height as f64];
        let place = Transform::from_row(x as f32, 0.0, 0.0, y as f32, first[0] as f32, first[1] as f32);
        // Near one to one, the nearest pixel would drop or double whole rows.
        self.shapes.push(Shape::Image(pixmap, place, raster.is_smooth || x.abs().max(y.abs()) < 2.0));
    }
}
