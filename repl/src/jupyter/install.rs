//! `frit kernel install`: writes the kernelspec, where Jupyter looks for it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::json;

use crate::console;
use crate::session::Options;

pub fn install(prefix: Option<&Path>, options: Options) -> Result<(), Box<dyn Error>> {
    let data = match prefix {
        Some(prefix) => prefix.join("share/jupyter"),
        None => user_data().ok_or("there is no home folder: give --prefix")?,
    };
    let program = match crate::embedding::embedding() {
        Some(embedding) => embedding.command.clone(),
        None => vec![env::current_exe()?.into()],
    };
    let words: Option<Vec<String>> = program.into_iter().map(|word| word.into_string().ok()).collect();
    let mut command = words.ok_or("the path of frit is not UTF-8 text")?;
    command.extend(options.device.map(|id| format!("--device={id}")));
    command.extend(options.fast_math.then(|| "--fast-math".to_owned()));
    command.extend(options.numpy_random.then(|| "--numpy-random".to_owned()));
    command.extend(["kernel", "start", "{connection_file}"].map(str::to_owned));
    let spec = json!({ "argv": command, "display_name": "frit", "language": "python", "interrupt_mode": "signal" });

    let folder = data.join("kernels/frit");
    let files = [("kernel.json", format!("{spec:#}\n")), ("logo-svg.svg", include_str!("logo.svg").to_owned())];
    fs::create_dir_all(&folder)
        .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)))
        .map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
    console::say(format_args!("Installed the kernelspec frit in {}", folder.display()));
    Ok(())
}

fn user_data() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    named("JUPYTER_DATA_DIR").or_else(|| match named("XDG_DATA_HOME") {
        _ if cfg!(target_os = "macos") => Some(env::home_dir()?.join("Library/Jupyter")),
        Some(shared) => Some(shared.join("jupyter")),
        None => Some(env::home_dir()?.join(".local/share/jupyter")),
    })
}
