//! What the operating system says about cards and drivers: the evidence for a diagnosis.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Whether an NVIDIA card, or its device file, is there at all.
    pub has_card: bool,
    /// The version of the loaded kernel module, such as `580.65.06`.
    pub kernel_module: Option<String>,
    /// Whether this user is refused the driver's device file.
    pub access_denied: bool,
    /// Whether this is Linux under Windows. The driver is then Windows's, and Linux sees neither a card nor a module.
    pub is_wsl: bool,
    pub visible_devices: Option<String>,
}

impl Machine {
    pub fn inspect() -> Machine {
        Machine::under(Path::new("/"))
    }

    pub(super) fn under(root: &Path) -> Machine {
        let read = |file| fs::read_to_string(root.join(file)).ok();
        let control = fs::File::options().read(true).write(true).open(root.join("dev/nvidiactl"));
        let control = control.err().map(|error| error.kind());
        let is_wsl = root.join("dev/dxg").exists()
            || read("proc/sys/kernel/osrelease").is_some_and(|release| release.to_lowercase().contains("microsoft"));
        // Windows puts its driver's library there. `/dev/dxg` stands for any maker's card.
        let has_windows_driver = root.join("usr/lib/wsl/lib/libcuda.so.1").exists();
        Machine {
            has_card: control != Some(ErrorKind::NotFound) || has_pci_card(root) || has_windows_driver,
            kernel_module: read("sys/module/nvidia/version").map(|text| text.trim().to_owned()),
            access_denied: control == Some(ErrorKind::PermissionDenied),
            is_wsl,
            visible_devices: std::env::var_os("CUDA_VISIBLE_DEVICES").map(|text| text.to_string_lossy().into_owned()),
        }
    }
}

/// Looks for NVIDIA's vendor number on a display controller.
fn has_pci_card(root: &Path) -> bool {
    fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten().any(|device| {
        let starts =
            |file, start| fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(start));
        starts("vendor", "0x10de") && starts("class", "0x03")
    })
}
