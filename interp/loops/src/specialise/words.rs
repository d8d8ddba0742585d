//! Sends a value to the host as words, with the recipe that makes it again.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Value};

use crate::emit::to_word;
use crate::recipe::{Compound, Recipe};
use crate::specialise::symbols::{Owner, Sym, small_shape};
use crate::specialise::{Specialiser, Staged, unsupported};

/// The most words in one record, such as a message's values.
const MOST_WORDS: usize = 64;

impl<'b> Specialiser<'_, 'b> {
    /// Adds the words from which the host can make this value, and says how.
    pub fn describe(&mut self, sym: &Sym<'b>, words: &mut Vec<Value>) -> Staged<Recipe> {
        let mut add = |num: Num<'b>| words.extend(num.parts().map(|part| to_word(part).id()));
        let recipe = match sym {
            Sym::Known(value) => Recipe::Known(value.clone()),
            &Sym::Outer(input) => Recipe::Input(input),
            Sym::Number(number) => {
                add(number.num());
                Recipe::Number(number.ty())
            }
            Sym::Record(form, items) => Recipe::Record(
                form.clone(),
                items.iter().map(|item| self.describe(item, words)).collect::<Staged<_>>()?,
            ),
            Sym::Either(tag, choices) => {
                words.push(to_word(*tag).id());
                let choices = choices.iter().map(|(number, choice)| Ok((*number, self.describe(choice, words)?)));
                Recipe::Either(choices.collect::<Staged<_>>()?)
            }
            // Only the interpreter's own variables can go on viewing an array.
            Sym::Array(view) if !self.is_parallel() => {
                let is_whole = |owner: &Owner| {
                    owner.input().is_some_and(|input| self.array_pattern(input).rank == view.extents.len())
                };
                if view.is_table && !view.owners.iter().all(is_whole) {
                    unsupported!(self, "a variable is given a new list, or a row of a list of lists");
                }
                if view.is_read_only || (view.base.is_none() && view.extents.is_empty()) {
                    unsupported!(self, "a variable is given an array that is read-only, or has no dimensions");
                }
                if self.need_memory(view) {
                    return Ok(Recipe::Known(frit_interp::Value::None));
                }
                // The interpreter may write through it later, which a copy that stands for a view would hide.
                for &owner in view.owners.iter().filter(|owner| owner.input().is_none()) {
                    self.memory.handed_over.insert(owner);
                }
                let has_doubtful_order = self.has_doubtful_order(view);
                let layout =
                    view.extents.iter().map(|extent| extent.val.to(Ty::I64)).chain(view.strides.iter().copied());
                words.extend(view.base.into_iter().chain([view.offset]).chain(layout).map(|part| to_word(part).id()));
                Recipe::View {
                    owners: view.owners.clone(),
                    rank: view.extents.len(),
                    has_doubtful_order,
                    is_derived: view.is_derived && !view.is_table,
                }
            }
            Sym::Array(view) if view.is_outer_table() => unsupported!(self, "a list from outside is shown whole"),
            Sym::Array(view) if view.is_table => {
                let items = Sym::record(Compound::List, self.fixed_items(sym)?);
                self.describe(&items, words)?
            }
            Sym::Array(_) | Sym::Lazy(_) => {
                let extents = self.settled(sym.extents());
                let (Some(shape), Some(element)) = (small_shape(&extents), sym.element_type()) else {
                    unsupported!(self, "only arrays of a few elements can be shown");
                };
                self.for_each_index(&extents, &mut |this, index| {
                    this.element(sym, index).map(|element| add(element.num()))
                })?;
                Recipe::Small(element.dtype, shape)
            }
            _ => return Err(self.unexpected("showing", sym)),
        };
        if words.len() > MOST_WORDS {
            unsupported!(self, "too many values are shown at once");
        }
        Ok(recipe)
    }
}
