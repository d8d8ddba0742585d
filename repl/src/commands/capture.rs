//! `%%capture`, and the object that holds what it caught.
//! Invariant: the session has its own output back when the cell ends, however it ends.

use std::cell::RefCell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use frit_gpu::Interrupt;
use frit_interp::{CallArgs, Captured, Command, Display, Interpreter, Native, Object, Output, Result, Value};
use frit_stdlib::Ending;

use super::arguments::words;
use super::misuse;
use crate::assist::path::is_in_name;
use crate::session::{echo, with_figures};

const FLAGS: [&str; 3] = ["--no-stdout", "--no-stderr", "--no-display"];

#[derive(Clone, Default)]
struct Caught {
    stdout: String,
    stderr: String,
    displays: Vec<Display>,
}

struct Catcher {
    outer: Rc<RefCell<Box<dyn Output>>>,
    caught: Rc<RefCell<Caught>>,
    /// Which of `FLAGS` were given.
    passes: [bool; 3],
}

pub fn capture(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (flags, names): (Vec<_>, Vec<_>) = words(command)?.into_iter().partition(|word| FLAGS.contains(&&**word));
    let is_name = |word: &String| word.chars().all(is_in_name);
    if names.len() > 1 || !names.iter().all(is_name) {
        return Err(misuse(command, format!("%%capture takes one name, and {}", FLAGS.join(", "))));
    }
    let code = command.body.as_deref().unwrap_or_default();
    let program = interp.compile_argument(command, code)?;
    let outer = Rc::new(RefCell::new(interp.replace_output(Box::new(Captured::default()))));
    let (caught, passes) = (Rc::new(RefCell::default()), FLAGS.map(|flag| flags.iter().any(|given| given == flag)));
    interp.replace_output(Box::new(Catcher { outer: outer.clone(), caught: caught.clone(), passes }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        with_figures(interp, Ending::Input, |interp| {
            let value = interp.execute(&program)?;
            echo(interp, value, code)?.map_or(Ok(()), |display| interp.display(&display))?;
            interp.settle()
        })
    }));
    interp.replace_output(outer.replace(Box::new(Captured::default())));
    if let Some(name) = names.first() {
        interp.set_global(name, Value::object(caught.take()));
    }
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(Value::from)
}

impl Output for Catcher {
    fn stdout(&mut self, text: &str) -> io::Result<()> {
        if self.passes[0] {
            return self.outer.borrow_mut().stdout(text);
        }
        self.caught.borrow_mut().stdout += text;
        Ok(())
    }

    fn stderr(&mut self, text: &str) -> io::Result<()> {
        if self.passes[1] {
            return self.outer.borrow_mut().stderr(text);
        }
        self.caught.borrow_mut().stderr += text;
        Ok(())
    }

    fn display(&mut self, display: &Display) -> io::Result<()> {
        if self.passes[2] {
            return self.outer.borrow_mut().display(display);
        }
        self.caught.borrow_mut().displays.push(display.clone());
        Ok(())
    }

    fn read_line(&mut self, prompt: &str, interrupt: &Interrupt) -> Result<Option<String>> {
        self.outer.borrow_mut().read_line(prompt, interrupt)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.outer.borrow_mut().flush()
    }

    fn is_notebook(&self) -> bool {
        self.outer.borrow().is_notebook()
    }
}

impl Caught {
    fn show(&self, interp: &mut Interpreter) -> Result<Value> {
        interp.print(&self.stdout)?;
        interp.output().stderr(&self.stderr)?;
        self.displays.iter().try_for_each(|display| interp.display(display)).map(Value::from)
    }
}

impl Object for Caught {
    fn type_name(&self) -> &str {
        "CapturedIO"
    }

    fn str(&self, _: &mut Interpreter) -> Result<String> {
        Ok(self.stdout.clone())
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok(match name {
            "stdout" => Some(self.stdout.as_str().into()),
            "stderr" => Some(self.stderr.as_str().into()),
            "show" => {
                let caught = self.clone();
                Some(Native::closure("show()", move |interp, _| caught.show(interp)))
            }
            _ => None,
        })
    }

    fn attribute_names(&self) -> Vec<String> {
        ["show", "stderr", "stdout"].map(String::from).into()
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, interp: &mut Interpreter, _: CallArgs) -> Result<Value> {
        self.show(interp)
    }
}
