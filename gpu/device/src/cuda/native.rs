//! NVIDIA's driver behind the seam.
//!
//! Invariant: nothing here can panic. cudarc's own loader panics on a missing library or symbol, prefers the toolkit's
//! stub `libcuda.so`, and returns codes as an enum that a newer driver can overrun. So the functions are looked up here,
//! all at once, and the compiler checks each signature against cudarc's. None that is required is newer than CUDA 9.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use cudarc::driver::sys::{
    self, CUcontext, CUevent, CUfunction, CUfunction_attribute as FunctionAttribute, CUjit_option, CUlibrary,
    CUlibraryOption, CUmodule, CUstream,
};
use libloading::Library;

use super::diagnosis::Diagnosis;
use super::driver::{Attribute, Context, Driver, Event, Grid, Load, Module, Outcome, Peer, Polish, Status, Stream};
use super::first_compile::FirstCompile;
use super::machine::Machine;
use super::nvml;
use crate::{Resources, lock};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const COMPILER_LIBRARY: &str = "libnvidia-ptxjitcompiler.so.1";
const LOG_BYTES: usize = 4096;

macro_rules! api {
    ($api:ident: $($name:ident $(like $checked:ident)? ($($arg:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct $api {
            $($name: unsafe extern "C" fn($($arg),*) -> u32,)*
            _library: Library,
        }

        impl $api {
            /// Fails with the name of a missing function.
            fn bind(library: Library) -> Result<$api, &'static str> {
                $(let _: unsafe fn($($arg),*) -> sys::CUresult = api!(@cudarc $($checked)? $name);)*
                Ok($api {
                    // SAFETY: the signature is the one in cudarc's bindings, and the library is kept with the pointer.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| stringify!($name))?,)*
                    _library: library,
                })
            }
        }
    };
    (@cudarc $name:ident $($_:ident)?) => { sys::$name };
}

api! {
    Api:
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetPCIBusId(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, Attribute, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut CUcontext, c_int);
    cuDevicePrimaryCtxRelease like cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxSetCurrent(CUcontext);
    cuCtxSynchronize();
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamDestroy_v2(CUstream);
    cuStreamQuery(CUstream);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, CUstream);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, CUstream);
    cuMemcpyPeerAsync(u64, CUcontext, u64, CUcontext, usize, CUstream);
    cuDeviceCanAccessPeer(*mut c_int, c_int, c_int);
    cuCtxEnablePeerAccess(CUcontext, c_uint);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuMemsetD8Async(u64, u8, usize, CUstream);
    cuModuleLoadDataEx(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuModuleUnload(CUmodule);
    cuFuncGetAttribute(*mut c_int, FunctionAttribute, CUfunction);
    cuFuncSetAttribute(CUfunction, FunctionAttribute, c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, CUfunction, c_int, usize);
    cuLaunchCooperativeKernel(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void);
    cuLaunchKernel(CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void,
        *mut *mut c_void);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventQuery(CUevent);
    cuEventElapsedTime like cuEventElapsedTime_v2(*mut f32, CUevent, CUevent);
}

// Since CUDA 12. A module compiles under the driver's lock, and a library does not.
api! {
    LibraryApi:
    cuLibraryLoadData(*mut CUlibrary, *const c_void, *mut CUjit_option, *mut *mut c_void, c_uint, *mut CUlibraryOption,
        *mut *mut c_void, c_uint);
    cuLibraryGetModule(*mut CUmodule, CUlibrary);
    cuLibraryUnload(CUlibrary);
}

fn library_api() -> Option<&'static LibraryApi> {
    static API: OnceLock<Option<LibraryApi>> = OnceLock::new();
    // SAFETY: the driver is loaded already.
    API.get_or_init(|| LibraryApi::bind(unsafe { Library::new(LIBRARY) }.ok()?).ok()).as_ref()
}

/// Calls the driver, and turns its code into an [`Outcome`].
macro_rules! call {
    ($api:expr, $name:ident($($arg:expr),*)) => {
        // SAFETY: pointers to locals outlive the call; handles and addresses are live by the contract of the seam.
        match unsafe { ($api.$name)($($arg),*) } {
            0 => Ok(()),
            code => Err(Status(code)),
        }
    };
}

/// Calls a function whose first parameter receives its result.
macro_rules! query {
    ($api:expr, $name:ident($($arg:expr),*)) => {{
        let mut result = Default::default();
        call!($api, $name(&raw mut result $(, $arg)*)).map(|()| result)
    }};
}

