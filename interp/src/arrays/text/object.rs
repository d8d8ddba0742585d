//! An array of text as a program sees it: indexing, comparing, iterating and printing.
//! Invariant: its class is `ndarray`, and an element is a plain `str`.

use frit_gpu::{Array, broadcast_shapes};

use super::super::print::{self, Options};
use super::super::{Flat, apply, compare_func, contains, fresh, to_array};
use super::{TextArray, TextBuilder, TextDType, cut, holds_text, not_numbers, ranked, to_text};
use crate::{BinaryOp, CompareOp, Interpreter, Iter, Native, Object, Result, Value, bail, limits};

impl TextArray {
    fn codes(&self) -> Value {
        self.codes.clone().into()
    }

    /// The codes that assigning a value writes.
    fn encoded(&self, interp: &mut Interpreter, value: &Value) -> Result<Value> {
        if let Value::Str(text) = value {
            return Ok(i64::from(self.table.code(cut(text, self.width))?).into());
        }
        let text = to_text(interp, value, Some(TextDType(0)))?;
        Ok(fresh(text.copied_to(interp.runtime(), &self.table, self.width)?.codes))
    }

    fn each_decoded(&self, interp: &mut Interpreter, codes: &Value) -> Result<Option<Iter>> {
        let (text, mut codes) = (self.clone(), interp.iterate(codes)?);
        Ok(Some(Iter::from_fn(move |interp| codes.next(interp)?.map(|codes| text.decoded(interp, codes)).transpose())))
    }

    /// The current options, with a formatter that shows a code as its string.
    fn print_options(&self, interp: &mut Interpreter) -> Options {
        let (table, options) = (self.table.clone(), interp.state::<Options>().clone());
        let chosen = print::formatter_among(&["numpystr", "str_kind", "all"], &options);
        let show = Native::closure("show(code)", move |interp, args| {
            let text = Value::from(table.string(args.int(interp, 0)?)?);
            match &chosen {
                Some(formatter) => interp.call(formatter, [text]),
                None => interp.repr(&text).map(Value::from),
            }
        });
        Options { formatter: Value::dict([("int", show)]), ..options }
    }

    /// Codes for both sides that compare as their strings do under `op`.
    fn comparable(&self, interp: &Interpreter, op: CompareOp, other: TextArray) -> Result<[Array; 2]> {
        if !matches!(op, CompareOp::Eq | CompareOp::Ne) {
            let both = ranked(interp.runtime(), &[self.clone(), other])?;
            return Ok([both[0].codes.clone(), both[1].codes.clone()]);
        }
        let strings = self.table.0.borrow();
        let code_of = |text: &std::rc::Rc<str>| Ok(strings.get_index_of(text).map_or(-1, |code| code as i32));
        Ok([self.codes.clone(), other.translated(interp.runtime(), code_of)?])
    }
}

impl Object for TextArray {
    fn type_name(&self) -> &str {
        "numpy.ndarray"
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        let options = self.print_options(interp);
        print::array_repr(interp, &self.codes, &options, Some(format!("'{}'", TextDType(self.width).code())))
    }

    fn str(&self, interp: &mut Interpreter) -> Result<String> {
        if self.codes.rank() == 0 {
            return Ok(self.strings(interp.runtime())?.concat());
        }
        let options = self.print_options(interp);
        print::array_text(interp, &self.codes, &options, " ", (0, 0))
    }

    fn truth(&self, interp: &mut Interpreter) -> Result<bool> {
        match self.compare(interp, CompareOp::Ne, &"".into())? {
            Some(is_filled) => interp.truth(&is_filled),
            None => Ok(true),
        }
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        let codes = interp.get_item(&self.codes(), index)?;
        self.decoded(interp, codes)
    }

    fn set_item(&self, interp: &mut Interpreter, index: &Value, value: Value) -> Result<()> {
        let codes = self.encoded(interp, &value)?;
        interp.set_item(&self.codes(), index, codes)
    }

