//! Affine maps from a kernel's axes to positions in a node: following them through views, and comparing them.

use smallvec::{SmallVec, smallvec};

use crate::array::{Layout, Strides};

/// So many sums are tried before two accesses are taken to overlap.
const OVERLAP_TRIES: u32 = 256;

/// The position `offset + coordinates . strides`. Axes past the end of `strides` have stride 0, and none is kept there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub offset: i64,
    strides: Strides,
}

/// For each of a kernel's axes, the coordinates in play: from the first, and below the second.
pub type Ranges = SmallVec<[(i64, i64); 8]>;

impl Access {
    /// Gives each listed axis its stride.
    pub fn new(offset: i64, strides: impl IntoIterator<Item = (usize, i64)>) -> Access {
        Access { offset, strides: Strides::new() }.with(strides)
    }

    pub fn with(mut self, strides: impl IntoIterator<Item = (usize, i64)>) -> Access {
        for (axis, stride) in strides.into_iter().filter(|&(_, stride)| stride != 0) {
            self.strides.resize(self.strides.len().max(axis + 1), 0);
            self.strides[axis] = stride;
        }
        self
    }

    pub fn stride(&self, axis: usize) -> i64 {
        self.strides.get(axis).copied().unwrap_or(0)
    }

    /// The axes that matter, with their strides.
    pub fn steps(&self) -> impl Iterator<Item = (usize, i64)> + Clone {
        self.strides.iter().copied().enumerate().filter(|&(_, stride)| stride != 0)
    }

    /// A bit for each axis that matters.
    pub fn axes(&self) -> u64 {
        self.steps().fold(0, |mask, (axis, _)| mask | 1 << axis)
    }

    /// The lowest and the highest position reached.
    pub fn span(&self, ranges: &[(i64, i64)]) -> (i64, i64) {
        self.steps().fold((self.offset, self.offset), |(low, high), (axis, stride)| {
            let (first, last) = (stride * ranges[axis].0, stride * (ranges[axis].1 - 1));
            (low + first.min(last), high + first.max(last))
        })
    }

    /// Whether this reaches each of `size` positions exactly once.
    pub fn covers(&self, ranges: &[(i64, i64)], size: usize) -> bool {
        let mut steps: SmallVec<[(i64, i64); 4]> =
            self.steps().map(|(axis, stride)| (stride.abs(), ranges[axis].1)).collect();
        steps.sort_unstable();
        let reached = steps.iter().try_fold(1, |dense, &(stride, extent)| (stride == dense).then_some(dense * extent));
        reached == Some(size as i64)
    }

    /// Where a view's elements lie, when this access counts those elements in C order. `None` if that is not affine.
    pub fn through(&self, view: &Layout, ranges: &[(i64, i64)]) -> Option<Access> {
        let view = view.merged();
        if view.shape.len() <= 1 {
            let scale = view.strides.first().copied().unwrap_or(0);
            return Some(Access::new(
                view.offset + self.offset * scale,
                self.steps().map(|(axis, stride)| (axis, stride * scale)),
            ));
        }
        // Each axis must move the view's coordinates by a fixed amount, with no carry from one into the next.
        let start = self.steps().fold(self.offset, |position, (axis, stride)| position + stride * ranges[axis].0);
        let corner = unravel(start, &view.shape);
        let (mut low, mut high) = (corner.clone(), corner.clone());
        let mut result = Access::new(view.offset + dot(&corner, &view.strides), []);
        for (axis, stride) in self.steps().filter(|&(axis, _)| ranges[axis].1 - ranges[axis].0 > 1) {
            let moves: Strides =
                unravel(start + stride, &view.shape).iter().zip(&corner).map(|(to, from)| to - from).collect();
            for (dim, &step) in moves.iter().enumerate() {
                let reach = step.checked_mul(ranges[axis].1 - ranges[axis].0 - 1)?;
                (low[dim], high[dim]) = (low[dim].saturating_add(reach.min(0)), high[dim].saturating_add(reach.max(0)));
                if low[dim] < 0 || high[dim] >= view.shape[dim] as i64 {
                    return None;
                }
            }
            let stride = dot(&moves, &view.strides);
            result.offset -= stride * ranges[axis].0;
            result = result.with([(axis, stride)]);
        }
        Some(result)
    }

    /// False only if the two certainly share no position.
    pub fn may_overlap(&self, ranges: &[(i64, i64)], other: &Access, other_ranges: &[(i64, i64)]) -> bool {
        // They meet if `self`'s steps up from its lowest position, plus `other`'s steps down from its highest, close the gap.
        let mut terms: SmallVec<[(i64, i64); 8]> = SmallVec::new();
        for (access, ranges) in [(self, ranges), (other, other_ranges)] {
            for (axis, stride) in access.steps() {
                let steps = ranges[axis].1 - ranges[axis].0 - 1;
                match terms.iter_mut().find(|term| term.0 == stride.abs()) {
                    Some(term) => term.1 += steps,
                    None => terms.push((stride.abs(), steps)),
                }
            }
        }
        terms.sort_unstable_by_key(|term| -term.0);
        may_sum_to(&terms, other.span(other_ranges).1 - self.span(ranges).0, &mut { OVERLAP_TRIES })
    }
}

/// Whether multiples of the strides, each up to its limit, can add up to `total`. True when the budget runs out.
fn may_sum_to(terms: &[(i64, i64)], total: i64, budget: &mut u32) -> bool {
    let Some((&(stride, limit), rest)) = terms.split_first() else { return total == 0 };
    if total < 0 || total % terms.iter().fold(0, |common, term| gcd(common, term.0)) != 0 {
        return false;
    }
    let reach: i64 = rest.iter().map(|(stride, limit)| stride * limit).sum();
    let fewest = ((total - reach).max(0) + stride - 1) / stride;
    (fewest..=limit.min(total / stride)).any(|count| {
        *budget = budget.saturating_sub(1);
        *budget == 0 || may_sum_to(rest, total - count * stride, budget)
    })
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub fn unravel(mut position: i64, shape: &[usize]) -> Strides {
    let mut coordinates: Strides = smallvec![0; shape.len()];
    for dim in (1..shape.len()).rev() {
        (position, coordinates[dim]) = (position / shape[dim] as i64, position % shape[dim] as i64);
    }
    coordinates.iter_mut().take(1).for_each(|first| *first = position);
    coordinates
}

pub fn dot(a: &[i64], b: &[i64]) -> i64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transpose_is_followed_but_its_flattening_is_not() {
        let transposed = Layout::from_axes([(3, 1), (4, 3)], 0);
        let rows_reversed = Access::new(8, [(0, -4), (1, 1)]);
        assert_eq!(rows_reversed.through(&transposed, &[(0, 3), (0, 4)]), Some(Access::new(2, [(0, -1), (1, 3)])));
        assert_eq!(Access::new(0, [(0, 1)]).through(&transposed, &[(0, 12)]), None);
    }

    #[test]
    fn the_colours_of_a_chequerboard_do_not_overlap() {
        let ranges = [(0, 30), (0, 30)];
        let cells = |row: i64, column: i64| Access::new(64 * row + column, [(0, 128), (1, 2)]);
        assert!(!cells(1, 1).may_overlap(&ranges, &cells(0, 1), &ranges));
        assert!(!cells(1, 1).may_overlap(&ranges, &cells(1, 2), &ranges));
        assert!(cells(1, 1).may_overlap(&ranges, &cells(3, 5), &ranges));
    }
}
