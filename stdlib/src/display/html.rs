//! What all the HTML for notebooks shares.
//! Invariant: all text is escaped, and styles are inline and leave the theme's own colours in place.

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The classes keep MathJax from reading text between dollar signs as TeX.
pub fn framed(content: &str) -> String {
    format!(r#"<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{content}</div>"#)
}
