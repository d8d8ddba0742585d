//! Each way in which a set-up can fail, injected at the driver's seam.

use frit_kernel::{Builder, ErrorKind, Format, Kernel, Sharing, Ty};

use super::{Emulated, card, open, run};
use crate::cuda::driver::Status;
use crate::cuda::emulated::Call;
use crate::cuda::libraries::Cublas;
use crate::cuda::{Choice, Diagnosis, Load, Machine};
use crate::{Backend, DeviceId};

fn failing(call: Call, status: Status) -> Emulated {
    Emulated { failures: vec![(call, status)], ..Emulated::new(1) }
}

fn with_card() -> Machine {
    Machine { has_card: true, kernel_module: Some("550.54".into()), ..Machine::default() }
}

fn visible(text: &str) -> Machine {
    Machine { visible_devices: Some(text.into()), ..with_card() }
}

fn store_at(index: u32) -> Kernel {
    let b = Builder::default();
    b.pointer_param(Format::Full(Ty::U32), Sharing::Plain).store(index, 1);
    b.finish("store", 32)
}

#[track_caller]
fn assert_diagnosis(diagnosis: Option<Diagnosis>, code: &str, word: &str) {
    let diagnosis = diagnosis.expect("a failure");
    assert!(diagnosis.code == code && diagnosis.to_string().contains(word), "{diagnosis:?}");
    for sentence in [&diagnosis.cause, &diagnosis.remedy] {
        assert!(sentence.ends_with('.') && !sentence.contains(". "), "{sentence}");
    }
}

#[test]
fn a_missing_driver_is_told_from_a_missing_card() {
    assert!(Diagnosis::no_driver("no such file", &Machine::default()).is_no_gpu());
    assert_diagnosis(Some(Diagnosis::no_driver("no such file", &with_card())), "no-driver", "driver 550.54");
    let no_module = Machine { kernel_module: None, ..with_card() };
    assert_diagnosis(Some(Diagnosis::no_driver("no such file", &no_module)), "no-driver", "reboot");
}

#[test]
fn a_driver_that_will_not_start_says_why() {
    let check = |status, machine: fn() -> Machine, code, word| {
        assert_diagnosis(open(failing(Call::Start, status), Choice::Auto, machine).err(), code, word);
    };
    check(Status::STUB_LIBRARY, with_card, "stub-driver", "stubs");
    check(Status(u32::MAX), with_card, "stub-driver", "stubs");
    check(Status::MPS_CONNECTION_FAILED, with_card, "mps-error", "MPS server");
    check(Status::SYSTEM_DRIVER_MISMATCH, with_card, "driver-mismatch", "550.54");
    check(Status::COMPAT_NOT_SUPPORTED, with_card, "driver-mismatch", "compat");
    check(Status::SYSTEM_NOT_READY, with_card, "system-not-ready", "fabricmanager");
    check(Status::UNKNOWN, with_card, "unknown-error", "nvidia_uvm");
    check(Status::OUT_OF_MEMORY, with_card, "no-address-space", "ulimit");
    check(Status(12345), with_card, "driver-error", "12345");
    check(Status::NO_DEVICE, Machine::default, "no-gpu", "--device cpu");
    check(Status::NO_DEVICE, with_card, "no-device", "nvidia-smi");
    check(Status::NO_DEVICE, || Machine { access_denied: true, ..with_card() }, "no-permission", "group");
    check(Status::NO_DEVICE, || visible(""), "visible-devices-empty", "hides");
    check(Status::NO_DEVICE, || visible("7"), "visible-devices-wrong", "\"7\"");
    check(Status::INVALID_DEVICE, || visible("0,0"), "visible-devices-wrong", "each once");
    check(Status::NO_DEVICE, || visible("GPU-12ab"), "visible-devices-uuid", "GPU-12ab");
    check(Status::NO_DEVICE, || visible("MIG-12ab"), "visible-devices-mig", "MIG instance");
}

#[test]
fn under_wsl_a_faulty_driver_is_not_a_missing_card() {
    let root = tempfile::tempdir().unwrap();
    let with = |file: &str| {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, "")).unwrap();
        Machine { visible_devices: None, ..Machine::under(root.path()) }
    };
    assert_diagnosis(Some(Diagnosis::no_driver("no such file", &with("dev/dxg"))), "no-gpu", "driver in Windows");
    let machine = with("usr/lib/wsl/lib/libcuda.so.1");
    assert_diagnosis(Some(Diagnosis::no_driver("no such file", &machine)), "no-driver", "/usr/lib/wsl/lib");
    for status in [Status::NO_DEVICE, Status::UNKNOWN, Status::SYSTEM_DRIVER_MISMATCH, Status::OPERATING_SYSTEM] {
        assert_diagnosis(Some(Diagnosis::at_start(status, &machine)), "wsl-driver", "wsl --shutdown");
    }
    let hidden = Machine { visible_devices: Some(String::new()), ..machine };
    assert_diagnosis(Some(Diagnosis::at_start(Status::NO_DEVICE, &hidden)), "visible-devices-empty", "hides");
}

