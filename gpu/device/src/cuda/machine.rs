//! What the operating system says about cards and drivers: the evidence for a diagnosis.

use std::fs;
use std::io::ErrorKind;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Whether an NVIDIA card, or its device file, is there at all.
    pub has_card: bool,
    /// The version of the loaded kernel module, such as `580.65.06`.
    pub kernel_module: Option<String>,
    /// Whether this user is refused the driver's device file.
    pub access_denied: bool,
    pub visible_devices: Option<String>,
}

impl Machine {
    pub fn inspect() -> Machine {
        let control = fs::File::options().read(true).write(true).open("/dev/nvidiactl").err().map(|error| error.kind());
        Machine {
            has_card: control != Some(ErrorKind::NotFound) || has_pci_card(),
            kernel_module: fs::read_to_string("/sys/module/nvidia/version").ok().map(|text| text.trim().to_owned()),
            access_denied: control == Some(ErrorKind::PermissionDenied),
            visible_devices: std::env::var_os("CUDA_VISIBLE_DEVICES").map(|text| text.to_string_lossy().into_owned()),
        }
    }
}

/// Looks for NVIDIA's vendor number on a display controller.
fn has_pci_card() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let starts =
            |file, start| fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(start));
        starts("vendor", "0x10de") && starts("class", "0x03")
    })
}
