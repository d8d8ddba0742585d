//! Reads a module, which has one directive or instruction on a line, into routines that are quick to run.
//!
//! Invariant: every operand becomes the number of a row of registers, and so do constants and the results of calls.

use rustc_hash::FxHashMap;

use crate::decode::{Instruction, decode};
use crate::memory::Memory;

/// Where shared and local memory start: not at 0, so that an offset mistaken for an address faults.
pub const WINDOW_START: u64 = 0x400;

/// The first rows of every routine.
pub const SPECIAL_REGISTERS: [&str; 3] = ["%tid.x", "%ctaid.x", "%nctaid.x"];

#[derive(Default)]
pub struct Module {
    pub(crate) target: u32,
    /// Callees come before their callers, and the kernel last.
    pub(crate) routines: Vec<Routine>,
    pub(crate) max_threads: u32,
    pub(crate) param_bytes: usize,
    pub(crate) shared_bytes: usize,
    pub local_bytes: usize,
    tables: Vec<(String, u64)>,
}

#[derive(Default)]
pub struct Routine {
    pub name: String,
    pub code: Vec<Instruction>,
    /// The text of each instruction, for faults.
    pub source: Vec<String>,
    /// Where the code after the first `ret` starts.
    pub cold_start: usize,
    pub rows: usize,
    pub constants: Vec<(usize, u64)>,
    pub params: Vec<usize>,
    pub results: Vec<usize>,
}

impl Module {
    /// Puts the module's tables into `memory`. An error names the line that is not understood.
    pub fn load(text: &str, memory: &mut Memory) -> Result<Module, String> {
        if !text.is_ascii() {
            return Err("the text is not ASCII".to_owned());
        }
        let mut module = Module::default();
        let mut lines =
            text.lines().map(|line| line.split("//").next().unwrap_or("").trim()).filter(|line| !line.is_empty());
        while let Some(line) = lines.next() {
            let unknown = || format!("cannot read `{line}`");
            match words(line)[..] {
                [".version", _] | [".address_size", "64"] | [".file", ..] => {}
                [".extern", ".shared", ".align", "16", ".b8", "shared_memory"] => {}
                [".target", target] => {
                    module.target =
                        target.trim_start_matches("sm_").trim_end_matches('a').parse().map_err(|_| unknown())?
                }
                [".global", ".align", _, ty, name, length, "="] => {
                    let entries = lines.by_ref().take_while(|line| *line != "};").flat_map(words);
                    let address = table(ty, length, entries, memory).ok_or_else(unknown)?;
                    module.tables.push((name.to_owned(), address));
                }
                ref header => {
                    let body: Vec<&str> = routine_lines(&mut lines).collect();
                    module
                        .read_routine(header, &body)
                        .map_err(|line| line.map_or_else(unknown, |line| format!("cannot read `{line}`")))?;
                }
            }
        }
        if module.max_threads == 0 { Err("there is no kernel with `.maxntid`".to_owned()) } else { Ok(module) }
    }

    /// The kernel's name.
    pub fn entry(&self) -> &str {
        &self.kernel().name
    }

    /// How many registers the kernel declares, with its constants.
    pub fn registers(&self) -> usize {
        self.kernel().rows
    }

    /// The allocations that hold the module's tables.
    pub fn tables(&self) -> impl Iterator<Item = u64> {
        self.tables.iter().map(|&(_, address)| address)
    }

    pub(crate) fn kernel(&self) -> &Routine {
        &self.routines[self.routines.len() - 1]
    }

    /// Fails with the line at fault, or with `None` for the header.
    fn read_routine<'t>(&mut self, header: &[&'t str], body: &[&'t str]) -> Result<(), Option<&'t str>> {
        let mut scope = Scope::default();
        SPECIAL_REGISTERS.into_iter().for_each(|name| _ = scope.declare(name));
        let size = |text: &str| text.parse::<usize>().map_err(|_| None);
        let name = match *header {
            [".visible", ".entry", name] => name,
            [".visible", ".entry", name, ".param", ".align", "8", ".b8", "args", bytes] => {
                self.param_bytes = size(bytes)?;
                name
            }
            [".func", ".param", ".align", "8", ".b8", "results", bytes, name, ref params @ ..] => {
                scope.routine.results = (0..size(bytes)? / 8).map(|slot| scope.result(slot)).collect();
                scope.routine.params = params.iter().skip(2).step_by(3).map(|name| scope.declare(name)).collect();
                name
            }
            _ => return Err(None),
        };
        let mut instructions = Vec::new();
        for &line in body {
            let size = |text| size(text).map_err(|_| Some(line));
            match (line.strip_suffix(':'), line.starts_with(['.', '{', '}'])) {
                (Some(label), _) if scope.labels.insert(label, instructions.len()).is_some() => return Err(Some(line)),
                (Some(_), _) => {}
                (None, false) => instructions.push(line),
                (None, true) => match words(line)[..] {
                    []
                    | [".loc", _, _, _]
                    | [".minnctapersm", "1"]
                    | [".param", ".align", "8", ".b8", "returned", _] => {}
                    [".maxntid", threads, "1", "1"] => self.max_threads = size(threads)? as u32,
                    [".shared", ".align", "16", ".b8", "shared_memory", bytes] => self.shared_bytes = size(bytes)?,
                    [".local", ".align", "16", ".b8", "local_memory", bytes] => self.local_bytes = size(bytes)?,
                    [".reg", _, name] => _ = scope.declare(name),
                    [".reg", _, prefix, count] => scope.declare_many(prefix, size(count)?),
                    _ => return Err(Some(line)),
                },
            }
        }
        let code = instructions.iter().map(|line| decode(line, &mut scope, self).ok_or(Some(*line)));
        let code = code.collect::<Result<_, _>>()?;
        let cold_start = 1 + instructions.iter().position(|line| *line == "ret;").ok_or(None)?;
        let source = instructions.into_iter().map(str::to_owned).collect();
        self.routines.push(Routine { name: name.to_owned(), code, source, cold_start, ..scope.routine });
        Ok(())
    }
}

