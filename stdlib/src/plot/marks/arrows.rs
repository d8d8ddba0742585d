//! Fields of arrows, and texts that may point at something.

use frit_interp::{Interpreter, Result};

use super::{View, coloured};
use crate::plot::chart::{Arrow, Mark, Note, POINTS_IN_AN_INCH, Pen, Point};
use crate::plot::colour::Colour;
use crate::plot::data::{fetch_value, reduce};
use crate::plot::fields::{Fields, malformed};

/// Arrows that are too many to tell apart are averaged over cells with this side, in points.
const CELL: f64 = 12.0;

impl View {
    /// Sizes follow matplotlib's rules for `quiver`.
    pub(super) fn arrows(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Mark> {
        let size @ [width, height] = self.pixels.map(|pixels| pixels as f64);
        let [x_axis, y_axis] = [0, 1].map(|k| self.axis(k, (size[k] / (CELL * self.point)).ceil() as usize));
        let [x, y, u, v, values] = &reduce(interp, "_arrows_in_view", [artist.value(), x_axis, y_axis])?[..] else {
            return Err(malformed("field"));
        };
        let colours = if values.is_none() { artist.colours("fills") } else { coloured(interp, artist, values)? };
        let [x, y, u, v] =
            [fetch_value(interp, x)?, fetch_value(interp, y)?, fetch_value(interp, u)?, fetch_value(interp, v)?];
        let all = x.iter().zip(&y).zip(u.iter().zip(&v)).map(|((&x, &y), (&u, &v))| ([x, y], [u, v]));
        let known: Vec<_> = all.zip(colours.iter().cycle()).filter(|((_, [u, v]), _)| (u + v).is_finite()).collect();

        let in_pixels = |at: Point| [0, 1].map(|k| self.scales[k].fraction(at[k]) * size[k]);
        let moved = |at: Point, step: Point, share: f64| {
            let (from, to) = (in_pixels(at), in_pixels([0, 1].map(|k| at[k] + share * step[k])));
            [to[0] - from[0], to[1] - from[1]]
        };
        let spans = self.scales.map(|scale| scale.span().abs());
        let unit = |name: &str| match name {
            "height" => height,
            "inches" => POINTS_IN_AN_INCH * self.point,
            "dots" => 1.0,
            "x" => width / spans[0],
            "y" => height / spans[1],
            "xy" => width.hypot(height) / spans[0].hypot(spans[1]),
            _ => width,
        };
        let root = (known.len() as f64).sqrt();
        let mean = known.iter().map(|((_, [u, v]), _)| u.hypot(*v)).sum::<f64>() / known.len() as f64;
        let (scale, scale_units) = (artist.number("scale").ok(), artist.text("scale_units"));
        let pixels_in_one = scale
            .map_or(width / (1.8 * mean.max(f64::MIN_POSITIVE) * root.max(10.0)), |scale| unit(&scale_units) / scale);
        let (follows_data, pivot) = (artist.text("angles") == "xy", artist.number("pivot")?);
        let arrow = |&((at, step), colour): &((Point, Point), &Colour)| {
            let length = (step[0].hypot(step[1]) * pixels_in_one.min(f64::MAX)).min(1e6);
            let heading = if follows_data {
                moved(at, step, 1e-3 * spans[0].min(spans[1]) / step[0].hypot(step[1]).max(1e-300))
            } else {
                step
            };
            let (sine, cosine) = heading[1].atan2(heading[0]).sin_cos();
            let reach = match scale.filter(|_| follows_data && scale_units == "xy") {
                Some(scale) => moved(at, step, 1.0 / scale),
                None => [length * cosine, length * sine],
            };
            let ends =
                [-pivot, 1.0 - pivot].map(|share| [0, 1].map(|k| (in_pixels(at)[k] + share * reach[k]) / size[k]));
            ends.iter()
                .flatten()
                .all(|part| part.abs() < 1e4)
                .then(|| Arrow { ends, colour: colour.faded(artist.opacity()) })
        };
        let shaft = artist
            .number("width")
            .map_or(0.06 * width / root.clamp(8.0, 25.0), |width| width * unit(&artist.text("units")));
        let [width, head_width, barbs, neck] = artist.numbers::<4>("shape")?.map(|share| share * shaft / self.point);
        let pen = Pen { width, head_width, head_lengths: [barbs, neck], has_heads: [false, true] };
        Ok(Mark::Arrows(known.iter().filter_map(arrow).collect(), pen))
    }

    /// As in matplotlib, an annotation of a point in the data is left out when that point is out of view.
    pub(super) fn note(&self, artist: &Fields) -> Result<Option<Mark>> {
        let place = |name: &str, origin: Point| -> Result<Point> {
            let (given, units) = (artist.numbers::<2>(name)?, artist.text(&format!("{name}_units")));
            Ok([0, 1].map(|k| match &*units {
                "data" => self.scales[k].fraction(given[k]),
                "offset points" => origin[k] + given[k] * self.point / self.pixels[k] as f64,
                "offset pixels" => origin[k] + given[k] / self.pixels[k] as f64,
                _ => given[k],
            }))
        };
        let target = artist.has("target").then(|| place("target", [0.0; 2])).transpose()?;
        let is_hidden = |target: Point| target.iter().any(|part| !(-1e-9..=1.0 + 1e-9).contains(part));
        let at = place("at", target.unwrap_or_default())?;
        if (artist.text("target_units") == "data" && target.is_some_and(is_hidden)) || !(at[0] + at[1]).is_finite() {
            return Ok(None);
        }
        let arrow = |(target, style): (Point, Fields)| -> Result<_> {
            let [width, head_width, barbs, neck] = style.numbers("shape")?;
            let pen = Pen { width, head_width, head_lengths: [barbs, neck], has_heads: style.flags("heads") };
            Ok((
                Arrow {
                    ends: [at, target],
                    colour: style.colour("color").unwrap_or(Colour::BLACK).faded(style.opacity()),
                },
                pen,
            ))
        };
        let backing = |style: Fields| {
            ["color", "edgecolor"].map(|name| style.colour(name).unwrap_or(Colour::CLEAR).faded(style.opacity()))
        };
        Ok(Some(Mark::Text(Box::new(Note {
            label: artist.as_label()?,
            at,
            anchor: artist.numbers("anchor")?,
            rotation: artist.number("rotation")?,
            backing: artist.part("backing").ok().map(backing),
            arrow: target.zip(artist.part("arrow").ok()).map(arrow).transpose()?,
        }))))
    }
}
