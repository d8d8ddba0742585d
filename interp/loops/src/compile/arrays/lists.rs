//! Lists of numbers that a parallel loop makes and then changes, such as `row = [0] * n`. Each is a scratch array.
//!
//! Invariant: its items have one type. Like a variable, it takes the type of the numbers that it is given.

use std::rc::Rc;

use crate::compile::symbols::{Int, Number, Owner, Sym, View};
use crate::compile::{Compiler, Step, unsupported};
use crate::formula::Op;
use crate::patterns::{MOST_ITEMS, NumType};
use crate::recipe::Form;
use frit_interp::syntax::ast::{Expr, ExprKind};

impl<'b> Compiler<'_, 'b> {
    /// What `target = source` assigns. A new list is an array if the code goes on to assign its items by that name.
    pub fn changeable(&mut self, target: &Expr, source: &Expr, value: Sym<'b>) -> Step<Sym<'b>> {
        match (&target.kind, &source.kind, &value) {
            (ExprKind::Tuple(targets), ExprKind::Tuple(sources), Sym::Record(Form::Tuple, values))
                if targets.len() == values.len() && sources.len() == values.len() =>
            {
                let each = |i: usize| self.changeable(&targets[i], &sources[i], values[i].clone());
                Ok(Sym::Record(Form::Tuple, (0..values.len()).map(each).collect::<Step<_>>()?))
            }
            (ExprKind::Name(name), _, Sym::Record(Form::List, items))
                if self.is_parallel()
                    && makes_list(source)
                    && self.frame.liveness.has_item_assigned(name.slot)
                    && items.iter().all(|item| matches!(item, Sym::Number(_))) =>
            {
                self.list_of(&value)
            }
            _ => Ok(value),
        }
    }

    /// Whether a list of these items needs memory.
    pub fn has_long_length(&mut self, items: &Sym<'b>) -> Step<bool> {
        let length = self.length(items)?;
        Ok(self.settled(&[length])[0].constant().is_none_or(|count| count > 4 * MOST_ITEMS as i128))
    }

    /// `list(items)`
    pub fn list_of(&mut self, items: &Sym<'b>) -> Step<Sym<'b>> {
        let items = self.stored(items.clone())?;
        let length = self.length(&items)?;
        self.new_list(length, &mut |this, position| this.nth(&items, position))
    }

    /// `[item] * times`
    pub fn repeated(&mut self, item: &Sym<'b>, times: &Sym<'b>) -> Step<Sym<'b>> {
        let times = self.index_number(times)?;
        let length = self.exact(Op::Max, &times, &self.int(0));
        self.new_list(length, &mut |_, _| Ok(item.clone()))
    }

    fn new_list(
        &mut self,
        length: Int<'b>,
        item: &mut dyn FnMut(&mut Self, &Int<'b>) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
        let key = self.key();
        let element = self.lessons.lists.entry(Owner::Scratch(key)).or_default().unwrap_or(NumType::INT);
        let array = self.allocate_as(key, element.dtype, &[length])?;
        let list = View { element, is_table: true, ..View::clone(&array) };
        self.for_each_index(&list.extents, &mut |this, index| {
            let Sym::Number(number) = item(this, &index[0])? else {
                unsupported!(this, "a list that is long, or that is changed, can only hold numbers");
            };
            let (item, place) = (this.as_item_of(&list, &number)?, this.element_view(&list, index));
            this.store_unnoted(&place, item);
            Ok(())
        })?;
        Ok(Sym::Array(Rc::new(list)))
    }

    /// A number as an item of a list, whose type may have to change for it.
    pub(super) fn as_list_item(&mut self, list: &View<'b>, value: &Number<'b>) -> Step<Number<'b>> {
        let own = |owner| self.lessons.lists.get(owner).copied();
        let wanted = match list.owners.iter().map(own).collect::<Option<Vec<_>>>() {
            Some(types) if types.contains(&None) => Some(value.ty()),
            // Whether the earlier items can take the new type shows when the next pass stores them.
            Some(_) => self
                .common_type((list.element, Some((0, 0))), (value.ty(), value.as_int().map(|int| self.bounds(&int)))),
            None => Some(list.element).filter(|element| *element == value.ty()),
        };
        let Some(wanted) = wanted else { unsupported!(self, "a list would hold numbers of several types") };
        for owner in list.owners.iter() {
            self.lessons.lists.entry(*owner).and_modify(|element| *element = Some(wanted));
        }
        if wanted != list.element {
            (self.is_stale, self.forgets_merges) = (true, true);
            unsupported!(self, "the type of a list's items never settles");
        }
        Ok(value.cast(wanted))
    }
}

/// Whether a list that this expression gives has no other name.
fn makes_list(source: &Expr) -> bool {
    match &source.kind {
        ExprKind::Call(call) => matches!(&call.callee.kind, ExprKind::Name(name) if &*name.text == "list"),
        kind => matches!(kind, ExprKind::List(_) | ExprKind::Comprehension(_) | ExprKind::Binary(..)),
    }
}