pub struct Native(&'static Api);

impl Native {
    pub fn load() -> Result<Native, Diagnosis> {
        static API: OnceLock<Result<Api, Diagnosis>> = OnceLock::new();
        let api = API.get_or_init(|| {
            // SAFETY: loading the driver runs only its own initialisers.
            let library = unsafe { Library::new(LIBRARY) }
                .map_err(|error| Diagnosis::no_driver(&loader_message(&error), &Machine::inspect()))?;
            Api::bind(library).map_err(Diagnosis::missing_function)
        });
        api.as_ref().map(Native).map_err(Diagnosis::clone)
    }

    /// Loads the driver's compiler, which the first compilation would otherwise wait for.
    pub fn preload_compiler() {
        // SAFETY: the library is part of the driver, which loads it the same way. It is never unloaded.
        std::mem::forget(unsafe { Library::new(COMPILER_LIBRARY) });
    }

    fn device(&self, ordinal: u32) -> Outcome<c_int> {
        query!(self.0, cuDeviceGet(ordinal as c_int))
    }
}

/// What the system's loader said.
pub(super) fn loader_message(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or(error.to_string(), ToString::to_string)
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).map_or(String::new(), |text| text.to_string_lossy().trim().to_owned())
}

impl Driver for Native {
    fn version(&self) -> Outcome<u32> {
        query!(self.0, cuDriverGetVersion()).map(|version| version as u32)
    }

    fn start(&self) -> Outcome<u32> {
        call!(self.0, cuInit(0))?;
        query!(self.0, cuDeviceGetCount()).map(|count| count as u32)
    }

    fn name(&self, device: u32) -> Outcome<String> {
        let (device, mut name) = (self.device(device)?, [0u8; 256]);
        call!(self.0, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        Ok(text(&name))
    }

    fn attribute(&self, device: u32, attribute: Attribute) -> Outcome<u32> {
        let device = self.device(device)?;
        query!(self.0, cuDeviceGetAttribute(attribute, device)).map(|value| value as u32)
    }

    fn memory_bytes(&self, device: u32) -> Outcome<u64> {
        let device = self.device(device)?;
        query!(self.0, cuDeviceTotalMem_v2(device)).map(|bytes| bytes as u64)
    }

    fn load(&self, device: u32) -> Option<Load> {
        let (device, mut bus) = (self.device(device).ok()?, [0u8; 32]);
        call!(self.0, cuDeviceGetPCIBusId(bus.as_mut_ptr().cast(), 31, device)).ok()?;
        nvml::load(CStr::from_bytes_until_nul(&bus).ok()?)
    }

    fn open(&self, device: u32) -> Outcome<Arc<dyn Context>> {
        let (api, device) = (self.0, self.device(device)?);
        let handle = query!(api, cuDevicePrimaryCtxRetain(device))?;
        let mut context = NativeContext { api, device, handle, streams: [null_mut(); 2], events: Mutex::default() };
        // A context that was torn down comes back under the same handle.
        call!(api, cuCtxSetCurrent(handle))?;
        for stream in &mut context.streams {
            *stream = query!(api, cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint))?;
        }
        Ok(Arc::new(context))
    }
}

/// One reference to a primary context.
struct NativeContext {
    api: &'static Api,
    device: c_int,
    handle: CUcontext,
    streams: [CUstream; 2],
    events: Mutex<Vec<Event>>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current, and `enter` sees to that.
unsafe impl Send for NativeContext {}
// SAFETY: as above; the driver does its own locking.
unsafe impl Sync for NativeContext {}

impl NativeContext {
    /// Asks each time, since MPI, or a program that embeds this crate, may have made another context current.
    #[inline]
    fn enter(&self) -> Outcome<&'static Api> {
        if query!(self.api, cuCtxGetCurrent())? != self.handle {
            call!(self.api, cuCtxSetCurrent(self.handle))?;
        }
        Ok(self.api)
    }

    fn load(&self, ptx: &CStr, entry: &CStr, polish: Polish) -> Result<Module, (Status, String)> {
        // An option's value is passed in place of a pointer.
        let number = std::ptr::without_provenance_mut;
        let (mut options, mut values): (Vec<CUjit_option>, Vec<*mut c_void>) = [
            (polish == Polish::Quick).then_some((CUjit_option::CU_JIT_OPTIMIZATION_LEVEL, number(0))),
            crate::profiler::is_attached().then_some((CUjit_option::CU_JIT_GENERATE_LINE_INFO, number(1))),
        ]
        .into_iter()
        .flatten()
        .unzip();
        // A library keeps its options, and so gets no log to write to. If it fails, a module says why.
        if let Some(Ok(module)) = library_api().map(|api| self.load_library(api, ptx, entry, &mut options, &mut values))
        {
            return Ok(module);
        }
        let mut log = [0u8; LOG_BYTES];
        options.extend([CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]);
        values.extend([log.as_mut_ptr().cast(), number(LOG_BYTES - 1)]);
        let loaded = self.enter().and_then(|api| {
            let (count, options, values) = (options.len() as c_uint, options.as_mut_ptr(), values.as_mut_ptr());
            let module = query!(api, cuModuleLoadDataEx(ptx.as_ptr().cast(), count, options, values))?;
            let function = query!(api, cuModuleGetFunction(module, entry.as_ptr())).inspect_err(|_| {
                let _ = call!(api, cuModuleUnload(module));
            })?;
            Ok(Module { handle: module as usize, function: function as usize, is_library: false })
        });
        loaded.map_err(|status| (status, text(&log)))
    }

