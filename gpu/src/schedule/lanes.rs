//! Chooses how many elements a thread works on at once, and which ones.

use super::fused::{Fused, Place, Role, Slot, Term, TermKind};
use super::is_small;
use super::tiling::{div_up, power_of_two};
use crate::device::Target;
use crate::element::{Reduction, draws_per_block};

/// The widest access that a GPU thread can make.
pub const RUN_BYTES: usize = 16;

/// A packet's text, in instructions, beyond which it gets no more lanes than one access needs.
const PACKET_COST: i64 = 256;

/// And beyond which it gets fewer still.
const PACKET_COST_LIMIT: i64 = 1400;

/// A GPU kernel over fewer points than this takes microseconds. If each costs more than this many instructions, lanes
/// would save little of that, and add tens of milliseconds of compiling.
const BRIEF_POINTS: i64 = 1 << 21;
const BRIEF_COST: i64 = 48;

const MOST_COMPONENTS: i64 = 4;

/// A packet has `count` lanes, in runs of `run` neighbours. Between a packet's runs lie those of the next `spread - 1`
/// packets, so that threads side by side reach memory side by side.
#[derive(Clone, Copy, Hash)]
pub struct Lanes {
    pub axis: usize,
    pub count: u8,
    pub run: u8,
    pub spread: u32,
    /// Whether every load stays within its buffer at any coordinate of this axis, so that a packet which straddles a
    /// bound can compute both sides and choose.
    pub speculates: bool,
}

impl Lanes {
    pub fn packets(&self, extent: i64) -> i64 {
        div_up(extent, i64::from(self.spread) * i64::from(self.count)) * i64::from(self.spread)
    }

    /// The distance from a packet's first lane to this one.
    pub fn offset(&self, lane: u8) -> i64 {
        i64::from(lane / self.run) * i64::from(self.spread) * i64::from(self.run) + i64::from(lane % self.run)
    }
}

pub struct LaneChooser<'a> {
    pub fused: &'a Fused,
    pub slots: &'a [Slot],
    pub target: &'a Target,
    pub cost: i64,
}

