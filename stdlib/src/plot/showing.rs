//! Shows figures: once, or again and again in one place while a loop runs.
//! Invariant: frames take a small share of the loop's time. One that would take more is dropped, but never the last.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use frit_gpu::Interrupt;
use frit_interp::{Args, Builtin, Display, Interpreter, Result, Value, error};

use super::chart::Chart;
use super::fields::Fields;
use super::{MODULE, picture, prepare, terminal};
use crate::{display, timing};

/// The width of a plot in text that goes to no terminal.
const PLAIN_COLUMNS: usize = 80;
/// The height in pixels of a line of text on a screen for which a figure's own dpi is right.
const USUAL_LINE: f64 = 17.0;
/// Of a loop's time, frames take at most this share.
const SHARE: f64 = 0.04;
/// No more than 25 frames are drawn in a second.
const SHORTEST_FRAME: Duration = Duration::from_millis(40);
/// A shorter pause is how programs ask for a redraw, and is not waited for.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

pub const PRIMITIVES: &[Builtin] = &[
    Builtin::private("_display(figure)", |interp, args| {
        let (id, display) = (display::new_id(), render(interp, &args[0])?);
        interp.display(&Display { id: Some(id.clone()), ..display })?;
        interp.state::<Pace>().last_frame = Some(Instant::now());
        Ok(id.into())
    }),
    Builtin::private("_replace(figure, id, is_owed)", replace),
    Builtin::private("_is_frame_due()", |interp, _| interp.state::<Pace>().is_due().map(Value::from)),
    Builtin::private("_wait(seconds)", wait),
    Builtin::private("_can_redraw()", |interp, _| Ok(interp.output().updater().is_some().into())),
    Builtin::private("_is_terminal()", |interp, _| Ok(interp.output().columns().is_some().into())),
    Builtin::private("_is_notebook()", |interp, _| Ok(interp.output().is_notebook().into())),
    Builtin::private("_note_use()", |interp, _| {
        interp.state::<Pace>().is_in_use = true;
        Ok(Value::None)
    }),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Script,
    /// A notebook's cell, or an input at the prompt.
    Input,
}

/// Shows the figures that are due when some code ends.
pub fn conclude_figures(interp: &mut Interpreter, ending: Ending) -> Result<()> {
    let concluded = tell_library(interp, "_conclude", ending == Ending::Input);
    let pace = interp.state::<Pace>();
    pace.debt = Duration::ZERO;
    pace.finish_painting().and(concluded)
}

/// The output is being erased, now or when more comes, and the figures' places with it.
pub fn forget_places(interp: &mut Interpreter, waits: bool) -> Result<()> {
    interp.state::<Pace>().finish_painting()?;
    tell_library(interp, "_forget_places", waits)
}

/// The program is about to wait for the user, who must see the figures as they are.
pub fn catch_up(interp: &mut Interpreter) -> Result<()> {
    tell_library(interp, "_draw_frames", true)
}

/// A program that has made no figure is spared the loading of the library.
fn tell_library(interp: &mut Interpreter, function: &str, flag: bool) -> Result<()> {
    if !interp.state::<Pace>().is_in_use {
        return Ok(());
    }
    let function = interp.builtin(&format!("{MODULE}.{function}"))?;
    interp.call(&function, [flag.into()]).map(drop)
}

/// The picture of a value, if it is a figure with something in it.
pub fn figure_display(interp: &mut Interpreter, value: &Value) -> Result<Option<Display>> {
    const METHOD: &str = "_record_to_display";
    let Some(method) = value.as_instance().and_then(|instance| instance.class().defined(METHOD)) else {
        return Ok(None);
    };
    let record = interp.call(&method, [value.clone()])?;
    (!record.is_none()).then(|| render(interp, &record)).transpose()
}

fn render(interp: &mut Interpreter, figure: &Value) -> Result<Display> {
    Frame::of(interp, figure)?.paint(interp.runtime().interrupt()).map_err(|failure| failure.into_error())
}

/// All that is needed to draw a figure, which any thread can do.
struct Frame {
    chart: Chart,
    columns: Option<usize>,
    has_pixels: bool,
}

/// An `Error` cannot leave its thread.
struct Failure(frit_interp::ErrorKind, String);

impl Failure {
    fn of(error: impl Into<frit_interp::Error>) -> Failure {
        let error = error.into();
        Failure(error.kind(), error.message().to_owned())
    }

    fn into_error(self) -> frit_interp::Error {
        frit_interp::Error::new(self.0, self.1)
    }
}

