//! Statements: branches, loops, calls and barriers.

use frit_kernel::{Call, Comment, Function, Stmt, Ty, Value};

use super::emitter::{Emitter, Lanes, Operand, bit_type, emit, int, list, type_name};
use super::{source_files, symbol};

/// Longer comments are cut.
const COMMENT_CHARS: usize = 200;

impl Emitter<'_> {
    pub fn statements(&mut self, stmts: &[Stmt]) {
        stmts.iter().for_each(|stmt| self.statement(stmt));
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, expr) => self.values[value.0 as usize] = self.expr(expr, self.type_of(*value)),
            Stmt::Set(var, value) => {
                self.assign(self.type_of(*value).ty, &self.vars[var.0 as usize].clone(), &self.lanes(*value));
            }
            Stmt::Store(place, sharing, value) => self.store(place, *sharing, *value),
            Stmt::If(condition, then, otherwise) => self.branch(self.lane(*condition, 0), then, otherwise),
            Stmt::Block(label, inner) => {
                self.statements(inner);
                self.label(format_args!("$done{}", label.0));
            }
            Stmt::Loop(label, inner) => {
                self.label(format_args!("$loop{}", label.0));
                self.statements(inner);
                emit!(self, "bra $loop{}", label.0);
                self.label(format_args!("$done{}", label.0));
            }
            Stmt::Break(label) => emit!(self, "bra $done{}", label.0),
            Stmt::Call(call) => self.call(call),
            Stmt::Barrier => emit!(self, "bar.sync 0"),
            Stmt::WarpBarrier => emit!(self, "bar.warp.sync -1"),
            Stmt::Prefetch(place) => self.prefetch(place),
            Stmt::Fence => self.fence(),
            Stmt::Tile(tile) => self.tile(tile),
            Stmt::Comment(comment) => self.comment(comment),
        }
    }

    fn comment(&mut self, Comment { text, line }: &Comment) {
        self.line(format_args!("// {}", printable(text)));
        if let Some((file, line)) = line {
            let number = 1 + source_files(self.body).iter().take_while(|known| *known != file).count();
            self.line(format_args!(".loc {number} {line} 1"));
        }
    }

    fn branch(&mut self, condition: Operand, then: &[Stmt], otherwise: &[Stmt]) {
        if let [Stmt::Break(label)] = then {
            emit!(self, "@{condition} bra $done{}", label.0);
            return self.statements(otherwise);
        }
        let skip = self.mark(if otherwise.is_empty() { "endif" } else { "else" });
        emit!(self, "@!{condition} bra {skip}");
        self.statements(then);
        if otherwise.is_empty() {
            return self.label(skip);
        }
        let end = self.mark("endif");
        emit!(self, "bra {end}");
        self.label(skip);
        self.statements(otherwise);
        self.label(end);
    }

    fn call(&mut self, call: &Call) {
        for &result in &call.results {
            self.values[result.0 as usize] = self.registers(self.type_of(result));
        }
        let Some(&first) = call.results.first() else { return };
        let Some(guard) = &call.guard else {
            return (0..self.type_of(first).lanes.into()).for_each(|lane| self.call_lane(call, lane));
        };
        for (&result, &otherwise) in call.results.iter().zip(&guard.otherwise) {
            self.assign(self.type_of(result).ty, &self.lanes(result), &self.lanes(otherwise));
        }
        let conditions = self.lanes(guard.condition);
        let any = self.any(&conditions);
        self.cold_path(any, |emitter| {
            for (lane, condition) in conditions.iter().enumerate() {
                let skip = emitter.mark("skip");
                emit!(emitter, "@!{condition} bra {skip}");
                emitter.call_lane(call, lane);
                emitter.label(skip);
            }
        });
    }

    fn call_lane(&mut self, call: &Call, lane: usize) {
        let args: Lanes = call.args.iter().map(|&arg| self.passed(arg, lane).1).collect();
        self.line(format_args!("{{ .param .align 8 .b8 returned[{}];", 8 * call.results.len()));
        emit!(self, "call (returned), {}, ({})", symbol("fn", &call.function.name), list(&args));
        for (slot, &result) in call.results.iter().enumerate() {
            self.load_param(self.lane(result, lane), self.type_of(result).ty, "returned", slot as u32);
        }
        self.line("}");
    }

    /// One lane as calls pass it: in a register, and a boolean as a word.
    fn passed(&mut self, value: Value, lane: usize) -> (Ty, Operand) {
        match (self.type_of(value).ty, self.lane(value, lane)) {
            (Ty::Bool, flag) => (Ty::U32, self.compute(Ty::U32, "selp.u32", &[int(Ty::U32, 1), int(Ty::U32, 0), flag])),
            (ty, operand) => (ty, self.in_register(ty, operand)),
        }
    }

    pub fn in_register(&mut self, ty: Ty, operand: Operand) -> Operand {
        match operand {
            Operand::Immediate(_) => self.compute(ty, format_args!("mov.{}", type_name(ty)), &[operand]),
            _ => operand,
        }
    }

    pub fn in_registers(&mut self, value: Value) -> Lanes {
        let ty = self.type_of(value).ty;
        self.lanes(value).into_iter().map(|lane| self.in_register(ty, lane)).collect()
    }

    /// Reads one 8-byte slot of a parameter array.
    pub fn load_param(&mut self, target: Operand, ty: Ty, array: &str, slot: u32) {
        if ty == Ty::Bool {
            let word = self.register(Ty::U32);
            self.load_param(word, Ty::U32, array, slot);
            emit!(self, "setp.ne.u32 {target}, {word}, 0");
        } else {
            emit!(self, "ld.param.{} {target}, [{array}+{}]", type_name(ty), 8 * slot);
        }
    }

    /// Writes the code of a function, and returns its parameter list.
    pub fn function_body(&mut self, function: &Function) -> String {
        let (mut declarations, mut arguments) = (Vec::new(), Vec::new());
        for (slot, &ty) in function.params.iter().enumerate() {
            let argument = Operand::Argument(slot as u32);
            declarations.push(format!(".reg .{} {argument}", if ty == Ty::Bool { "b32" } else { bit_type(ty) }));
            arguments.push(match ty {
                Ty::Bool => self.compute(ty, "setp.ne.u32", &[argument, int(Ty::U32, 0)]),
                _ => argument,
            });
        }
        self.arguments = Some(arguments);
        self.statements(&function.body.stmts);
        for (slot, &result) in function.results.iter().enumerate() {
            let (ty, operand) = self.passed(result, 0);
            emit!(self, "st.param.{} [results+{}], {operand}", type_name(ty), 8 * slot);
        }
        declarations.join(", ")
    }
}

/// PTX is ASCII, and a line break would turn the rest of a comment into code, as might a backslash before one.
pub fn printable(text: &str) -> String {
    let safe = |c: char| match c {
        '\\' => '/',
        ' '..='~' => c,
        _ if c.is_whitespace() => ' ',
        _ => '?',
    };
    text.chars().take(COMMENT_CHARS).map(safe).collect()
}
