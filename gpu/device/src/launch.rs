//! Compiles kernels and launches them.
//!
//! A card that drives a display has a watchdog, which ends a launch of more than a few seconds, and with it every array
//! on the card. There each kernel is compiled so that its grid can run in slices, and a long one is launched so.
//! On any device, slices also let an interrupt stop a kernel made by [`Device::long_kernel`].
//! Invariant: a kernel cannot tell whether it ran in slices, and how it is sliced depends on sizes alone.

use std::cell::Cell;
use std::hash::Hash;
use std::rc::Rc;
use std::time::Instant;

use frit_kernel::{Builder, Kernel, Result};
use smallvec::SmallVec;

use crate::{Device, Key, Launch, Program, Resources};

/// A kernel that is ready to launch.
pub struct Compiled {
    name: String,
    threads: u32,
    params: u32,
    /// Whether it also takes the parameters of [`Kernel::in_slices`].
    takes_slices: bool,
    program: Program,
    /// Kept, since asking takes the driver a while.
    resources: Cell<Option<Resources>>,
}

/// How long a launch is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// About how many instructions all of its threads run, shared evenly among its blocks.
    pub work: u64,
    /// Whether an interrupt may leave the later blocks undone.
    pub may_stop: bool,
}

impl Effort {
    /// That of a kernel which overwrites nothing of value.
    pub fn stoppable(work: usize) -> Effort {
        Effort { work: work as u64, may_stop: true }
    }
}

impl Device {
    /// Compiles several kernels at once, and caches each under its key.
    pub fn compile(&self, keys: Vec<Key>, kernels: &[Kernel]) -> Result<Vec<Rc<Compiled>>> {
        self.compile_as(keys, kernels, self.target.launch_limit.is_some())
    }

    /// The kernel for `key`, built and compiled on first use. The key holds all that `build` depends on but the target.
    pub fn kernel(&self, key: &impl Hash, build: impl FnOnce(Builder) -> Kernel) -> Result<Rc<Compiled>> {
        self.kernel_as(self.key(key), build, self.target.launch_limit.is_some())
    }

    /// [`Device::kernel`] for one whose launch may last long, and which does not poll for an interrupt.
    pub fn long_kernel(&self, key: &impl Hash, build: impl FnOnce(Builder) -> Kernel) -> Result<Rc<Compiled>> {
        self.kernel_as(self.key(key), build, true)
    }

    fn kernel_as(&self, key: Key, build: impl FnOnce(Builder) -> Kernel, in_slices: bool) -> Result<Rc<Compiled>> {
        match self.cached(&key) {
            Some(compiled) => Ok(compiled),
            None => Ok(self.compile_as(vec![key], &[build(Builder::new(self.fast_math()))], in_slices)?.remove(0)),
        }
    }

    /// See [`crate::Backend::resources`].
    pub fn resources(&self, kernel: &Compiled) -> Option<Resources> {
        kernel.resources.update(|known| known.or_else(|| self.backend.resources(&kernel.program)));
        kernel.resources.get()
    }

    /// Runs one block of a kernel for the CPU as a plain function, which counts as no launch.
    ///
    /// # Safety
    /// As for [`crate::Backend::launch`].
    pub unsafe fn call(&self, kernel: &Compiled, args: &[u64]) -> Result<()> {
        assert!(self.target.is_host() && args.len() >= kernel.params as usize);
        // SAFETY: the caller's promise.
        unsafe { self.backend.launch(&kernel.program, 1, args) }
    }

    fn compile_as(&self, keys: Vec<Key>, kernels: &[Kernel], in_slices: bool) -> Result<Vec<Rc<Compiled>>> {
        let statement = self.statement.borrow().clone();
        let signed: Option<Vec<Kernel>> =
            statement.map(|own| kernels.iter().map(|kernel| own.signed(kernel)).collect());
        let kernels = signed.as_deref().unwrap_or(kernels);
        kernels.iter().for_each(Kernel::debug_verify);
        let slice = |kernel: &Kernel| kernel.in_slices().unwrap_or_else(|| kernel.clone());
        let sliced: Option<Vec<Kernel>> = in_slices.then(|| kernels.iter().map(slice).collect());
        sliced.iter().flatten().for_each(Kernel::debug_verify);
        let (given, start) = (sliced.as_deref().unwrap_or(kernels), Instant::now());
        let programs = self.backend.compile(given)?;
        self.shared.count(|stats| {
            stats.compiles += kernels.len() as u64;
            stats.compile_seconds += start.elapsed().as_secs_f64();
        });
        let finish = |(number, (key, program)): (usize, (Key, Program))| {
            let Kernel { ref name, threads, params, .. } = kernels[number];
            let takes_slices = given[number].params > params;
            let resources = Cell::new(None);
            let compiled = Rc::new(Compiled { name: name.clone(), threads, params, takes_slices, program, resources });
            self.kernels.borrow_mut().insert(key, compiled.clone());
            compiled
        };
        Ok(keys.into_iter().zip(programs).enumerate().map(finish).collect())
    }

    /// Queues a kernel that is sure to be brief, as a few passes over memory are. No blocks means no launch.
    ///
    /// Kernels are trusted code, as the rest of frit is: whoever builds one keeps it within the memory that its
    /// arguments name.
    pub fn launch(&self, kernel: &Compiled, blocks: usize, args: &[u64]) -> Result<()> {
        self.launch_long(kernel, blocks, args, Effort::default())
    }

    /// The same for a kernel of any length. A block is never cut short, so its work should be within
    /// [`crate::Target::block_limit`].
    pub fn launch_long(&self, kernel: &Compiled, blocks: usize, args: &[u64], effort: Effort) -> Result<()> {
        assert!(args.len() == kernel.params as usize && blocks <= i32::MAX as usize, "bad launch of {}", kernel.name);
        if blocks == 0 {
            return Ok(());
        }
        let describe = || Launch {
            name: kernel.name.clone(),
            blocks: blocks as u32,
            threads: kernel.threads,
            seconds: 0.0,
            kernel: kernel.program.downcast_ref::<Kernel>().cloned(),
        };
        self.traced(describe, || match kernel.takes_slices {
            true => self.launch_slices(kernel, blocks as u64, args, effort, self.target.slice_limit()),
            // SAFETY: kernels are trusted.
            false => unsafe { self.backend.launch(&kernel.program, blocks as u32, args) },
        })
    }

    fn launch_slices(&self, kernel: &Compiled, blocks: u64, args: &[u64], effort: Effort, limit: u64) -> Result<()> {
        // Fewer blocks than multiprocessors would end no sooner.
        let slice = blocks.div_ceil(effort.work.div_ceil(limit).max(1)).max(self.target.processors.into());
        let mut all = SmallVec::<[u64; 32]>::from_slice(args);
        all.extend([0, blocks]);
        for first in (0..blocks).step_by(slice as usize) {
            if first > 0 {
                // Under Windows, launches that are queued together may be timed together.
                if effort.may_stop {
                    self.wait_cancellable()?
                } else {
                    self.wait()?
                }
                self.shared.count(|stats| stats.launches += 1);
            }
            all[args.len()] = first;
            // SAFETY: kernels are trusted.
            unsafe { self.backend.launch(&kernel.program, slice.min(blocks - first) as u32, &all)? };
        }
        Ok(())
    }
}
