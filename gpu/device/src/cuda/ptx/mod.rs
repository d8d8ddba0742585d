//! Writes a kernel as a PTX module.
//!
//! Invariant: the text depends only on the kernel and the capability, and every driver since CUDA 9 accepts it,
//! unless the kernel holds a meeting or a tile that came later.

mod arithmetic;
mod control;
mod divide;
mod emitter;
mod meetings;
mod memory;
mod rounded;
mod tiles;

use std::fmt::Write;

use frit_kernel::{Body, Expr, Factor, Function, Kernel, Meeting, Stmt, Table, Tile};

use crate::Launch;
use control::printable;
use emitter::{Emitter, bit_type};
use tiles::{TALL_DOUBLES, has_shared_products};

/// The oldest version with `shfl.sync`.
pub const VERSION: &str = "6.0";

/// The oldest capability with `ld.global.nc` and 64-bit atomics.
pub const OLDEST_CAPABILITY: u32 = 35;

/// From this capability on, a card adds `float64` atomically.
const DOUBLE_ATOMICS: u32 = 60;

/// From this capability on, loads and fences can acquire, and the threads of a warp make progress independently.
const ACQUIRES: u32 = 70;

/// The `.target` for a card of this capability. Only tiles and products on tensor cores need a later one.
pub fn target(capability: u32) -> u32 {
    [ACQUIRES, DOUBLE_ATOMICS, 50].into_iter().find(|&target| target <= capability).unwrap_or(OLDEST_CAPABILITY)
}

impl Launch {
    /// The kernel as a whole PTX module for `sm_NN`. Copies, libraries' calls and profiled launches have none.
    pub fn ptx(&self, capability: u32) -> Option<String> {
        self.kernel.as_ref().map(|kernel| ptx(kernel, capability))
    }
}

/// The whole module for a card of this capability (90 for `sm_90`).
pub fn ptx(kernel: &Kernel, capability: u32) -> String {
    let (version, target) = dialect(kernel, capability);
    let only = if has_shared_products(&kernel.body) { "a" } else { "" };
    let mut text = format!(".version {version}\n.target sm_{target}{only}\n.address_size 64\n");
    for (number, file) in (1..).zip(source_files(&kernel.body)) {
        let _ = writeln!(text, ".file {number} \"{}\"", printable(file).replace('"', "'"));
    }
    if launch_shared_bytes(kernel) > 0 {
        text += "\n.extern .shared .align 16 .b8 shared_memory[];\n";
    }
    let functions = kernel.body.functions();
    for table in tables(functions.iter().map(|function| &function.body).chain([&kernel.body])) {
        write_table(&mut text, table);
    }
    for function in functions {
        write_function(&mut text, function, target, kernel.fast_math);
    }
    write_entry(&mut text, kernel, target);
    text
}

/// The oldest version and target that have all that the kernel needs.
fn dialect(kernel: &Kernel, capability: u32) -> (&'static str, u32) {
    let mut dialect = (VERSION, target(capability));
    kernel.body.for_each_stmt(|stmt| {
        dialect = dialect.max(match stmt {
            Stmt::Let(_, Expr::Meet(Meeting::Active, ..)) => ("6.2", target(capability)),
            Stmt::Tile(Tile::MultiplyShared { .. }) => ("8.0", Tile::SHARED_CAPABILITY),
            Stmt::Tile(Tile::Multiply { factor: Factor::Double, .. }) if capability >= TALL_DOUBLES => {
                ("7.8", TALL_DOUBLES)
            }
            Stmt::Tile(_) | Stmt::Let(_, Expr::Meet(Meeting::Product { .. }, ..)) => {
                ("7.0", Meeting::PRODUCT_CAPABILITY)
            }
            _ => dialect,
        });
    });
    dialect
}

/// The shared memory that a launch must ask for: all of it, if it is more than a module may declare.
pub fn launch_shared_bytes(kernel: &Kernel) -> u32 {
    if kernel.shared_bytes > Kernel::MAX_SHARED_BYTES { kernel.shared_bytes } else { 0 }
}

/// The files that its comments name, which PTX numbers from 1.
fn source_files(body: &Body) -> Vec<&str> {
    let mut files = Vec::new();
    body.for_each_stmt(|stmt| {
        if let Stmt::Comment(comment) = stmt
            && let Some((file, _)) = &comment.line
            && !files.contains(&file.as_str())
        {
            files.push(file.as_str());
        }
    });
    files
}

/// The name under which a module holds its kernel. The prefix keeps it apart from the words of PTX.
pub fn entry_name(kernel: &Kernel) -> String {
    symbol("frit", &kernel.name)
}

fn symbol(prefix: &str, name: &str) -> String {
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    prefix.chars().chain(['_']).chain(safe).collect()
}

fn tables<'a>(bodies: impl Iterator<Item = &'a Body>) -> Vec<&'static Table> {
    let mut tables: Vec<&'static Table> = Vec::new();
    for body in bodies {
        body.for_each_stmt(|stmt| {
            if let Stmt::Let(_, Expr::Lookup(table, _)) = stmt
                && !tables.iter().any(|known| known.name == table.name)
            {
                tables.push(table);
            }
        });
    }
    tables
}

/// Tables are global: constant memory serves a warp one address at a time, and each thread has its own index.
fn write_table(text: &mut String, table: &Table) {
    let (name, ty, length) = (symbol("table", table.name), bit_type(table.ty), table.bits.len());
    let rows: Vec<String> = (table.bits.chunks(4))
        .map(|row| row.iter().map(|bits| format!("{bits:#x}")).collect::<Vec<_>>().join(", "))
        .collect();
    let _ = write!(text, "\n.global .align 8 .{ty} {name}[{length}] = {{\n\t{}\n}};\n", rows.join(",\n\t"));
}

/// Results share one parameter, 8 bytes each, since the calling convention returns only one.
fn write_function(text: &mut String, function: &Function, target: u32, fast_math: bool) {
    let mut emitter = Emitter::new(&function.body, target, fast_math);
    let params = emitter.function_body(function);
    let (name, bytes) = (symbol("fn", &function.name), 8 * function.results.len());
    let _ = write!(text, "\n.func (.param .align 8 .b8 results[{bytes}]) {name}({params})\n{{\n");
    emitter.finish(text);
}

/// The arguments are one array, so that a launch passes them as they lie.
fn write_entry(text: &mut String, kernel: &Kernel, target: u32) {
    let params = match kernel.params {
        0 => String::new(),
        count => format!(".param .align 8 .b8 args[{}]", 8 * count),
    };
    // A resident block has its multiprocessor to itself, and may take all its registers.
    let alone = if kernel.is_resident { ".minnctapersm 1\n" } else { "" };
    let _ = write!(
        text,
        "\n.visible .entry {}({params})\n.maxntid {}, 1, 1\n{alone}{{\n",
        entry_name(kernel),
        kernel.threads
    );
    let mut emitter = Emitter::new(&kernel.body, target, kernel.fast_math);
    emitter.declare_memory(text, kernel);
    emitter.statements(&kernel.body.stmts);
    emitter.finish(text);
}
