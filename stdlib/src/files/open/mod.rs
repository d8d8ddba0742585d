//! `open`, and the methods of the files that it gives.
//! Invariant: as in Python, a write goes straight to its file. It gets there by the end of the input, at the latest.

mod arrays;
mod channel;

use std::cell::RefCell;
use std::fs::File;
use std::io::SeekFrom;
use std::rc::{Rc, Weak};

use channel::{Channel, Text};
use frit_interp::{Args, Builtin, Interpreter, Iter, Object, Registry, Result, Value, bail, error};

use super::about_file;
use super::stream::Stream;
use crate::python::codecs::Codec;

struct OpenFile {
    name: String,
    mode: String,
    /// `None` once it is closed.
    channel: RefCell<Option<Channel>>,
    itself: Weak<OpenFile>,
}

const OPEN: Builtin = Builtin::new(
    "open(file, mode='r', buffering=-1, encoding=None, errors=None, newline=None)",
    "Opens a file of text, or with `b` in the mode, of bytes.",
    ("with open('note.txt', 'w') as f: print('hi', file=f)\nopen('note.txt').read()", "'hi\\n'"),
    open,
);

macro_rules! method {
    ($name:literal $parameters:literal, $summary:literal, $call:literal => $shown:literal, $body:expr) => {
        Builtin::new(
            concat!($name, $parameters),
            $summary,
            (concat!("f = open('", $name, ".txt', 'w+'); f.write('a\\nb'); f.seek(0); ", $call), $shown),
            $body,
        )
    };
}

const METHODS: &[Builtin] = &[
    method!("read" "(self, size=-1, /)", "The rest, or this much of it.", "f.read(1)" => "'a'", |interp, args| {
        let most = size(interp, args)?;
        file(args)?.read(interp, most, false)
    }),
    method!("readline" "(self, size=-1, /)", "The next line, with its ending.", "f.readline()" => "'a\\n'", |interp, args| {
        let most = size(interp, args)?;
        file(args)?.read(interp, most, true)
    }),
    method!("readlines" "(self)", "The lines that are left.", "f.readlines()" => "['a\\n', 'b']", |interp, args| {
        interp.collect(&args[0]).map(Value::list)
    }),
    method!("write" "(self, data, /)", "Writes text or bytes, and gives their length.", "f.write('xy')" => "2", |interp, args| {
        file(args)?.write(interp, &args[1]).map(Value::from)
    }),
    method!("writelines" "(self, lines, /)", "Writes each, and adds no endings.", "f.writelines('xy'); f.read()" => "'b'", |interp, args| {
        let mut lines = interp.iterate(&args[1])?;
        while let Some(line) = lines.next(interp)? {
            file(args)?.write(interp, &line)?;
        }
        Ok(Value::None)
    }),
    method!("seek" "(self, offset, whence=0, /)", "Goes to a byte, counted from the start, from here (1) or from the end (2).", "f.seek(0, 2)" => "3", |interp, args| {
        let to = match (args.int(interp, 1)?, args.int(interp, 2)?) {
            (offset @ 0.., 0) => SeekFrom::Start(offset as u64),
            (offset, 1) => SeekFrom::Current(offset),
            (offset, 2) => SeekFrom::End(offset),
            _ => bail!(ValueError, "seek() takes a position from 0, and a whence of 0, 1 or 2"),
        };
        file(args)?.with(interp, |channel| channel.seek(to)).map(Value::from)
    }),
    method!("tell" "(self)", "The position, in bytes.", "f.readline(); f.tell()" => "2", |interp, args| {
        file(args)?.with(interp, Channel::position).map(Value::from)
    }),
    method!("truncate" "(self, size=-1, /)", "Ends the file here, or at this size.", "f.truncate(1); f.read()" => "'a'", |interp, args| {
        let size = size(interp, args)?;
        interp.settle()?;
        file(args)?.with(interp, |channel| {
            let size = size.map_or_else(|| channel.position(), |size| Ok(size as u64))?;
            channel.truncate(size).map(|()| size.into())
        })
    }),
    method!("flush" "(self)", "Sends on what has been written.", "print(f.flush())" => "None", |interp, args| {
        file(args)?.with(interp, Channel::flush).map(Value::from)
    }),
    method!("close" "(self)", "Flushes and closes it, as the end of a `with` does.", "f.close(); f.closed" => "True", close),
    method!("readable" "(self)", "Whether its mode lets it be read.", "f.readable()" => "True", |_, args| Ok(file(args)?.is_readable().into())),
    method!("writable" "(self)", "Whether its mode lets it be written.", "f.writable()" => "True", |_, args| Ok(file(args)?.is_writable().into())),
    method!("seekable" "(self)", "Whether it is an ordinary file, which has positions.", "f.seekable()" => "True", |interp, args| {
        file(args)?.with(interp, |channel| Ok(channel.stream().length().is_some().into()))
    }),
    method!("fileno" "(self)", "The system's number for it. What has been written is sent on first.", "f.fileno() > 2" => "True", |interp, args| {
        file(args)?.with(interp, |channel| channel.flush().map(|()| i64::from(channel.stream().descriptor()).into()))
    }),
    Builtin::private("__enter__(self)", |interp, args| file(args)?.with(interp, |_| Ok(args[0].clone()))),
    Builtin::private("__exit__(self, /, *exception)", close),
    Builtin::private("__iter__(self)", |_, args| Ok(args[0].clone())),
];

