//! Where a chart's frames and colour bars stand in a picture.
//! Invariant: margins are measured from the texts in them, and are alike along each row and column of panels.

use super::canvas::{Area, sharp};
use super::chart::{Cell, Chart, ColourBar, POINTS_IN_AN_INCH, Panel};
use super::ruler::{GAP, Ruler};
use super::text::Label;

// Lengths in points.
pub const BORDER: f64 = 8.0;
const BAR_WIDTH: f64 = 12.0;
const BAR_GAP: f64 = 12.0;

/// To the left, above, to the right and below, in pixels.
type Margins = [f64; 4];

pub struct Layout {
    /// Of each panel: its share of the page, and its frame.
    cells: Vec<Area>,
    pub frames: Vec<Area>,
    /// How far above each frame its title stands.
    pub lifts: Vec<f64>,
    pub bars: Vec<Area>,
}

impl Chart {
    fn point(&self) -> f64 {
        self.dpi / POINTS_IN_AN_INCH
    }

    pub fn rulers<'a>(&self, panel: &'a Panel, frame: Area) -> Vec<Ruler<'a>> {
        let shown = panel.axes.iter().enumerate().filter(|_| panel.has_frame);
        shown.map(|(along, axis)| Ruler::new(axis, frame, along, self.point())).collect()
    }

    /// Wraps the titles and labels that would pass the edge of their cell.
    pub fn fit_labels(&mut self) {
        let point = self.point();
        self.title.room = Some(self.size[0] / point - BORDER);
        // The upright labels come first, as wrapping those changes the room for the others.
        for along in [1, 0] {
            let layout = self.lay_out();
            let fit = |label: &mut Label, cell: Area, frame: Area, alignment: f64| {
                let (place, [start, end]) =
                    (frame.at([alignment; 2])[along], [[cell.left, cell.right], [cell.top, cell.bottom]][along]);
                let room = ((place - start) / alignment).min((end - place) / (1.0 - alignment));
                label.room = Some(room / point - BORDER);
            };
            for (panel, (&cell, &frame)) in self.panels.iter_mut().zip(layout.cells.iter().zip(&layout.frames)) {
                fit(&mut panel.axes[along].label, cell, frame, 0.5);
                if along == 0 {
                    fit(&mut panel.title, cell, frame, panel.title_alignment);
                }
            }
            for (bar, &area) in self.bars.iter_mut().zip(&layout.bars).filter(|(bar, _)| bar.along == along) {
                let cell = around(bar, &layout.cells);
                fit(&mut bar.axis.label, cell, area, 0.5);
            }
        }
    }

    pub fn lay_out(&self) -> Layout {
        let heading = if self.title.text.is_empty() { 0.0 } else { 0.75 * BORDER + self.title.measure(0.0)[1] };
        let page = Area { left: 0.0, top: heading * self.point(), right: self.size[0], bottom: self.size[1] };
        let on_page = |cells: &[Cell]| -> Vec<Area> {
            let area = |[left, top, right, bottom]: Cell| {
                let ([left, top], [right, bottom]) = (page.at([left, 1.0 - top]), page.at([right, 1.0 - bottom]));
                Area { left, top, right, bottom }
            };
            self.panels.iter().map(|panel| area(cells[panel.host])).collect()
        };
        let whole: Vec<Cell> = self.panels.iter().map(|panel| panel.cell).collect();
        let mut layout =
            Layout { cells: on_page(&whole), frames: on_page(&whole), lifts: Vec::new(), bars: Vec::new() };
        // Margins depend on the ticks, and ticks on the room that margins leave: the second round settles it.
        for _ in 0..2 {
            let (mut cells, mut wanted) = (whole.clone(), self.measure(&mut layout));
            for (bar, &area) in self.bars.iter().zip(&layout.bars) {
                let (side, room) = (3 - bar.along, self.bar_room(bar, area));
                match bar.panels[..] {
                    [only] => wanted[only][side] += room,
                    _ => bar.make_room(&mut cells, bar.along, room / page.size()[1 - bar.along]),
                }
            }
            layout.cells = on_page(&cells);
            for (number, panel) in self.panels.iter().enumerate() {
                let shared = [0, 1, 2, 3].map(|side| {
                    let aligned =
                        self.panels.iter().zip(&wanted).filter(|(other, _)| other.cell[side] == panel.cell[side]);
                    aligned.map(|(_, margins)| margins[side]).fold(0.0, f64::max) + BORDER * self.point()
                });
                layout.frames[number] = fitted(layout.cells[number], shared, self.panels[panel.host].shape);
            }
        }
        self.measure(&mut layout);
        layout
    }

    /// Places the titles and the colour bars around the frames, and gives the margins that each host's texts need.
    fn measure(&self, layout: &mut Layout) -> Vec<Margins> {
        let (count, gap) = (self.panels.len(), GAP * self.point());
        let (mut used, mut overhangs, mut corners) =
            (vec![[0.0_f64; 4]; count], vec![[gap; 2]; count], vec![[0.0_f64; 2]; count]);
        for (panel, &frame) in self.panels.iter().zip(&layout.frames) {
            for (along, ruler) in self.rulers(panel, frame).iter().enumerate() {
                for (side, margin) in [[3, 1], [0, 2]][along].into_iter().enumerate() {
                    used[panel.host][margin] = used[panel.host][margin].max(ruler.thickness(side));
                }
                overhangs[panel.host][along] = overhangs[panel.host][along].max(ruler.overhang());
                corners[panel.host] = [0, 1].map(|k| corners[panel.host][k].max(ruler.common_size()[k]));
            }
        }
        let mut wanted = used.clone();
        layout.lifts.clear();
        for (panel, frame) in self.panels.iter().zip(&layout.frames) {
            let (host, [width, height]) = (panel.host, panel.title.measure(0.0).map(|side| side * self.point()));
            let is_clear = panel.title_alignment == 0.5 && width + 2.0 * corners[host][0] < frame.size()[0];
            let lift = used[host][1].max(if is_clear { 0.0 } else { corners[host][1] }) + gap;
            wanted[host][1] = wanted[host][1].max(lift + height).max(overhangs[host][1]);
            wanted[host][2] = wanted[host][2].max(overhangs[host][0]);
            layout.lifts.push(lift);
        }
        layout.bars = self.bars.iter().map(|bar| self.place_bar(bar, &layout.frames, &mut used)).collect();
        for (bar, &area) in self.bars.iter().zip(&layout.bars) {
            let common = Ruler::new(&bar.axis, area, bar.along, self.point()).common_size()[1];
            bar.panels.iter().for_each(|&host| wanted[host][1] = wanted[host][1].max(common));
        }
        wanted
    }

    /// The pixels that a bar adds to a margin.
    fn bar_room(&self, bar: &ColourBar, area: Area) -> f64 {
        let ruler = Ruler::new(&bar.axis, area, bar.along, self.point());
        let texts = ruler.thickness(bar.along).max(ruler.common_size()[0] - BAR_WIDTH * self.point());
        (BAR_GAP + BAR_WIDTH) * self.point() + texts
    }

    /// Outside all that stands beside its panels already, to which it then adds.
    fn place_bar(&self, bar: &ColourBar, frames: &[Area], used: &mut [Margins]) -> Area {
        let (whole, side) = (around(bar, frames), 3 - bar.along);
        let edge = |panel: usize| [frames[panel].bottom, frames[panel].right][bar.along];
        let start = bar.panels.iter().map(|&panel| edge(panel) + used[panel][side]).fold(0.0, f64::max);
        let [near, far] = [BAR_GAP, BAR_GAP + BAR_WIDTH].map(|out| sharp(start + out * self.point()));
        let [[left, bottom], [right, top]] = [-0.5, 0.5].map(|half| whole.at([0.5 + half * bar.length; 2]).map(sharp));
        let area = match bar.along {
            0 => Area { left, top: near, right, bottom: far },
            _ => Area { left: near, top, right: far, bottom },
        };
        bar.panels.iter().for_each(|&panel| used[panel][side] = start + self.bar_room(bar, area) - edge(panel));
        area
    }
}

