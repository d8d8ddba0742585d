//! Strings whose characters a loop looks at, as in a sequence alignment. Each stands for a sequence of code points.

use crate::inputs::Pattern;
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym};
use crate::specialise::{Specialiser, Staged};
use frit_interp::{CompareOp, ErrorKind, Value};

impl<'b> Specialiser<'_, 'b> {
    /// A string's code points.
    pub fn codes(&mut self, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        let text = match sym {
            Sym::Record(Compound::Characters, codes) => return Ok(codes[0].clone()),
            Sym::Known(text @ Value::Str(_)) => text,
            _ => return Err(self.unexpected("taking characters from", sym)),
        };
        // One character is likely a key or a constant, which is better compiled in.
        let is_data = text.as_str().is_some_and(|text| text.chars().nth(1).is_some());
        for input in self.inferred.inputs.iter_mut().filter(|_| is_data) {
            if matches!(&input.pattern, Pattern::Exactly(known) if known.is(text)) {
                (input.pattern, self.is_stale) = (Pattern::Text, true);
            }
        }
        let characters = text.as_str().unwrap_or_default().chars().take(Sym::MOST_PARTS);
        self.bounded(Sym::tuple(characters.map(|character| self.int(u32::from(character).into()).into())))
    }

    /// `text[index]`
    pub(super) fn text_item(&mut self, text: &Sym<'b>, index: &Sym<'b>) -> Staged<Sym<'b>> {
        let codes = self.codes(text)?;
        if let Sym::Record(Compound::Slice, _) = index {
            return Ok(Sym::record(Compound::Characters, [self.get_item(&codes, index)?]));
        }
        let (index, length) = (self.index_number(index)?, self.length(&codes)?);
        let position = self.wrapped(&index, &length, "string index out of range", &[])?;
        let code = self.nth(&codes, &position).and_then(|code| self.index_number(&code))?;
        Ok(Sym::record(Compound::Characters, [Sym::tuple([code.into()])]))
    }

    /// `ord`, given a string's code points.
    pub fn ordinal(&mut self, codes: &Sym<'b>) -> Staged<Int<'b>> {
        let length = self.length(codes)?;
        let is_wrong = self.compare_ints(CompareOp::Ne, &length, &self.int(1));
        let message = "ord() expected a character, but string of length {} found";
        self.check(&is_wrong, ErrorKind::TypeError, message, &[length.into()])?;
        self.nth(codes, &self.int(0)).and_then(|code| self.index_number(&code))
    }
}