    fn load_library(
        &self,
        libraries: &LibraryApi,
        ptx: &CStr,
        entry: &CStr,
        options: &mut [CUjit_option],
        values: &mut [*mut c_void],
    ) -> Outcome<Module> {
        let (api, count, options, values) =
            (self.enter()?, options.len() as c_uint, options.as_mut_ptr(), values.as_mut_ptr());
        let library = query!(
            libraries,
            cuLibraryLoadData(ptx.as_ptr().cast(), options, values, count, null_mut(), null_mut(), 0)
        )?;
        let function = query!(libraries, cuLibraryGetModule(library))
            .and_then(|module| query!(api, cuModuleGetFunction(module, entry.as_ptr())))
            .inspect_err(|_| _ = call!(libraries, cuLibraryUnload(library)))?;
        Ok(Module { handle: library as usize, function: function as usize, is_library: true })
    }

    fn main(&self) -> CUstream {
        self.streams[Stream::Main as usize]
    }
}

fn is_done(outcome: Outcome<()>) -> Outcome<bool> {
    if outcome == Err(Status::NOT_READY) { Ok(false) } else { outcome.map(|()| true) }
}

impl Context for NativeContext {
    fn allocate(&self, bytes: usize) -> Outcome<u64> {
        query!(self.enter()?, cuMemAlloc_v2(bytes))
    }

    unsafe fn free(&self, address: u64) -> Outcome<()> {
        call!(self.enter()?, cuMemFree_v2(address))
    }

    fn free_bytes(&self) -> Outcome<u64> {
        let mut total = 0;
        query!(self.enter()?, cuMemGetInfo_v2(&raw mut total)).map(|free| free as u64)
    }

