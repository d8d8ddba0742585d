//! Adds nodes to the graph, and turns arrays and scalars into their inputs.

use std::rc::Rc;

use smallvec::smallvec;

use super::Runtime;
use super::tiny::Fate;
use crate::array::{Array, DType, Layout, Operand, shape_text};
use crate::derive::{Rule, VIEW};
use crate::device::Buffer;
use crate::element::{Argument, Func};
use crate::error::{Result, bail};
use crate::graph::{Expression, Guard, Input, Inputs, Node, Op, State};

impl Runtime {
    /// A node with a dense layout, pending unless it is tiny. It depends on every check that its inputs depend on.
    #[inline(always)]
    pub(crate) fn node(&self, dtype: DType, layout: Rc<Layout>, op: Op, inputs: Inputs) -> Result<Rc<Node>> {
        let mut guard = None;
        for inherited in inputs.iter().filter_map(|input| input.node()?.guard.as_ref()) {
            guard = self.join_guards(guard, inherited);
        }
        self.guarded_node(dtype, layout, guard, Expression { op, inputs })
    }

    #[inline(always)]
    pub(super) fn guarded_node(
        &self,
        dtype: DType,
        layout: Rc<Layout>,
        guard: Option<Rc<Guard>>,
        expression: Expression,
    ) -> Result<Rc<Node>> {
        let placement = if self.has_placed.get() { super::placement::inherited(&expression.inputs)? } else { None };
        // With no elements there is nothing to compute, and no kernel has to care about that case.
        let mut expression =
            if layout.shape.contains(&0) { Expression { op: Op::Empty, inputs: Inputs::new() } } else { expression };
        let fate = self.fate(dtype, &layout, &expression)?;
        if let Fate::Pending { .. } = fate {
            self.keep_within_budget()?;
            self.pass_numbers_as_arguments(dtype, &mut expression);
        }
        let traced = self.tracer.is_on().then(|| expression.clone());
        let (state, misses) = match fate {
            Fate::Computed(buffer) => (State::Stored(buffer), None),
            Fate::Formula => (State::Pending(expression), None),
            Fate::Pending { misses } => (State::Pending(expression), Some(misses)),
        };
        let node = self.new_node(dtype, layout, guard, state);
        node.placement.set(placement);
        if let Some(Expression { op, inputs }) = traced {
            self.note(&node, Rule::Node(op), &inputs)?;
        }
        if let Some(misses) = misses {
            node.misses.set(misses);
            self.backlog.add(&node);
        }
        Ok(node)
    }

    pub(super) fn stored_node(&self, dtype: DType, shape: &[usize], buffer: Rc<Buffer>) -> Rc<Node> {
        self.new_node(dtype, Rc::new(Layout::dense(shape)), None, State::Stored(buffer))
    }

    #[inline(always)]
    pub(crate) fn new_node(
        &self,
        dtype: DType,
        layout: Rc<Layout>,
        guard: Option<Rc<Guard>>,
        state: State,
    ) -> Rc<Node> {
        Rc::new(Node::new(dtype, layout, self.origin(), self.next_age(), guard, state))
    }

    #[inline]
    pub(super) fn next_age(&self) -> u64 {
        self.next_age.replace(self.next_age.get() + 1)
    }

    /// The array's buffer as a node of the array's dtype, which its layout indexes.
    pub(crate) fn node_of(&self, array: &Array) -> Result<Rc<Node>> {
        let (node, dtype) = (array.node(), array.dtype());
        if node.dtype == dtype {
            return Ok(node);
        }
        self.refuse_traced(array, VIEW)?;
        // Any byte may be seen as a boolean and back, which a register would not survive.
        let in_registers = |dtype: DType| !dtype.is_complex() && dtype != DType::Bool;
        if node.dtype.size() == dtype.size() && in_registers(dtype) && in_registers(node.dtype) {
            return self.node(dtype, node.layout.clone(), Op::Bitcast, smallvec![node.whole()]);
        }
        let layout = Rc::new(Layout::dense(&[node.bytes() / dtype.size()]));
        match node.buffer() {
            Some(buffer) => {
                let seen = self.new_node(dtype, layout, node.guard.clone(), State::Stored(buffer.clone()));
                seen.placement.set(node.placement.get());
                Ok(seen)
            }
            None => self.node(dtype, layout, Op::Reinterpret, smallvec![node.whole()]),
        }
    }

    /// The array's present value, in its own shape.
    #[inline(always)]
    pub(crate) fn view_of(&self, array: &Array) -> Result<(Rc<Node>, Rc<Layout>)> {
        let node = array.node();
        if node.dtype == array.dtype() {
            Ok((node, array.layout().clone()))
        } else {
            self.view_as_other_dtype(node, array)
        }
    }

    fn view_as_other_dtype(&self, node: Rc<Node>, array: &Array) -> Result<(Rc<Node>, Rc<Layout>)> {
        let layout = array.layout();
        // One part of complex numbers is computed from them, so that they need not be stored.
        if node.dtype.real() == array.dtype()
            && let Some((numbers, is_imaginary)) = layout.of_whole_numbers()
        {
            let func = if is_imaginary { Func::Imag } else { Func::Real };
            let op = Op::Apply(func.resolve(&[crate::OperandType::Strong(node.dtype)])?);
            let dense = Rc::new(Layout::dense(array.shape()));
            return Ok((
                self.node(array.dtype(), dense.clone(), op, smallvec![Input::View(node, Rc::new(numbers))])?,
                dense,
            ));
        }
        let seen = self.node_of(array)?;
        // After a write to `.real` or `.imag` the cell turns complex again, or the next write would find its buffer shared.
        if seen.dtype.real() == node.dtype && seen.bytes() == node.bytes() {
            array.cell().node.replace(seen.clone());
        }
        Ok((seen, layout.clone()))
    }

    /// An operand broadcast to `shape`. Host operands become elements of `dtype`; arrays keep their own.
    #[inline(always)]
    pub(crate) fn input(&self, operand: &Operand<'_>, dtype: DType, shape: &[usize]) -> Result<Input> {
        let array = match operand {
            Operand::Array(array) => array,
            Operand::Literal(_) => return operand.scalar_as(dtype).map(Input::Literal),
            _ => return operand.scalar_as(dtype).map(Input::Scalar),
        };
        let (node, layout) = self.view_of(array)?;
        let fits = std::ptr::eq(&*layout.shape, shape) || layout.shape.iter().eq(shape);
        Ok(Input::View(node, if fits { layout } else { broadcast(&layout, shape)? }))
    }
}

fn broadcast(layout: &Layout, shape: &[usize]) -> Result<Rc<Layout>> {
    let Some(layout) = layout.broadcast_to(shape) else {
        let (from, to) = (shape_text(&layout.shape), shape_text(shape));
        bail!(Value, "could not broadcast input array from shape {from} into shape {to}")
    };
    Ok(Rc::new(layout))
}

/// The dense layout of an array's shape: its own, if that will do.
#[inline]
pub(super) fn dense_like(array: &Array) -> Rc<Layout> {
    if array.layout().is_dense() { array.layout().clone() } else { Rc::new(Layout::dense(array.shape())) }
}
