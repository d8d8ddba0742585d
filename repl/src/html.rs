//! The tables and listings of commands as HTML, for notebooks.
//! Invariant: all text is escaped, and styles are inline and leave the theme's own colours and fonts in place.

use std::fmt::Write;

use colored::Color;
use frit_interp::Table;
use frit_stdlib::display::html::{escaped, framed};

pub fn table(table: &Table) -> String {
    let sides: Vec<_> = (0..table.header.len()).map(|at| if table.is_numeric(at) { "right" } else { "left" }).collect();
    let row = |tag: &str, cells: &[String]| {
        let cell =
            |(text, side): (&String, _)| format!(r#"<{tag} style="text-align:{side}">{}</{tag}>"#, escaped(text));
        format!(
            "<tr>{}</tr>",
            cells.iter().zip(sides.iter().chain(std::iter::repeat(&"left"))).map(cell).collect::<String>()
        )
    };
    let body: String = table.rows.iter().map(|cells| row("td", cells)).collect();
    framed(&format!(
        r#"<table style="margin:0"><thead>{}</thead><tbody>{body}</tbody></table>"#,
        row("th", &table.header)
    ))
}

/// Code in a box that scrolls.
pub fn listing<'a>(pieces: impl Iterator<Item = (&'a str, Option<Color>)>) -> String {
    let mut code = String::new();
    for (text, colour) in pieces {
        // Mid tones, which read on light and dark themes alike.
        let colour = colour.map(|colour| match colour {
            Color::Green => "#2e9447",
            Color::Yellow => "#b8800a",
            Color::Blue => "#3b7ddd",
            Color::Magenta => "#a663d6",
            Color::Cyan => "#14969e",
            _ => "#888",
        });
        match colour {
            Some(colour) => _ = write!(code, r#"<span style="color:{colour}">{}</span>"#, escaped(text)),
            None => code += &escaped(text),
        }
    }
    framed(&format!(
        r#"<pre style="margin:0;max-height:24em;overflow:auto;white-space:pre;tab-size:4;font-size:13px">{code}</pre>"#
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_text_stays_text() {
        let html = table(&Table { header: vec!["<b>".into()], rows: vec![vec!["a & \"<script>\"".into()]] });
        assert!(html.contains("&lt;b&gt;") && html.contains("a &amp; &quot;&lt;script&gt;&quot;"), "{html}");
    }
}
