//! A session's output, in the cell that is running.
//! Invariant: a silent request shows nothing and asks nothing.

use std::io;

use data_encoding::BASE64;
use frit_gpu::Interrupt;
use frit_interp::{Display, Output, Result, Updater, error};
use serde_json::{Map, Value, json};

use super::iopub::Publisher;
use super::stdin::Asker;
use crate::html;

pub struct Notebook {
    pub publisher: Publisher,
    pub asker: Asker,
}

impl Output for Notebook {
    fn stdout(&mut self, text: &str) -> io::Result<()> {
        self.publisher.text("stdout", text)
    }

    fn stderr(&mut self, text: &str) -> io::Result<()> {
        self.publisher.text("stderr", text)
    }

    fn display(&mut self, display: &Display) -> io::Result<()> {
        // A command's plain report reads best joined with what is printed around it.
        if *display == (Display { ansi: display.ansi.clone(), ..Display::text(&display.text) }) {
            return self.stdout(&format!("{}\n", display.text));
        }
        self.publisher.running().inspect(|cause| self.publisher.publish(cause, "display_data", content(display)));
        Ok(())
    }

    fn updater(&self) -> Option<Updater> {
        let (publisher, cause) = (self.publisher.clone(), self.publisher.running());
        Some(Box::new(move |display| {
            cause.inspect(|cause| publisher.publish(cause, "update_display_data", content(display)));
            Ok(())
        }))
    }

    fn clear(&mut self, waits: bool) -> io::Result<()> {
        self.publisher
            .running()
            .inspect(|cause| self.publisher.publish(cause, "clear_output", json!({ "wait": waits })));
        Ok(())
    }

    fn read_line(&mut self, prompt: &str, interrupt: &Interrupt) -> Result<Option<String>> {
        let cause = self.publisher.running().filter(|cause| cause.flag("allow_stdin", false));
        let cause =
            cause.ok_or_else(|| error!(EOFError, "input() was called, but this front end cannot ask for input"))?;
        self.asker.ask(cause, prompt, interrupt)
    }

    fn is_notebook(&self) -> bool {
        true
    }
}

/// A display as the protocol's messages hold it, with each form under its media type.
pub fn content(display: &Display) -> Value {
    let object = |text: &Option<String>| -> Map<String, Value> {
        text.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    };
    let forms = [
        ("text/plain", Some(display.text.clone())),
        ("text/html", display.html.clone().or_else(|| display.table.as_ref().map(html::table))),
        ("image/png", display.png.as_ref().map(|bytes| BASE64.encode(bytes))),
    ];
    let mut data = object(&display.media);
    data.extend(forms.into_iter().filter_map(|(kind, form)| Some((kind.to_owned(), form?.into()))));
    let mut content = json!({ "data": data, "metadata": object(&display.metadata) });
    if let Some(id) = &display.id {
        content["transient"] = json!({ "display_id": id });
    }
    content
}
