//! A picture's legend, placed where it hides the least.

use super::canvas::{Area, Canvas, sharp};
use super::chart::{Dot, Legend, Mark, Point, Stroke};
use super::colour::Colour;
use super::text::{Label, Text};

/// The places that are tried, the most usual first.
const PLACES: [Point; 8] =
    [[1.0, 1.0], [0.0, 1.0], [0.0, 0.0], [1.0, 0.0], [1.0, 0.5], [0.0, 0.5], [0.5, 0.0], [0.5, 1.0]];

/// Gives the area that it takes. Those that are `taken` it avoids at any cost.
pub fn draw<'a>(
    canvas: &mut Canvas,
    legend: &Legend,
    marks: impl Iterator<Item = &'a Mark>,
    taken: &[Area],
    panel: Area,
) -> Area {
    let em = legend.font.size * canvas.point;
    let (padding, sample, spacing) = (0.5 * em, 2.0 * em, 0.25 * em);
    let label = |text: &Text| Label::new(text.clone(), legend.font);
    let measure = |text: &Text| label(text).measure(0.0).map(|side| side * canvas.point);
    let sizes: Vec<Point> = legend.entries.iter().map(|entry| measure(&entry.text)).collect();
    let title = measure(&legend.title);
    let width = sizes.iter().map(|size| size[0] + sample + padding).fold(title[0], f64::max) + 2.0 * padding;
    let height = sizes.iter().map(|size| size[1].max(em) + spacing).sum::<f64>() + title[1] + padding;
    let frame_at = |[x, y]: Point| {
        let left = sharp(panel.left + padding + x * (panel.size()[0] - 2.0 * padding - width));
        let top = sharp(panel.top + padding + (1.0 - y) * (panel.size()[1] - 2.0 * padding - height));
        Area { left, top, right: left + width.round(), bottom: top + height.round() }
    };
    let frame = legend.place.map(frame_at).unwrap_or_else(|| {
        let ink: Vec<Point> = marks.flat_map(samples).map(|point| panel.at(point)).collect();
        let hidden = |frame: &Area| {
            let is_inside =
                |[x, y]: &&Point| (frame.left..frame.right).contains(x) && (frame.top..frame.bottom).contains(y);
            let overlaps = |other: &Area| {
                other.left < frame.right
                    && frame.left < other.right
                    && other.top < frame.bottom
                    && frame.top < other.bottom
            };
            (taken.iter().any(overlaps), ink.iter().filter(is_inside).count())
        };
        PLACES.map(frame_at).into_iter().min_by_key(hidden).unwrap_or(panel)
    });
    if legend.has_frame {
        let edge = Stroke::hairline(Colour([204, 204, 204, 255]));
        canvas.polygon(&frame.corners(), Colour::WHITE.faded(0.85), Some(&edge));
    }
    let (left, mut top) = (frame.left + padding, frame.top + padding / 2.0);
    canvas.text(&label(&legend.title), [frame.at([0.5, 0.0])[0], top], [0.5, 1.0], 0.0);
    top += title[1];
    for (entry, size) in legend.entries.iter().zip(sizes) {
        let height = size[1].max(em) + spacing;
        let (middle, right) = ((top + height / 2.0).round(), left + sample);
        if let Some(fill) = entry.patch {
            canvas.polygon(
                &Area { left, top: middle - 0.35 * em, right, bottom: middle + 0.35 * em }.corners(),
                fill,
                None,
            );
        }
        if let Some(stroke) = &entry.line {
            canvas.line(&[[left, middle], [right, middle]], stroke);
        }
        if let Some(stroke) = &entry.error_bar {
            canvas.line(&[-0.5, 0.5].map(|half| [left + sample / 2.0, middle + half * em]), stroke);
        }
        if let Some((marker, dot)) = entry.marker {
            canvas.marker(marker, Dot { at: [left + sample / 2.0, middle], ..dot });
        }
        canvas.text(&label(&entry.text), [right + padding, middle], [0.0, 0.5], 0.0);
        top += height;
    }
    frame
}

/// Points spread over what a mark covers.
fn samples(mark: &Mark) -> Vec<Point> {
    let along = |points: &[Point]| -> Vec<Point> {
        let between = |pair: &[Point]| {
            let (from, to) = (pair[0], pair[1]);
            let steps = ((to[0] - from[0]).hypot(to[1] - from[1]) * 40.0).clamp(1.0, 60.0) as u32;
            (0..steps).map(move |step| [0, 1].map(|k| from[k] + (to[k] - from[k]) * f64::from(step) / f64::from(steps)))
        };
        points.windows(2).flat_map(between).collect()
    };
    match mark {
        Mark::Line(runs, _) => runs.iter().flat_map(|run| along(run)).collect(),
        Mark::Dots(_, dots) => dots.iter().map(|dot| dot.at).collect(),
        Mark::Polygons(polygons, _) => polygons.iter().flat_map(|(corners, _)| along(corners)).collect(),
        Mark::Cloud(raster) => {
            let inked = raster.pixels.iter().enumerate().filter(|(_, pixel)| pixel.opacity() > 0.0);
            let place = |k: usize| {
                [(k % raster.width) as f64 / raster.width as f64, (k / raster.width) as f64 / raster.height as f64]
            };
            inked.map(|(k, _)| [0, 1].map(|axis| (raster.corners[0][axis] - place(k)[axis]).abs())).collect()
        }
        Mark::Arrows(arrows, _) => arrows.iter().flat_map(|arrow| arrow.ends).collect(),
        Mark::Text(note) => vec![note.at],
        Mark::Image(_) => Vec::new(),
    }
}
