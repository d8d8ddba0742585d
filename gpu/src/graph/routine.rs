//! Operations that bring their own kernels or library calls: scans, sorts, scatters, matrix products.

use std::any::Any;
use std::rc::Rc;

use crate::array::{DType, Layout};
use crate::device::Device;
use crate::error::Result;
use crate::schedule::{Epilogue, Producer};

/// The planner stores a routine's inputs, or fuses them into a [`Producer`], and runs it when its output is needed.
/// A routine is never run for an output with no elements.
pub trait Routine: Any {
    /// What reports call it.
    fn name(&self) -> &'static str;

    /// How many of the last inputs are fused rather than stored. They all have one shape.
    fn fused_inputs(&self) -> usize {
        0
    }

    /// Whether the output starts as the whole buffer of the first input: that very buffer, if nothing else needs it.
    /// Other inputs never share memory with the output.
    fn updates_first_input(&self) -> bool {
        false
    }

    /// Whether it can hand each element of its result to an [`Epilogue`], rather than store it.
    fn takes_epilogue(&self) -> bool {
        false
    }

    /// Queues the work. Under `%ptx` and `%explain` it runs on a device that only [records](Device::is_recording).
    fn run(&self, call: &Invocation<'_>) -> Result<()>;
}

/// What a [`Routine`] runs on.
pub struct Invocation<'a> {
    /// Where all of its arrays are.
    pub device: &'a Rc<Device>,
    /// The inputs that are not fused, leaving out one that the output starts as.
    pub inputs: &'a [Strided],
    /// Computes the fused inputs.
    pub producer: Option<Producer<'a>>,
    /// Takes the result, if the routine [allows](Routine::takes_epilogue) that. The output then has no buffer.
    pub epilogue: Option<Epilogue<'a>>,
    /// Dense, and not initialised unless the routine updates its first input.
    pub output: Strided,
}

/// A stored array on a device.
#[derive(Clone, Debug)]
pub struct Strided {
    /// Where the buffer starts, aligned to 256 bytes. The layout's offset counts from here.
    pub buffer: u64,
    /// The type of the elements.
    pub dtype: DType,
    /// Where they lie in the buffer.
    pub layout: Rc<Layout>,
}

impl Strided {
    /// The address of the first element.
    pub fn address(&self) -> u64 {
        self.buffer.wrapping_add_signed(self.layout.offset * self.dtype.size() as i64)
    }
}
