//! What `a[mask]` selects, and element-wise functions of that, while the elements still lie where they were.
//!
//! Packing them takes a count, for which the host must wait. Neither a write back through the same mask nor a reduction
//! needs that: both work on all the elements, and leave the others out at the end.
//!
//! Invariant: a selection never changes, and nothing computed for an element outside its mask can fail or be seen.

use std::borrow::Cow;
use std::rc::Rc;

use frit_gpu::{Array, DType, Error, ErrorKind, Func, Index, Number, Operand as Input, Reduction, Runtime, Shape};
use frit_gpu::{TINY, broadcast_shapes, element::Resolved};
use smallvec::SmallVec;

use super::{Held, as_number, fresh, is_same_kind};
use crate::{CallArgs, Interpreter, Result, Value};

/// Packing repeats the operations that made a selection, once for each use of them, so there may be only so many.
const MOST_OPERATIONS: usize = 128;
/// NumPy's reductions that have a form for a selection, under the names of the functions and of the methods.
const REDUCTIONS: [&str; 9] = ["sum", "prod", "mean", "var", "std", "any", "all", "max", "min"];

pub(crate) struct Selection {
    /// The program's own array, which may change, and its value when it selected.
    given_mask: Array,
    mask: Array,
    /// A value at each of the mask's elements, selected or not. Any further axes are those of a selected row.
    whole: Array,
    /// How it was made from other selections, unless by indexing.
    recipe: Option<(Func, SmallVec<[Part; 2]>)>,
    operations: usize,
}

/// An operand of a function of selections.
pub(crate) enum Part {
    Selected(Rc<Selection>),
    Plain(Held<'static>),
}

impl Part {
    /// `None` for anything but a number or an array.
    pub fn plain(value: &Value, is_literal: bool) -> Option<Part> {
        Some(Part::Plain(match value {
            Value::Array(array) | Value::LazyScalar(array) => Held::Array(Cow::Owned(array.frozen())),
            Value::Scalar(scalar) => Held::Host(Input::Scalar(*scalar)),
            number @ (Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Complex(_)) => {
                Held::Host(as_number(number).map(if is_literal { Input::Literal } else { Input::Number })?)
            }
            _ => return None,
        }))
    }

    fn selection(&self) -> Option<&Selection> {
        if let Part::Selected(selection) = self { Some(selection) } else { None }
    }

    fn whole(&self) -> Input<'_> {
        match self {
            Part::Selected(selection) => Input::Array(&selection.whole),
            Part::Plain(held) => held.operand(),
        }
    }
}

impl Selection {
    /// `container[index]`, if that is an array and a mask of its first axes, and packing would take a kernel.
    #[inline]
    pub fn of(container: &Value, index: &Value) -> Option<Selection> {
        let (Value::Array(array), Value::Array(mask)) = (container, index) else { return None };
        let is_mask = mask.dtype() == DType::Bool && mask.rank() > 0 && array.shape().starts_with(mask.shape());
        let is_packed_at_once = || array.size() <= TINY && mask.bytes_off_host() == 0;
        (is_mask && array.size() > 0 && !is_packed_at_once()).then(|| Selection {
            given_mask: mask.clone(),
            mask: mask.frozen(),
            whole: array.frozen(),
            recipe: None,
            operations: 0,
        })
    }

    fn row_shape(&self) -> &[usize] {
        &self.whole.shape()[self.mask.rank()..]
    }

    /// The array that NumPy would have made.
    pub fn packed(&self, runtime: &Runtime) -> Result<Array> {
        let Some((func, parts)) = &self.recipe else {
            // The program's array remembers its count from one use to the next.
            let mask = if self.given_mask.has_same_value(&self.mask) { &self.given_mask } else { &self.mask };
            return Ok(runtime.index(&self.whole, &[Index::Array(mask.clone())])?);
        };
        let pack = |part: &Part| part.selection().map(|selection| selection.packed(runtime)).transpose();
        let packed = parts.iter().map(pack).collect::<Result<SmallVec<[_; 3]>>>()?;
        let inputs = parts.iter().zip(&packed).map(|(part, packed)| packed.as_ref().map_or(part.whole(), Input::Array));
        Ok(runtime.apply(*func, &inputs.collect::<SmallVec<[_; 3]>>())?)
    }