    /// `+` joins each pair of elements.
    fn binary(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        if op != BinaryOp::Add || !holds_text(other) {
            return match other {
                // Formatting, as in `"%s" % a`.
                Value::Str(_) if op == BinaryOp::Mod && reflected => Ok(None),
                _ => Err(not_numbers()),
            };
        }
        let mut sides = [self.clone(), to_text(interp, other, None)?];
        sides.rotate_left(reflected.into());
        let shape = broadcast_shapes(&[sides[0].codes.shape(), sides[1].codes.shape()])?;
        let mut builder = TextBuilder::new(TextDType(sides[0].width + sides[1].width));
        let [left, right] =
            sides.map(|side| TextArray { codes: side.codes.broadcast_to(&shape)?, ..side }.strings(interp.runtime()));
        for (left, right) in left?.iter().zip(right?) {
            interp.check_interrupt()?;
            let mut joined = left.to_string();
            limits::push_text(&mut joined, &right)?;
            builder.push(&joined)?;
        }
        let joined = builder.finish(interp.runtime(), &shape)?;
        joined.decoded(interp, fresh(joined.codes.clone())).map(Some)
    }

    fn update(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<bool> {
        let Some(result) = self.binary(interp, op, other, false)? else { return Ok(false) };
        self.set_item(interp, &Value::Ellipsis, result).map(|()| true)
    }

    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        if holds_text(other) {
            let other = to_text(interp, other, None)?;
            let sides = self.comparable(interp, op, other)?;
            return apply(interp, compare_func(op), &sides.map(Value::from)).map(Some);
        }
        // The library compares with a number to learn something about numbers, such as which are zero.
        if !matches!(op, CompareOp::Eq | CompareOp::Ne) || (interp.in_library() && !matches!(other, Value::Array(_))) {
            bail!(TypeError, "an array of text cannot be compared with '{}'", other.type_name());
        }
        let has_shape = matches!(other, Value::Array(_) | Value::List(_) | Value::Tuple(_) | Value::Range(_));
        let other = has_shape.then(|| to_array(interp, other)).transpose()?;
        let shape = broadcast_shapes(&[self.codes.shape(), other.as_ref().map_or(&[], Array::shape)])?;
        Ok(Some(fresh(interp.runtime().full(&shape, (op == CompareOp::Ne).into())?)))
    }

    fn contains(&self, interp: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        let Some(matches) = self.compare(interp, CompareOp::Eq, item)? else { return Ok(None) };
        let matches = to_array(interp, &matches)?;
        contains(interp, &matches.into(), &true.into()).map(Some)
    }

    fn iterate(&self, interp: &mut Interpreter) -> Result<Option<Iter>> {
        self.each_decoded(interp, &self.codes())
    }

    fn length(&self, interp: &mut Interpreter) -> Result<Option<usize>> {
        interp.length(&self.codes()).map(Some)
    }
}

/// `a.flat`
pub struct FlatText(pub TextArray);

impl FlatText {
    fn codes(&self) -> Flat {
        Flat(self.0.codes.clone())
    }
}

impl Object for FlatText {
    fn type_name(&self) -> &str {
        "numpy.flatiter"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        self.codes().special_methods()
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        let codes = self.codes().get_item(interp, index)?;
        self.0.decoded(interp, codes)
    }

    fn set_item(&self, interp: &mut Interpreter, index: &Value, value: Value) -> Result<()> {
        let codes = self.0.encoded(interp, &value)?;
        self.codes().set_item(interp, index, codes)
    }

    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        TextArray { codes: self.codes().raveled(interp)?, ..self.0.clone() }.compare(interp, op, other)
    }

    fn iterate(&self, interp: &mut Interpreter) -> Result<Option<Iter>> {
        self.0.each_decoded(interp, &Value::object(self.codes()))
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.0.codes.size()))
    }
}
