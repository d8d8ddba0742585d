//! Writes seeded calls of a built-in from its signature, with a table of values for each argument.

/// How many sets of values one call is tried with. The first is ordinary, and later ones hold ever more edge values.
pub const ROWS: usize = 8;

/// The ranks of a call's first argument and of its others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranks(pub usize, pub usize);

#[rustfmt::skip]
const DTYPES: &[&str] = &[
    "bool_", "int8", "uint8", "int16", "int32", "uint32", "int64", "int64", "uint64", "float16", "float32", "float32",
    "float64", "float64", "complex64", "complex128",
];
const PYTHON_TYPES: &[(&str, &str)] =
    &[("bool", "bool_"), ("int", "int64"), ("int", "int64"), ("float", "float64"), ("complex", "complex128")];

/// The values of the parameters that are not data. The first is for a plain call. `S` is a small integer that differs
/// from row to row, and `V` a vector.
#[rustfmt::skip]
const OPTIONS: &[(&str, &[&str])] = &[
    ("axis axis1 source", &["0", "-1"]),
    ("axis2 destination", &["-1"]),
    ("axes", &["None"]),
    ("dtype", &["float32", "int", "complex", "uint8"]),
    ("shape new_shape dimensions dims", &["(3, 1)", "3", "(2, 9)", "0"]),
    ("N M num n_points reps repeats window_shape pad_width deg kth", &["2", "1", "0", "18"]),
    ("k offset shift decimals ndigits ddof", &["1", "0", "-1", "S"]),
    ("keepdims endpoint right reverse equal_nan rowvar upper", &["True", "False"]),
    ("arrays tup", &["(V, V)", "[V]", "[V, V, V]"]),
    ("indices ind obj", &["[2, 0]", "[0, -1]", "S", "array([S, 1])", "array([True, False, True])"]),
    ("q", &["0.3", "0", "1", "[0.25, 0.5]", "S / 2"]),
    ("ord", &["1", "2", "inf", "-inf", "0", "3", "'fro'"]),
    ("side", &["'right'"]),
    ("mode", &["'same'", "'valid'", "'wrap'", "'clip'"]),
    ("method", &["'nearest'", "'midpoint'"]),
    ("key", &["abs", "lambda x: -x"]),
];
/// The optional parameters that take data.
const OPTIONAL_DATA: &str = "a_min a_max y base mod imag initial default left start stop step";
/// The parameters whose elements must be in order.
const SORTED: &str = "xp bins";

/// Which edge values a call is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Edges {
    All,
    /// Large values would make a sum depend on the order of its terms.
    NothingLarge,
    /// Whether an infinity turns into a NaN in a factorisation depends on that order too.
    NoInfinities,
}

pub struct Writer {
    state: u64,
    /// Whether to keep to `float64`, to three elements on an axis, and to the parameters that are required.
    is_plain: bool,
    edges: Edges,
    /// The statements that make the tables.
    pub tables: Vec<String>,
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|each| each == word)
}

impl Writer {
    pub fn new(seed: u64, is_plain: bool, edges: Edges) -> Writer {
        Writer { state: seed, is_plain, edges, tables: Vec::new() }
    }

    fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[if self.is_plain { 0 } else { self.below(choices.len()) }]
    }

    /// The arguments of a call, as expressions of the row `i`.
    pub fn arguments(&mut self, path: &str, signature: &str, ranks: Ranks) -> Vec<String> {
        let list = signature.split_once('(').map_or("", |(_, rest)| rest.trim_end_matches(')'));
        let extent = self.pick(&["3", "3", "2", "1", "0", "varying", "varying", "18"]);
        let (mut arguments, mut is_by_position) = (Vec::new(), true);
        for parameter in
            list.split(", ").filter(|parameter| parameter.trim_start_matches('*').starts_with(char::is_alphabetic))
        {
            let (name, is_optional) = parameter.split_once('=').map_or((parameter, false), |(name, _)| (name, true));
            let is_needed = !is_optional || (arguments.is_empty() && is_by_position) || path == "numpy.where";
            let option = OPTIONS.iter().find(|(names, _)| has(names, name)).map(|(_, values)| *values);
            let is_known = option.is_some() || has(OPTIONAL_DATA, name);
            if name.starts_with("**") || !(is_needed || (is_known && !self.is_plain && self.below(2) == 0)) {
                is_by_position = false;
                continue;
            }
            let count = if name.starts_with('*') && ranks.0 == 0 { 2 } else { 1 };
            for _ in 0..count {
                let rank = if arguments.is_empty() { ranks.0 } else { ranks.1 };
                let is_sorted = has(SORTED, name) || (path.ends_with("searchsorted") && arguments.is_empty());
                let value = match (option, name) {
                    _ if path.starts_with("math.") && has("n k i *integers", name) => self.small(),
                    (_, "q") if path == "math.dist" => self.data(rank, extent, false),
                    (_, "n") => self.pick(&["2", "0", "5"]).to_owned(),
                    (Some(values), _) => self.option(values, ranks.0, extent),
                    _ if path == "numpy.arange" => format!("min({}, 9)", self.small()) + self.pick(&["", " * 0.5"]),
                    _ => self.data(if is_sorted { 1 } else { rank }, extent, is_sorted),
                };
                arguments.push(if is_by_position { value } else { format!("{name}={value}") });
            }
            is_by_position &= !name.starts_with('*');
        }
        arguments
    }

    fn option(&mut self, values: &[&str], rank: usize, extent: &str) -> String {
        let value = self.pick(values);
        let expand = |letter| match letter {
            'S' => self.small(),
            'V' => self.data(rank, extent, false),
            other => other.to_string(),
        };
        value.chars().map(expand).collect()
    }

    fn small(&mut self) -> String {
        let values: Vec<_> = (0..ROWS).map(|row| if row == 0 { 2 } else { self.below(7) as i32 - 2 }).collect();
        format!("int({})", self.table(&format!("array({values:?})")))
    }

    /// Makes a table, and gives the expression for its row.
    fn table(&mut self, source: &str) -> String {
        self.tables.push(format!("table{} = {source}", self.tables.len()));
        format!("table{}[i]", self.tables.len() - 1)
    }

    fn data(&mut self, rank: usize, extent: &str, is_sorted: bool) -> String {
        let (class, dtype) = match () {
            _ if self.is_plain => ("", "float64"),
            _ if rank == 0 && self.below(2) == 0 => self.pick(PYTHON_TYPES),
            _ => ("", self.pick(DTYPES)),
        };
        if !class.is_empty() && self.below(4) == 0 {
            return self.number(dtype, true);
        }
        let width = extent.parse().map_or(5, |width: usize| if rank == 2 { width.min(5) } else { width });
        let size = width.pow(rank as u32);
        let element = |at: usize| match self.below(2 * ROWS) < at / size {
            // A matrix that is positive definite, where the dtype allows.
            _ if rank == 2 && at < size => if at.is_multiple_of(width + 1) { "7" } else { "1" }.to_owned(),
            is_edge => self.number(dtype, is_edge || (rank == 0 && at > 1)),
        };
        let elements: Vec<_> = (0..ROWS * size).map(element).collect();
        let shape: Vec<_> = [ROWS].into_iter().chain([width; 2]).take(rank + 1).collect();
        let source = format!("array([{}], {dtype}).reshape({shape:?})", elements.join(", "));
        let row = self.table(&if is_sorted { format!("sort({source})") } else { source });
        match (rank, extent) {
            (1, "varying") => format!("{row}[: (i + 3) % 6]"),
            _ => format!("{class}({row})"),
        }
    }

    /// A literal that the dtype holds.
    fn number(&mut self, dtype: &str, is_edge: bool) -> String {
        let bits: u32 = dtype.trim_start_matches(char::is_alphabetic).parse().unwrap_or(1);
        let (small, choice) = (self.below(9) as i128, self.below(1 << 20));
        if dtype.starts_with("complex") {
            let part = format!("float{}", bits / 2);
            let is_both = is_edge && choice % 2 == 0;
            return format!("complex({}, {})", self.number(&part, is_edge), self.number(&part, is_both));
        }
        if dtype.starts_with("float") {
            let mut edges = vec!["0.0", "-0.0", "nan", "1.0", "-1.0"];
            edges.extend(["inf", "-inf"].into_iter().filter(|_| self.edges != Edges::NoInfinities));
            edges.extend(match bits {
                _ if self.edges != Edges::All => &[][..],
                16 => &["65504.0", "6e-8"],
                32 => &["3.4e38", "-1e-45", "16777218.0", "0.1"],
                _ => &["1.7e308", "-5e-324", "9007199254740994.0", "-9.3e18", "0.1", "2.5"],
            });
            return if is_edge {
                edges[choice % edges.len()].into()
            } else {
                format!("{:?}", (small - 3) as f64 * 0.75)
            };
        }
        let least = if dtype.starts_with("int") { -1_i128 << (bits - 1) } else { 0 };
        let greatest = least + (1 << bits) - 1;
        let edges = [0, 1, -1, least, greatest, (1 << 53) + 1, least + 1];
        let int = match () {
            _ if bits == 1 => return if small % 2 == 0 { "True" } else { "False" }.into(),
            _ if is_edge => edges[choice % if self.edges != Edges::All && bits > 16 { 3 } else { edges.len() }],
            _ => small + least.max(-3),
        };
        int.clamp(least, greatest).to_string()
    }
}