impl LaneChooser<'_> {
    /// Lanes along an axis that is walked with a slower path for its edges.
    pub fn along(&self, axis: usize) -> Option<Lanes> {
        let (extent, run) = (self.fused.axes[axis].extent, self.run(axis)?);
        let mut count = run;
        if self.target.has_warps() && (!self.is_bounded(axis) || self.speculates(axis)) {
            // An H100 needs some 32 KiB in flight on each multiprocessor, and a loop gives up more while it waits.
            let wanted = if self.fused.axes[axis].role == Role::Inner { 64 } else { 32 };
            let moved = self.streams(axis).map(|(_, size)| size as i64).sum::<i64>();
            let fits =
                |count: i64| count * self.cost <= PACKET_COST && (extent >= 256 * count || extent % (32 * count) == 0);
            while (1..=wanted).contains(&(count * moved)) && count < 16 && fits(2 * count) {
                count *= 2;
            }
        }
        self.lanes(axis, count, run, if count > run { 32 } else { 1 })
    }

    /// Lanes across rows, where there is no slower path: the last packet must be whole, or overlap the one before.
    pub fn across(&self, axis: usize) -> Option<Lanes> {
        let (extent, mut run) = (self.fused.axes[axis].extent, self.run(axis)?);
        while extent % run != 0 && !self.may_overlap() {
            run /= 2;
        }
        self.lanes(axis, run, run, 1).filter(|lanes| lanes.speculates || !self.is_bounded(axis))
    }

    /// Twice these lanes across a wide array, if the CPU only adds them up. Finding a packet takes as many instructions
    /// as summing it, and the sums of eight vectors still fit in registers.
    pub fn doubled_for_a_sum(&self, lanes: Lanes) -> Lanes {
        let (extent, count) = (self.fused.axes[lanes.axis].extent, 2 * i64::from(lanes.count));
        let mut reductions = self.fused.terms.iter().filter_map(|term| match term.kind {
            TermKind::Reduce { reducer, .. } => Some(reducer.reduction),
            _ => None,
        });
        let is_one_sum = reductions.next() == Some(Reduction::Sum) && reductions.next().is_none();
        let fits = extent >= 8 * count && (extent % count == 0 || self.may_overlap());
        self.lanes(lanes.axis, count, count, 1).filter(|_| is_one_sum && fits).unwrap_or(lanes)
    }

    /// Whether a packet may start anywhere, and so compute and store again some elements of the one before.
    pub fn may_overlap(&self) -> bool {
        let fused = self.fused;
        let is_repeatable = |term: &Term| match term.kind {
            TermKind::Random(..) => false,
            TermKind::Load(place) | TermKind::Gather(place, _) => {
                fused.places[place].item.is_none_or(|slot| !fused.overwritten.contains(&slot))
            }
            _ => true,
        };
        !self.target.needs_aligned_runs() && fused.terms.iter().all(is_repeatable)
    }

    /// One lane for each of a few rows that have most of their work in common, as the components of a force do.
    pub fn over_components(&self) -> Option<Lanes> {
        let (fused, inner) = (self.fused, self.fused.mask(Role::Inner));
        let draws = fused.terms.iter().any(|term| matches!(term.kind, TermKind::Random(..)));
        let axis = fused.axes_of(Role::Outer).find(|&axis| {
            let common = || fused.cost_where(|axes| axes & inner != 0 && axes >> axis & 1 == 0);
            fused.axes[axis].extent <= MOST_COMPONENTS && !self.is_bounded(axis) && 2 * common() >= self.cost
        })?;
        self.lanes(axis, fused.axes[axis].extent, 1, 1).filter(|_| !draws && !is_small(fused.points() as f64))
    }

    /// Lanes for a routine, which counts elements in C order over all the axes.
    pub fn for_routine(&self, axis: usize) -> Option<Lanes> {
        let mut run = self.run(axis)?;
        while self.fused.axes_of(Role::Outer).count() > 1 && self.fused.axes[axis].extent % run != 0 {
            run /= 2;
        }
        self.lanes(axis, run, run, 1).filter(|lanes| lanes.speculates || !self.is_bounded(axis))
    }

    /// The lanes and the number of threads that hold a whole row in registers, if it fits.
    pub fn resident(&self, axis: usize) -> Option<(Lanes, i64)> {
        let (length, mut run) = (self.fused.axes[axis].extent, self.run(axis)?);
        while length % run != 0 {
            run /= 2;
        }
        let widest = self.fused.terms.iter().map(|term| term.dtype.size()).max().unwrap_or(0);
        // A multiprocessor has registers for only one block of over 512 threads, and would idle between its passes.
        let bytes = if length * widest.max(4) as i64 > 512 * 64 { 128 } else { 64 };
        let most = (bytes / widest.max(4) as i64).min(power_of_two(PACKET_COST_LIMIT / self.cost + 1) / 2);
        let count = power_of_two(div_up(length, 16)).min(most).max(run);
        let members = match div_up(length, count) {
            few @ ..=32 => power_of_two(few),
            many => div_up(many, (power_of_two(many) / 8).max(32)) * (power_of_two(many) / 8).max(32),
        };
        let simple = self.fused.axes_of(Role::Inner).count() == 1 && !self.is_bounded(axis);
        self.lanes(axis, count, run, members as u32).filter(|_| simple && members <= 1024).map(|lanes| (lanes, members))
    }

    fn lanes(&self, axis: usize, count: i64, run: i64, spread: u32) -> Option<Lanes> {
        let speculates = self.is_bounded(axis) && self.speculates(axis);
        (count > 1).then_some(Lanes { axis, count: count as u8, run: run as u8, spread, speculates })
    }

    /// How many neighbours to take at once. `None` if there is so little work that the shortest text is best.
    fn run(&self, axis: usize) -> Option<i64> {
        let (extent, points) = (self.fused.axes[axis].extent, self.fused.points());
        let (mut run, limit) = match self.target.has_vectors() {
            false if is_small(points as f64) || (points < BRIEF_POINTS && self.cost > BRIEF_COST) => return None,
            false => (self.aligned_run(axis), PACKET_COST_LIMIT),
            true if points < 64 => return None,
            // Four of Cranelift's 128-bit vectors, whose work overlaps.
            true => (64 / self.widest_register(), 4 * PACKET_COST_LIMIT),
        };
        while run > 1 && (run * self.cost > limit || (extent < 4 * run && extent % run != 0)) {
            run /= 2;
        }
        Some(run)
    }

    fn widest_register(&self) -> i64 {
        // Positions are computed in 32 bits where they fit, and a count's cast to 64 is not worth halving the lanes for.
        let computed =
            self.fused.terms.iter().filter(|term| {
                !matches!(term.kind, TermKind::Position(_) | TermKind::Reduce { .. } | TermKind::Scalar(_))
            });
        computed.map(|term| term.dtype.size() as i64).fold(4, i64::max)
    }

    /// The longest run that most of the traffic is aligned for.
    fn aligned_run(&self, axis: usize) -> i64 {
        let draws = self.fused.terms.iter().filter_map(|term| match term.kind {
            TermKind::Random(_, place, _) => {
                Some((&self.fused.places[place], RUN_BYTES / usize::from(draws_per_block(term.dtype))))
            }
            _ => None,
        });
        let runs: Vec<(&Place, usize)> =
            self.streams(axis).chain(draws).filter(|(place, _)| place.access.stride(axis) == 1).collect();
        let Some(widest) = runs.iter().map(|&(_, size)| size).max() else { return 1 };
        let vote = |run: i64| -> f64 {
            let weights = runs.iter().map(|&(place, size)| (place, self.fused.footprint(place) * size as f64));
            weights.map(|(place, weight)| if is_aligned(place, axis, run) { weight } else { -weight }).sum()
        };
        [8, 4, 2].into_iter().find(|&run| run as usize * widest <= RUN_BYTES && vote(run) >= 0.0).unwrap_or(1)
    }

    /// The places in memory that vary along an axis, each with its element's size.
    fn streams(&self, axis: usize) -> impl Iterator<Item = (&Place, usize)> {
        let varying = self.fused.places.iter().filter(move |place| place.access.stride(axis) != 0);
        varying.filter_map(|place| Some((place, self.slots[place.item?].dtype.size())))
    }

    pub fn is_bounded(&self, axis: usize) -> bool {
        self.fused.bounds.iter().any(|bound| bound.axis == axis)
    }

    fn speculates(&self, axis: usize) -> bool {
        self.fused.terms.iter().all(|term| match term.kind {
            TermKind::Load(place) => {
                let place = &self.fused.places[place];
                let mut ranges = self.fused.ranges(&place.region);
                ranges[axis] = (0, self.fused.axes[axis].extent);
                let (low, high) = place.access.span(&ranges);
                low >= 0 && place.item.is_some_and(|slot| high < self.slots[slot].layout.size() as i64)
            }
            TermKind::Gather(..) => false,
            _ => true,
        })
    }
}

/// Whether a place has neighbours along `axis`, and every run of them starts at a multiple of its length.
pub fn is_aligned(place: &Place, axis: usize, run: i64) -> bool {
    place.access.stride(axis) == 1
        && place.access.offset % run == 0
        && place.access.steps().all(|(other, stride)| other == axis || stride % run == 0)
}
