//! The array handle: a shared cell that holds the current node, and a strided view of it.
//!
//! Invariant: a write swaps the cell's node. Every view sees that, and whoever read the old node keeps the old value.

mod layout;
mod order;
mod reshaped;
mod view;

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};

pub use frit_kernel::{DType, Kind, Number, OperandType, Scalar};
pub use layout::{Layout, MAX_RANK, Shape, Strides, broadcast_shapes, check_shape, normalize_axis, shape_text};
pub use order::{AxisOrder, Order};
pub use view::Slice;

use crate::element::Argument;
use crate::error::{Result, bail};
use crate::graph::Node;
use crate::routines::Counted;

/// An n-dimensional array, computed when it is needed. A clone is the same array, as a second name is in Python.
#[derive(Clone)]
pub struct Array {
    handle: Rc<Handle>,
    /// The one that it was made with, which is part of its identity. `layout()` is the present one.
    first_layout: Rc<Layout>,
}

/// How a cell is seen. Most views share their parent's; only another dtype or read-only access needs a new one.
struct Handle {
    dtype: DType,
    writable: bool,
    cell: Owner,
    reshaped: OnceCell<Box<reshaped::Reshaped>>,
}

enum Owner {
    Own(ArrayCell),
    Other(Rc<Handle>),
}

pub(crate) struct ArrayCell {
    pub node: RefCell<Rc<Node>>,
    /// The moment at which the host last wrote to the buffer in place, which makes no new node.
    pub written: Cell<u64>,
    /// The age of its first node. The cell itself is no older.
    pub born: u64,
    /// Checks up to this moment need no care from a write: the cell is younger, or the journal has its value since.
    pub safe_since: Cell<u64>,
    /// The first of its views to reach the program, which NumPy would call the base of the others.
    base: OnceCell<(Weak<Handle>, Rc<Layout>)>,
    /// The count that a view of it was last given as a mask.
    pub counted: Cell<Option<Box<Counted>>>,
}

/// An array's cell, which this does not keep alive.
pub(crate) struct WeakArray(Weak<Handle>);

/// Finds an array again, with its identity, for as long as something else holds it.
pub struct WeakView(Weak<Handle>, Weak<Layout>);

impl WeakView {
    /// It does not count as a view of the buffer.
    pub fn of(array: &Array) -> WeakView {
        WeakView(Rc::downgrade(&array.handle), Rc::downgrade(&array.first_layout))
    }

    /// `None` once the array is gone.
    pub fn upgrade(&self) -> Option<Array> {
        Some(Array { handle: self.0.upgrade()?, first_layout: self.1.upgrade()? })
    }
}

impl WeakArray {
    /// Gives the cell an earlier value back, if anything still views it.
    pub fn restore(&self, node: Rc<Node>) {
        if let Some(Handle { cell: Owner::Own(cell), .. }) = self.0.upgrade().as_deref() {
            cell.node.replace(node);
        }
    }
}

impl Array {
    #[inline]
    pub(crate) fn new(node: Rc<Node>) -> Array {
        let (dtype, layout, born) = (node.dtype, node.layout.clone(), node.age);
        let cell = Owner::Own(ArrayCell {
            node: RefCell::new(node),
            written: Cell::new(0),
            born,
            safe_since: Cell::new(born),
            base: OnceCell::new(),
            counted: Cell::new(None),
        });
        Array {
            handle: Rc::new(Handle { dtype, writable: true, cell, reshaped: OnceCell::new() }),
            first_layout: layout,
        }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.handle.dtype
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout().shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout().shape.len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.layout().size()
    }

    /// False for a view that may repeat elements, such as a broadcast.
    pub fn is_writable(&self) -> bool {
        self.handle.writable
    }

    /// Whether the array is still an expression, which holds no memory of its own.
    pub fn is_pending(&self) -> bool {
        self.cell().node.borrow().buffer().is_none()
    }

    /// The device that [`crate::Runtime::to_device`] tied this array to, or one that it was computed from.
    pub fn placement(&self) -> Option<crate::DeviceId> {
        self.cell().node.borrow().placement.get()
    }

    /// The size of the whole buffer that this array views, which may be pending.
    pub fn buffer_bytes(&self) -> usize {
        self.cell().node.borrow().bytes()
    }

    /// How much would have to move, or be computed, for code on the host to reach this array.
    pub fn bytes_off_host(&self) -> usize {
        let node = self.cell().node.borrow();
        if node.buffer().is_some_and(|buffer| buffer.is_on_host()) { 0 } else { node.bytes() }
    }

    /// Python's `is`.
    pub fn is(&self, other: &Array) -> bool {
        Rc::ptr_eq(&self.handle, &other.handle) && Rc::ptr_eq(&self.first_layout, &other.first_layout)
    }

    /// Python's `id`.
    pub fn identity(&self) -> u128 {
        (Rc::as_ptr(&self.handle).addr() as u128) << 64 | Rc::as_ptr(&self.first_layout).addr() as u128
    }

    /// Whether both view one buffer, be it at different elements.
    pub fn shares_buffer(&self, other: &Array) -> bool {
        std::ptr::eq(self.cell(), other.cell())
    }

    /// A number that two live arrays have in common exactly when they share a buffer.
    pub fn buffer_identity(&self) -> usize {
        std::ptr::from_ref(self.cell()).addr()
    }

    /// Whether the buffer was made or written to after this [`crate::Runtime::moment`].
    pub fn has_changed_since(&self, moment: u64) -> bool {
        self.cell().node.borrow().age.max(self.cell().written.get()) >= moment
    }

