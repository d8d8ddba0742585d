//! Finds the plan for some nodes, and has it run.

use std::hash::Hash;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Runtime;
use super::run::Run;
use crate::device::Device;
use crate::error::{ErrorKind, Result};
use crate::graph::{Bindings, Node, Snapshot};
use crate::plan::{Plan, plan};

impl Runtime {
    /// Stores these nodes, and runs the outstanding checks beside them.
    pub(super) fn store_nodes(&self, nodes: &[Rc<Node>]) -> Result<()> {
        if !nodes.is_empty() {
            self.bound_journal()?;
        }
        let mut needed: SmallVec<[Rc<Node>; 4]> = nodes.iter().cloned().collect();
        needed.extend(self.unsettled.borrow().iter().filter_map(|guard| guard.fault()));
        needed.retain(|node| node.buffer().is_none() && !self.store_formula(node));
        if needed.is_empty() {
            return Ok(());
        }
        match self.run(&needed, Vec::new()) {
            // The journal, or small pending values, may be all that keeps large buffers alive.
            Err(error) if error.kind == ErrorKind::Memory => {
                self.settle_computed()?;
                self.flush().and_then(|()| self.run(&needed, Vec::new()))?
            }
            outcome => outcome?,
        }
        self.backlog.tidy(self.allocated());
        Ok(())
    }

    /// Stores the `needed` nodes, and those of the `due` ones that are worth it.
    pub(super) fn run(&self, needed: &[Rc<Node>], due: Vec<Rc<Node>>) -> Result<()> {
        if needed.is_empty() && due.is_empty() {
            return Ok(());
        }
        if self.has_placed.get() { self.run_placed(needed, due) } else { self.run_on(self.device()?, needed, due) }
    }

    pub(super) fn run_on(&self, device: Rc<Device>, needed: &[Rc<Node>], due: Vec<Rc<Node>>) -> Result<()> {
        let snapshot = self.snapshot(needed, due);
        let (plan, bindings) = self.plan_for(&snapshot, &device);
        if plan.steps.is_empty() {
            return Ok(());
        }
        plan.computed.iter().for_each(|&node| snapshot.nodes[node].0.computed.set(true));
        let run = Run::new(self, &device, &plan, &bindings).on(&snapshot);
        // Only the nodes to be stored are held from here on, so that each buffer is freed after its last reader.
        drop(snapshot);
        let outcome = run.all_steps();
        if plan.is_lavish && outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Memory) {
            self.crowded_at.set(Some(device.stats().bytes_in_use));
        }
        self.remember_plan(plan, bindings);
        outcome
    }

    /// Computes the same nodes again and again. After each time, `feed` gives their stored inputs new buffers.
    pub(super) fn run_repeatedly(&self, needed: &[Rc<Node>], times: u64, mut feed: impl FnMut()) -> Result<()> {
        let (device, snapshot) = (self.device()?, Snapshot::take(needed, Vec::new()));
        let (plan, bindings) = self.plan_for(&snapshot, &device);
        let once = |_| Run::new(self, &device, &plan, &bindings).on(&snapshot).all_steps().map(|()| feed());
        let outcome = (0..times).try_for_each(once);
        self.remember_plan(plan, bindings);
        outcome
    }

    fn remember_plan(&self, plan: Rc<Plan>, bindings: Bindings) {
        self.remember(Rc::new(move |runtime, recorder| Run::new(runtime, recorder, &plan, &bindings).all_steps()));
    }

    /// Goes through the work for these nodes on a device that only records.
    pub(super) fn rehearse(&self, nodes: &[Rc<Node>], recorder: &Rc<Device>) -> Result<()> {
        let (plan, bindings) = self.plan_for(&Snapshot::take(nodes, Vec::new()), recorder);
        Run::new(self, recorder, &plan, &bindings).all_steps()
    }

    /// Takes in the small readers that would otherwise force a large array to be copied before a write.
    fn snapshot(&self, needed: &[Rc<Node>], due: Vec<Rc<Node>>) -> Snapshot {
        let snapshot = Snapshot::take(needed, due);
        let mut readers: Vec<Rc<Node>> = snapshot.contested().flat_map(|base| self.small_readers(base)).collect();
        if readers.is_empty() {
            return snapshot;
        }
        readers.extend(snapshot.nodes.into_iter().filter(|(_, interest)| interest.due).map(|(node, _)| node));
        Snapshot::take(needed, readers)
    }

    fn plan_for(&self, snapshot: &Snapshot, device: &Device) -> (Rc<Plan>, Bindings) {
        let (mut key, bindings) = snapshot.describe();
        let has_room = self.crowded_at.get().is_none_or(|bytes| device.stats().bytes_in_use < bytes / 2);
        (device.target(), has_room).hash(&mut key);
        let cached = self.plans.borrow_mut().get(&key);
        let plan = cached.unwrap_or_else(|| {
            let plan = Rc::new(plan(snapshot, &device.target(), has_room));
            self.plans.borrow_mut().insert(key, plan.clone());
            plan
        });
        (plan, bindings)
    }
}
