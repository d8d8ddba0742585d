//! Records the graph that some work builds from its arrays, and builds it again for others with the work left undone.
//!
//! While it is recorded, each array holds a pending copy of its value, so the host can learn nothing of that value
//! without a launch. Work that launched nothing has therefore built a graph that depends on shapes and dtypes alone.
//!
//! Invariant: a template holds no value that came from the arrays it was recorded with.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Runtime;
use crate::array::{Array, DType, Layout};
use crate::device::DeviceId;
use crate::error::{Origin, Result};
use crate::graph::{Describe, Expression, Guard, Input, Node, Op, State};

/// A template keeps no more than this of the constants that its work made on the host.
const CONSTANT_BYTES: usize = 1 << 20;

/// The graph that some work built, with its arrays left open.
pub struct Template {
    setting: Setting,
    inputs: Vec<InputForm>,
    /// Values are numbered: first the inputs, then these, then the steps.
    constants: Vec<Rc<Node>>,
    steps: Vec<Step>,
    /// The value that each check waits for, in the order of the checks.
    checks: Vec<(usize, Describe)>,
    outputs: Vec<(usize, Rc<Layout>)>,
}

/// What else the building of a graph asks about: the device, and whether maths is fast.
type Setting = (DeviceId, bool);

struct InputForm {
    dtype: DType,
    is_writable: bool,
    layout: Rc<Layout>,
    buffer_bytes: usize,
    /// The first input with the same buffer, which stands for it.
    owner: usize,
    /// Whether only what the inputs view of the buffer is read, so that they may all lie elsewhere in it.
    may_shift: bool,
}

struct Step {
    dtype: DType,
    layout: Rc<Layout>,
    origin: Origin,
    op: Op,
    operands: SmallVec<[Operand; 2]>,
}

enum Operand {
    View(usize, Rc<Layout>),
    Number(Input),
}

/// Work that is being recorded. Dropping it gives the arrays their own nodes back.
pub struct Recording<'r> {
    runtime: &'r Runtime,
    /// Each array, with its own node and the copy, unless an earlier one has the same buffer.
    inputs: Vec<(Array, Option<[Rc<Node>; 2]>)>,
    start: u64,
    launches: u64,
}

impl Runtime {
    /// Whether work that starts now may be recorded, or replaced by a template.
    pub fn can_use_templates(&self) -> bool {
        !self.tracer.is_on() && !self.has_placed.get() && !self.is_recording.get()
    }

    /// Starts to record work that can reach no array but these. Nothing is flushed at a back edge until it ends.
    pub fn record(&self, arrays: &[Array]) -> Recording<'_> {
        let (start, launches) = (self.moment(), self.launches());
        let hide = |array: &Array| {
            let own = Some(array.node()).filter(|own| own.age < start)?;
            let copy = State::Pending(Expression { op: Op::Cast, inputs: smallvec![own.whole()] });
            let copy = self.new_node(own.dtype, own.layout.clone(), own.guard.clone(), copy);
            array.cell().node.replace(copy.clone());
            Some([own, copy])
        };
        self.is_recording.set(true);
        let inputs = arrays.iter().map(|array| (array.clone(), hide(array))).collect();
        Recording { runtime: self, inputs, start, launches }
    }

    /// What the recorded work would give for these arrays. `None` unless they are laid out as its own were.
    pub fn instantiate(&self, template: &Template, arrays: &[Array]) -> Result<Option<Vec<Array>>> {
        let Some(shifts) = template.shifts(arrays).filter(|_| self.setting() == Some(template.setting)) else {
            return Ok(None);
        };
        let (caller, mut values) = (self.origin(), arrays.iter().map(Array::node).collect::<Vec<_>>());
        values.extend(template.constants.iter().cloned());
        let built = template.steps.iter().try_for_each(|step| {
            let inputs = step.operands.iter().map(|operand| match operand {
                Operand::Number(number) => number.clone(),
                Operand::View(value, view) => Input::View(values[*value].clone(), shifted(view, shifts.get(*value))),
            });
            self.set_origin(step.origin);
            self.node(step.dtype, step.layout.clone(), step.op.clone(), inputs.collect()).map(|node| values.push(node))
        });
        self.set_origin(caller);
        built?;
        let checks =
            template.checks.iter().map(|(fault, describe)| self.await_fault(&values[*fault], describe.clone()));
        let guard = checks.fold(None, |all, check| self.join_guards(all, &check));
        let output = |(value, view): &(usize, Rc<Layout>)| {
            let node = &values[*value];
            let array = Array::new(guard.as_ref().map_or(Ok(node.clone()), |guard| self.guarded_copy(node, guard))?);
            array.cell().safe_since.set(self.moment());
            Ok(if array.layout() == view { array } else { array.with_layout(Layout::clone(view)) })
        };
        template.outputs.iter().map(output).collect::<Result<_>>().map(Some)
    }

    fn setting(&self) -> Option<Setting> {
        Some((self.device().ok()?.id(), self.fast_math()))
    }

    fn guarded_copy(&self, node: &Rc<Node>, guard: &Rc<Guard>) -> Result<Rc<Node>> {
        let copy = Expression { op: Op::Cast, inputs: smallvec![node.whole()] };
        self.guarded_node(node.dtype, node.layout.clone(), self.join_guards(node.guard.clone(), guard), copy)
    }
}

