//! The IR as text, a statement to a line. `%3` is a value, `$0` a variable and `@1` a label.
//!
//! Invariant: anything prints, valid or not, since the text is what explains a kernel that fails to verify.

use std::fmt::{self, Debug, Display, Formatter};

use super::{
    Atomic, Body, Call, Const, Expr, Format, Function, Kernel, Label, Place, Sharing, Stmt, Tile, Ty, Type, Unary,
    Value, Var,
};

/// The kernel, after every function that it calls.
impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.body.functions().iter().try_for_each(|function| writeln!(f, "{function}\n"))?;
        write!(f, "kernel {}(params {}, threads {}", self.name, self.params, self.threads)?;
        for (space, bytes) in [("shared", self.shared_bytes), ("local", self.local_bytes)] {
            if bytes > 0 {
                write!(f, ", {space} {bytes}")?;
            }
        }
        writeln!(f, "){} {{", if self.fast_math { " fast_math" } else { "" })?;
        write!(f, "{}}}", self.body)
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "function {}({})", self.name, list(&self.params))?;
        match self.host {
            Some(_) => f.write_str(" on the host"),
            None => write!(f, " {{\n{}    return {}\n}}", self.body, list(&self.results)),
        }
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        (0..).zip(&self.vars).try_for_each(|(var, ty)| writeln!(f, "    var {}: {ty}", Var(var)))?;
        self.write_stmts(f, &self.stmts, 4)
    }
}

impl Body {
    /// Writes statements that refer to this body's values.
    pub fn write_stmts(&self, f: &mut Formatter<'_>, stmts: &[Stmt], indent: usize) -> fmt::Result {
        for stmt in stmts {
            write!(f, "{:indent$}{}", "", self.heading(stmt))?;
            if let Stmt::If(_, inner, _) | Stmt::Block(_, inner) | Stmt::Loop(_, inner) = stmt {
                f.write_str(" {\n")?;
                self.write_stmts(f, inner, indent + 4)?;
                if let Stmt::If(_, _, otherwise) = stmt
                    && !otherwise.is_empty()
                {
                    writeln!(f, "{:indent$}}} else {{", "")?;
                    self.write_stmts(f, otherwise, indent + 4)?;
                }
                write!(f, "{:indent$}}}", "")?;
            }
            f.write_str("\n")?;
        }
        Ok(())
    }

    /// A statement, without those that it holds.
    pub(super) fn heading(&self, stmt: &Stmt) -> String {
        let typed = |value: &Value| match self.values.get(value.0 as usize) {
            Some(ty) => format!("{value}: {ty}"),
            None => format!("{value}: ?"),
        };
        match stmt {
            Stmt::Let(value, expr) => format!("{} = {expr}", typed(value)),
            Stmt::Set(var, value) => format!("set {var}, {value}"),
            Stmt::Store(place, sharing, value) => format!("store{} {place}, {value}", suffix(*sharing)),
            Stmt::If(condition, ..) => format!("if {condition}"),
            Stmt::Block(label, _) => format!("block {label}"),
            Stmt::Loop(label, _) => format!("loop {label}"),
            Stmt::Break(label) => format!("break {label}"),
            Stmt::Call(Call { function, args, results, guard }) => {
                let guard = guard.as_ref().map(|it| format!(" if {} else {}", it.condition, list(&it.otherwise)));
                let results = list(results.iter().map(typed));
                format!("{results} = call {}({}){}", function.name, list(args), guard.unwrap_or_default())
            }
            Stmt::Barrier => "barrier".to_owned(),
            Stmt::WarpBarrier => "warp_barrier".to_owned(),
            Stmt::Prefetch(place) => format!("prefetch {place}"),
            Stmt::Fence => "fence".to_owned(),
            Stmt::Tile(tile) => tile.to_string(),
            Stmt::Comment(comment) => format!("// {}", comment.text.replace(char::is_control, " ")),
        }
    }
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Tile::Copy { to, from } => write!(f, "copy {to}, {from}"),
            Tile::EndCopies => f.write_str("end_copies"),
            Tile::AwaitCopies { but } => write!(f, "await_copies but {but}"),
            Tile::Multiply { factor, a, b, sums } => write!(f, "multiply.{} {sums}, {a}, {b}", snake_case(factor)),
            Tile::MultiplyShared { factor, operands, chunks, sums, .. } => {
                write!(f, "multiply_shared.{} {}, {} for {chunks}", snake_case(factor), list(sums), list(operands))
            }
            Tile::AwaitProducts { but } => write!(f, "await_products but {but}"),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self {
            Expr::Const(constant) => return write!(f, "{constant}"),
            Expr::Param(slot) => return write!(f, "param {slot}"),
            Expr::Special(special) => return f.write_str(&snake_case(special)),
            Expr::Get(var) => return write!(f, "get {var}"),
            Expr::Lane(value, lane) => return write!(f, "lane {value}, {lane}"),
            Expr::Lookup(table, index) => return write!(f, "lookup {}[{index}]", table.name),
            Expr::Load(place, sharing) => return write!(f, "load{} {place}", suffix(*sharing)),
            Expr::Atomic(Atomic::ExchangeIf(expected), place, value) => {
                return write!(f, "atomic.exchange {place}, {value} if {expected}");
            }
            Expr::Atomic(op, place, value) => return write!(f, "atomic.{} {place}, {value}", snake_case(op)),
            Expr::Unary(Unary::Approx(op), _) => &format!("approx.{}", snake_case(op)),
            Expr::Unary(op, _) => &snake_case(op),
            Expr::Binary(op, ..) => &snake_case(op),
            Expr::Compare(op, ..) => &snake_case(op),
            Expr::Shuffle(mode, ..) => &format!("shuffle.{}", snake_case(mode)),
            Expr::Meet(meeting, ..) => &format!("meet.{}", format!("{meeting:?}").to_lowercase()),
            Expr::Fma(..) => "fma",
            Expr::Select(..) => "select",
            Expr::Convert(_) => "convert",
            Expr::Bitcast(_) => "bitcast",
            Expr::Splat(_) => "splat",
            Expr::Pack(_) => "pack",
            Expr::Any(_) => "any",
            Expr::Ballot(_) => "ballot",
        };
        let mut operands = Vec::new();
        self.for_each_operand(|operand| operands.push(operand));
        write!(f, "{name} {}", list(operands))
    }
}

