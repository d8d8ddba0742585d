//! A canvas as PNG or as SVG.
//! Invariant: both come from one list of shapes, and both record the picture's size on paper.

use std::fmt::Write;

use frit_gpu::Interrupt;
use frit_interp::{Error, Result, error};
use tiny_skia::{self as skia, FillRule, Mask, Paint, Path, PathSegment, Pixmap, Transform};

use super::{Canvas, Shape, polyline};
use crate::display::html;
use crate::plot::chart::{POINTS_IN_AN_INCH, Stroke};
use crate::plot::colour::Colour;

const METRES_IN_AN_INCH: f64 = 0.0254;

impl Canvas {
    fn dpi(&self) -> f64 {
        self.point * POINTS_IN_AN_INCH
    }

    pub fn to_png(&self, interrupt: &Interrupt) -> Result<Vec<u8>> {
        let [width, height] = self.size.map(|side| side as u32);
        let mut pixels = Vec::new();
        let bytes = width as usize * height as usize * 4;
        // The encoder makes a copy, and neither it nor the mask can fail gracefully.
        let no_room = || error!(MemoryError, "no memory for a picture of {width} by {height} pixels");
        pixels.try_reserve_exact(3 * bytes).map_err(|_| no_room())?;
        pixels.resize(bytes, 0);
        pixels.shrink_to_fit();
        let size = skia::IntSize::from_wh(width, height);
        let mut page = size.and_then(|size| Pixmap::from_vec(pixels, size)).ok_or_else(no_room)?;
        let (mut mask, same) = (None, Transform::identity());
        let paint = |Colour([red, green, blue, opacity])| {
            let mut paint = Paint::default();
            paint.set_color_rgba8(red, green, blue, opacity);
            paint
        };
        for shape in &self.shapes {
            if interrupt.is_raised() {
                return Err(Error::interrupted());
            }
            match shape {
                Shape::Fill(path, colour) | Shape::Text(path, colour, _) => {
                    page.fill_path(path, &paint(*colour), FillRule::Winding, same, mask.as_ref());
                }
                Shape::Stroke(path, stroke) => {
                    let (width, dashes) = self.pen(stroke);
                    let (dash, line_join) = (skia::StrokeDash::new(dashes, 0.0), skia::LineJoin::Round);
                    let pen = skia::Stroke { width, dash, line_join, ..Default::default() };
                    page.stroke_path(path, &paint(stroke.colour), &pen, same, mask.as_ref());
                }
                Shape::Image(pixmap, place, is_smooth) => {
                    let quality = if *is_smooth { skia::FilterQuality::Bilinear } else { skia::FilterQuality::Nearest };
                    let paint = skia::PixmapPaint { quality, ..Default::default() };
                    page.draw_pixmap(0, 0, pixmap.as_ref(), &paint, *place, mask.as_ref());
                }
                Shape::Clip(area) => {
                    mask = area.and_then(|area| {
                        let mut mask = Mask::new(width, height)?;
                        mask.fill_path(&polyline(&area.corners(), true)?, FillRule::Winding, false, same);
                        Some(mask)
                    });
                }
            }
        }
        encoded(page, self.dpi())
    }

    /// A stroke's width and dashes in pixels.
    fn pen(&self, stroke: &Stroke) -> (f32, Vec<f32>) {
        let width = stroke.width.min(1000.0) * self.point;
        (width as f32, stroke.dashes.iter().map(|length| (length * width.max(0.5)) as f32).collect())
    }

    pub fn to_svg(&self) -> Result<String> {
        let [width, height] = self.size;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" \
             width=\"{}in\" height=\"{}in\" viewBox=\"0 0 {width} {height}\" stroke-linejoin=\"round\">\n<g>\n",
            (width / self.dpi()) as f32,
            (height / self.dpi()) as f32
        );
        for (number, shape) in self.shapes.iter().enumerate() {
            svg += &match shape {
                Shape::Fill(path, colour) => format!("<path {} d=\"{}\"/>\n", paint("fill", *colour), data(path)),
                Shape::Text(path, colour, text) => {
                    format!(
                        "<path aria-label=\"{}\" {} d=\"{}\"/>\n",
                        escaped(text),
                        paint("fill", *colour),
                        data(path)
                    )
                }
                Shape::Stroke(path, stroke) => {
                    let (width, dashes) = self.pen(stroke);
                    let dashes: Vec<String> = dashes.iter().map(|length| format!("{length:.2}")).collect();
                    let dashes = if dashes.is_empty() { "none".to_owned() } else { dashes.join(" ") };
                    let (paint, data) = (paint("stroke", stroke.colour), data(path));
                    format!(
                        "<path fill=\"none\" {paint} stroke-width=\"{width:.2}\" stroke-dasharray=\"{dashes}\" \
                         d=\"{data}\"/>\n"
                    )
                }
                Shape::Image(pixmap, Transform { sx, sy, tx, ty, .. }, is_smooth) => format!(
                    "<image width=\"{}\" height=\"{}\" transform=\"matrix({sx} 0 0 {sy} {tx} {ty})\" \
                     style=\"image-rendering:{}\" xlink:href=\"data:image/png;base64,{}\"/>\n",
                    pixmap.width(),
                    pixmap.height(),
                    if *is_smooth { "auto" } else { "pixelated" },
                    data_encoding::BASE64.encode(&encoded(pixmap.clone(), self.dpi())?)
                ),
                Shape::Clip(None) => "</g>\n<g>\n".to_owned(),
                Shape::Clip(Some(area)) => {
                    let outline = polyline(&area.corners(), true).as_ref().map(data).unwrap_or_default();
                    format!(
                        "</g>\n<clipPath id=\"c{number}\"><path d=\"{outline}\"/></clipPath>\n\
                         <g clip-path=\"url(#c{number})\">\n"
                    )
                }
            };
        }
        Ok(svg + "</g>\n</svg>\n")
    }
}

fn encoded(pixmap: Pixmap, dpi: f64) -> Result<Vec<u8>> {
    let (mut bytes, density) = (Vec::new(), (dpi / METRES_IN_AN_INCH).round() as u32);
    let mut encoder = png::Encoder::new(&mut bytes, pixmap.width(), pixmap.height());
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: density, yppu: density, unit: png::Unit::Meter }));
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(&pixmap.take_demultiplied())?;
        writer.finish()
    });
    written.map(|()| bytes).map_err(|error| error!(ValueError, "the picture cannot be encoded: {error}"))
}

fn paint(role: &str, colour: Colour) -> String {
    let [red, green, blue, opacity] = colour.0;
    let fading = if opacity < 255 { format!(" {role}-opacity=\"{:.3}\"", colour.opacity()) } else { String::new() };
    format!("{role}=\"#{red:02x}{green:02x}{blue:02x}\"{fading}")
}

fn data(path: &Path) -> String {
    let mut data = String::new();
    for segment in path.segments() {
        let (letter, points) = match segment {
            PathSegment::MoveTo(to) => ('M', vec![to]),
            PathSegment::LineTo(to) => ('L', vec![to]),
            PathSegment::QuadTo(by, to) => ('Q', vec![by, to]),
            PathSegment::CubicTo(first, second, to) => ('C', vec![first, second, to]),
            PathSegment::Close => ('Z', vec![]),
        };
        data.push(letter);
        points.iter().for_each(|point| _ = write!(data, "{:.2} {:.2} ", point.x, point.y));
    }
    data
}

/// Text as the value of an attribute. XML has no way to hold the last two code points of the basic plane.
fn escaped(text: &str) -> String {
    html::escaped(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