#[test]
fn a_device_that_will_not_open_says_why() {
    let check = |driver, code, word| assert_diagnosis(open(driver, Choice::Device(0), with_card).err(), code, word);
    let refusing = |compute_mode| Emulated { compute_mode, ..failing(Call::Open(0), Status::DEVICE_UNAVAILABLE) };
    check(Emulated { version: 8000, ..Emulated::new(1) }, "old-driver", "CUDA 8.0");
    check(Emulated { capability: 30, ..Emulated::new(1) }, "old-card", "3.0");
    check(refusing(3), "device-held", "another process");
    check(refusing(2), "device-prohibited", "DEFAULT");
    check(failing(Call::Open(0), Status::OUT_OF_MEMORY), "device-full", "free memory");
    check(failing(Call::Open(0), Status::DEVICE_NOT_LICENSED), "no-licence", "virtual GPU");
    assert_diagnosis(open(Emulated::new(2), Choice::Device(2), with_card).err(), "no-such-device", "cuda:0 to cuda:1");
    assert_diagnosis(open(Emulated::new(1), Choice::Device(3), || visible("3")).err(), "no-such-device", "from 0");
}

#[test]
fn cublas_multiplies_only_from_capability_5_0() {
    let refusal = |capability| Cublas::can_multiply_on(&card(Emulated { capability, ..Emulated::new(1) })).err();
    assert_diagnosis(refusal(37), "old-card", "5.0");
    assert_eq!(refusal(50), None);
}

#[test]
fn unanswered_queries_are_not_fatal() {
    assert_eq!(card(Emulated::new(1)).peak_bandwidth(), None);
}

#[test]
fn auto_passes_over_busy_cards_and_a_number_does_not() {
    let loaded = |loads: [(u32, u64); 3]| Emulated {
        loads: loads.map(|(busy_percent, used_bytes)| Load { busy_percent, used_bytes }).into(),
        ..Emulated::new(3)
    };
    assert_eq!(card(loaded([(20, 0), (0, 0), (0, 0)])).id(), DeviceId::Cuda(0));
    assert_eq!(card(loaded([(99, 0), (0, 2 << 30), (10, 0)])).id(), DeviceId::Cuda(2));
    assert_eq!(card(loaded([(99, 0), (70, 0), (80, 0)])).id(), DeviceId::Cuda(1));
    let held = || Emulated { count: 2, compute_mode: 3, ..failing(Call::Open(0), Status::DEVICE_UNAVAILABLE) };
    assert_eq!(open(held(), Choice::Preferred(4), with_card).unwrap().id(), DeviceId::Cuda(1));
    assert_eq!(card(held()).id(), DeviceId::Cuda(1));
    assert_diagnosis(open(held(), Choice::Device(0), with_card).err(), "device-held", "cuda:0");
}

#[test]
fn a_kernel_that_will_not_load_or_launch_says_why_and_loses_nothing() {
    for (call, status, kind, word) in [
        (Call::Compile, Status::JIT_COMPILER_NOT_FOUND, ErrorKind::Device, "ptxjitcompiler"),
        (Call::Compile, Status::JIT_COMPILATION_DISABLED, ErrorKind::Device, "CUDA_DISABLE_PTX_JIT"),
        (Call::Compile, Status::UNSUPPORTED_PTX_VERSION, ErrorKind::Device, "current NVIDIA driver"),
        (Call::Compile, Status::OUT_OF_MEMORY, ErrorKind::Device, "kernel's code"),
        (Call::Compile, Status::OPERATING_SYSTEM, ErrorKind::Device, "generated code"),
        (Call::Launch, Status::OUT_OF_MEMORY, ErrorKind::Memory, "local memory"),
    ] {
        let cuda = card(failing(call, status));
        let error = run(&cuda, store_at(0), &[0]).unwrap_err();
        assert!(error.kind == kind && error.message.contains(word) && cuda.lost().is_none(), "{error}");
    }
    let rejected = Diagnosis::at_compile("store", Status::INVALID_PTX, "line 3: error\nfatal");
    assert_diagnosis(Some(rejected), "kernel-rejected", "line 3: error; fatal");
}

#[test]
fn a_lost_context_is_recognised_by_everything_after() {
    let cuda = card(Emulated::new(1));
    let error = run(&cuda, store_at(1), &[0]).unwrap_err();
    assert_diagnosis(cuda.lost().cloned(), "context-lost", "out-of-bounds");
    assert_eq!((cuda.allocate(8), cuda.wait()), (Err(error.clone()), Err(error)));

    for (status, word) in [(Status::LAUNCH_TIMEOUT, "watchdog"), (Status::TENSOR_MEMORY_LEAK, "faulted")] {
        let cuda = card(failing(Call::Launch, status));
        assert!(run(&cuda, store_at(0), &[0]).is_err());
        assert_diagnosis(cuda.lost().cloned(), "context-lost", word);
    }
}

#[test]
fn a_kernel_that_fails_after_the_program_has_gone_on_gives_no_result() {
    let cuda = card(failing(Call::LaterCompile, Status::INVALID_PTX));
    assert!(run(&cuda, store_at(0), &[0]).is_ok());
    let error = run(&cuda, store_at(0), &[0]).unwrap_err();
    assert!(error.message.contains("rejected"), "{error}");
    // If the compiler failed before the launch was asked for, nothing had been left undone.
    assert_eq!(cuda.wait().is_err(), cuda.lost().is_some());
}
