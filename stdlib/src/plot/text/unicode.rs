//! A formula on one line of a terminal.
//! Invariant: where Unicode has no small form, `^`, `_` and brackets keep the meaning.

use super::formula::{BINARY_GAP, Class, Node, gaps};

pub fn text(node: &Node) -> String {
    match node {
        Node::Symbols(text, ..) => text.clone(),
        Node::Space(width) => if *width > 0.1 { " " } else { "" }.to_owned(),
        Node::Row(nodes) => row(nodes),
        Node::Fenced([open, close], inner) => open.iter().copied().chain(text(inner).chars()).chain(*close).collect(),
        Node::Scripts { base, scripts: [lower, upper], .. } => {
            let script = |script: &Option<Box<Node>>, mark: char, small: fn(&str) -> Option<String>| {
                let Some(script) = script else { return String::new() };
                small(&text(script)).unwrap_or_else(|| format!("{mark}{}", bracketed(script)))
            };
            let is_compound = matches!(&**base, Node::Row(nodes) if nodes.len() > 1 && nodes.iter().any(is_operator));
            let base = if is_compound || is_fraction(base) { bracketed(base) } else { text(base) };
            format!("{base}{}{}", script(lower, '_', subscript), script(upper, '^', superscript))
        }
        Node::Accent { base, mark, .. } => {
            let combining = translated(
                &mark.to_string(),
                "‾_^~˙¨→←´`˘ˇ˚",
                "\u{304}\u{332}\u{302}\u{303}\u{307}\u{308}\u{20d7}\u{20d6}\u{301}\u{300}\u{306}\u{30c}\u{30a}",
            );
            match combining {
                Some(combining) => text(base).chars().map(|c| format!("{c}{combining}")).collect(),
                None => format!("{mark}{}", bracketed(base)),
            }
        }
        Node::Fraction { parts, has_rule, .. } => {
            format!("{}{}{}", bracketed(&parts[0]), if *has_rule { "/" } else { "; " }, bracketed(&parts[1]))
        }
        Node::Root { base, index } => {
            let index =
                index.as_ref().map(|index| superscript(&text(index)).unwrap_or_else(|| format!("[{}]", text(index))));
            format!("{}√{}", index.unwrap_or_default(), bracketed(base))
        }
        Node::Negated(base) => text(base) + "\u{338}",
    }
}

fn is_operator(node: &Node) -> bool {
    matches!(node.class(), Class::Binary | Class::Relation)
}

fn is_fraction(node: &Node) -> bool {
    match node {
        Node::Row(nodes) => matches!(&nodes[..], [only] if is_fraction(only)),
        _ => matches!(node, Node::Fraction { has_rule: true, .. }),
    }
}

fn row(nodes: &[Node]) -> String {
    let (mut line, mut is_open) = (String::new(), false);
    for (k, (node, gap)) in nodes.iter().zip(gaps(nodes)).enumerate() {
        let is_factor = |node: &Node| matches!(node.class(), Class::Ordinary | Class::Open | Class::Function);
        // Sums are written close up, to save columns.
        let is_in_sum = gap == BINARY_GAP;
        if (gap > 0.0 && !is_in_sum) || (is_open && is_factor(node)) {
            line.push(' ');
        }
        let own = text(node);
        // What follows `x_y` or `√x` at once would seem to be part of it.
        is_open = matches!(node, Node::Scripts { .. } | Node::Root { .. })
            && own.contains(['_', '^', '√'])
            && !own.ends_with(')');
        let is_multiplied = is_fraction(node) && nodes.get(k + 1).is_some_and(is_factor);
        line += &if is_multiplied { format!("({own})") } else { own };
    }
    line
}

fn bracketed(node: &Node) -> String {
    let text = text(node);
    if text.chars().count() > 1 && !text.chars().all(|c| c.is_ascii_digit()) { format!("({text})") } else { text }
}

pub fn superscript(text: &str) -> Option<String> {
    translated(text, "0123456789+-−=()∘°′∗abcdeijkmnptxyT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾°°′*ᵃᵇᶜᵈᵉⁱʲᵏᵐⁿᵖᵗˣʸᵀ")
}

fn subscript(text: &str) -> Option<String> {
    translated(text, "0123456789+−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ")
}

fn translated(text: &str, from: &str, to: &str) -> Option<String> {
    text.chars().map(|c| to.chars().nth(from.chars().position(|known| known == c)?)).collect()
}
