//! Fuses one item into one group: turns a use of it into a term, and into uses of its inputs.

use smallvec::SmallVec;

use super::fuse::Planner;
use super::group::{Region, Use, access_along, axes_in, words_for};
use super::items::{Arg, Item, Patch};
use crate::array::{DType, Layout};
use crate::graph::Op;
use crate::schedule::{Access, Bound, Place, Ranges, Role, TermKind};

/// The inputs that one use of an item reads. Finding them can fail, and changes nothing.
pub struct Expansion {
    reads: SmallVec<[Read; 3]>,
}

pub struct Read {
    pub arg: usize,
    /// `None` for a scalar.
    pub access: Option<Access>,
    /// Where it applies, for an item made of pieces. The last piece applies wherever no other does.
    pub bounds: Region,
}

impl Expansion {
    pub fn words(&self) -> usize {
        self.reads.iter().map(|read| read.access.as_ref().map_or(2, words_for) + 2 * read.bounds.len()).sum()
    }
}

/// What an item reads to compute its elements at `access`, over these ranges of some axes. An update brings its patch.
/// `None` if an input's positions are not affine in those axes.
pub fn reads(
    item: &Item,
    patch: Option<&Patch>,
    access: &Access,
    ranges: &[(i64, i64)],
) -> Option<SmallVec<[Read; 3]>> {
    let read = |arg: usize, extend: &dyn Fn(&Layout) -> Layout, bounds: Region| {
        let mut ranges = Ranges::from_slice(ranges);
        bounds.iter().for_each(|bound| ranges[bound.axis] = (bound.low, bound.high));
        let access = match &item.args[arg] {
            Arg::View(_, view) => Some(access.through(&extend(view), &ranges)?),
            _ => None,
        };
        Some(Read { arg, access, bounds })
    };
    let plain = |arg: usize| read(arg, &Layout::clone, Region::new());
    let mut reads = SmallVec::new();
    match (item.op.as_ref()?, patch) {
        (Op::Gather, _) => reads.push(plain(1)?),
        (Op::Reduce(_), _) => {
            let kept = |view: &Layout| Layout::from_axes(view.axes().take(item.layout.shape.len()), view.offset);
            reads.push(read(0, &kept, Region::new())?);
        }
        (&Op::Concat(axis), _) => {
            let mut end = 0;
            for (arg, piece) in item.args.iter().enumerate() {
                let Arg::View(_, piece) = piece else { return None };
                let start = end;
                end += piece.shape[axis] as i64;
                let extend = |view: &Layout| Layout {
                    shape: item.layout.shape.clone(),
                    strides: view.strides.clone(),
                    offset: view.offset - start * view.strides[axis],
                };
                if let Some(bounds) = narrow(access, ranges, &item.layout.shape, [(axis, (start, end))])? {
                    reads.push(read(arg, &extend, bounds)?);
                }
            }
        }
        (Op::Update(_), Some(patch)) => {
            let inside = narrow(access, ranges, &patch.frame, patch.bounds.iter().copied().enumerate())?;
            if let Some(bounds) = inside.clone() {
                reads.push(read(1, &|view| patch.extend(view), bounds)?);
            }
            if inside.is_none_or(|bounds| !bounds.is_empty()) {
                reads.push(plain(0)?);
            }
        }
        _ => reads = (0..item.args.len()).map(plain).collect::<Option<_>>()?,
    }
    Some(reads)
}

/// The bounds on the axes within which an access falls inside a box of `shape`. The inner `None` means that it
/// never does; the outer one, that bounds on single axes cannot say.
fn narrow(
    access: &Access,
    ranges: &[(i64, i64)],
    shape: &[usize],
    sides: impl IntoIterator<Item = (usize, (i64, i64))>,
) -> Option<Option<Region>> {
    let mut ranges = Ranges::from_slice(ranges);
    let mut bounds = Region::new();
    for (dim, (low, high)) in sides.into_iter().filter(|&(dim, side)| side != (0, shape[dim] as i64)) {
        let along = Layout::from_axes(shape.iter().enumerate().map(|(k, &extent)| (extent, i64::from(k == dim))), 0);
        let coordinate = access.through(&along, &ranges)?;
        let (least, greatest) = coordinate.span(&ranges);
        if least >= low && greatest < high {
            continue;
        } else if greatest < low || least >= high {
            return Some(None);
        }
        let &[(axis, step)] = &coordinate.steps().collect::<SmallVec<[_; 2]>>()[..] else { return None };
        let (from, to) = if step > 0 { (low, high - 1) } else { (high - 1, low) };
        let steps_to = |side: i64| (side - coordinate.offset) * step.signum();
        let first = (steps_to(from) + step.abs() - 1).div_euclid(step.abs());
        let range = (first.max(ranges[axis].0), (steps_to(to).div_euclid(step.abs()) + 1).min(ranges[axis].1));
        if range.0 >= range.1 {
            return Some(None);
        }
        ranges[axis] = range;
        bounds.retain(|bound| bound.axis != axis);
        bounds.push(Bound { axis, low: range.0, high: range.1 });
    }
    Some(Some(bounds))
}