    fn allocate_pinned(&self, bytes: usize) -> Outcome<*mut u8> {
        query!(self.enter()?, cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)).map(<*mut c_void>::cast)
    }

    unsafe fn free_pinned(&self, pointer: *mut u8) -> Outcome<()> {
        call!(self.enter()?, cuMemFreeHost(pointer.cast()))
    }

    unsafe fn map(&self, pinned: *mut u8) -> Outcome<u64> {
        query!(self.enter()?, cuMemHostGetDevicePointer_v2(pinned.cast(), 0))
    }

    unsafe fn upload(&self, stream: Stream, address: u64, source: *const u8, bytes: usize) -> Outcome<()> {
        call!(self.enter()?, cuMemcpyHtoDAsync_v2(address, source.cast(), bytes, self.streams[stream as usize]))
    }

    unsafe fn download(&self, destination: *mut u8, address: u64, bytes: usize) -> Outcome<()> {
        call!(self.enter()?, cuMemcpyDtoHAsync_v2(destination.cast(), address, bytes, self.main()))
    }

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Outcome<()> {
        call!(self.enter()?, cuMemcpyDtoDAsync_v2(destination, source, bytes, self.main()))
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Outcome<()> {
        call!(self.enter()?, cuMemsetD8Async(address, 0, bytes, self.main()))
    }

    fn compile(&self, ptx: &CStr, entry: &CStr, polish: Polish) -> Result<Module, (Status, String)> {
        static FIRST: LazyLock<FirstCompile> = LazyLock::new(FirstCompile::default);
        let load = || self.load(ptx, entry, polish);
        // The probe's module is tiny, and stays: unloading may wait for running kernels.
        let probe = |ptx: &CStr, entry: &CStr| self.load(ptx, entry, Polish::Quick).is_ok();
        if self.compiles_in_parallel() { FIRST.guard(load, probe) } else { load() }
    }

    fn compiles_in_parallel(&self) -> bool {
        library_api().is_some()
    }

    unsafe fn unload(&self, module: Module) -> Outcome<()> {
        let api = self.enter()?;
        match library_api().filter(|_| module.is_library) {
            Some(libraries) => call!(libraries, cuLibraryUnload(module.handle as CUlibrary)),
            None => call!(api, cuModuleUnload(module.handle as CUmodule)),
        }
    }

    unsafe fn allow_shared(&self, module: Module, bytes: u32) -> Outcome<()> {
        let limit = FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(self.enter()?, cuFuncSetAttribute(module.function as CUfunction, limit, bytes as c_int))
    }

    unsafe fn resources(&self, module: Module, grid: Grid) -> Outcome<Resources> {
        let (api, function) = (self.enter()?, module.function as CUfunction);
        let (threads, shared_bytes) = (grid.threads as c_int, grid.shared_bytes as usize);
        let blocks = query!(api, cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared_bytes))?;
        let room = Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR;
        let own = |attribute| query!(api, cuFuncGetAttribute(attribute, function)).map(|value| value as u32);
        Ok(Resources {
            registers: own(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: own(FunctionAttribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            resident_blocks: blocks as u32,
            occupancy: f64::from(blocks * threads) / f64::from(query!(api, cuDeviceGetAttribute(room, self.device))?),
        })
    }

    unsafe fn launch(&self, module: Module, grid: Grid, args: &[u64]) -> Outcome<()> {
        let (function, mut params) = (module.function as CUfunction, [args.as_ptr().cast_mut().cast::<c_void>()]);
        let params = if args.is_empty() { null_mut() } else { params.as_mut_ptr() };
        let (Grid { blocks, threads, shared_bytes: shared, is_resident }, api, stream) =
            (grid, self.enter()?, self.main());
        match is_resident {
            true => {
                call!(api, cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, params))
            }
            false => {
                call!(api, cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, params, null_mut()))
            }
        }
    }

    fn is_idle(&self, stream: Stream) -> Outcome<bool> {
        is_done(call!(self.enter()?, cuStreamQuery(self.streams[stream as usize])))
    }

    fn event(&self, timed: bool) -> Outcome<Event> {
        let flags = if timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint };
        let event = Event(query!(self.enter()?, cuEventCreate(flags))? as usize);
        lock(&self.events).push(event);
        Ok(event)
    }

    unsafe fn record(&self, event: Event) -> Outcome<()> {
        call!(self.enter()?, cuEventRecord(event.0 as CUevent, self.main()))
    }

    unsafe fn is_reached(&self, event: Event) -> Outcome<bool> {
        is_done(call!(self.enter()?, cuEventQuery(event.0 as CUevent)))
    }

    unsafe fn seconds_between(&self, start: Event, end: Event) -> Outcome<f64> {
        let milliseconds = query!(self.enter()?, cuEventElapsedTime(start.0 as CUevent, end.0 as CUevent))?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    fn as_peer(&self) -> Option<Peer> {
        Some(Peer { device: self.device, context: self.handle as usize })
    }

    unsafe fn reach(&self, peer: Peer) -> Outcome<bool> {
        if query!(self.api, cuDeviceCanAccessPeer(self.device, peer.device))? == 0 {
            return Ok(false);
        }
        match call!(self.enter()?, cuCtxEnablePeerAccess(peer.context as CUcontext, 0)) {
            Err(Status::PEER_ACCESS_ALREADY_ENABLED) => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    unsafe fn copy_from_peer(&self, destination: u64, peer: Peer, source: u64, bytes: usize) -> Outcome<()> {
        let from = peer.context as CUcontext;
        call!(self.enter()?, cuMemcpyPeerAsync(destination, self.handle, source, from, bytes, self.main()))
    }

    unsafe fn follow(&self, event: Event) -> Outcome<()> {
        call!(self.enter()?, cuStreamWaitEvent(self.main(), event.0 as CUevent, 0))
    }

    unsafe fn order(&self, first: usize, event: Event, second: usize) -> Outcome<()> {
        let (api, event) = (self.enter()?, event.0 as CUevent);
        call!(api, cuEventRecord(event, first as CUstream))?;
        call!(api, cuStreamWaitEvent(second as CUstream, event, 0))
    }

    fn synchronize(&self) -> Outcome<()> {
        call!(self.enter()?, cuCtxSynchronize())
    }

    fn keep_alive(&self) {
        let _: Outcome<CUcontext> = query!(self.api, cuDevicePrimaryCtxRetain(self.device));
    }

    fn native_stream(&self) -> Option<*mut c_void> {
        self.enter().ok().map(|_| self.main().cast())
    }
}

impl Drop for NativeContext {
    fn drop(&mut self) {
        let Ok(api) = self.enter() else { return };
        for event in self.events.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = call!(api, cuEventDestroy_v2(event.0 as CUevent));
        }
        for stream in self.streams.into_iter().filter(|stream| !stream.is_null()) {
            let _ = call!(api, cuStreamDestroy_v2(stream));
        }
        let _ = call!(api, cuDevicePrimaryCtxRelease(self.device));
    }
}
