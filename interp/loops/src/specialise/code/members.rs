//! Attributes and items: `a.name`, `a[i]` and `a[i] = x`.

use frit_gpu::{DType, Func};

use crate::inputs::{MOST_ITEMS, Path, Pattern};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::{BinaryOp, ErrorKind, Value};

/// What to do with a container and its indices.
pub type IndexedWork<'w, 'b, C> = dyn FnMut(&mut C, &Sym<'b>, &[Sym<'b>]) -> Staged<Sym<'b>> + 'w;

impl<'b> Specialiser<'_, 'b> {
    pub fn attribute(&mut self, object: &Sym<'b>, name: &std::rc::Rc<str>) -> Staged<Sym<'b>> {
        let method = || Ok(Sym::record(Compound::Method(name.clone()), [object.clone()]));
        match (object, &**name) {
            (Sym::Known(value), _) if let Some(coordinate) = self.coordinate_of(value, name)? => Ok(coordinate),
            (Sym::Known(value), _) if can_change(value) => {
                let input = self.input_number(Path::Constant(value.clone()))?;
                self.present(Path::Attribute(input, name.clone()))
            }
            (Sym::Known(value), "at" | "reduce" | "accumulate")
                if value.downcast::<frit_interp::arrays::Ufunc>().is_some() =>
            {
                method()
            }
            (Sym::Known(value), _) => match self.interp.attribute_seen_from(self.frame.code.is_library, value, name) {
                Ok(Value::Method(_)) if !matches!(value, Value::Module(_)) => method(),
                Ok(found) => self.constant(&found),
                Err(error) => unsupported!(self, "{}", error.message()),
            },
            _ if let Some(class) = self.class_of(object) => self.instance_attribute(object, &class, name),
            (Sym::Record(Compound::Super, parts), _) => self.inherited(&parts[0], &parts[1], name),
            (Sym::Record(Compound::List | Compound::Tuple, _), _) => method(),
            (_, "append") if self.outer_list(object).is_some() => method(),
            _ if self.is_dict(object) => method(),
            (_, "real") if object.element_type().is_some() && !object.is_table() => self.part(Func::Real, object),
            (_, "imag") if object.element_type().is_some() && !object.is_table() => self.part(Func::Imag, object),
            (Sym::Number(number), _) if number.ty().weak => method(),
            (Sym::Array(view), _) if view.is_table => unsupported!(self, "a list's .{name} has no compiled form"),
            (Sym::Number(_) | Sym::Array(_) | Sym::Lazy(_), _) => {
                let dtype = object.element_type().map_or(DType::Bool, |element| element.dtype);
                match &**name {
                    "shape" => Ok(Sym::shape(object.extents())),
                    "ndim" => Ok(self.int(object.extents().len() as i128).into()),
                    "size" => Ok(self.size(object.extents()).into()),
                    "dtype" => Ok(Sym::Known(dtype.into())),
                    "itemsize" => Ok(self.int(dtype.size() as i128).into()),
                    "nbytes" => {
                        let size = self.size(object.extents());
                        self.binary(BinaryOp::Mul, &size.into(), &self.int(dtype.size() as i128).into())
                    }
                    "mT" => self.call_by_path("numpy.matrix_transpose", vec![object.clone()].into()),
                    "T" => self.call_by_path("numpy.transpose", vec![object.clone()].into()),
                    _ => method(),
                }
            }
            (Sym::Record(Compound::Range { .. } | Compound::Slice, parts), "start" | "stop" | "step") => Ok(parts
                [["start", "stop", "step"].iter().position(|part| *part == &**name).unwrap_or_default()]
            .clone()),
            _ => Err(self.unexpected(&format!(".{name} of"), object)),
        }
    }

    /// An input that must exist. The interpreter words the error if it does not.
    pub(super) fn present(&mut self, path: Path) -> Staged<Sym<'b>> {
        match self.input(path)? {
            Sym::Unbound => unsupported!(self, "a key or an attribute is missing"),
            found => Ok(found),
        }
    }

    pub fn get_item(&mut self, container: &Sym<'b>, index: &Sym<'b>) -> Staged<Sym<'b>> {
        if self.has_instance(&[container, index]) {
            return self.split_all(&[container.clone(), index.clone()], &mut |this, pair| {
                this.instance_item(&pair[0], &pair[1])
            });
        }
        if let Some(args) = self.as_gather(container, index)? {
            return self.call_form("numpy._gather", &args);
        }
        self.with_indices(container, index, &mut |this, container, indices| match (container, indices) {
            (Sym::Lazy(_), _) => {
                let mut is_element = false;
                let chosen = this.rearranged(container, &mut |this, view| {
                    let chosen;
                    (chosen, is_element) = this.select(view, indices)?;
                    Ok(chosen)
                })?;
                if is_element { this.unboxed(&chosen) } else { Ok(chosen) }
            }
            (Sym::Array(view), _) => {
                let (view, is_element) = this.select(view, indices)?;
                if is_element { this.item_of(&view) } else { Ok(Sym::Array(view.into())) }
            }
            (Sym::Number(number), []) if !number.ty().weak => Ok(container.clone()),
            (Sym::Number(number), _)
                if !number.ty().weak && indices.iter().all(|index| matches!(index, Sym::Known(_))) =>
            {
                this.call_by_path("numpy.asarray", vec![container.clone()].into())
                    .and_then(|array| this.get_item(&array, index))
            }
            _ if this.is_dict(container) => this.look_up(container, index),
            (&Sym::Outer(input), _) => match (this.known_value(index), &this.inferred.inputs[input].pattern) {
                (Some(key), Pattern::Sequence { .. }) => this.present(Path::Item(input, key)),
                (None, Pattern::Sequence { .. }) => {
                    unsupported!(this, "a long list that is indexed by a variable must hold numbers of one type")
                }
                _ => unsupported!(this, "indexing a {} has no compiled form", this.bound.values[input].type_name()),
            },
            (Sym::Record(form @ (Compound::Tuple | Compound::List), items), [one]) if index.items().is_none() => {
                this.record_item(form, items, one)
            }
            (Sym::Record(Compound::Range { .. }, _), [one @ Sym::Number(_)]) if index.items().is_none() => {
                let (position, length) = (this.index_number(one)?, this.length(container)?);
                let position = this.wrapped(&position, &length, "range object index out of range", &[])?;
                this.nth(container, &position)
            }
            (_, [one]) if container.has_characters() && index.items().is_none() => this.text_item(container, one),
            _ => Err(this.unexpected("indexing", container)),
        })
    }

    fn instance_item(&mut self, container: &Sym<'b>, index: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Some(item) = self.call_special(container, "__getitem__", vec![index.clone()].into())? {
            return Ok(item);
        }
        let (container, index) =
            (self.plain_for(container, &["__missing__"])?, self.plain_for(index, &["__hash__", "__index__"])?);
        match [&container, &index].into_iter().find(|sym| self.class_of(sym).is_some()) {
            Some(instance) => Err(self.unexpected("indexing with", instance)),
            None => self.get_item(&container, &index),
        }
    }

    /// A view and the index array along its first axis, for `a[chosen]`, `a[i, chosen]` or `a[chosen, 2:]`.
    pub fn as_gather(&mut self, container: &Sym<'b>, index: &Sym<'b>) -> Staged<Option<[Sym<'b>; 2]>> {
        let (true, Sym::Record(Compound::Tuple, indices)) = (container.is_array(), index) else {
            return Ok((container.is_array() && is_index_array(index)).then(|| [container.clone(), index.clone()]));
        };
        // NumPy puts the chosen axis first if only single positions come before it.
        let Some(axis) = indices.iter().position(|index| !matches!(index, Sym::Number(_))) else { return Ok(None) };
        if !is_index_array(&indices[axis])
            || indices[axis].extents().len() > 1
            || indices[axis + 1..].iter().any(is_index_array)
        {
            return Ok(None);
        }
        let mut basic = indices.to_vec();
        let chosen = std::mem::replace(&mut basic[axis], Sym::record(Compound::Slice, [Sym::NONE; 3]));
        Ok(Some([self.get_item(container, &Sym::tuple(basic))?, chosen]))
    }

    /// Compiles `work` for each type that the container and the indices may have.
    pub fn with_indices(
        &mut self,
        container: &Sym<'b>,
        index: &Sym<'b>,
        work: &mut IndexedWork<'_, 'b, Self>,
    ) -> Staged<Sym<'b>> {
        let mut all = vec![container.clone()];
        match index {
            Sym::Record(Compound::Tuple, _) if matches!(container, Sym::Array(view) if view.is_table) => {
                return Err(self.fail(ErrorKind::TypeError, "list indices must be integers or slices, not tuple"));
            }
            Sym::Record(Compound::Tuple, items) => all.extend(items.iter().cloned()),
            _ => all.push(index.clone()),
        }
        for index in &mut all[1..] {
            *index = self.plain_for(index, &["__index__"]).and_then(|index| self.unboxed(&index))?;
        }
        // An index means the same whatever its integer type, so it needs no branch.
        for index in all[1..].iter_mut().filter(|index| matches!(index, Sym::Either(..))) {
            if index.numbers().is_some_and(|numbers| numbers.iter().all(|(_, number)| number.ty().dtype.is_integer())) {
                *index = self.index_number(index)?.into();
            }
        }
        self.split_all(&all, &mut |this, all| work(this, &all[0], &all[1..]))
    }

    fn record_item(&mut self, form: &Compound, items: &[Sym<'b>], index: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Sym::Record(Compound::Slice, parts) = index {
            let (start, step, count) = self.slice_range(parts, &self.int(items.len() as i128))?;
            let (Some(start), Some(step), Some(count)) = (start.constant(), step.constant(), count.constant()) else {
                unsupported!(self, "a slice of a tuple must be constant");
            };
            return Ok(Sym::record(form.clone(), (0..count).map(|i| items[(start + i * step) as usize].clone())));
        }
        let position = self.index_number(index)?;
        let message = if *form == Compound::List { "list index out of range" } else { "tuple index out of range" };
        let position = self.wrapped(&position, &self.int(items.len() as i128), message, &[])?;
        self.item_at(items, &position)
    }

    /// The position is within the items.
    pub fn item_at(&mut self, items: &[Sym<'b>], position: &Int<'b>) -> Staged<Sym<'b>> {
        if let Some(known) = position.constant().and_then(|known| items.get(known as usize)) {
            return Ok(known.clone());
        }
        self.unroll_for(position);
        let Some((last, others)) = items.split_last().filter(|_| items.len() <= 4 * MOST_ITEMS) else {
            unsupported!(self, "a tuple is too long to be indexed by a variable");
        };
        others.iter().enumerate().try_fold(last.clone(), |found, (i, item)| {
            let is_here = Truth::new(position.val.eq(i));
            self.choose(&is_here, item, &found)
        })
    }

    pub fn set_item(&mut self, container: &Sym<'b>, index: &Sym<'b>, value: &Sym<'b>) -> Staged<()> {
        if self.call_special(container, "__setitem__", vec![index.clone(), value.clone()].into())?.is_some() {
            return Ok(());
        }
        let (index, value) = (&self.plain_for(index, &["__index__"])?, &self.plain_for_array(container, value)?);
        if let Some([array, index]) = self.as_gather(container, index)? {
            return self.call_form("numpy._scatter", &[array, index, value.clone()]).map(drop);
        }
        self.with_indices(container, index, &mut |this, container, indices| {
            match container {
                Sym::Array(view) => this.select(view, indices).and_then(|(target, _)| this.assign_view(&target, value)),
                Sym::Record(Compound::List, _) => this.set_list_item(container, index, value),
                Sym::Lazy(lazy) => Err(this.need_stored(lazy)),
                _ => Err(this.unexpected("assigning to an item of", container)),
            }
            .map(|()| Sym::NONE)
        })
        .map(drop)
    }

    fn plain_for_array(&mut self, container: &Sym<'b>, value: &Sym<'b>) -> Staged<Sym<'b>> {
        if container.is_array() { self.plain_for(value, Self::NUMPY_HOOKS) } else { Ok(value.clone()) }
    }
}

/// Whether a program can give it other attributes.
fn can_change(value: &Value) -> bool {
    match value {
        Value::Module(module) => !module.is_builtin,
        Value::Class(class) => class.builtin_path().is_none(),
        _ => false,
    }
}

/// Whether an index holds positions or is a mask.
pub fn is_index_array(index: &Sym<'_>) -> bool {
    !index.extents().is_empty() || matches!(index, Sym::Record(Compound::List, _))
}
