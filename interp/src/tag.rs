//! Reads the word that tells an enum's variants apart.
//!
//! Nested enums share one tag, from which a `match` works out each level's variant in turn. The evaluator asks
//! several times for each instruction, and one comparison of the tag will do.
//!
//! Invariant: a constant checks, for each type that is read so, that its first word is its tag.

/// The first word of an enum.
///
/// # Safety
/// `Word` is an unsigned integer, and `T` starts with a tag of that width.
#[inline(always)]
pub(crate) const unsafe fn tag_of<Word: Copy, T>(value: &T) -> Word {
    const { assert!(size_of::<Word>() <= size_of::<T>() && align_of::<Word>() <= align_of::<T>()) };
    // SAFETY: the word is within the value, aligned, and by the caller's promise initialised.
    unsafe { *std::ptr::from_ref(value).cast() }
}
