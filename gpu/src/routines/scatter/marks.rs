//! Two bits for each place of a scatter: whether an update has come, and whether a second has. They stay in the cache.
//!
//! Invariant: they start at zero, after a word that says whether any place is crowded.

use crate::kernel::{Atomic, Builder, Format, Pointer, Sharing, Ty, Val};

const PLACES_PER_WORD: usize = 16;

#[derive(Clone, Copy)]
pub struct Marks<'b>(Pointer<'b>);

impl<'b> Marks<'b> {
    pub fn bytes(places: usize) -> usize {
        size_of::<u32>() * (1 + places.div_ceil(PLACES_PER_WORD))
    }

    /// Declares the next launch argument, as their address.
    pub fn param(b: &'b Builder) -> Marks<'b> {
        Marks(b.pointer_param(Format::Full(Ty::U32), Sharing::Plain))
    }

    /// A place's word, and the lower of its bits.
    fn locate(place: Val<'b>) -> (Val<'b>, Val<'b>) {
        let shift = (place % PLACES_PER_WORD).to(Ty::U32) * 2;
        (place / PLACES_PER_WORD + 1, shift.lit(1) << shift)
    }

    pub fn visit(self, place: Val<'b>) {
        let (b, (word, bit)) = (place.builder(), Marks::locate(place));
        let before = self.0.atomic(Atomic::Or, word, bit);
        b.when((before & (bit * 3)).eq(bit), || {
            self.0.atomic(Atomic::Or, word, bit * 2);
            // Millions of stores to one word would queue.
            b.when(self.0.load(0).eq(0), || self.0.store(0, 1));
        });
    }

    pub fn is_crowded(self, place: Val<'b>) -> Val<'b> {
        let (word, bit) = Marks::locate(place);
        (self.0.load(word) & (bit * 2)).ne(0)
    }

    pub fn if_any_crowded(marks: Option<Marks<'b>>, then: impl FnOnce()) {
        match marks {
            Some(Marks(words)) => words.base.builder().when(words.load(0).ne(0), then),
            None => then(),
        }
    }
}
