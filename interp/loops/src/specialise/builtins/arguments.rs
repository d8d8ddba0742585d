//! The private primitives with which the library reads and checks its arguments.

use frit_gpu::{DType, Func, Reduction};
use frit_interp::{CompareOp, ErrorKind, Value};

use super::{Primitives, rest, text_of};
use crate::formula::INT32;
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym};
use crate::specialise::{Specialiser, Staged};

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy._axis", |this, args| this.checked_axes("numpy._axis", args)),
    ("numpy._axes", |this, args| this.checked_axes("numpy._axes", args)),
    ("numpy._index", |this, args| this.index_number(&args[0]).map(Sym::from)),
    ("numpy._shape", |this, args| Ok(Sym::shape(&this.extents_from(&args[0])?))),
    ("numpy._count", |this, args| {
        let extents = this.extents_of(&args[0])?;
        let counted: Vec<_> =
            this.axes_from(&args[1], extents.len())?.iter().map(|&axis| extents[axis].clone()).collect();
        Ok(this.size(&counted).into())
    }),
    ("numpy._checked", |this, args| this.check_faults(&args[1], &args[2], &args[3]).map(|()| args[0].clone())),
    ("numpy._in_one_thread", |this, _| Ok(this.flag(true))),
    // A loop that a derivative is taken through is not compiled.
    ("numpy._is_traced", |this, _| Ok(this.flag(false))),
    ("numpy._is_constant", |this, args| Ok(this.flag(args[0].as_constant_int().is_some()))),
    ("numpy._no_form", |this, _| Err(this.no_form(&this.frame.code.name))),
];

impl<'b> Specialiser<'_, 'b> {
    fn checked_axes(&mut self, path: &str, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let args = vec![self.fixed_axes(&args[0])?, self.fixed_axes(&args[1])?];
        self.ask(path, args).and_then(|axes| self.constant(&axes))
    }

    /// One axis or several, counted from the start. `None` is all of them.
    pub(super) fn axes_from(&mut self, axis: &Sym<'b>, rank: usize) -> Staged<Vec<usize>> {
        let axes = self.checked_axes("numpy._axes", &[axis.clone(), self.int(rank as i128).into()])?;
        Ok(rest(&axes).iter().filter_map(Sym::as_constant_int).map(|axis| axis as usize).collect())
    }

    /// The extents that a `shape` argument asks for.
    pub fn extents_from(&mut self, shape: &Sym<'b>) -> Staged<Vec<Int<'b>>> {
        let items = shape.items().map_or_else(|| vec![shape.clone()], |items| items.to_vec());
        let extent = |item: &Sym<'b>| {
            let extent = self.index_number(item)?;
            let is_negative = self.compare_ints(CompareOp::Lt, &extent, &self.int(0));
            self.check(&is_negative, ErrorKind::ValueError, "negative dimensions are not allowed", &[])?;
            // The host has refused an array too large for its offsets.
            let most = if self.inferred.is_wide { extent.bounds.1 } else { extent.bounds.1.min(INT32.1) };
            Ok(Int { bounds: (extent.bounds.0.clamp(0, most.max(0)), most.max(0)), ..extent })
        };
        items.iter().map(extent).collect()
    }

    pub fn dtype_from(&mut self, sym: &Sym<'b>) -> Staged<Option<DType>> {
        match sym {
            Sym::Known(Value::None) => Ok(None),
            Sym::Known(value) => self.or_fail(frit_interp::arrays::to_dtype(value)).map(Some),
            _ => Err(self.unexpected("taking a dtype from", sym)),
        }
    }

    /// Fails if any of `faults` is not zero. One such takes the place of `{}` in the message.
    fn check_faults(&mut self, faults: &Sym<'b>, error: &Sym<'b>, message: &Sym<'b>) -> Staged<()> {
        let kind = if let Sym::Known(Value::Class(class)) = error { class.error_kind() } else { None };
        let (Some(kind), Some(element)) = (kind, faults.element_type()) else { return Err(self.no_form("_checked")) };
        let mut over_all = |reduction, dtype| {
            let axes: Vec<_> = (0..faults.extents().len()).collect();
            self.reduce(reduction, faults, &axes, dtype)
        };
        let fault = match faults.extents() {
            [] => self.unboxed(faults)?,
            _ if !element.dtype.is_integer() => over_all(Reduction::Or, DType::Bool)?,
            _ => {
                let [least, most] =
                    [over_all(Reduction::Min, element.dtype)?, over_all(Reduction::Max, element.dtype)?];
                let least = self.ufunc(Func::Minimum, &[least, self.int(0).into()])?;
                let most = self.ufunc(Func::Maximum, &[most, self.int(0).into()])?;
                self.ufunc(Func::Where, &[most.clone(), most, least])?
            }
        };
        let is_bad = self.truth(&fault)?;
        self.check_with(&is_bad, kind, &naming(message, &fault))
    }
}

fn naming<'b>(message: &Sym<'b>, fault: &Sym<'b>) -> Sym<'b> {
    match (message, text_of(message).and_then(|text| text.split_once("{}"))) {
        (_, Some((before, after))) => Sym::record(Compound::Text, [Sym::text(before), fault.clone(), Sym::text(after)]),
        (Sym::Record(form @ (Compound::Text | Compound::Field(_)), parts), _) => {
            Sym::record(form.clone(), parts.iter().map(|part| naming(part, fault)))
        }
        _ => message.clone(),
    }
}
