//! Draws a chart on a canvas, where `layout` puts its parts.

use super::canvas::{Area, Canvas, sharp};
use super::chart::{Arrow, Chart, ColourBar, Dot, Mark, Note, Panel, Point, Raster, Stroke};
use super::colour::Colour;
use super::layout::BORDER;
use super::legend;
use super::ruler::{GAP, Ruler};

pub fn draw(chart: &Chart, is_transparent: bool) -> Canvas {
    let (mut canvas, layout) = (Canvas::new(chart.size, chart.dpi), chart.lay_out());
    if !is_transparent {
        let page = Area { left: 0.0, top: 0.0, right: chart.size[0], bottom: chart.size[1] };
        canvas.polygon(&page.corners(), Colour::WHITE, None);
    }
    canvas.text(&chart.title, [chart.size[0] / 2.0, 0.75 * BORDER * canvas.point], [0.5, 1.0], 0.0);
    for (panel, (&frame, lift)) in chart.panels.iter().zip(layout.frames.iter().zip(&layout.lifts)) {
        draw_panel(&mut canvas, panel, &chart.rulers(panel, frame), frame);
        let above = [frame.at([panel.title_alignment, 1.0])[0], frame.top - lift];
        canvas.text(&panel.title, above, [panel.title_alignment, 0.0], 0.0);
    }
    chart.bars.iter().zip(layout.bars).for_each(|(bar, area)| draw_colour_bar(&mut canvas, bar, area));
    // A legend keeps clear of its twin's marks too, and of the legends before it.
    let mut taken = Vec::new();
    for (panel, &frame) in chart.panels.iter().zip(&layout.frames) {
        let marks = chart.panels.iter().filter(|other| other.host == panel.host).flat_map(|other| &other.marks);
        if let Some(legend) = &panel.legend {
            taken.push(legend::draw(&mut canvas, legend, marks, &taken, frame));
        }
    }
    canvas
}

fn draw_panel(canvas: &mut Canvas, panel: &Panel, rulers: &[Ruler], area: Area) {
    // The grid lies over images, and under all else.
    let images = panel.marks.iter().take_while(|mark| matches!(mark, Mark::Image(_))).count();
    canvas.clip(Some(area));
    panel.marks[..images].iter().for_each(|mark| draw_mark(canvas, mark, area));
    rulers.iter().for_each(|ruler| ruler.draw_grid(canvas));
    panel.marks[images..].iter().for_each(|mark| draw_mark(canvas, mark, area));
    canvas.clip(None);
    if panel.has_frame {
        canvas.polygon(&area.corners(), Colour::CLEAR, Some(&Stroke::hairline(Colour::BLACK)));
    }
    rulers.iter().for_each(|ruler| ruler.draw(canvas));
    for mark in &panel.marks {
        if let Mark::Text(note) = mark {
            draw_note(canvas, note, area);
        }
    }
}

fn draw_note(canvas: &mut Canvas, note: &Note, area: Area) {
    let at = area.at(note.at);
    let around = canvas.text_box(&note.label, at, note.anchor, note.rotation).grown(0.5 * GAP * canvas.point);
    if let Some((arrow, pen)) = note.arrow {
        let (centre, tip) = (around.at([0.5; 2]), area.at(arrow.ends[1]));
        // The share of the way from the text's centre that lies within its box.
        let inside = (0..2).map(|k| around.size()[k] / 2.0 / (tip[k] - centre[k]).abs()).fold(1.0, f64::min);
        let share = if note.label.text.is_empty() { 0.0 } else { inside };
        canvas.arrow(Arrow { ends: [[0, 1].map(|k| centre[k] + share * (tip[k] - centre[k])), tip], ..arrow }, pen);
    }
    if let Some([fill, edge]) = note.backing {
        canvas.polygon(&around.corners(), fill, Some(&Stroke::hairline(edge)));
    }
    canvas.text(&note.label, at, note.anchor, note.rotation);
}

fn draw_mark(canvas: &mut Canvas, mark: &Mark, area: Area) {
    // Upright and level edges go to whole pixels: a blurred rule, or a seam between two bars, catches the eye.
    let placed = |points: &[Point], snap: fn(f64) -> f64| -> Vec<Point> {
        let is_square = points.windows(2).all(|pair| pair[0][0] == pair[1][0] || pair[0][1] == pair[1][1]);
        points.iter().map(|&point| if is_square { area.at(point).map(snap) } else { area.at(point) }).collect()
    };
    match mark {
        Mark::Line(runs, stroke) => {
            let is_odd = (stroke.width * canvas.point).round().max(1.0) % 2.0 == 1.0;
            runs.iter().for_each(|run| canvas.line(&placed(run, if is_odd { sharp } else { f64::round }), stroke));
        }
        Mark::Dots(marker, dots) => {
            dots.iter().for_each(|&dot| canvas.marker(*marker, Dot { at: area.at(dot.at), ..dot }))
        }
        Mark::Polygons(polygons, edge) => {
            for (corners, fill) in polygons {
                let mut corners = placed(corners, if edge.is_some() { sharp } else { f64::round });
                if let [a, b, c, d] = &mut corners[..]
                    && a[0] == c[0]
                    && b[0] == d[0]
                    && a[0] == b[0]
                {
                    // A bar narrower than a pixel may be the spike that matters.
                    (c[0], d[0]) = (c[0] + 1.0, d[0] + 1.0);
                }
                canvas.polygon(&corners, *fill, edge.as_ref());
            }
        }
        Mark::Image(raster) | Mark::Cloud(raster) => canvas.image(raster, area),
        Mark::Arrows(arrows, pen) => arrows
            .iter()
            .for_each(|&arrow| canvas.arrow(Arrow { ends: arrow.ends.map(|end| area.at(end)), ..arrow }, *pen)),
        Mark::Text(_) => {}
    }
}

fn draw_colour_bar(canvas: &mut Canvas, bar: &ColourBar, area: Area) {
    let mut size = [1; 2];
    size[bar.along] = bar.colours.len();
    canvas.image(&Raster { pixels: bar.colours.clone(), ..Raster::blank(size) }, area);
    canvas.polygon(&area.corners(), Colour::CLEAR, Some(&Stroke::hairline(Colour::BLACK)));
    Ruler::new(&bar.axis, area, bar.along, canvas.point).draw(canvas);
}
