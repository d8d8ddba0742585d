//! What went wrong with the set-up, as one sentence of cause and one of remedy.
//!
//! Invariant: a diagnosis is a function of the driver's status and of a [`Machine`], so each can be tested anywhere.

use std::fmt;

use frit_kernel::{Error, ErrorKind};

use super::driver::Status;
use super::machine::Machine;
use super::ptx::OLDEST_CAPABILITY;

/// CUDA 9.0 brought the PTX version that frit writes.
pub const OLDEST_DRIVER: u32 = 9000;

/// Before it had a code of its own, the toolkit's stub answered every call with -1.
const OLD_STUB: Status = Status(u32::MAX);

pub const UPDATE_DRIVER: &str = "Install a current NVIDIA driver.";
const REPORT: &str = "This is a bug in frit: please report it, with the output of `frit doctor`.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// A stable name, listed in `docs/troubleshooting.md`.
    pub code: &'static str,
    pub cause: String,
    pub remedy: String,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.cause, self.remedy)
    }
}

impl From<Diagnosis> for Error {
    fn from(diagnosis: Diagnosis) -> Error {
        Error::new(ErrorKind::Device, diagnosis.to_string())
    }
}

/// `12.4` for 12040.
pub fn cuda_version(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

impl Diagnosis {
    pub(super) fn new(code: &'static str, cause: impl Into<String>, remedy: impl Into<String>) -> Diagnosis {
        Diagnosis { code, cause: cause.into(), remedy: remedy.into() }
    }

    /// Whether the machine simply has no card, so that running on the CPU needs no excuse.
    pub fn is_no_gpu(&self) -> bool {
        self.code == "no-gpu"
    }

    fn no_gpu(machine: &Machine) -> Diagnosis {
        if machine.is_wsl {
            let remedy =
                "If there is one, install NVIDIA's driver in Windows and use WSL 2; otherwise use `--device cpu`.";
            return Diagnosis::new("no-gpu", "Windows offers WSL no NVIDIA GPU.", remedy);
        }
        Diagnosis::new("no-gpu", "This machine has no NVIDIA GPU.", "Use `--device cpu`, which runs every program.")
    }

    pub(super) fn no_driver(reason: &str, machine: &Machine) -> Diagnosis {
        let remedy = match &machine.kernel_module {
            _ if !machine.has_card => return Diagnosis::no_gpu(machine),
            _ if machine.is_wsl => {
                "Put /usr/lib/wsl/lib on the library path, and install no driver inside WSL.".to_owned()
            }
            Some(version) => {
                format!("Install the libraries of driver {version}, or in a container pass them in with `--gpus all`.")
            }
            None => "Install NVIDIA's driver and reboot; the CUDA toolkit is not needed.".to_owned(),
        };
        Diagnosis::new(
            "no-driver",
            format!("There is an NVIDIA card, but its driver does not load ({reason})."),
            remedy,
        )
    }

    pub(super) fn missing_function(name: &str) -> Diagnosis {
        Diagnosis::new("old-driver", format!("The NVIDIA driver is too old to have `{name}`."), UPDATE_DRIVER)
    }

    pub(super) fn old_driver(version: u32) -> Diagnosis {
        let (has, needs) = (cuda_version(version), cuda_version(OLDEST_DRIVER));
        let cause = format!("The NVIDIA driver supports CUDA {has}, and frit needs {needs} or later.");
        Diagnosis::new("old-driver", cause, UPDATE_DRIVER)
    }

    pub(super) fn old_card(name: &str, capability: u32) -> Diagnosis {
        let [has, needs] = [capability, OLDEST_CAPABILITY].map(|number| format!("{}.{}", number / 10, number % 10));
        let cause = format!("{name} has compute capability {has}, and frit needs {needs} or later.");
        Diagnosis::new("old-card", cause, "Use a newer card, or `--device cpu`.")
    }

    /// The driver would not start.
    pub(super) fn at_start(status: Status, machine: &Machine) -> Diagnosis {
        let is_hidden =
            matches!(status, Status::NO_DEVICE | Status::INVALID_DEVICE) && machine.visible_devices.is_some();
        match status {
            Status::STUB_LIBRARY | OLD_STUB => Diagnosis::new(
                "stub-driver",
                "The libcuda that was loaded is the CUDA toolkit's stub, not the driver.",
                "Take the `stubs` folder out of LD_LIBRARY_PATH, and install NVIDIA's driver if it is missing.",
            ),
            // The remedies below are for Linux's own driver.
            _ if machine.is_wsl && !is_hidden && status != Status::OUT_OF_MEMORY => Diagnosis::new(
                "wsl-driver",
                format!("The NVIDIA driver failed to start under WSL ({status})."),
                "Remove any driver installed inside WSL, update the one in Windows, and run `wsl --shutdown` there.",
            ),
            Status::SYSTEM_DRIVER_MISMATCH => {
                let version = machine.kernel_module.as_ref().map_or(String::new(), |version| format!(" ({version})"));
                let cause = format!("The driver's library does not match the kernel module that is loaded{version}.");
                Diagnosis::new("driver-mismatch", cause, "Reboot, to finish the driver's upgrade.")
            }
            Status::COMPAT_NOT_SUPPORTED => Diagnosis::new(
                "driver-mismatch",
                "The libcuda that was loaded is newer than the kernel module, which this card does not allow.",
                "Take CUDA's `compat` folder off the library path, or reboot if the driver was just upgraded.",
            ),
            Status::SYSTEM_NOT_READY => Diagnosis::new(
                "system-not-ready",
                "The cards' NVSwitch fabric is not ready.",
                "Start the nvidia-fabricmanager service, at the same version as the driver.",
            ),
            _ if machine.access_denied => Diagnosis::new(
                "no-permission",
                "This user may not open /dev/nvidiactl.",
                "Join the group that owns /dev/nvidia* (often `video`), and log in again.",
            ),
            Status::NO_DEVICE | Status::INVALID_DEVICE => Diagnosis::no_device(machine),
            Status::UNKNOWN => Diagnosis::new(
                "unknown-error",
                "The driver failed to start with error 999, as it does when nvidia_uvm is missing or stale after a suspend.",
                "Run `sudo rmmod nvidia_uvm; sudo modprobe nvidia_uvm`, or reboot.",
            ),
            Status::OUT_OF_MEMORY => Diagnosis::new(
                "no-address-space",
                "The driver could not reserve the address space that it needs to start.",
                "Lift the limit on virtual memory with `ulimit -v unlimited`.",
            ),
            _ => Diagnosis::other("start", status),
        }
    }

    fn no_device(machine: &Machine) -> Diagnosis {
        let Some(visible) = machine.visible_devices.as_deref().map(str::trim) else {
            let cause = "The driver finds no card that it can use.";
            let remedy =
                "See what `nvidia-smi` says: the kernel module may not be loaded, or may not support this card.";
            return if machine.has_card {
                Diagnosis::new("no-device", cause, remedy)
            } else {
                Diagnosis::no_gpu(machine)
            };
        };
        let (code, fault, remedy) = match visible {
            "" => ("visible-devices-empty", "which hides every card", "Unset it, or set it to a card's number."),
            _ if visible.starts_with("MIG-") => (
                "visible-devices-mig",
                "which names no MIG instance of this machine",
                "Set it to one instance's name from `nvidia-smi -L`; names change when instances are made again.",
            ),
            _ if visible.starts_with("GPU-") => (
                "visible-devices-uuid",
                "which is the UUID of no card of this machine",
                "Set it to a UUID from `nvidia-smi -L`, or unset it.",
            ),
            _ => (
                "visible-devices-wrong",
                "which selects no card",
                "Set it to numbers from `nvidia-smi -L`, each once and with commas between them, or unset it.",
            ),
        };
        Diagnosis::new(code, format!("CUDA_VISIBLE_DEVICES is {visible:?}, {fault}."), remedy)
    }

    pub(super) fn no_such_device(device: u32, count: u32, machine: &Machine) -> Diagnosis {
        let choices = if count == 1 { "cuda:0".to_owned() } else { format!("cuda:0 to cuda:{}", count - 1) };
        let reason = match &machine.visible_devices {
            Some(visible) => format!("CUDA_VISIBLE_DEVICES={visible:?} leaves {count}, numbered from 0"),
            None => format!("this machine has {count}"),
        };
        Diagnosis::new("no-such-device", format!("There is no GPU cuda:{device}: {reason}."), format!("Use {choices}."))
    }

    /// The device would not give a context.
    pub(super) fn at_open(device: u32, status: Status, mode: ComputeMode) -> Diagnosis {
        let refused = [Status::DEVICE_UNAVAILABLE, Status::INVALID_DEVICE, Status::CONTEXT_ALREADY_IN_USE];
        let (code, fault, remedy) = match mode {
            ComputeMode::Prohibited => (
                "device-prohibited",
                "is in the compute mode that prohibits all work",
                "Choose another card, or have an administrator run `nvidia-smi -c DEFAULT`.",
            ),
            ComputeMode::Exclusive if refused.contains(&status) => (
                "device-held",
                "is in exclusive mode, and another process holds it",
                "Choose another card, or wait for the process that `nvidia-smi` lists to end.",
            ),
            _ if status == Status::OUT_OF_MEMORY => (
                "device-full",
                "has too little free memory to start on",
                "Choose another card, or end one of the processes that `nvidia-smi` lists.",
            ),
            _ => return Diagnosis::other(&format!("open cuda:{device}"), status),
        };
        Diagnosis::new(code, format!("The GPU cuda:{device} {fault}."), remedy)
    }

    /// The driver would not compile or load a kernel.
    pub(super) fn at_compile(kernel: &str, status: Status, log: &str) -> Diagnosis {
        match status {
            Status::JIT_COMPILER_NOT_FOUND => Diagnosis::new(
                "no-compiler",
                "The driver's compiler, libnvidia-ptxjitcompiler, is missing.",
                "Reinstall the driver, or in a container set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
            ),
            Status::JIT_COMPILATION_DISABLED => Diagnosis::new(
                "compiler-disabled",
                "The driver has been told not to compile kernels.",
                "Unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT.",
            ),
            Status::UNSUPPORTED_PTX_VERSION | Status::NO_BINARY_FOR_GPU => {
                Diagnosis::new("old-driver", "The NVIDIA driver cannot compile PTX for this card.", UPDATE_DRIVER)
            }
            Status::OUT_OF_MEMORY => Diagnosis::new(
                "no-room-for-code",
                "There is no memory left for a kernel's code.",
                "Free some arrays with `del`, or end another process that uses the card.",
            ),
            Status::OPERATING_SYSTEM | Status::NOT_PERMITTED => Diagnosis::new(
                "code-not-permitted",
                format!("The operating system did not let the driver load generated code ({status})."),
                "Check that the sandbox or security policy allows it, and that FRIT_CACHE_DIR is a folder you may write.",
            ),
            _ => {
                let log = if log.is_empty() { String::new() } else { format!(": {}", log.replace('\n', "; ")) };
                Diagnosis::new("kernel-rejected", format!("The driver rejected `{kernel}` ({status}){log}."), REPORT)
            }
        }
    }

    /// Work failed that the program had already gone on from.
    pub(super) fn undone_work(ordinal: u32, error: &frit_kernel::Error) -> Diagnosis {
        let cause = format!("cuda:{ordinal} could not start some work, so its arrays are lost: {}", error.message);
        Diagnosis::new("context-lost", cause, REPORT)
    }

    /// `None` unless the status is one after which the context can do nothing more.
    pub(super) fn lost_context(device: u32, status: Status, detail: Option<String>) -> Option<Diagnosis> {
        let (event, remedy) = match status {
            Status::MPS_CLIENT_TERMINATED => ("the MPS server ended it", "Restart frit to use the card again."),
            Status::LAUNCH_TIMEOUT => (
                "the display's watchdog stopped a long kernel",
                "Restart frit, and work in smaller pieces or on a card that drives no display.",
            ),
            Status::ECC_UNCORRECTABLE | Status::NVLINK_UNCORRECTABLE | Status::CONTAINED => {
                ("of a hardware fault", "Restart frit, and have the card checked with `nvidia-smi -q`.")
            }
            Status::CONTEXT_IS_DESTROYED | Status::UNKNOWN | Status::DEVICE_UNAVAILABLE => {
                ("the card was reset or suspended", "Restart frit to use the card again.")
            }
            Status::ILLEGAL_ADDRESS
            | Status::MISALIGNED_ADDRESS
            | Status::INVALID_ADDRESS_SPACE
            | Status::ILLEGAL_INSTRUCTION
            | Status::INVALID_PC
            | Status::HARDWARE_STACK_ERROR
            | Status::ASSERT
            | Status::TENSOR_MEMORY_LEAK
            | Status::LAUNCH_FAILED => {
                ("a kernel faulted", "Restart frit to use the card again, and please report this as a bug.")
            }
            _ => return None,
        };
        let detail = detail.map_or(String::new(), |detail| format!(": {detail}"));
        let cause =
            format!("The context of cuda:{device} was lost, with its arrays, because {event} ({status}{detail}).");
        Some(Diagnosis::new("context-lost", cause, remedy))
    }

    pub(super) fn other(action: &str, status: Status) -> Diagnosis {
        let cause = format!("The NVIDIA driver failed to {action} ({status}).");
        let (code, remedy) = match status {
            Status::DEVICE_NOT_LICENSED => ("no-licence", "Have an administrator license this virtual GPU."),
            Status::MPS_CONNECTION_FAILED
            | Status::MPS_RPC_FAILURE
            | Status::MPS_SERVER_NOT_READY
            | Status::MPS_MAX_CLIENTS_REACHED
            | Status::MPS_MAX_CONNECTIONS_REACHED => {
                ("mps-error", "See the log of the MPS server that shares this card, or wait for another client to end.")
            }
            _ => ("driver-error", "See whether `nvidia-smi` works, and look for `NVRM` lines in `dmesg`."),
        };
        Diagnosis::new(code, cause, remedy)
    }
}

/// Who may use a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComputeMode {
    Shared,
    /// One process at a time.
    Exclusive,
    Prohibited,
}

impl fmt::Display for ComputeMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ComputeMode::Shared => "shared",
            ComputeMode::Exclusive => "exclusive",
            ComputeMode::Prohibited => "prohibited",
        })
    }
}