    /// What changes with every write to the buffer.
    pub fn version(&self) -> [u64; 2] {
        [self.cell().node.borrow().age, self.cell().written.get()]
    }

    /// Where the elements lie in the buffer.
    #[inline]
    pub fn layout(&self) -> &Rc<Layout> {
        self.handle.reshaped.get().map_or(&self.first_layout, |reshaped| reshaped.present(&self.first_layout))
    }

    /// Gives this array, under all its names, the shape of a view of the same elements.
    pub fn take_layout_of(&self, view: &Array) {
        self.handle.reshaped.get_or_init(Box::default).set(&self.first_layout, view.layout());
    }

    /// Notes that the program has this array. The first of a buffer's views to be shown is its base.
    #[inline]
    pub fn show(&self) {
        self.cell().base.get_or_init(|| (Rc::downgrade(&self.handle), self.first_layout.clone()));
    }

    /// NumPy's `base`: the array that this is a view of.
    pub fn base(&self) -> Option<Array> {
        let (handle, layout) = self.cell().base.get()?;
        Some(Array { handle: handle.upgrade()?, first_layout: layout.clone() }).filter(|base| !base.is(self))
    }

    /// The present value of the whole buffer.
    #[inline]
    pub(crate) fn node(&self) -> Rc<Node> {
        self.cell().node.borrow().clone()
    }

    #[inline]
    pub(crate) fn cell(&self) -> &ArrayCell {
        let mut handle = &*self.handle;
        loop {
            match &handle.cell {
                Owner::Own(cell) => return cell,
                Owner::Other(owner) => handle = owner,
            }
        }
    }

    /// A read-only array of the present values, which later writes do not reach. It adds nothing to the graph.
    pub fn frozen(&self) -> Array {
        Array::new(self.node()).seen_as(self.dtype(), false, Layout::clone(self.layout()))
    }

    /// Whether the two are known, with nothing computed, to have equal shapes, dtypes and elements.
    pub fn has_same_value(&self, other: &Array) -> bool {
        (self.dtype(), self.layout()) == (other.dtype(), other.layout()) && self.node().has_same_value(&other.node())
    }

    /// Another view of the same buffer. The layout stays within it.
    pub fn with_layout(&self, layout: Layout) -> Array {
        Array { handle: self.handle.clone(), first_layout: Rc::new(layout) }
    }

    fn seen_as(&self, dtype: DType, writable: bool, layout: Layout) -> Array {
        let cell = Owner::Other(self.owner().clone());
        Array {
            handle: Rc::new(Handle { dtype, writable, cell, reshaped: OnceCell::new() }),
            first_layout: Rc::new(layout),
        }
    }

    /// Whether no other array has this one's cell.
    pub fn is_only_view(&self) -> bool {
        Rc::strong_count(&self.handle) == 1 && Rc::strong_count(self.owner()) == 1
    }

    pub(crate) fn downgrade(&self) -> WeakArray {
        WeakArray(Rc::downgrade(self.owner()))
    }

    /// The handle that holds the cell.
    fn owner(&self) -> &Rc<Handle> {
        match &self.handle.cell {
            Owner::Own(_) => &self.handle,
            Owner::Other(owner) => owner,
        }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {})", shape_text(self.shape()), self.dtype())
    }
}

/// An argument of an element-wise operation.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// Broadcast against the other operands.
    Array(&'a Array),
    /// A number whose dtype counts in promotion.
    Scalar(Scalar),
    /// A Python number. It becomes a launch argument, so that another value needs no new kernel.
    Number(Number),
    /// A Python number that never changes, and so is compiled in.
    Literal(Number),
}

impl Operand<'_> {
    /// What it brings to promotion.
    #[inline]
    pub fn operand_type(&self) -> OperandType {
        match self {
            Operand::Array(array) => OperandType::Strong(array.dtype()),
            Operand::Scalar(scalar) => OperandType::Strong(scalar.dtype()),
            Operand::Number(number) | Operand::Literal(number) => OperandType::Weak(number.kind()),
        }
    }

    /// A number has no axes.
    pub fn shape(&self) -> &[usize] {
        if let Operand::Array(array) = self { array.shape() } else { &[] }
    }

    /// The value, unless this is an array.
    pub fn number(&self) -> Option<Number> {
        match *self {
            Operand::Array(_) => None,
            Operand::Scalar(scalar) => Some(scalar.number()),
            Operand::Number(number) | Operand::Literal(number) => Some(number),
        }
    }
}

impl Argument for Operand<'_> {
    #[inline]
    fn operand_type(&self) -> OperandType {
        Operand::operand_type(self)
    }

    fn number(&self) -> Option<Number> {
        Operand::number(self)
    }

    #[inline]
    fn scalar_as(&self, dtype: DType) -> Result<Scalar> {
        match *self {
            Operand::Scalar(scalar) => Ok(scalar.cast(dtype)),
            Operand::Number(number) | Operand::Literal(number) => Scalar::new(dtype, number),
            Operand::Array(_) => bail!(Type, "expected a scalar, not an array"),
        }
    }
}

impl<'a> From<&'a Array> for Operand<'a> {
    fn from(array: &'a Array) -> Operand<'a> {
        Operand::Array(array)
    }
}

impl From<Scalar> for Operand<'_> {
    fn from(scalar: Scalar) -> Self {
        Operand::Scalar(scalar)
    }
}

impl From<i64> for Operand<'_> {
    fn from(value: i64) -> Self {
        Operand::Number(Number::Int(value.into()))
    }
}

impl From<f64> for Operand<'_> {
    fn from(value: f64) -> Self {
        Operand::Number(Number::Float(value))
    }
}
