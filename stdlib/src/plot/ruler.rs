//! An axis with its ticks chosen, along the sides of a frame in a picture.
//! Invariant: all that it draws on a side lies within its `thickness` there.

use super::canvas::{Area, Canvas, sharp};
use super::chart::{Axis, Point, Stroke};
use super::text::{Label, Text};
use super::ticks::Tick;

/// Between a tick and its text, and between texts, in points.
pub const GAP: f64 = 3.0;

pub struct Ruler<'a> {
    axis: &'a Axis,
    ticks: Vec<Tick>,
    /// What the ticks' texts leave out.
    common: Label,
    frame: Area,
    /// 0 if it runs across, and 1 if up.
    along: usize,
    /// Pixels in a point.
    point: f64,
    /// The size of the largest text of a tick, in points.
    largest: Point,
}

impl Ruler<'_> {
    pub fn new(axis: &Axis, frame: Area, along: usize, point: f64) -> Ruler<'_> {
        let look = &axis.look;
        let measure = |text: &Text| Label::new(text.clone(), look.font).measure(look.rotation);
        let spacing = [1.6, 1.1][along] * look.font.size;
        let ticks = axis.fitting_ticks(frame.size()[along] / point, |text| measure(text)[along] + spacing);
        let sizes = ticks.all.iter().filter_map(|tick| tick.text.as_ref()).map(measure);
        let largest = sizes.fold([0.0; 2], |a: Point, b| [a[0].max(b[0]), a[1].max(b[1])]);
        let common =
            Label::new(Text::literal(if look.has_texts.contains(&true) { &ticks.common } else { "" }), look.font);
        Ruler { axis, ticks: ticks.all, common, frame, along, point, largest }
    }

    /// How far the ticks and their texts reach from a side, in points.
    fn reach(&self, side: usize) -> f64 {
        let look = &self.axis.look;
        let ticks = if look.has_ticks[side] { look.lengths[1] } else { 0.0 };
        ticks + if look.has_texts[side] { GAP + self.largest[1 - self.along] } else { 0.0 }
    }

    /// The side at whose end the common text stands.
    fn common_side(&self) -> usize {
        usize::from(!self.axis.look.has_texts[0])
    }

    /// In pixels, with the label.
    pub fn thickness(&self, side: usize) -> f64 {
        let height = |label: &Label, is_here: bool| if is_here { label.measure(0.0)[1] } else { 0.0 };
        let beyond = height(&self.axis.label, side == self.axis.look.label_side)
            .max(height(&self.common, self.along == 0 && side == self.common_side()));
        (self.reach(side) + if beyond > 0.0 { beyond + GAP } else { 0.0 }) * self.point
    }

    /// How far its texts pass the right end or the top of the frame, in pixels.
    pub fn overhang(&self) -> f64 {
        let last = self.ticks.iter().filter(|tick| tick.text.is_some()).map(|tick| tick.fraction).fold(0.0, f64::max);
        let half = if self.axis.look.has_texts.contains(&true) { self.largest[self.along] / 2.0 } else { 0.0 };
        (half * self.point - (1.0 - last) * self.frame.size()[self.along]).max(self.common_size()[1])
    }

    /// The size in pixels of the common text, if it stands above the frame.
    pub fn common_size(&self) -> Point {
        let [width, height] = self.common.measure(0.0);
        if self.along == 1 && width > 0.0 { [width, height + GAP].map(|side| side * self.point) } else { [0.0; 2] }
    }

    /// The place at a fraction of the axis, so many points out from a side.
    fn place(&self, fraction: f64, side: usize, out: f64) -> Point {
        let (mut at, outwards) = ([side as f64; 2], 2.0 * side as f64 - 1.0);
        at[self.along] = fraction;
        let [x, y] = self.frame.at(at).map(sharp);
        if self.along == 0 { [x, y - outwards * out * self.point] } else { [x + outwards * out * self.point, y] }
    }

    pub fn draw(&self, canvas: &mut Canvas) {
        let look = &self.axis.look;
        let anchor = |side: usize, along: f64| {
            if self.along == 0 { [along, 1.0 - side as f64] } else { [1.0 - side as f64, along] }
        };
        for (side, tick) in (0..2).flat_map(|side| self.ticks.iter().map(move |tick| (side, tick))) {
            let [inside, outside] = look.lengths.map(|length| if tick.text.is_some() { length } else { 0.6 * length });
            if let Some(stroke) = look.stroke.as_ref().filter(|_| look.has_ticks[side]) {
                canvas.line(&[-inside, outside].map(|out| self.place(tick.fraction, side, out)), stroke);
            }
            if let Some(text) = tick.text.as_ref().filter(|_| look.has_texts[side]) {
                let out = if look.has_ticks[side] { outside } else { 0.0 } + [0.6, 1.0][self.along] * GAP;
                let label = Label::new(text.clone(), look.font);
                canvas.text(&label, self.place(tick.fraction, side, out), anchor(side, 0.5), look.rotation);
            }
        }
        let beyond = |fraction, side| self.place(fraction, side, self.reach(side) + GAP);
        let side = look.label_side;
        canvas.text(&self.axis.label, beyond(0.5, side), anchor(side, 0.5), 90.0 * self.along as f64);
        let side = self.common_side();
        if self.along == 0 {
            return canvas.text(&self.common, beyond(1.0, side), anchor(side, 1.0), 0.0);
        }
        // A colour bar is narrower than the text, which must then not reach over its panel.
        let side = if self.frame.size()[0] < 2.0 * self.common_size()[0] { 0 } else { side };
        let [x, y] = self.place(1.0, side, 0.0);
        canvas.text(&self.common, [x, y - GAP * self.point], [side as f64, 0.0], 0.0);
    }

    pub fn draw_grid(&self, canvas: &mut Canvas) {
        let Some(stroke) = &self.axis.grid else { return };
        for tick in self.ticks.iter().filter(|tick| tick.text.is_some() || self.axis.has_minor_grid) {
            let colour = stroke.colour.faded(if tick.text.is_some() { 1.0 } else { 0.5 });
            canvas.line(&[0, 1].map(|side| self.place(tick.fraction, side, 0.0)), &Stroke { colour, ..stroke.clone() });
        }
    }
}
