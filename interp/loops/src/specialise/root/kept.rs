//! Drops what a hot loop would keep for the interpreter, but which the interpreter cannot come to need.

use frit_interp::code::{Liveness, Pc, Place};

use super::Root;
use crate::nest::{Kept, Nest, Node, retain, walk};
use crate::recipe::Recipe;
use crate::specialise::{Staged, Stop};

/// The built-ins that can read a function's variables without naming them.
const REFLECTIVE: [&str; 5] = ["locals", "vars", "dir", "eval", "exec"];

pub fn keep_only_what_is_needed(nest: &mut Nest, root: &Root<'_>, has_other_orders: bool) -> Staged<()> {
    let (code, mut latest) = (root.code, root.each().head);
    let mut exits: Vec<Pc> = vec![latest];
    walk(&nest.body, &mut |node| match node {
        Node::Checkpoint(pc) => latest = *pc,
        Node::Exit if !exits.contains(&latest) => exits.push(latest),
        _ => {}
    });
    let liveness = Liveness::of(code);
    let is_reflective = code.mentions.iter().any(|mention| REFLECTIVE.contains(&&*mention.name));
    let is_needed = |what: Kept| match what {
        Kept::Variable(variable) => match nest.variables[variable].place {
            place @ Place::Local(_) => is_reflective || exits.iter().any(|&pc| liveness.is_live(pc, place)),
            _ => true,
        },
        Kept::Iterable(id) | Kept::Position(id) => exits.iter().any(|pc| code.loops[id as usize].range().contains(pc)),
    };
    let mut is_doubtful = false;
    retain(&mut nest.body, &mut |node| match node {
        Node::Keep(what, ..) if !is_needed(*what) => false,
        Node::Keep(_, recipe, _) | Node::Append(_, recipe, ..) => {
            recipe.for_each_view(0, &mut |view, _, _| {
                is_doubtful |= matches!(view, Recipe::View { has_doubtful_order: true, .. })
            });
            true
        }
        _ => true,
    });
    nest.remove_dead_code();
    match is_doubtful && has_other_orders {
        true => {
            Err(Stop::Unsupported("it leaves behind an array that may not lie in C order".into(), root.each().span))
        }
        false => Ok(()),
    }
}
