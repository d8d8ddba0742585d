//! What became of a plain loop, and what stopped it from doing better, in words for `%explain` and `%profile`.

use std::rc::Rc;

use frit_gpu::DeviceId;
use frit_interp::{Interpreter, Span};

use super::schedules::Way;
use super::site::Variant;
use crate::Refusal;
use crate::map::Team;

#[derive(Clone, Default)]
pub enum Verdict {
    #[default]
    Cold,
    Refused(Refusal),
    BetterInterpreted,
    /// Compiled code would be quicker, but for the time that entering it takes.
    CostlyToEnter,
    Compiled {
        variant: Rc<Variant>,
        way: Way,
        device: DeviceId,
    },
    /// It was compiled so, but each run was too short to pay for its entry.
    Losing(Box<Verdict>),
}

impl Verdict {
    /// How compiled code is laid on threads.
    pub fn schedule(&self) -> String {
        let Verdict::Compiled { variant, way, device } = self else { return String::new() };
        let (schedule, root) =
            (&way.plan.schedule, variant.outcome.as_ref().ok().and_then(|own| own.schedules.as_ref()));
        let place = match (schedule.team, device) {
            (Team::Thread, _) => "one CPU thread".into(),
            (_, DeviceId::Cpu) => "all CPU threads".into(),
            (Team::Block, _) => format!("one block of {} threads on {device}", schedule.threads),
            _ => format!("{} blocks of {} threads on {device}", way.blocks, schedule.threads),
        };
        let sharing = match root.and_then(|root| schedule.shares.get(&root.outline.id)).map(|share| share.members) {
            Some(Team::Warp) => ", with a warp for each iteration",
            Some(Team::Block) => ", with a block for each iteration",
            Some(_) => ", which share its iterations",
            None if schedule.shares.is_empty() => "",
            None if schedule.barriers.is_empty() => ", each of which keeps its own elements from step to step",
            None => ", which share the work of each step and then wait for each other",
        };
        format!("one kernel on {place}{sharing}{}", if schedule.lanes.is_empty() { "" } else { ", with vectors" })
    }

    pub fn text(&self, interp: &Interpreter) -> String {
        let line = |span: Span| interp.sources().locate(span).map_or(0, |place| place.line);
        let because = |Refusal(reason, span): &Refusal| format!("{reason} (line {})", line(*span));
        match self {
            Verdict::Cold => "It is interpreted, since it has not run long enough to be worth compiling.".into(),
            Verdict::Refused(refusal) => format!("It is interpreted, because {}.", because(refusal)),
            Verdict::BetterInterpreted => {
                "It is interpreted, since its arrays are large enough to be quicker as kernels of their own.".into()
            }
            Verdict::CostlyToEnter => {
                "It is interpreted, since moving or copying its arrays for compiled code would take longer.".into()
            }
            Verdict::Losing(compiled) => {
                format!("It is mostly interpreted, since compiled code leaves it too soon. {}", compiled.text(interp))
            }
            Verdict::Compiled { variant, way, .. } => {
                let mut text = format!("It runs as {}.", self.schedule());
                let Ok(compiled) = &variant.outcome else { return text };
                let obstacle = compiled.schedules.as_ref().and_then(|own| own.outline.traits.obstacle);
                if let Some(obstacle) = obstacle {
                    text += &format!(" Its iterations run in order, because {obstacle}.");
                }
                if let Some((code, span)) = way.dependence.and_then(|span| Some((interp.sources().text(span)?, span))) {
                    let code = code.lines().next().unwrap_or_default();
                    text +=
                        &format!(" Its iterations run in order, because two may meet at {code} (line {}).", line(span));
                }
                if way.plan.schedule.team == Team::Thread && obstacle.is_none() && way.dependence.is_none() {
                    text += " It is too short to gain from more threads.";
                }
                for refusal in &compiled.nest.interpreted {
                    text += &format!(" A statement is left to the interpreter, because {}.", because(refusal));
                }
                text
            }
        }
    }
}
