//! `threadIdx` and its like. The host can bound each, so most checks on the indices made from them move there.

use frit_gpu::kernel::WARP;
use frit_interp::Value;

use super::GIVEN_BLOCKS;
use crate::by_hand::Place;
use crate::formula::{CounterId, Field, Formula};
use crate::inputs::Path;
use crate::nest::{Argument, Coordinate};
use crate::specialise::symbols::{Int, Sym};
use crate::specialise::{Specialiser, Staged};

impl<'b> Specialiser<'_, 'b> {
    /// `value.name`, if that is one.
    pub fn coordinate_of(&mut self, value: &Value, name: &str) -> Staged<Option<Sym<'b>>> {
        let (Some(place), Some(axis)) = (value.downcast::<Place>(), Place::AXES.iter().position(|own| *own == name))
        else {
            return Ok(None);
        };
        let threads = self.int(self.launch_shape()?.block[axis].into());
        let int = match place {
            Place::Thread => self.coordinate(Coordinate::Thread(axis), &threads),
            Place::Block => self.blocks_along(axis).map(|blocks| self.coordinate(Coordinate::Block(axis), &blocks))?,
            Place::Threads => threads,
            Place::Blocks => self.blocks_along(axis)?,
            Place::Lane => return Ok(None),
        };
        Ok(Some(int.into()))
    }

    /// The number that this value stands for, if it is `laneid`.
    pub fn lane_for(&mut self, value: &Value) -> Option<Sym<'b>> {
        let shape = self.root.shape().filter(|_| value.downcast::<Place>() == Some(&Place::Lane))?;
        Some(self.coordinate(Coordinate::Lane, &self.int(shape.threads().min(WARP).into())).into())
    }

    fn blocks_along(&mut self, axis: usize) -> Staged<Int<'b>> {
        let most = self.launch_shape()?.most_blocks[axis];
        let input = self.input_number(Path::Given(GIVEN_BLOCKS + axis))?;
        Ok(self.invariant(Formula::input(input, Field::Value), (1, most.into())))
    }

    fn coordinate(&mut self, coordinate: Coordinate, count: &Int<'b>) -> Int<'b> {
        // Loops count from the other end.
        let id = match coordinate {
            Coordinate::Thread(axis) => axis,
            Coordinate::Block(axis) => 3 + axis,
            Coordinate::Lane => 6,
        };
        let bounds = (0, count.bounds.1 - 1);
        let value = self.argument(Argument::Coordinate(coordinate), self.register_for(bounds));
        Int::new(value, bounds, Formula::position(CounterId(u32::MAX - id as u32), &count.formula))
    }
}
