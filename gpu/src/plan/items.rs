//! The planner's copy of a snapshot: equal expressions merged, and copies put in where a write needs them.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::array::{DType, Layout, Scalar, Shape, Strides};
use crate::device::Key;
use crate::graph::{Input, Interest, Op, Snapshot};
use crate::schedule::unravel;

pub struct Item {
    pub dtype: DType,
    pub layout: Rc<Layout>,
    /// `None` if it is stored already.
    pub op: Option<Op>,
    pub args: SmallVec<[Arg; 2]>,
    pub interest: Interest,
    /// The snapshot's nodes that have this value. A copy that the planner put in has none.
    pub nodes: SmallVec<[usize; 1]>,
    /// The node to name in errors and reports.
    pub source: usize,
    /// Which of the bindings' routines it runs.
    pub routine: usize,
    /// Present for an update that is computed as a whole new array, rather than written in place.
    pub rebuilt: Option<Patch>,
    /// Whether it must be stored by a kernel of its own, ahead of a write to something it reads.
    pub early: bool,
    /// Inputs that its node still has, though this plan does without them.
    pub bypassed: SmallVec<[usize; 1]>,
    /// Whether a sweep computes it.
    pub is_swept: bool,
}

#[derive(Clone, Hash)]
pub enum Arg {
    View(usize, Rc<Layout>),
    /// Which of the bindings' scalars.
    Scalar(usize, DType),
    Literal(Scalar),
}

/// What a node needs so that a write is safe. Planning adds to these until none is lacking.
#[derive(Clone, Copy, Default)]
pub struct Precautions {
    pub rebuild: bool,
    pub copy_base: bool,
    pub stage_values: bool,
    pub early: bool,
}

/// An update's region, as a box within the whole array seen under some shape.
#[derive(Clone)]
pub struct Patch {
    pub frame: Shape,
    /// For each axis of the frame, the box's first coordinate and the one past its last.
    pub bounds: SmallVec<[(i64, i64); 4]>,
    /// The axis of the region that each axis of the frame runs along, if any.
    axes: SmallVec<[Option<usize>; 4]>,
}

impl Item {
    pub fn size(&self) -> usize {
        self.layout.size()
    }

    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }

    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.args.iter().filter_map(Arg::item)
    }

    /// Has it read an equal value from elsewhere.
    pub fn redirect(&mut self, arg: usize, source: Arg) {
        self.bypassed.extend(std::mem::replace(&mut self.args[arg], source).item());
    }

    /// Whether anything but other items has a claim on it.
    pub fn is_wanted(&self) -> bool {
        self.interest.needed || self.interest.live || self.interest.kept || self.early
    }

    /// The item whose buffer this one takes over.
    pub fn base(&self) -> Option<usize> {
        self.op
            .as_ref()
            .filter(|op| op.updates_first_input() && self.rebuilt.is_none() && !self.is_swept)
            .and_then(|_| self.args[0].item())
    }

    /// The box that this update writes, if it is large enough that one pass over the whole array costs little more.
    pub fn large_patch(&self) -> Option<Patch> {
        match &self.op {
            Some(Op::Update(region)) if 2 * region.size() >= self.size() => Patch::of(region, self.size()),
            _ => None,
        }
    }
}

impl Arg {
    pub fn item(&self) -> Option<usize> {
        if let Arg::View(item, _) = self { Some(*item) } else { None }
    }
}

impl Patch {
    /// In the simplest frame that the region's strides allow.
    pub fn of(region: &Layout, size: usize) -> Option<Patch> {
        let mut strides: Strides = region.axes().filter(|&(extent, _)| extent > 1).map(|(_, stride)| stride).collect();
        strides.sort_by_key(|stride| -stride);
        strides.extend((strides.last() != Some(&1)).then_some(1));
        let (mut frame, mut enclosing) = (Shape::new(), size as i64);
        for &stride in &strides {
            if stride <= 0 || enclosing % stride != 0 {
                return None;
            }
            frame.push((enclosing / stride) as usize);
            enclosing = stride;
        }
        Patch::within(region, frame)
    }

    pub fn within(region: &Layout, frame: Shape) -> Option<Patch> {
        let moving = || (0..region.shape.len()).filter(|&axis| region.shape[axis] > 1);
        let along = |(extent, stride)| moving().find(|&axis| extent > 1 && region.strides[axis] == stride);
        let axes: SmallVec<[Option<usize>; 4]> = Layout::dense(&frame).axes().map(along).collect();
        let extents = axes.iter().map(|axis| axis.map_or(1, |axis| region.shape[axis] as i64));
        let bounds: SmallVec<[(i64, i64); 4]> =
            unravel(region.offset, &frame).into_iter().zip(extents).map(|(start, n)| (start, start + n)).collect();
        let fits = bounds.iter().zip(&frame).all(|(bound, &extent)| bound.1 <= extent as i64);
        (fits && axes.iter().flatten().count() == moving().count()).then_some(Patch { frame, bounds, axes })
    }