pub(super) fn register(registry: &mut Registry) {
    registry.functions("builtins", &[OPEN]);
    registry.methods("file", METHODS);
    arrays::register(registry);
}

pub(crate) fn is_open_file(value: &Value) -> bool {
    value.downcast::<OpenFile>().is_some()
}

fn open(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (name, mode) = (args.str(0)?, args.str(1)?);
    let count = |letters: &str| mode.matches(|letter| letters.contains(letter)).count();
    if count("rwxa") != 1 || count("bt") > 1 || count("+") > 1 || count("rwxabt+") != mode.len() {
        bail!(ValueError, "invalid mode: '{mode:.20}'");
    }
    let newline = args.optional_str(5)?;
    if !matches!(newline, None | Some("" | "\n" | "\r" | "\r\n")) {
        bail!(ValueError, "newline must be None, '', or a line's ending");
    }
    if mode.contains('b') && args[3..].iter().any(|option| !option.is_none()) {
        bail!(ValueError, "binary mode takes no encoding, errors or newline");
    }
    let text = Text::new(Codec::from_args(args, 3)?, !args[3].is_none(), newline);
    // A file must not be emptied after an error that should have stopped the program.
    interp.settle()?;
    let mut options = File::options();
    options.read(count("r+") > 0).write(count("wx+") > 0).append(count("a") > 0);
    options.create(count("wa") > 0).create_new(count("x") > 0).truncate(count("w") > 0);
    let stream = about_file(interp, name, |interp| match std::path::Path::new(name).is_dir() {
        true => Err(std::io::Error::from_raw_os_error(libc::EISDIR).into()),
        false => Ok(Stream::open_with(interp, name.as_ref(), &mut options)?),
    })?;
    let end = stream.length().filter(|_| mode.contains('a'));
    let mut channel = Channel::new(stream, (!mode.contains('b')).then_some(text));
    end.map(|end| channel.seek(SeekFrom::Start(end))).transpose()?;
    let (name, mode, channel) = (name.to_owned(), mode.to_owned(), Some(channel).into());
    let file: Rc<dyn Object> = Rc::new_cyclic(|itself| OpenFile { name, mode, channel, itself: itself.clone() });
    interp.flush_later(Rc::downgrade(&file));
    Ok(Value::Object(file))
}

