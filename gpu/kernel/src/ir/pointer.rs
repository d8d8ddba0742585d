//! Loads, stores and atomics on an array in one of the memory spaces.

use super::val::{Like, Val};
use super::{Atomic, Expr, Format, Place, Sharing, Space, Stmt, Ty, Type};

#[derive(Clone, Copy)]
pub struct Pointer<'b> {
    pub space: Space,
    pub format: Format,
    pub sharing: Sharing,
    pub base: Val<'b>,
}

impl<'b> Pointer<'b> {
    pub fn global(address: Val<'b>, format: Format, sharing: Sharing) -> Pointer<'b> {
        Pointer { space: Space::Global, format, sharing, base: address }
    }

    /// The same array, from element `index` on.
    pub fn offset(self, index: Val<'b>) -> Pointer<'b> {
        Pointer { base: self.base + index.to(self.base.ty()) * self.format.bytes(), ..self }
    }

    /// One element for each lane of `index`.
    pub fn load(self, index: impl Like<'b>) -> Val<'b> {
        let index = self.index(index);
        self.load_run(index, index.lanes())
    }

    /// `lanes` consecutive elements, which on the GPU must be aligned as [`Place`] says.
    pub fn load_run(self, index: impl Like<'b>, lanes: u8) -> Val<'b> {
        let place = self.place(self.index(index));
        self.base.builder().define(Expr::Load(place, self.sharing), Type { ty: self.format.ty(), lanes })
    }

    /// A wide value goes to consecutive elements, unless `index` is wide too.
    pub fn store(self, index: impl Like<'b>, value: impl Like<'b>) {
        let (index, value) = (self.index(index), value.like(self.base.builder(), self.format.ty()));
        debug_assert!(value.ty() == self.format.ty() && self.sharing != Sharing::ReadOnly);
        let value = value.widen(value.lanes().max(index.lanes()));
        self.base.builder().push(Stmt::Store(self.place(index), self.sharing, value.id()));
    }

    pub fn prefetch(self, index: impl Like<'b>) {
        self.base.builder().push(Stmt::Prefetch(self.place(self.index(index))));
    }

    /// Returns what the element held before.
    pub fn atomic(self, op: Atomic, index: impl Like<'b>, value: impl Like<'b>) -> Val<'b> {
        let value = value.like(self.base.builder(), self.format.ty());
        debug_assert_eq!(value.full_type(), Type { ty: self.format.ty(), lanes: 1 });
        self.base.builder().define(Expr::Atomic(op, self.place(self.index(index)), value.id()), value.full_type())
    }

    /// The place of an element that is a fixed number further on.
    pub fn at(self, index: u32) -> Place {
        self.place(self.index(index))
    }

    fn index(self, index: impl Like<'b>) -> Val<'b> {
        index.like(self.base.builder(), Ty::I32)
    }

    fn place(self, index: Val<'b>) -> Place {
        debug_assert!(index.ty().is_integer() && self.base.lanes() == 1);
        Place { space: self.space, format: self.format, base: self.base.id(), index: index.id() }
    }
}