/// The least area that holds those of a bar's panels.
fn around(bar: &ColourBar, areas: &[Area]) -> Area {
    let nothing = Area { left: f64::MAX, top: f64::MAX, right: f64::MIN, bottom: f64::MIN };
    bar.panels.iter().map(|&panel| areas[panel]).fold(nothing, |a, b| Area {
        left: a.left.min(b.left),
        top: a.top.min(b.top),
        right: a.right.max(b.right),
        bottom: a.bottom.max(b.bottom),
    })
}

/// What the margins leave of a cell, with its edges on the centres of pixels so that they are sharp.
fn fitted(cell: Area, [left, top, right, bottom]: Margins, shape: Option<f64>) -> Area {
    let [width, height] = cell.size();
    let room = [(width - left - right).max(width / 5.0), (height - top - bottom).max(height / 5.0)];
    let size = shape.map_or(room, |shape| [room[0].min(room[1] / shape), room[1].min(room[0] * shape)]);
    let left = cell.left + left.min(width * 0.6) + (room[0] - size[0]) / 2.0;
    let top = cell.top + top.min(height * 0.6) + (room[1] - size[1]) / 2.0;
    let [left, top, right, bottom] = [left, top, left + size[0].max(2.0), top + size[1].max(2.0)].map(sharp);
    Area { left, top, right, bottom }
}
