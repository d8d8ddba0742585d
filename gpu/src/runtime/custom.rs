//! The way in for work that the planner does not generate: lazy [`Routine`]s, and code that runs at once on buffers.

use std::rc::Rc;

use super::Runtime;
use super::host::buffer_of;
use super::write::replace_node;
use crate::array::{Array, DType, Layout, check_shape};
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::graph::{Input, Inputs, Op, Routine, Strided};

impl Runtime {
    /// The routine's output, computed when it is needed.
    pub(crate) fn routine(
        &self,
        routine: impl Routine,
        inputs: &[&Array],
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        check_shape(shape)?;
        let inputs = self.routine_inputs(Inputs::new(), inputs)?;
        self.node(dtype, Rc::new(Layout::dense(shape)), Op::Routine(Rc::new(routine)), inputs).map(Array::new)
    }

    /// Changes `target`'s whole buffer by a routine that [updates its first input](Routine::updates_first_input).
    pub(crate) fn update_by(&self, routine: impl Routine, target: &Array, inputs: &[&Array]) -> Result<()> {
        debug_assert!(routine.updates_first_input());
        let base = self.writable_node(target)?;
        let inputs = self.routine_inputs(smallvec::smallvec![base.whole()], inputs)?;
        replace_node(target, self.node(base.dtype, base.layout.clone(), Op::Routine(Rc::new(routine)), inputs)?);
        Ok(())
    }

    fn routine_inputs(&self, mut inputs: Inputs, arrays: &[&Array]) -> Result<Inputs> {
        for array in arrays {
            let (node, layout) = self.view_of(array)?;
            inputs.push(Input::View(node, layout));
        }
        Ok(inputs)
    }

    /// Stores the arrays, and says where they are on `device`, the written ones first. Work queued now may change the
    /// written ones, and a read one that shares a buffer with them sees that. The addresses hold until the runtime is
    /// next asked to compute or to write.
    pub fn buffers(&self, device: &Rc<Device>, written: &[&Array], read: &[&Array]) -> Result<Vec<Strided>> {
        let all = || written.iter().chain(read);
        all().try_for_each(|array| self.refuse_traced(array, "code that works on an array's memory"))?;
        self.compute(&all().copied().collect::<Vec<_>>())?;
        for array in written {
            buffer_of(&*self.make_exclusive(array)?).address_for_writing(device)?;
            array.cell().written.set(self.next_age());
        }
        let locate = |array: &&Array| {
            let node = array.node();
            node.guard.as_ref().filter(|guard| !guard.has_passed()).map_or(Ok(()), |_| self.verify(&node))?;
            let buffer = buffer_of(&node).address_on(device)?;
            Ok(Strided { buffer, dtype: array.dtype(), layout: array.layout().clone() })
        };
        all().map(locate).collect()
    }

    /// A new stored array on `device`, for work queued now to fill.
    pub fn uninitialised(&self, device: &Rc<Device>, shape: &[usize], dtype: DType) -> Result<(Array, Strided)> {
        check_shape(shape)?;
        let memory = device.allocate(shape.iter().product::<usize>() * dtype.size())?;
        let buffer = memory.address();
        let array = Array::new(self.stored_node(dtype, shape, Buffer::new(memory)));
        let layout = array.layout().clone();
        Ok((array, Strided { buffer, dtype, layout }))
    }
}