impl Frame {
    fn of(interp: &mut Interpreter, figure: &Value) -> Result<Frame> {
        let (figure, room) = (Fields::of(figure)?, interp.output().picture_room());
        let (inches, mut dpi) = (figure.numbers::<2>("size")?, figure.number("dpi")?);
        if let Some(room) = room {
            dpi = (dpi * (room.line / USUAL_LINE).max(1.0)).min(room.size[0] / inches[0]).min(room.size[1] / inches[1]);
        }
        let (columns, has_pixels) = (interp.output().columns(), room.is_some() || interp.output().is_notebook());
        Ok(Frame { chart: prepare::chart(interp, &figure, dpi)?, columns, has_pixels })
    }

    fn paint(&self, interrupt: &Interrupt) -> Result<Display, Failure> {
        let text = |has_colour| terminal::draw(&self.chart, self.columns.unwrap_or(PLAIN_COLUMNS), has_colour);
        let png = self.has_pixels.then(|| picture::draw(&self.chart, false).to_png(interrupt));
        let ansi = (self.columns.is_some() && !self.has_pixels).then(|| text(true));
        // Knowing the size, a browser keeps the page still while it loads the next frame.
        let [width, height] = self.chart.size;
        let metadata =
            Some(serde_json::json!({ "image/png": { "width": width as u32, "height": height as u32 } }).to_string());
        Ok(Display { png: png.transpose().map_err(Failure::of)?, ansi, metadata, ..Display::text(text(false)) })
    }
}

#[derive(Default)]
struct Pace {
    is_in_use: bool,
    last_frame: Option<Instant>,
    /// What the last frames cost the loop, less the pauses that were cut short to make up for it.
    debt: Duration,
    painters: Vec<JoinHandle<Result<(), Failure>>>,
}

impl Pace {
    fn is_due(&mut self) -> Result<bool> {
        let rest = self.debt.div_f64(SHARE).max(SHORTEST_FRAME);
        if self.last_frame.is_some_and(|last| last.elapsed() < rest)
            || !self.painters.iter().all(JoinHandle::is_finished)
        {
            return Ok(false);
        }
        self.debt = Duration::ZERO;
        self.finish_painting().map(|()| true)
    }

    fn finish_painting(&mut self) -> Result<()> {
        let outcomes: Vec<_> = self.painters.drain(..).map(JoinHandle::join).collect();
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            Ok(painted) => painted.map_err(Failure::into_error),
            Err(panic) => std::panic::resume_unwind(panic),
        })
    }
}

/// Only the reduction holds the loop up, while another thread paints the frame and sends it, unless it is owed.
fn replace(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (id, is_owed) = (Some(args.str(1)?.to_owned()), args.bool(interp, 2)?);
    if is_owed {
        interp.state::<Pace>().finish_painting()?;
    }
    let Some(update) = interp.output().updater() else { return Ok(Value::None) };
    // The loop's own work, and compiling, which happens once, are no part of the frame's cost.
    interp.runtime().flush()?;
    interp.runtime().wait()?;
    interp.settle()?;
    let (start, compiling) = (Instant::now(), interp.runtime().stats()?.compile_seconds);
    let frame = Frame::of(interp, &args[0])?;
    let compiling = Duration::from_secs_f64((interp.runtime().stats()?.compile_seconds - compiling).max(0.0));
    // A frame that has been started is finished, so Ctrl-C leaves a whole picture.
    let paint = move || update(&Display { id, ..frame.paint(&Interrupt::default())? }).map_err(Failure::of);
    let painter = thread::Builder::new().name("painter".into()).spawn(paint)?;
    let pace = interp.state::<Pace>();
    pace.painters.push(painter);
    if is_owed {
        pace.finish_painting()?;
    }
    pace.debt += start.elapsed().saturating_sub(compiling);
    pace.last_frame = Some(Instant::now());
    Ok(Value::None)
}

/// Time that was spent on drawing counts towards a pause.
fn wait(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let seconds = args.float(interp, 0)?;
    let asked = Duration::try_from_secs_f64(if seconds < 0.0 { 0.0 } else { seconds });
    let asked = asked.map_err(|_| error!(ValueError, "a pause must be finite, not {seconds}"))?;
    if asked >= SHORTEST_WAIT {
        let pace = interp.state::<Pace>();
        let repaid = pace.debt.min(asked);
        pace.debt -= repaid;
        timing::sleep_for(interp, asked - repaid)?;
    }
    Ok(Value::None)
}