impl Recording<'_> {
    /// The template that gives these results of the work. `None` if the work has seen a value, or has written to an input.
    pub fn finish(self, outputs: &[Array]) -> Option<Template> {
        let is_unseen = |(array, nodes): &(Array, Option<[Rc<Node>; 2]>)| {
            nodes.iter().all(|[_, copy]| Rc::ptr_eq(&array.node(), copy) && copy.buffer().is_none())
        };
        let arrays: Vec<&Array> = self.inputs.iter().map(|(array, _)| array).chain(outputs).collect();
        let owner = |array: &Array| arrays.iter().position(|other| other.shares_buffer(array));
        let is_new = |(at, array): (usize, &Array)| array.is_writable() && owner(array) == Some(self.inputs.len() + at);
        let is_blind = self.runtime.launches() == self.launches && self.inputs.iter().all(is_unseen);
        let is_plain = |array: &&Array| array.dtype() == array.node().dtype;
        if !is_blind || !outputs.iter().enumerate().all(is_new) || !arrays.iter().all(is_plain) {
            return None;
        }
        let checks = self.checks();
        let roots = outputs.iter().map(Array::node).chain(checks.iter().map(|(fault, _)| fault.clone()));
        let (constants, steps, numbers) = self.graph_of(roots.collect())?;
        let outputs: Vec<_> =
            outputs.iter().map(|array| (numbers[&array.node().age], array.layout().clone())).collect();
        let form = |(array, _): &(Array, _)| {
            let owner = owner(array)?;
            let spans = arrays.iter().filter(|other| other.shares_buffer(array)).map(|other| other.layout().span());
            let (low, high) = spans.reduce(|(low, high), (first, last)| (low.min(first), high.max(last)))?;
            let is_within = |operand: &Operand| match operand {
                Operand::View(value, view) if *value == owner => low <= view.span().0 && view.span().1 <= high,
                _ => true,
            };
            let may_shift = steps.iter().flat_map(|step| &step.operands).all(is_within)
                && outputs.iter().all(|&(value, _)| value != owner);
            let (layout, buffer_bytes) = (array.layout().clone(), array.buffer_bytes());
            Some(InputForm {
                dtype: array.dtype(),
                is_writable: array.is_writable(),
                layout,
                buffer_bytes,
                owner,
                may_shift,
            })
        };
        let inputs = self.inputs.iter().map(form).collect::<Option<_>>()?;
        let checks = checks.into_iter().map(|(fault, describe)| (numbers[&fault.age], describe)).collect();
        Some(Template { setting: self.runtime.setting()?, inputs, constants, steps, checks, outputs })
    }

    /// Those that the work has asked for, in order.
    fn checks(&self) -> Vec<(Rc<Node>, Describe)> {
        let waiting = self.runtime.unsettled.borrow();
        let mut checks: Vec<_> = waiting.iter().filter_map(|guard| guard.check()).collect();
        checks.retain(|(fault, _)| fault.age >= self.start);
        checks.sort_by_key(|(fault, _)| fault.age);
        checks.dedup_by_key(|(fault, _)| fault.age);
        checks
    }

    /// The constants and the steps that these nodes are made by, and the number of each value by its node's age.
    #[allow(clippy::type_complexity)]
    fn graph_of(&self, mut open: Vec<Rc<Node>>) -> Option<(Vec<Rc<Node>>, Vec<Step>, FxHashMap<u64, usize>)> {
        let copies =
            self.inputs.iter().enumerate().filter_map(|(number, (_, nodes))| Some((nodes.as_ref()?[1].age, number)));
        let (mut numbers, mut reached): (FxHashMap<u64, usize>, _) = (copies.collect(), FxHashMap::default());
        while let Some(node) = open.pop() {
            if node.age < self.start {
                return None;
            } else if !numbers.contains_key(&node.age) && reached.insert(node.age, node.clone()).is_none() {
                open.extend(node.expression().iter().flat_map(|made| &made.inputs).filter_map(Input::node).cloned());
            }
        }
        let (constants, mut pending): (Vec<_>, Vec<_>) =
            reached.into_values().partition(|node| node.buffer().is_some());
        numbers.extend(constants.iter().map(|node| node.age).zip(self.inputs.len()..));
        pending.sort_unstable_by_key(|node| node.age);
        let mut steps = Vec::new();
        for node in pending {
            let Expression { op, inputs } = node.expression()?.clone();
            // Had the input been stored, a copy of all of it would have shared its buffer.
            if let (Op::Cast, [Input::View(source, view)]) = (&op, &inputs[..])
                && numbers[&source.age] < self.inputs.len()
                && (source.dtype, source.layout.size()) == (node.dtype, view.size())
                && view.is_contiguous()
            {
                numbers.insert(node.age, numbers[&source.age]);
                continue;
            }
            let operand = |input: Input| match input {
                Input::View(source, view) => Operand::View(numbers[&source.age], view),
                number => Operand::Number(number),
            };
            let (layout, operands) = (node.layout.clone(), inputs.into_iter().map(operand).collect());
            numbers.insert(node.age, self.inputs.len() + constants.len() + steps.len());
            steps.push(Step { dtype: node.dtype, layout, origin: node.origin, op, operands });
        }
        (constants.iter().map(|node| node.bytes()).sum::<usize>() <= CONSTANT_BYTES)
            .then_some((constants, steps, numbers))
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.runtime.is_recording.set(false);
        for (array, nodes) in self.inputs.drain(..) {
            if let Some([own, _]) = nodes.filter(|[_, copy]| Rc::ptr_eq(&array.node(), copy)) {
                array.cell().node.replace(own);
            }
        }
    }
}

impl Template {
    /// How much further into its buffer each array lies than the recorded one did, if they are otherwise alike.
    fn shifts(&self, arrays: &[Array]) -> Option<Vec<i64>> {
        let mut shifts: Vec<i64> = Vec::with_capacity(arrays.len());
        for (array, form) in arrays.iter().zip(&self.inputs) {
            let layout = array.layout();
            shifts.push(layout.offset - form.layout.offset);
            let is_alike = (array.dtype(), array.node().dtype) == (form.dtype, form.dtype)
                && (array.is_writable(), array.buffer_bytes()) == (form.is_writable, form.buffer_bytes)
                && layout.axes().eq(form.layout.axes())
                && arrays.iter().position(|other| other.shares_buffer(array)) == Some(form.owner)
                && shifts.last() == Some(if form.may_shift { &shifts[form.owner] } else { &0 });
            is_alike.then_some(())?;
        }
        (arrays.len() == self.inputs.len()).then_some(shifts)
    }
}

fn shifted(view: &Rc<Layout>, shift: Option<&i64>) -> Rc<Layout> {
    match shift {
        None | Some(0) => view.clone(),
        Some(shift) => Rc::new(Layout { offset: view.offset + shift, ..Layout::clone(view) }),
    }
}
