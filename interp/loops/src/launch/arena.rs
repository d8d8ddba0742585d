//! The memory of a loop's scratch arrays, and the interpreter's arrays that are made from it afterwards.
//!
//! Invariant: one place becomes one buffer, so names that shared an array in the loop still do.

use std::cell::RefCell;
use std::rc::Rc;

use frit_gpu::device::{Device, Memory};
use frit_gpu::{Array, DType, Layout, Runtime};
use frit_interp::{Result, bail};
use rustc_hash::FxHashMap;

use crate::formula::Formula;
use crate::inputs::Bound;
use crate::map::Team;
use crate::program::{MOST_APPENDS, Needs};

/// Arrays that are appended to a list get about this much, and at least a few places, before the host must collect them.
const APPENDED_BYTES: u64 = 16 << 20;
const FEWEST_APPENDED: u64 = 4;

/// The most room for an array whose size the data decide. Past it, a hot loop is interpreted.
const MOST_GUESSED_BYTES: u64 = 256 << 20;

/// A place starts on a line of the card's cache, unless it is smaller than one.
const LINE_BYTES: u64 = 128;
const WIDEST_ELEMENT: u64 = 16;

#[derive(Default)]
pub struct Arena {
    /// A parallel loop has a share for each warp, and a hot loop just one.
    pub share_bytes: u64,
    regions: Vec<Region>,
    memory: Option<(Memory, Rc<Device>)>,
    /// How many elements of each place can be seen, by its address. There may be room for far more.
    claimed: RefCell<FxHashMap<u64, u64>>,
    /// The views that have been made of each place, by its address.
    made: RefCell<FxHashMap<u64, Vec<Array>>>,
}

/// The places of one scratch array.
pub struct Region {
    key: u64,
    dtype: DType,
    /// The room in each.
    pub elements: u64,
    pub offset: u64,
    pub pitch: u64,
    pub places: u64,
}

impl Arena {
    /// The elements of `lanes` threads alternate, and `holders` says how many teams of some kind there are.
    pub fn plan(needs: &Needs, bound: &Bound, lanes: u64, holders: impl Fn(Team) -> u64) -> Result<Arena> {
        let mut arena = Arena::default();
        for array in &needs.scratch {
            let elements = array.sizes.iter().map(|size| bound.evaluate(size).1).fold(1, i128::max);
            if elements > needs.scratch_limit {
                bail!(
                    MemoryError,
                    "each iteration of this loop may need an array of {elements} elements, which is too many"
                );
            }
            let bytes = elements as u64 * array.dtype.size() as u64 * lanes;
            let pitch =
                bytes.next_multiple_of(if bytes < LINE_BYTES && lanes == 1 { WIDEST_ELEMENT } else { LINE_BYTES });
            let places = array.places.unwrap_or((APPENDED_BYTES / pitch).clamp(FEWEST_APPENDED, MOST_APPENDS));
            let (places, offset) = (places * holders(array.holders), arena.share_bytes);
            arena.regions.push(Region {
                key: array.key,
                dtype: array.dtype,
                elements: elements as u64,
                offset,
                pitch,
                places,
            });
            arena.share_bytes =
                offset.saturating_add(pitch.saturating_mul(places)).min(u64::MAX / 2).next_multiple_of(LINE_BYTES);
        }
        Ok(arena)
    }

    /// Whether some array has much room only because the data decide its size.
    pub fn is_extravagant(&self, needs: &Needs) -> bool {
        let mut regions = self.regions.iter().zip(&needs.scratch);
        regions.any(|(own, array)| {
            own.pitch * own.places > MOST_GUESSED_BYTES && !array.sizes.iter().all(Formula::is_exact)
        })
    }

    pub fn allocate(&mut self, device: &Rc<Device>, shares: u64) -> Result<()> {
        if self.share_bytes > 0 {
            self.memory = Some((device.allocate(self.share_bytes.saturating_mul(shares) as usize)?, device.clone()));
        }
        Ok(())
    }

    pub fn address(&self) -> u64 {
        self.memory.as_ref().map_or(0, |(memory, _)| memory.address())
    }

    /// An array that nothing uses has none.
    pub fn region(&self, key: u64) -> Option<&Region> {
        self.regions.iter().find(|region| region.key == key)
    }

    /// The words of a choice that was not taken may be anything.
    pub fn claim(&self, address: u64, layout: &Layout) {
        let step =
            |(extent, stride): (usize, i64)| (extent.saturating_sub(1) as u64).saturating_mul(stride.max(0) as u64);
        let end = layout.axes().map(step).fold((layout.offset as u64).saturating_add(1), u64::saturating_add);
        let claimed = &mut *self.claimed.borrow_mut();
        let most = claimed.entry(address).or_default();
        *most = end.max(*most);
    }

    /// A view of the array that a hot loop left at this address. Views that are alike are one object, unless derived.
    pub fn array_at(&self, runtime: &Runtime, address: u64, layout: Layout, is_derived: bool) -> Result<Array> {
        let made = &mut *self.made.borrow_mut();
        let views = made.entry(address).or_default();
        if views.is_empty() {
            views.push(self.copied(runtime, address, &layout)?);
        }
        match views.iter().find(|known| **known.layout() == layout && !is_derived) {
            Some(known) => Ok(known.clone()),
            None => {
                let view = views[0].with_layout(layout);
                views.extend((!is_derived).then(|| view.clone()));
                Ok(view)
            }
        }
    }

    fn copied(&self, runtime: &Runtime, address: u64, first_view: &Layout) -> Result<Array> {
        let offset = address.wrapping_sub(self.address());
        let region =
            self.regions.iter().find(|own| (own.offset..own.offset + own.pitch * own.places).contains(&offset));
        let (Some(region), Some((_, device))) = (region, &self.memory) else {
            bail!(SystemError, "a compiled loop lost track of a view");
        };
        let whole = [self.claimed.borrow()[&address].min(region.elements) as usize];
        let shape = if first_view.size() == whole[0] { &first_view.shape[..] } else { &whole };
        let (array, place) = runtime.uninitialised(device, shape, region.dtype)?;
        // SAFETY: a place lies within the arena, and the new array is as large.
        unsafe { device.backend().copy(place.address(), address, whole[0] * region.dtype.size())? };
        Ok(array)
    }
}