fn file<'a>(args: &'a Args) -> Result<&'a OpenFile> {
    args[0].downcast().ok_or_else(|| args.wrong_type(0, "an open file"))
}

fn size(interp: &mut Interpreter, args: &Args) -> Result<Option<usize>> {
    Ok(args.optional(1).map(|_| args.int(interp, 1)).transpose()?.and_then(|size| size.try_into().ok()))
}

fn close(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let file = file(args)?;
    let flushed = file.channel.take().map_or(Ok(()), |mut channel| channel.flush());
    about_file(interp, &file.name, |_| flushed).map(Value::from)
}

impl OpenFile {
    fn is_readable(&self) -> bool {
        self.mode.contains(['r', '+'])
    }

    fn is_writable(&self) -> bool {
        self.mode.contains(['w', 'x', 'a', '+'])
    }

    fn with<T>(&self, interp: &mut Interpreter, work: impl FnOnce(&mut Channel) -> Result<T>) -> Result<T> {
        let mut channel = self.channel.borrow_mut();
        let channel = channel.as_mut().ok_or_else(|| error!(ValueError, "I/O operation on closed file."))?;
        about_file(interp, &self.name, |_| work(channel))
    }

    fn read(&self, interp: &mut Interpreter, most: Option<usize>, is_line: bool) -> Result<Value> {
        self.with(interp, |channel| match channel.text {
            _ if !self.is_readable() => bail!(OSError, "not readable"),
            Some(_) => Value::try_str(&channel.read_text(most, is_line)?),
            None => channel.read_bytes(most, is_line).map(Value::bytes),
        })
    }

    /// Gives the number of characters or bytes.
    fn write(&self, interp: &mut Interpreter, data: &Value) -> Result<usize> {
        let data = match data {
            Value::Array(_) => Value::bytes(super::array_bytes(interp, data)?),
            _ if data.foreign().is_some() => interp.ask_python("buffer_bytes", [data.clone()])?.unwrap_or(data.clone()),
            _ => data.clone(),
        };
        interp.settle()?;
        self.with(interp, |channel| match (&channel.text, data.as_str(), data.as_bytes()) {
            _ if !self.is_writable() => bail!(OSError, "not writable"),
            (Some(_), Some(text), _) => channel.write_text(text),
            (None, _, Some(bytes)) => channel.write_bytes(&bytes),
            (Some(_), ..) => bail!(TypeError, "write() argument must be str, not {}", data.type_name()),
            (None, ..) => bail!(TypeError, "a bytes-like object is required, not '{}'", data.type_name()),
        })?;
        interp.length(&data)
    }
}

impl Object for OpenFile {
    fn type_name(&self) -> &str {
        "file"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["next"]
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        Ok(format!("<file name='{}' mode='{}'>", self.name, self.mode))
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok(match name {
            "name" => Some(self.name.as_str().into()),
            "mode" => Some(self.mode.as_str().into()),
            "closed" => Some(self.channel.borrow().is_none().into()),
            "encoding" => self.channel.borrow().as_ref().and_then(|own| Some(own.text.as_ref()?.codec.name().into())),
            _ => None,
        })
    }

    fn attribute_names(&self) -> Vec<String> {
        ["name", "mode", "closed", "encoding"].map(String::from).into()
    }

    fn iterate(&self, _: &mut Interpreter) -> Result<Option<Iter>> {
        Ok(self.itself.upgrade().map(|file| {
            Iter::from_fn(move |interp| {
                let line = file.read(interp, None, true)?;
                Ok(interp.truth(&line)?.then_some(line))
            })
        }))
    }

    fn flush(&self) -> Result<()> {
        self.channel.borrow_mut().as_mut().map_or(Ok(()), Channel::flush).map_err(|error| error.about_file(&self.name))
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Err(error) = Object::flush(self) {
            eprintln!("note: a file was dropped with writes that failed: {error}");
        }
    }
}
