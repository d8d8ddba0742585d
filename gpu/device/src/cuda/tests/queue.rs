//! Transfers, waits and interrupts, against a device that does its work as late as it may.

use frit_kernel::{Atomic, Builder, Format, Kernel, Pointer, Sharing, Table, Ty};

use super::{Emulated, card, run};
use crate::cuda::driver::Status;
use crate::cuda::emulated::Call;
use crate::cuda::queue::Queue;
use crate::cuda::transfer::CHUNK_BYTES;
use crate::{Backend, Interrupt};

#[test]
fn transfers_of_every_size_are_whole_with_or_without_pinned_memory() {
    let pattern = Vec::from_iter(0..251).repeat(3 * CHUNK_BYTES / 250);
    for failures in [vec![], vec![(Call::Pin { bytes: CHUNK_BYTES }, Status::OUT_OF_MEMORY)]] {
        let cuda = card(Emulated { failures, ..Emulated::new(1) });
        for bytes in [1, Queue::LANDING_BYTES, Queue::LANDING_BYTES + 1, CHUNK_BYTES + 1, 3 * CHUNK_BYTES - 7] {
            let [first, second] = [(); 2].map(|()| cuda.allocate(bytes).unwrap().unwrap());
            let mut back = vec![0; bytes];
            // SAFETY: both allocations have this size.
            unsafe {
                cuda.upload(first, &pattern[..bytes]).unwrap();
                cuda.upload(second, &pattern[1..=bytes]).unwrap();
                for (address, start) in [(first, 0), (second, 1)] {
                    cuda.download(address, &mut back).unwrap();
                    assert!(back == pattern[start..][..bytes], "{bytes} bytes");
                    cuda.release(address, bytes);
                }
            }
        }
    }
}

#[test]
fn a_card_that_could_read_unpinned_memory_late_is_given_none() {
    for uses_host_pages in [false, true] {
        let failures = vec![(Call::UploadUnpinned, Status::INVALID_VALUE)];
        let cuda = card(Emulated { uses_host_pages, failures, ..Emulated::new(1) });
        let counted = run(&cuda, counter(cuda.cancel_flag().unwrap(), false), &[5]);
        assert_eq!(counted.ok(), uses_host_pages.then_some(vec![37]));
    }
}

/// Adds 1 to a word for each thread; if `endless`, only after the cancel flag has been raised.
fn counter(cancel_flag: u64, endless: bool) -> Kernel {
    let b = Builder::default();
    let flag = Pointer::global(b.int(Ty::U64, cancel_flag), Format::U8, Sharing::Volatile);
    b.repeat(|label| b.leave_if(flag.load(0).ne(0) | !endless, label));
    b.pointer_param(Format::Full(Ty::U32), Sharing::Plain).atomic(Atomic::Add, 0, 1);
    b.finish("count", 32)
}

#[test]
fn an_interrupt_ends_an_endless_kernel_and_the_flag_is_then_clear() {
    let interrupt = Interrupt::default();
    let cuda = Emulated::new(1).first_card(&interrupt);
    let (flag, mut byte) = (cuda.cancel_flag().unwrap(), [1]);
    interrupt.raise();
    assert_eq!(run(&cuda, counter(flag, true), &[0]), Ok(vec![32]));
    interrupt.clear();
    // SAFETY: the flag is one byte of an allocation.
    unsafe { cuda.download(flag, &mut byte) }.unwrap();
    assert_eq!(byte, [0]);
}

#[test]
fn a_long_queue_loses_no_launch_and_can_be_abandoned() {
    let cuda = card(Emulated::new(1));
    let programs = cuda.compile(&[false, true].map(|endless| counter(cuda.cancel_flag().unwrap(), endless))).unwrap();
    let (address, mut count) = (cuda.allocate(4).unwrap().unwrap(), [0; 4]);
    // SAFETY: the kernels touch only this word and the flag.
    unsafe {
        cuda.zero(address, 4).unwrap();
        cuda.time(&mut || (0..500).try_for_each(|_| cuda.launch(&programs[0], 2, &[address]))).unwrap();
        cuda.download(address, &mut count).unwrap();
        assert!(card(Emulated::new(1)).launch(&programs[0], 1, &[address]).is_err());
        cuda.launch(&programs[1], 1, &[address]).unwrap();
    }
    assert_eq!(u32::from_le_bytes(count), 500 * 64);
}

#[test]
fn dropped_programs_are_unloaded() {
    static TABLE: Table = Table { name: "ones", ty: Ty::U32, bits: &[1; 25] };
    let b = Builder::default();
    let data = b.pointer_param(Format::Full(Ty::U32), Sharing::Plain);
    data.store(0, data.load(0).look_up(&TABLE));
    let (cuda, kernels) = (card(Emulated::new(1)), [b.finish("look_up", 32)]);
    let address = cuda.allocate(4).unwrap().unwrap();
    let free = cuda.free_bytes().unwrap();
    for _ in 0..200 {
        let programs = cuda.compile(&kernels).unwrap();
        // Or the compiler's thread might hold the program for some more rounds.
        cuda.finish_compiling();
        // SAFETY: the emulator checks every address.
        unsafe { cuda.zero(address, 4).and_then(|()| cuda.launch(&programs[0], 1, &[address])).unwrap() };
        cuda.wait().unwrap();
    }
    assert!((1..=32).contains(&((free - cuda.free_bytes().unwrap()) / 100)));
}

#[test]
fn too_large_an_allocation_is_no_error() {
    let cuda = card(Emulated::new(1));
    for bytes in [cuda.info().memory_bytes as usize, usize::MAX] {
        assert_eq!(cuda.allocate(bytes), Ok(None));
    }
}
