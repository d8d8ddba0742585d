//! Operations that make a new array from others. Each adds a node or two, and computes nothing.
//!
//! A result is in C order unless its operation says otherwise.

use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::Runtime;
use super::build::dense_like;
use crate::array::{Array, AxisOrder, DType, Kind, Layout, Operand, OperandType, Order, Shape, Slice};
use crate::array::{broadcast_shapes, check_shape, normalize_axis, shape_text};
use crate::element::{Func, NEGATIVE_POWER, Reducer, Reduction, Resolved};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::graph::{Input, Inputs, Op};
use crate::plan::ALWAYS_NESTED;

/// More pieces than this are written one by one, rather than told apart by branches in one kernel.
const FUSED_PIECES: usize = 12;

impl Runtime {
    /// An element-wise function, with broadcasting and promotion. The result lies in memory as its operands do.
    #[inline]
    pub fn apply(&self, func: Func, operands: &[Operand<'_>]) -> Result<Array> {
        match AxisOrder::of_operands(arrays_among(operands).map(|array| &**array.layout())) {
            None => self.apply_in_c_order(func, operands),
            Some(order) => self.apply_in_order(func, operands, &order),
        }
    }

    fn apply_in_order(&self, func: Func, operands: &[Operand<'_>], order: &AxisOrder) -> Result<Array> {
        // An error names the shapes as they were given.
        result_layout(operands)?;
        let sorted: SmallVec<[Option<Array>; 3]> = operands
            .iter()
            .map(|operand| if let Operand::Array(array) = operand { Some(order.sorted(array)) } else { None })
            .collect();
        let operands: SmallVec<[Operand<'_>; 3]> = operands
            .iter()
            .zip(&sorted)
            .map(|(&given, sorted)| sorted.as_ref().map_or(given, Operand::Array))
            .collect();
        Ok(order.restored(&self.apply_in_c_order(func, &operands)?))
    }

    pub(crate) fn apply_in_c_order(&self, func: Func, operands: &[Operand<'_>]) -> Result<Array> {
        let resolved = func.resolve_operands(operands)?;
        let layout = result_layout(operands)?;
        let signature = match resolved {
            Resolved::Call(signature) => signature,
            Resolved::Constant(value) => return self.full(&layout.shape, value),
        };
        let mut inputs = Inputs::new();
        for (operand, dtype) in operands.iter().zip(signature.inputs).take(signature.func.arity()) {
            inputs.push(self.input(operand, dtype, &layout.shape)?);
        }
        let result = Array::new(self.node(signature.output, layout, Op::Apply(signature), inputs)?);
        match operands {
            [_, Operand::Array(exponent)]
                if func == Func::Power && signature.output.is_integer() && exponent.dtype().kind() == Kind::Signed =>
            {
                let negative =
                    self.apply(Func::Minimum, &[(*exponent).into(), Operand::Literal(crate::Number::Int(0))])?;
                self.checked(&result, &negative, |_| Error::new(ErrorKind::Value, NEGATIVE_POWER))
            }
            _ => Ok(result),
        }
    }

    /// A new array of these values as `dtype`.
    pub fn cast(&self, array: &Array, dtype: DType) -> Result<Array> {
        let (node, layout) = self.view_of(array)?;
        // Nodes never change, so a copy of a whole one is that same node.
        if node.dtype == dtype && layout.is_contiguous() && layout.size() == node.layout.size() {
            let copy = Array::new(node);
            copy.cell().safe_since.set(self.moment());
            return Ok(if copy.shape() == array.shape() {
                copy
            } else {
                copy.with_layout(Layout::dense(array.shape()))
            });
        }
        self.node(dtype, dense_like(array), Op::Cast, smallvec![Input::View(node, layout)]).map(Array::new)
    }

    /// NumPy's `astype`: a new array of these values as `dtype`, laid out as `order` says.
    pub fn astype(&self, array: &Array, dtype: DType, order: Order) -> Result<Array> {
        let convert = |array: &Array| if array.dtype() == dtype { self.copy(array) } else { self.cast(array, dtype) };
        match AxisOrder::like(array.layout(), order, array.rank()).unless_c() {
            None => convert(array),
            Some(order) => Ok(order.restored(&convert(&order.sorted(array))?)),
        }
    }

    /// A new array of the same values, in C order.
    pub fn copy(&self, array: &Array) -> Result<Array> {
        self.transposed_copy(array)?.map_or_else(|| self.cast(array, array.dtype()), Ok)
    }

    /// A view if strides can express it, and otherwise a copy.
    pub fn reshape(&self, array: &Array, shape: &[usize]) -> Result<Array> {
        check_shape(shape)?;
        if shape.iter().product::<usize>() != array.size() {
            bail!(Value, "cannot reshape array of size {} into shape {}", array.size(), shape_text(shape));
        }
        Ok(match array.layout().reshaped(shape) {
            Some(layout) => array.with_layout(layout),
            None => self.copy(array)?.with_layout(Layout::dense(shape)),
        })
    }

    /// Reduces over `axes`, which leave the shape, after casting the elements to `dtype`.
    pub fn reduce(&self, reduction: Reduction, array: &Array, axes: &[usize], dtype: DType) -> Result<Array> {
        for (position, &axis) in axes.iter().enumerate() {
            normalize_axis(axis as i64, array.rank())?;
            if axes[..position].contains(&axis) {
                bail!(Value, "duplicate value in 'axis'");
            }
        }
        if matches!(reduction, Reduction::And | Reduction::Or | Reduction::Xor) && dtype.kind() >= Kind::Float {
            bail!(Type, "a bitwise reduction is not supported for {dtype}");
        }
        let (kept, reduced): (Shape, Shape) = (0..array.rank()).partition(|axis| !axes.contains(axis));
        let shape: Shape = kept.iter().map(|&axis| array.shape()[axis]).collect();
        if reduced.iter().any(|&axis| array.shape()[axis] == 0) {
            if matches!(reduction, Reduction::Max | Reduction::Min | Reduction::ArgMax | Reduction::ArgMin) {
                bail!(Value, "zero-size array to reduction operation {} which has no identity", reduction.name());
            }
            return self.full(&shape, reduction.identity(dtype));
        }
        let (node, mut layout) = self.view_of(array)?;
        if !kept.iter().chain(&reduced).is_sorted() {
            let axes = kept.iter().chain(&reduced).map(|&axis| (layout.shape[axis], layout.strides[axis]));
            layout = Rc::new(Layout::from_axes(axes, layout.offset));
        }
        // A nested reduction takes its elements in order, as NumPy does.
        let is_regrouped = reduced.iter().map(|&axis| array.shape()[axis]).product::<usize>() > ALWAYS_NESTED;
        let reduction = match reduction {
            Reduction::Product if is_regrouped && dtype.kind() >= Kind::Float => Reduction::ScaledProduct,
            other => other,
        };
        let (op, inputs) = (Op::Reduce(Reducer { reduction, dtype }), smallvec![Input::View(node, layout)]);
        self.node(reduction.output(dtype), Rc::new(Layout::dense(&shape)), op, inputs).map(Array::new)
    }

    /// Joins arrays into one that lies in memory as the pieces do.
    pub fn concatenate_keeping_order(&self, arrays: &[Array], axis: usize) -> Result<Array> {
        let Some(order) = AxisOrder::of_pieces(arrays) else { return self.concatenate(arrays, axis) };
        // An error names the shapes as they were given.
        joined_shape(arrays, axis)?;
        let sorted: Vec<Array> = arrays.iter().map(|array| order.sorted(array)).collect();
        Ok(order.restored(&self.concatenate(&sorted, order.position(axis))?))
    }

    /// Joins arrays along an axis that they all have.
    pub fn concatenate(&self, arrays: &[Array], axis: usize) -> Result<Array> {
        let shape = joined_shape(arrays, axis)?;
        let dtype = DType::common(&arrays.iter().map(|array| OperandType::Strong(array.dtype())).collect::<Vec<_>>());
        let pieces: Vec<&Array> = arrays.iter().filter(|array| array.size() > 0).collect();
        if pieces.len() > FUSED_PIECES || pieces.is_empty() {
            let (result, mut start) = (self.empty(&shape, dtype)?, 0);
            for piece in pieces {
                let end = start + piece.shape()[axis];
                self.assign(&result.slice(axis, Slice::range(start, end))?, piece.into())?;
                start = end;
                self.back_edge()?;
            }
            return Ok(result);
        }
        let mut inputs = Inputs::new();
        for piece in pieces {
            let (node, layout) =
                self.view_of(&if piece.dtype() == dtype { piece.clone() } else { self.cast(piece, dtype)? })?;
            inputs.push(Input::View(node, layout));
        }
        self.node(dtype, Rc::new(Layout::dense(&shape)), Op::Concat(axis), inputs).map(Array::new)
    }

    /// The elements of `source`'s buffer at these `int64` positions, which count as its layout does and lie within it.
    pub(crate) fn gather(&self, source: &Array, positions: &Array) -> Result<Array> {
        debug_assert_eq!(positions.dtype(), DType::Int64);
        let inputs =
            smallvec![self.node_of(source)?.whole(), self.input(&positions.into(), DType::Int64, positions.shape())?];
        self.node(source.dtype(), dense_like(positions), Op::Gather, inputs).map(Array::new)
    }
}

#[inline]
fn arrays_among<'a>(operands: &'a [Operand<'a>]) -> impl Iterator<Item = &'a Array> + Clone {
    operands.iter().filter_map(|operand| if let Operand::Array(array) = operand { Some(*array) } else { None })
}

#[inline]
fn result_layout(operands: &[Operand<'_>]) -> Result<Rc<Layout>> {
    let mut arrays = arrays_among(operands);
    match arrays.next() {
        Some(first) if arrays.all(|other| other.rank() == 0 || other.shape().iter().eq(first.shape())) => {
            Ok(dense_like(first))
        }
        _ => {
            let shapes: SmallVec<[&[usize]; 3]> = operands.iter().map(Operand::shape).collect();
            Ok(Rc::new(Layout::dense(&broadcast_shapes(&shapes)?)))
        }
    }
}

fn joined_shape(arrays: &[Array], axis: usize) -> Result<Shape> {
    let Some((first, rest)) = arrays.split_first() else { bail!(Value, "need at least one array to concatenate") };
    if first.rank() == 0 {
        bail!(Value, "zero-dimensional arrays cannot be concatenated");
    }
    normalize_axis(axis as i64, first.rank())?;
    let mut shape = Shape::from(first.shape());
    for (index, array) in rest.iter().enumerate() {
        if array.rank() != first.rank() || (0..first.rank()).any(|k| k != axis && array.shape()[k] != shape[k]) {
            let (expected, found) = (shape_text(first.shape()), shape_text(array.shape()));
            bail!(
                Value,
                "arrays must match except along axis {axis}, but array 0 has shape {expected} and array {} has {found}",
                index + 1
            );
        }
        shape[axis] = shape[axis].saturating_add(array.shape()[axis]);
    }
    check_shape(&shape)?;
    Ok(shape)
}