    /// A view of the region's shape, extended to the whole frame. Only the part within the box may be read.
    pub fn extend(&self, view: &Layout) -> Layout {
        let strides: Strides = self.axes.iter().map(|axis| axis.map_or(0, |axis| view.strides[axis])).collect();
        let start: i64 = strides.iter().zip(&self.bounds).map(|(stride, bound)| stride * bound.0).sum();
        Layout { shape: self.frame.clone(), strides, offset: view.offset - start }
    }
}

/// For each item, those that read it, with repeats.
pub fn readers_of(items: &[Item]) -> Vec<Vec<usize>> {
    let mut readers = vec![Vec::new(); items.len()];
    items.iter().enumerate().for_each(|(index, item)| item.inputs().for_each(|input| readers[input].push(index)));
    readers
}

/// Inputs come before their readers.
pub fn items_of(snapshot: &Snapshot, precautions: &[Precautions]) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::with_capacity(snapshot.nodes.len());
    let mut item_of: Vec<usize> = Vec::with_capacity(snapshot.nodes.len());
    let mut seen: FxHashMap<Key, usize> = FxHashMap::default();
    let (mut scalars, mut routines) = (0.., 0..);
    for (index, (node, interest)) in snapshot.nodes.iter().enumerate() {
        let pending = node.expression();
        let args = pending.iter().flat_map(|pending| &pending.inputs).map(|input| match input {
            Input::View(node, layout) => Arg::View(item_of[Snapshot::index_of(node)], layout.clone()),
            Input::Scalar(scalar) => Arg::Scalar(scalars.next().unwrap_or_default(), scalar.dtype()),
            Input::Literal(scalar) => Arg::Literal(*scalar),
        });
        let op = pending.as_ref().map(|pending| pending.op.clone());
        let mut item = Item {
            dtype: node.dtype,
            layout: node.layout.clone(),
            args: args.collect(),
            routine: if matches!(op, Some(Op::Routine(_))) { routines.next().unwrap_or_default() } else { 0 },
            op,
            interest: *interest,
            nodes: smallvec![index],
            source: index,
            rebuilt: None,
            early: precautions[index].early,
            bypassed: SmallVec::new(),
            is_swept: false,
        };
        take_precautions(&mut item, precautions[index], &mut items);
        let twin = identity(&item).map_or(items.len(), |key| *seen.entry(key).or_insert(items.len()));
        item_of.push(twin);
        match items.get_mut(twin) {
            Some(twin) => twin.absorb(&item),
            None => items.push(item),
        }
    }
    items
}

impl Item {
    fn absorb(&mut self, twin: &Item) {
        self.nodes.push(twin.source);
        self.early |= twin.early;
        self.interest.needed |= twin.interest.needed;
        self.interest.due |= twin.interest.due;
        self.interest.live |= twin.interest.live;
        self.interest.kept |= twin.interest.kept;
        self.interest.computed |= twin.interest.computed;
    }
}

/// Equal for items that certainly have equal values.
fn identity(item: &Item) -> Option<Key> {
    let op = item.op.as_ref()?;
    let mut key = Key::of(&(std::mem::discriminant(op), item.dtype, &item.layout.shape, &item.args));
    match op {
        Op::Iota | Op::Cast | Op::Bitcast | Op::Gather => {}
        Op::Apply(signature) => signature.hash(&mut key),
        Op::Reduce(reducer) => reducer.hash(&mut key),
        Op::Concat(axis) => axis.hash(&mut key),
        _ => return None,
    }
    Some(key)
}

fn take_precautions(item: &mut Item, precautions: Precautions, items: &mut Vec<Item>) {
    let Some(base) = item.base() else { return };
    // A base that would be computed only to be overwritten is better computed along with the new values.
    let passing =
        items[base].op.as_ref().is_some_and(|op| matches!(op, Op::Cast | Op::Apply(_) | Op::Iota | Op::Random(_)));
    if precautions.rebuild || passing {
        item.rebuilt = item.large_patch();
    }
    if item.rebuilt.is_some() {
        return;
    }
    for (position, arg) in item.args.iter_mut().enumerate() {
        if let Arg::View(input, view) = arg
            && (if position == 0 { precautions.copy_base } else { precautions.stage_values })
        {
            // What is broadcast is copied once, and broadcast again.
            let distinct = view.unrepeated();
            let layout = Rc::new(Layout::dense(&distinct.shape));
            let staged = layout.broadcast_to(&view.shape).map_or(layout.clone(), Rc::new);
            items.push(Item {
                dtype: items[*input].dtype,
                layout,
                op: Some(Op::Cast),
                args: smallvec![Arg::View(*input, Rc::new(distinct))],
                interest: Interest::default(),
                nodes: SmallVec::new(),
                source: item.source,
                routine: 0,
                rebuilt: None,
                early: true,
                bypassed: SmallVec::new(),
                is_swept: false,
            });
            *arg = Arg::View(items.len() - 1, staged);
        }
    }
}
