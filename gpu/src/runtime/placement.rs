//! Arrays that are tied to a device. Any other array goes wherever it is used.
//!
//! Invariant: a pending node's inputs are placed where it is, or nowhere. So each device's share of a run is a graph of
//! its own, and is queued without waiting for the others.

use std::rc::Rc;

use smallvec::smallvec;

use super::Runtime;
use super::build::dense_like;
use super::host::buffer_of;
use crate::array::Array;
use crate::derive::Rule;
use crate::device::{Buffer, Device, DeviceId};
use crate::error::{ErrorKind, Result, bail};
use crate::graph::{Input, Node, Op, State};

impl Runtime {
    /// A copy that is tied to `device`, as everything computed from it will be.
    pub fn to_device(&self, array: &Array, device: DeviceId) -> Result<Array> {
        self.moved(array, Some(device))
    }

    /// The device that works on these arrays.
    pub fn device_for<'a>(&self, arrays: impl IntoIterator<Item = &'a Array>) -> Result<Rc<Device>> {
        self.device_at(common(arrays.into_iter().map(Array::placement))?)
    }

    pub(crate) fn moved(&self, array: &Array, placement: Option<DeviceId>) -> Result<Array> {
        if array.placement() == placement {
            return self.copy(array);
        }
        // A driver that is still starting is taken in first, so that its card is not opened twice.
        self.device().ok();
        let device = self.device_at(placement)?;
        self.has_placed.set(true);
        self.by_rule(Rule::Move(array.placement()), &[array], || {
            let copy = if array.placement().is_none() && self.is_formula(array) {
                let source = self.input(&array.into(), array.dtype(), array.shape())?;
                Array::new(self.node(array.dtype(), dense_like(array), Op::Cast, smallvec![source])?)
            } else {
                self.copy_on(array, &device)?
            };
            copy.cell().node.borrow().placement.set(placement);
            Ok(copy)
        })
    }

    /// A copy that is stored on `device`, but not tied to it. The array itself stays where it is.
    pub fn copy_on(&self, array: &Array, device: &Rc<Device>) -> Result<Array> {
        let source = self.node_of(&self.copy(array)?)?;
        self.store_nodes(std::slice::from_ref(&source))?;
        let stored = State::Stored(Buffer::copied_to(&buffer_of(&source), device)?);
        Ok(Array::new(self.new_node(source.dtype, dense_like(array), source.guard.clone(), stored)))
    }

    /// Whether the array is pending and reads no memory, so that any device can compute it from nothing.
    pub(crate) fn is_formula(&self, array: &Array) -> bool {
        array.is_pending() && super::flush::pinned_bytes(&array.cell().node.borrow()) == 0
    }

    /// Runs each device's share. Before the host waits for one device, the others are given their pending work too.
    #[cold]
    pub(super) fn run_placed(&self, needed: &[Rc<Node>], mut due: Vec<Rc<Node>>) -> Result<()> {
        let mut placements: Vec<Option<DeviceId>> = needed.iter().map(|node| node.placement.get()).collect();
        if !needed.is_empty() {
            let is_elsewhere =
                |node: &Rc<Node>| node.placement.get().is_some() && !placements.contains(&node.placement.get());
            due.extend(self.backlog.live().into_iter().filter(is_elsewhere));
        }
        placements.extend(due.iter().map(|node| node.placement.get()));
        // The CPU works as it is asked, so it goes last.
        let runs_at_once = |placement: &Option<DeviceId>| placement.map_or(self.is_on_cpu(), |id| id == DeviceId::Cpu);
        placements.sort_by_key(runs_at_once);
        while let Some(&placement) = placements.first() {
            placements.retain(|other| *other != placement);
            let needed: Vec<_> = needed.iter().filter(|node| node.placement.get() == placement).cloned().collect();
            let due = due.extract_if(.., |node| node.placement.get() == placement).collect();
            match self.device_at(placement).and_then(|device| self.run_on(device, &needed, due)) {
                // Whatever comes to need these values will meet the error itself.
                Err(error) if needed.is_empty() && matches!(error.kind, ErrorKind::Memory | ErrorKind::Device) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn device_at(&self, placement: Option<DeviceId>) -> Result<Rc<Device>> {
        placement.map_or_else(|| self.device(), |id| self.open_device(id))
    }
}

/// The placement that a result inherits.
#[cold]
pub(super) fn inherited(inputs: &[Input]) -> Result<Option<DeviceId>> {
    common(inputs.iter().filter_map(Input::node).map(|node| node.placement.get()))
}

fn common(placements: impl Iterator<Item = Option<DeviceId>>) -> Result<Option<DeviceId>> {
    let mut placed = placements.flatten();
    let first = placed.next();
    if let (Some(first), Some(other)) = (first, placed.find(|other| Some(*other) != first)) {
        bail!(Value, "arrays on {first} and on {other} cannot be combined: move one, as in x.to_device(\"{first}\")");
    }
    Ok(first)
}