/// The lines up to the brace that closes a routine.
fn routine_lines<'t>(lines: impl Iterator<Item = &'t str>) -> impl Iterator<Item = &'t str> {
    let mut depth = 0;
    lines.take_while(move |line| {
        depth += i32::from(line.starts_with('{')) - i32::from(*line == "}");
        depth > 0 || *line != "}"
    })
}

fn table<'t>(ty: &str, length: &str, entries: impl Iterator<Item = &'t str>, memory: &mut Memory) -> Option<u64> {
    let width = ty.strip_prefix(".b")?.parse::<usize>().ok()? / 8;
    let mut bytes = Vec::new();
    for entry in entries {
        bytes.extend(&number(entry)?.to_le_bytes()[..width]);
    }
    let address = memory.allocate(width * length.parse::<usize>().ok()?);
    memory.range(address, bytes.len())?.copy_from_slice(&bytes);
    Some(address)
}

/// Splits at spaces and punctuation, of which the shapes of frit's lines need none.
pub fn words(line: &str) -> Vec<&str> {
    line.split([' ', ',', ';', '(', ')', '[', ']', '{', '}', '<', '>']).filter(|word| !word.is_empty()).collect()
}

fn number(text: &str) -> Option<u64> {
    match text.split_at_checked(2) {
        Some(("0x" | "0f" | "0d", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.parse::<i64>().ok().map(|value| value as u64),
    }
}

/// The names of one routine.
#[derive(Default)]
pub struct Scope<'t> {
    routine: Routine,
    /// The first row and the count of each declaration.
    registers: FxHashMap<&'t str, (usize, usize)>,
    constants: FxHashMap<u64, usize>,
    results: Vec<usize>,
    returned: Vec<usize>,
    pub labels: FxHashMap<&'t str, usize>,
}

impl<'t> Scope<'t> {
    fn new_rows(&mut self, count: usize) -> usize {
        self.routine.rows += count;
        self.routine.rows - count
    }

    fn declare(&mut self, name: &'t str) -> usize {
        self.declare_many(name, 1);
        self.routine.rows - 1
    }

    fn declare_many(&mut self, prefix: &'t str, count: usize) {
        let first = self.new_rows(count);
        self.registers.insert(prefix, (first, count));
    }

    /// The row of one of this function's own results.
    pub fn result(&mut self, slot: usize) -> usize {
        while self.results.len() <= slot {
            let row = self.new_rows(1);
            self.results.push(row);
        }
        self.results[slot]
    }

    /// The row of one of the last call's results.
    pub fn returned(&mut self, slot: usize) -> usize {
        while self.returned.len() <= slot {
            let row = self.new_rows(1);
            self.returned.push(row);
        }
        self.returned[slot]
    }

    pub fn register(&self, name: &str) -> Option<usize> {
        if let Some(&(row, _)) = self.registers.get(name) {
            return Some(row);
        }
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let ((first, count), index) = (self.registers.get(prefix)?, name[prefix.len()..].parse::<usize>().ok()?);
        (index < *count).then_some(first + index)
    }

    /// A register, a number, or a symbol's address.
    pub fn operand(&mut self, text: &str, module: &Module) -> Option<usize> {
        let value = match text {
            _ if text.starts_with('%') => return self.register(text),
            "shared_memory" | "local_memory" => WINDOW_START,
            _ => number(text).or_else(|| Some(module.tables.iter().find(|(name, _)| name == text)?.1))?,
        };
        if !self.constants.contains_key(&value) {
            let row = self.new_rows(1);
            self.constants.insert(value, row);
            self.routine.constants.push((row, value));
        }
        Some(self.constants[&value])
    }
}