/// Floats print so that they read back exactly, and a NaN with its bits.
impl Display for Const {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.ty {
            Ty::Bool => write!(f, "{}", self.bits != 0),
            Ty::F32 | Ty::F64 if self.as_float().is_nan() => write!(f, "nan({:#x})", self.bits),
            Ty::F32 => write!(f, "{:?}", self.as_float() as f32),
            Ty::F64 => write!(f, "{:?}", self.as_float()),
            _ => write!(f, "{}", self.as_int()),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let format = if let Format::Full(ty) = self.format { snake_case(ty) } else { snake_case(self.format) };
        write!(f, "{}.{format} {}[{}]", snake_case(self.space), self.base, self.index)
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&snake_case(self))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 { write!(f, "{}", self.ty) } else { write!(f, "{}x{}", self.ty, self.lanes) }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Var {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.0)
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.0)
    }
}

fn suffix(sharing: Sharing) -> &'static str {
    match sharing {
        Sharing::ReadOnly => ".read_only",
        Sharing::Plain => "",
        Sharing::Volatile => ".volatile",
        Sharing::Acquire => ".acquire",
    }
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A variant's name: `mul_high` for `MulHigh`.
fn snake_case(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

#[cfg(test)]
mod tests {
    use crate::ir::{Builder, Format, Sharing, Special, Ty};

    #[test]
    fn a_kernel_prints_with_its_functions() {
        let b = Builder::default();
        let input = b.pointer_param(Format::Full(Ty::F32), Sharing::ReadOnly);
        let (bytes, total) = (b.shared(Format::U8, 1), b.variable(b.float(Ty::F32, 0.1)));
        b.range(b.special(Special::Thread), 8, 4, |index| {
            b.comment("two\nlines");
            let x = input.load_run(index, 4).lane(3);
            total.set(b.call_if(x.is_nan(), "halve", &[x], &[x], |_, args| vec![args[0] * 0.5])[0]);
        });
        b.if_else(total.get().lt(0.1), || bytes.store(0, 4), || b.fence());
        let text = "\
function halve_f32(f32) {
    %0: f32 = param 0
    %1: f32 = 0.5
    %2: f32 = mul %0, %1
    return %2
}

kernel example(params 1, threads 32, shared 16) {
    var $0: f32
    var $1: u32
    %0: u64 = param 0
    %1: u32 = 0
    %2: f32 = 0.1
    %3: u32 = thread
    %5: u32 = 8
    %11: u32 = 4
    %15: i32 = 0
    set $0, %2
    set $1, %3
    loop @0 {
        %4: u32 = get $1
        %6: bool = ge %4, %5
        if %6 {
            break @0
        }
        // two lines
        %7: f32x4 = load.read_only global.f32 %0[%4]
        %8: f32 = lane %7, 3
        %9: bool = ne %8, %8
        %10: f32 = call halve_f32(%8) if %9 else %8
        set $0, %10
        %12: u32 = add %4, %11
        set $1, %12
    }
    %13: f32 = get $0
    %14: bool = lt %13, %2
    if %14 {
        store shared.u8 %1[%15], %11
    } else {
        fence
    }
}";
        assert_eq!(b.finish("example", 32).to_string(), text);
    }
}
