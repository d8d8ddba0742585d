//! The kernel for a domain with no inner axes: a packet for each of a GPU's threads, and a run of them for a CPU's block.

use super::form::Param;
use super::fused::Role;
use super::point::{Context, Point};
use crate::kernel::{Special, Val};

pub fn build<'b>(context: &Context<'b>) {
    let (b, form) = (context.b, context.form);
    b.when(!context.is_cancelled(), || {
        let origin = context.hoisted_origin();
        match form.axes_of(Role::Outer).skip(1).last() {
            _ if form.has_warps => context.for_each_unit(|unit| {
                let packet = unit * form.tiling.threads + b.special(Special::Thread).to(form.index);
                b.when(packet.lt(context.param(Param::Packets(Role::Outer))), || {
                    store_packet(context, &origin, packet)
                });
            }),
            Some(last) if form.tiling.weave.is_none() => line_by_line(context, &origin, last),
            _ => context.for_each_unit(|packet| store_packet(context, &origin, packet)),
        }
    });
}

pub fn store_packet<'b>(context: &Context<'b>, origin: &Point<'b>, packet: Val<'b>) {
    context.visit_packet(origin, Role::Outer, packet, &|point| store(context, point));
}

fn store<'b>(context: &Context<'b>, mut point: Point<'b>) {
    context.store_all(&mut point, &context.form.sinks, &|_| context.b.bool(true));
}

/// Finds the other coordinates, and what depends only on them, once for each line along the last axis.
fn line_by_line<'b>(context: &Context<'b>, origin: &Point<'b>, last: usize) {
    let (b, (first, end)) = (context.b, context.units_of_block());
    let next = b.variable(first);
    b.repeat(|done| {
        let start = next.get();
        b.leave_if(start.ge(end), done);
        let mut line = context.decode(origin, Role::Outer, start);
        let from = line.coordinates[last];
        let to = (from + (end - start)).min(context.param(Param::Steps(last)));
        line.bound &= !(1 << last);
        context.form.sinks.iter().for_each(|sink| context.hoist(&mut line, sink.term));
        b.range(from, to, 1, |step| match context.form.tiling.lanes {
            Some(lanes) => {
                context.visit_lanes(&line.at(last, step * lanes.count), lanes, &|point| store(context, point))
            }
            None => store(context, line.at(last, step)),
        });
        next.set(start + (to - from));
    });
}
