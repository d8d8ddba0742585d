//! Puts a kernel's axes in the order that memory has them, and merges those that every place steps through as one.

use super::access::Access;
use super::fused::{Axis, Bound, Fused, Place, Role, TermKind};

impl Fused {
    pub fn simplify(&mut self) {
        self.dissolve_unused_rows();
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|&axis| self.axes[axis].role);
        if self.results.is_empty() {
            let (outer, rest) = order.split_at_mut(self.axes_of(Role::Outer).count());
            self.sort_by_stride(outer);
            self.sort_by_stride(&mut rest[..self.axes_of(Role::Inner).count()]);
        }
        // For each old axis: its new number, and how many of the new axis's steps one of its own makes.
        let mut mapping = vec![(0, 1); self.axes.len()];
        let mut axes: Vec<Axis> = Vec::new();
        for run in order.chunk_by(|&slow, &fast| self.can_merge(slow, fast)) {
            let mut extent = 1;
            for &axis in run.iter().rev() {
                mapping[axis] = (axes.len(), extent);
                extent *= self.axes[axis].extent;
            }
            axes.push(Axis { extent, role: self.axes[run[0]].role });
        }
        self.renumber(&mapping);
        self.axes = axes;
    }

    /// The planner may have arranged rows for a reduction that then went elsewhere.
    fn dissolve_unused_rows(&mut self) {
        if self.sinks.iter().all(|sink| self.varies(&self.places[sink.place], Role::Inner))
            && self.depths().iter().all(|&depth| depth == 0)
        {
            self.axes.iter_mut().filter(|axis| axis.role == Role::Inner).for_each(|axis| axis.role = Role::Outer);
        }
    }

    /// Follows the largest place in memory that runs along all of these axes, a stored one by preference.
    fn sort_by_stride(&self, axes: &mut [usize]) {
        let spans = |place: &&Place| place.item.is_some() && axes.iter().all(|&axis| place.access.stride(axis) != 0);
        let candidates = self.places.iter().chain(self.sinks.iter().map(|sink| &self.places[sink.place])).filter(spans);
        if let Some(guide) = candidates.max_by(|a, b| self.footprint(a).total_cmp(&self.footprint(b))) {
            axes.sort_by_key(|&axis| -guide.access.stride(axis).abs());
        }
    }

    fn can_merge(&self, slow: usize, fast: usize) -> bool {
        let Axis { extent, role } = self.axes[fast];
        role == self.axes[slow].role
            && role.is_shared()
            && self.places.iter().all(|place| place.access.stride(slow) == place.access.stride(fast) * extent)
            && self
                .bounds
                .iter()
                .chain(self.places.iter().flat_map(|place| &place.region))
                .all(|bound| bound.axis != fast)
    }

    fn renumber(&mut self, mapping: &[(usize, i64)]) {
        let rescale = |bound: &mut Bound| {
            let (axis, scale) = mapping[bound.axis];
            *bound = Bound { axis, low: bound.low * scale, high: bound.high * scale };
        };
        self.bounds.iter_mut().for_each(rescale);
        for place in &mut self.places {
            let fastest = place.access.steps().filter(|&(axis, _)| mapping[axis].1 == 1);
            place.access = Access::new(place.access.offset, fastest.map(|(axis, stride)| (mapping[axis].0, stride)));
            place.region.iter_mut().for_each(rescale);
        }
        for term in &mut self.terms {
            if let TermKind::Reduce { axes, .. } = &mut term.kind {
                *axes = (0..mapping.len())
                    .filter(|axis| *axes >> axis & 1 == 1)
                    .fold(0, |mask, axis| mask | 1 << mapping[axis].0);
            }
        }
    }
}
