//! Writes through a view. The cell gets a new node; whether that reuses the old buffer is for the planner to say.

use std::rc::Rc;

use smallvec::smallvec;

use super::Runtime;
use super::build::dense_like;
use crate::array::{Array, AxisOrder, Layout, Operand};
use crate::error::{Result, bail};
use crate::graph::{Expression, Input, Node, Op};
use crate::plan::is_component;

impl Runtime {
    /// `target[...] = value`, with broadcasting and any cast. The whole value is read before anything is written.
    pub fn assign(&self, target: &Array, value: Operand<'_>) -> Result<()> {
        if let Operand::Array(array) = value
            && array.rank() > target.rank()
            && array.shape()[0] == 1
        {
            return self.assign(target, (&array.pick(0, 0)?).into());
        }
        // Seen in its memory's order, a write to the whole of a transposed array replaces it, and so fuses.
        if target.rank() > 1
            && target.size() * target.dtype().size() == target.buffer_bytes()
            && let Some(order) = AxisOrder::of_operands([&**target.layout()].into_iter())
            && order.sorted(target).layout().is_contiguous()
        {
            let Operand::Array(array) = value else { return self.assign(&order.sorted(target), value) };
            if let Some(spread) = array.layout().broadcast_to(target.shape()) {
                return self.assign(&order.sorted(target), (&order.sorted(&array.with_layout(spread))).into());
            }
        }
        let (dtype, region) = (target.dtype(), target.layout());
        let value = self.input(&value, dtype, target.shape())?;
        let base = self.writable_node(target)?;
        // `a[i] += x` ends by assigning a view to itself.
        let unchanged = matches!(&value, Input::View(node, layout) if Rc::ptr_eq(node, &base) && layout == region);
        if unchanged || target.size() == 0 {
            return Ok(());
        }
        // A placed array stays where it is, which an update inherits.
        let covers_all =
            target.size() == base.layout.size() && region.is_contiguous() && base.placement.get().is_none();
        let (mut value, base) = match covers_all {
            true => (value, base),
            false => {
                drop(base);
                let Some(value) = self.tiny_assign(target, value)? else { return Ok(()) };
                (value, self.writable_node(target)?)
            }
        };
        // A check that fails on the way to the value is raised once, and must leave the target readable.
        let doubt = self.take_up_guard(&value)?;
        if covers_all {
            self.record_array(target);
        } else if let Some(failure) = self.failure_before_write(target)? {
            value = self.unless_failed(&failure, target, value)?;
        }
        let guard = base.guard.clone().filter(|guard| !guard.has_passed() && (!covers_all || doubt.is_some()));
        let is_whole = |node: &Node, layout: &Layout| {
            node.dtype == dtype && layout.is_contiguous() && node.layout.size() == target.size() && doubt.is_none()
        };
        let node = match value {
            Input::View(node, layout) if covers_all && is_whole(&node, &layout) => node,
            value if covers_all => self.guarded_node(
                dtype,
                dense_like(target),
                guard,
                Expression { op: Op::Cast, inputs: smallvec![value] },
            )?,
            value => {
                if is_component(region, base.layout.size()) {
                    self.backlog.has_written_component.set(true);
                }
                let update = Expression { op: Op::Update(region.clone()), inputs: smallvec![base.whole(), value] };
                self.guarded_node(dtype, base.layout.clone(), guard, update)?
            }
        };
        replace_node(target, node);
        Ok(())
    }

    /// The node that a write to `target` starts from.
    pub(super) fn writable_node(&self, target: &Array) -> Result<Rc<Node>> {
        if !target.is_writable() {
            bail!(Value, "assignment destination is read-only: write to a .copy()");
        }
        if !target.buffer_bytes().is_multiple_of(target.dtype().size()) {
            bail!(
                Value,
                "cannot write through a {} view of a buffer of {} bytes",
                target.dtype(),
                target.buffer_bytes()
            );
        }
        self.node_of(target)
    }

    /// Gives `target`'s cell a stored node that nothing else shares, so that its buffer may be changed at once.
    pub(super) fn make_exclusive(&self, target: &Array) -> Result<Rc<Node>> {
        if self.is_at_risk(target) {
            self.settle()?;
        }
        let node = self.writable_node(target)?;
        replace_node(target, node.clone());
        self.store_nodes(std::slice::from_ref(&node))?;
        // One reference is the cell's, and one is ours.
        let is_shared =
            || Rc::strong_count(&node) > 2 || node.buffer().is_some_and(|buffer| Rc::strong_count(&buffer) > 1);
        if is_shared() {
            self.store_nodes(&self.small_readers(&node))?;
        }
        if !is_shared() {
            return Ok(node);
        }
        let copy = self.node(node.dtype, Rc::new(Layout::clone(&node.layout)), Op::Cast, smallvec![node.whole()])?;
        self.store_nodes(std::slice::from_ref(&copy))?;
        copy.misses.set(node.misses.get());
        replace_node(target, copy.clone());
        Ok(copy)
    }
}

pub(super) fn replace_node(target: &Array, node: Rc<Node>) {
    target.cell().counted.take();
    target.cell().node.replace(node);
}