impl Planner<'_> {
    /// `None` if an input's positions are not affine in the group's axes.
    pub(super) fn expansion(&self, item: &Item, usage: &Use) -> Option<Expansion> {
        let ranges = self.groups[usage.group].ranges(&usage.region);
        reads(item, item.rebuilt.as_ref(), &usage.access, &ranges).map(|reads| Expansion { reads })
    }

    /// Fills in the use's term. A reduction runs over the axes in `reduced`.
    pub(super) fn expand(&mut self, index: usize, usage: &Use, expansion: Expansion, reduced: u64) {
        let item = &self.items[index];
        let mut terms: SmallVec<[(usize, Region); 3]> = SmallVec::new();
        for Read { arg, mut access, bounds } in expansion.reads {
            if let (Some(Op::Reduce(_)), Arg::View(_, view)) = (&item.op, &item.args[arg]) {
                let inner = Layout::from_axes(view.axes().skip(item.layout.shape.len()), 0);
                access = access.map(|access| access.with(access_along(&inner, axes_in(reduced)).steps()));
            }
            let region = usage.region.iter().chain(&bounds).copied().collect();
            // A reduction that threads share is computed once for each row, wherever its value is then used.
            let group = &self.groups[usage.group];
            let shared = reduced & group.mask(Role::Inner) != 0;
            let looped = reduced | if shared { group.mask(Role::Outer) } else { usage.looped };
            terms.push((
                self.term_for(&item.args[arg], usage.group, access.unwrap_or_default(), region, looped),
                bounds,
            ));
        }
        let cost = self.text_cost(index, usage);
        let group = &mut self.groups[usage.group];
        group.cost += cost;
        let place = |item: Option<usize>, access: Access| Place { item, access, region: usage.region.to_vec() };
        let operand = |position: usize| terms[position].0;
        let kind = match item.op.as_ref().expect("only pending items are expanded") {
            Op::Empty => TermKind::Literal(crate::Scalar::from(false).cast(item.dtype)),
            Op::Iota => TermKind::Position(group.add_place(place(None, usage.access.clone()))),
            &Op::Random(distribution) => TermKind::Random(
                distribution,
                group.add_place(place(None, usage.access.clone())),
                [operand(0), operand(1)],
            ),
            Op::Cast => TermKind::Cast(operand(0)),
            Op::Bitcast => TermKind::Bitcast(operand(0)),
            &Op::Apply(signature) => TermKind::Apply(signature, terms.iter().map(|term| term.0).collect()),
            Op::Gather => {
                let source = item.args[0].item();
                source.into_iter().for_each(|source| self.gathered[source].push(usage.group));
                TermKind::Gather(group.add_place(place(source, Access::default())), operand(0))
            }
            &Op::Reduce(reducer) => {
                let position = reducer.reduction.needs_position().then(|| {
                    let shape: Vec<usize> =
                        axes_in(reduced).map(|axis| group.fused.axes[axis].extent as usize).collect();
                    group.add_place(place(None, access_along(&Layout::dense(&shape), axes_in(reduced))))
                });
                TermKind::Reduce { reducer, axes: reduced, value: operand(0), position }
            }
            Op::Concat(_) | Op::Update(_) => {
                let last = TermKind::Cast(operand(terms.len() - 1));
                terms.iter().rev().skip(1).fold(last, |rest, (inside, bounds)| {
                    let first = group.fused.bounds.len();
                    group.fused.bounds.extend(bounds.iter().copied());
                    group.words += 2 * bounds.len();
                    TermKind::Within(first..first + bounds.len(), *inside, group.add_term(item.dtype, rest))
                })
            }
            Op::Reinterpret | Op::Routine(_) => unreachable!("these are never fused"),
        };
        if !matches!(
            kind,
            TermKind::Position(_) | TermKind::Random(..) | TermKind::Gather(..) | TermKind::Reduce { .. }
        ) {
            group.words -= words_for(&usage.access);
        }
        group.fused.terms[usage.term].kind = kind;
        group.fused.sources[usage.term] = Some(item.source);
    }

    /// The term for an argument, shared with an equal use if there is one.
    pub(super) fn term_for(&mut self, arg: &Arg, group: usize, access: Access, region: Region, looped: u64) -> usize {
        match *arg {
            Arg::Literal(scalar) => self.groups[group].add_term(scalar.dtype(), TermKind::Literal(scalar)),
            Arg::Scalar(binding, dtype) => {
                let group = &mut self.groups[group];
                group.words += dtype.parts();
                group.fused.scalars.push(binding);
                group.add_term(dtype, TermKind::Scalar(group.fused.scalars.len() - 1))
            }
            Arg::View(item, _) => {
                let twin = |known: &&mut Use| known.group == group && known.access == access && known.region == region;
                if let Some(known) = self.uses[item].iter_mut().find(twin) {
                    known.looped |= looped;
                    return known.term;
                }
                let usage = self.open_use(self.items[item].dtype, group, access, region, looped);
                self.uses[item].push(usage.clone());
                self.groups[group].frontier += usize::from(self.may_fuse(item));
                usage.term
            }
        }
    }

    pub(super) fn open_use(&mut self, dtype: DType, group: usize, access: Access, region: Region, looped: u64) -> Use {
        self.groups[group].words += words_for(&access);
        self.groups[group].cost += 1;
        Use { group, access, region, looped, term: self.groups[group].add_term(dtype, TermKind::Open) }
    }

    pub(super) fn load(&mut self, item: usize, usage: Use) {
        let group = &mut self.groups[usage.group];
        let place = group.add_place(Place { item: Some(item), access: usage.access, region: usage.region.to_vec() });
        group.fused.terms[usage.term].kind = TermKind::Load(place);
    }
}
