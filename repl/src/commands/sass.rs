//! `%sass`: machine code, through NVIDIA's assembler and disassembler where they are installed.

use std::env;
use std::path::{Path, PathBuf};
use std::process;

use frit_interp::{Command, Error, Interpreter, Result, Value, bail, error};

use super::ptx::{modules, show_assembly};

pub fn sass(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (assembler, disassembler) = (find_tool("ptxas")?, find_tool("nvdisasm")?);
    let (modules, capability) = modules(interp, command)?;
    let folder = tempfile::tempdir()?;
    let (source, binary) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    let mut listing = String::new();
    for module in modules {
        listing.extend(module.split_inclusive('\n').take_while(|line| line.starts_with("//")));
        std::fs::write(&source, &module)?;
        let architecture = architecture(&module, capability);
        output_of(process::Command::new(&assembler).args(["-arch", &architecture, "-o"]).args([&binary, &source]))?;
        let code = output_of(process::Command::new(&disassembler).arg("--print-code").arg(&binary))?;
        listing.extend(code.lines().filter_map(tidied));
        listing.push('\n');
    }
    show_assembly(interp, &listing)
}

/// What to assemble a module for. One whose target ends in `a`, as `sm_90a` does, assembles for that target alone.
fn architecture(module: &str, capability: u32) -> String {
    let target = module.lines().find_map(|line| line.strip_prefix(".target "));
    target.filter(|target| target.ends_with('a')).map_or_else(|| format!("sm_{capability}"), str::to_owned)
}

/// Keeps labels and instructions, without the disassembler's wide margins.
fn tidied(line: &str) -> Option<String> {
    let line = line.trim();
    match line.split_once("*/") {
        Some((address, instruction)) => Some(format!("    {address}*/  {}\n", instruction.trim())),
        None => (line.ends_with(':') && !line.starts_with(".text")).then(|| format!("{line}\n")),
    }
}

fn output_of(command: &mut process::Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = command.stdin(process::Stdio::null()).output().map_err(|error| Error::io(&error, &program))?;
    if !output.status.success() {
        bail!(RuntimeError, "{} failed: {}", program.display(), String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Looks on `PATH`, in the CUDA toolkit, and among the wheels of the active Python environment.
fn find_tool(name: &str) -> Result<PathBuf> {
    let variables = |names: [&'static str; 2]| names.into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = variables(["CUDA_HOME", "CUDA_PATH"]).chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let wheels = variables(["VIRTUAL_ENV", "CONDA_PREFIX"])
        .flat_map(|prefix| children(&prefix.join("lib")))
        .flat_map(|python| children(&python.join("site-packages/nvidia")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(toolkits.chain(wheels).map(|root| root.join("bin")));
    folders.map(|folder| folder.join(name)).find(|tool| tool.is_file()).ok_or_else(|| {
        error!(FileNotFoundError, "%sass needs NVIDIA's ptxas and nvdisasm, and {name} was not found").with_help(
            "install the CUDA toolkit, or in an active Python environment: pip install nvidia-cuda-nvcc nvidia-cuda-nvdisasm",
        )
    })
}

fn children(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_for_one_architecture_is_assembled_for_that() {
        assert_eq!(architecture(".version 6.0\n.target sm_70\n", 90), "sm_90");
        assert_eq!(architecture("// 2 blocks.\n.version 8.0\n.target sm_90a\n", 90), "sm_90a");
    }
}