    /// `func` of these. `None` if it needs them packed: as it does to fail, since an error names their packed shapes.
    pub fn apply(runtime: &Runtime, func: Func, parts: SmallVec<[Part; 2]>) -> Result<Option<Selection>> {
        let Some(first) = parts.iter().find_map(Part::selection) else { return Ok(None) };
        let lines_up = |part: &Part| match part {
            Part::Selected(other) => other.whole.rank() == first.whole.rank() && other.mask.has_same_value(&first.mask),
            Part::Plain(held) => held.operand().shape().len() <= first.row_shape().len(),
        };
        let operations = 1 + parts.iter().filter_map(Part::selection).map(|part| part.operations).sum::<usize>();
        let inputs: SmallVec<[Input<'_>; 3]> = parts.iter().map(Part::whole).collect();
        let shapes: SmallVec<[&[usize]; 3]> = inputs.iter().map(Input::shape).collect();
        let has_elements = || broadcast_shapes(&shapes).is_ok_and(|shape| !shape.contains(&0));
        if operations > MOST_OPERATIONS || !parts.iter().all(lines_up) || !has_elements() || may_fail(func, &inputs) {
            return Ok(None);
        }
        let (given_mask, mask, whole) = (first.given_mask.clone(), first.mask.clone(), runtime.apply(func, &inputs)?);
        drop(shapes);
        drop(inputs);
        Ok(Some(Selection { given_mask, mask, whole, recipe: Some((func, parts)), operations }))
    }

    /// Whether this may be the result of an operator in place on `updated`.
    pub fn fits(&self, updated: &Selection) -> bool {
        self.whole.shape() == updated.whole.shape() && is_same_kind(self.whole.dtype(), updated.whole.dtype())
    }

    /// Does `target[index] = self` if the index is the same mask, and says whether it was.
    pub fn write_to(&self, runtime: &Runtime, target: &Array, index: &Array) -> Result<bool> {
        let fits = self.whole.rank() == target.rank() && self.whole.layout().broadcast_to(target.shape()).is_some();
        if !fits || !target.shape().starts_with(index.shape()) || !index.has_same_value(&self.mask) {
            return Ok(false);
        }
        let (mask, values) = (self.mask_of_elements()?, runtime.cast(&self.whole, target.dtype())?);
        let merged = runtime.apply(Func::Where, &[(&mask).into(), (&values).into(), target.into()])?;
        Ok(runtime.assign(target, (&merged).into()).map(|()| true)?)
    }

    /// Does `target[indices] = value`, if one mask has selected each of those or it is a number, and says whether it was.
    pub fn scatter(runtime: &Runtime, target: &Array, indices: &[Rc<Selection>], value: &Part) -> Result<bool> {
        let Some(Selection { mask, .. }) = indices.first().map(Rc::as_ref) else { return Ok(false) };
        let is_alike = |other: &Selection| other.row_shape().is_empty() && other.mask.has_same_value(mask);
        let fits = indices.len() == target.rank()
            && indices.iter().all(|index| is_alike(index) && index.whole.dtype().is_integer())
            && value.selection().map_or(value.whole().shape().is_empty(), is_alike);
        let indices: SmallVec<[Array; 3]> = indices.iter().map(|index| index.whole.clone()).collect();
        Ok(fits && runtime.assign_selected(target, &indices, value.whole(), mask)?)
    }

    /// `len(self)`, which waits.
    pub fn length(&self, runtime: &Runtime) -> Result<Value> {
        let axes: Shape = (0..self.mask.rank()).collect();
        Ok(runtime.item(&runtime.reduce(Reduction::Sum, &self.mask, &axes, DType::Int64)?)?.number().into())
    }

    /// Whether [`Selection::reduce`] has the reduction of this name.
    pub fn can_reduce_by(&self, name: &str) -> bool {
        REDUCTIONS.contains(&name) && !self.whole.dtype().is_complex()
    }

    /// One of `REDUCTIONS`: of all the selected elements, or with `keeps_rows` along the first axis.
    pub fn reduce(&self, interp: &mut Interpreter, name: &str, keeps_rows: bool) -> Result<Value> {
        let rank = if keeps_rows { self.mask.rank() } else { self.whole.rank() };
        let reduction = match name {
            "max" => Reduction::Max,
            "min" => Reduction::Min,
            _ => {
                let mut args = CallArgs::new([self.whole.clone().into(), Value::tuple((0..rank).map(Value::from))]);
                args.keywords.push(("where".into(), self.mask_of_elements()?.into()));
                let function = interp.builtin(&format!("numpy.{name}"))?;
                return interp.call(&function, args);
            }
        };
        let (runtime, dtype, axes) = (interp.runtime(), self.whole.dtype(), (0..rank).collect::<Shape>());
        let mask = self.mask_of_elements()?;
        let candidates =
            runtime.apply(Func::Where, &[(&mask).into(), (&self.whole).into(), reduction.identity(dtype).into()])?;
        let extreme = runtime.reduce(reduction, &candidates, &axes, dtype)?;
        let any = runtime.reduce(Reduction::Or, &self.mask, &axes[..self.mask.rank()], DType::Bool)?;
        let message = format!("zero-size array to reduction operation {} which has no identity", reduction.name());
        let is_empty = runtime.apply(Func::LogicalNot, &[(&any).into()])?;
        Ok(fresh(runtime.checked(&extreme, &is_empty, move |_| Error::new(ErrorKind::Value, message.clone()))?))
    }

    /// The mask, with axes of extent 1 for those of a row.
    fn mask_of_elements(&self) -> Result<Array> {
        Ok(self.row_shape().iter().try_fold(self.mask.clone(), |mask, _| mask.insert_axis(mask.rank()))?)
    }
}

/// Whether `func` refuses these operands, or may refuse some element, as an integer power does a negative exponent.
fn may_fail(func: Func, inputs: &[Input<'_>]) -> bool {
    match func.resolve_operands(inputs) {
        Ok(Resolved::Call(signature)) if func == Func::Power && signature.output.is_integer() => {
            !matches!(inputs[1].number(), Some(Number::Int(0..)))
        }
        resolved => resolved.is_err(),
    }
}
