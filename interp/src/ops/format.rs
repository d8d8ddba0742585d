//! The format-specification language, and the text of floats.
//! Invariant: digits are exact and rounded once, half to even, as in CPython.

use frit_gpu::DType;
use num_complex::Complex64;

use crate::decimal::Decimal;
use crate::{Error, Interpreter, Result, Value, arrays, bail, error, limits};

/// `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`
#[derive(Clone, Copy, Default)]
pub(super) struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub no_negative_zero: bool,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

/// Takes the next character if it is one of `allowed`.
pub(super) fn take(text: &mut &str, allowed: &str) -> Option<char> {
    let first = text.chars().next().filter(|&first| allowed.contains(first))?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

pub(super) fn take_count(text: &mut &str) -> Result<Option<usize>> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    *text = rest;
    (!digits.is_empty()).then(|| checked_count(digits.parse().unwrap_or(usize::MAX))).transpose()
}

pub(super) fn checked_count(count: usize) -> Result<usize> {
    if count > limits::FORMAT_WIDTH {
        bail!(ValueError, "a format's width or precision is at most {}", limits::FORMAT_WIDTH);
    }
    Ok(count)
}

impl Interpreter {
    /// `format(value, spec)`
    pub fn format(&mut self, value: &Value, spec: &str) -> Result<String> {
        match value {
            _ if value.is_numpy() => arrays::format(self, value, spec),
            Value::Instance(_) if let Some(text) = self.special_text(value, "__format__", [spec.into()])? => Ok(text),
            _ if spec.is_empty() => self.str(value),
            Value::Str(text) => Spec::parse(spec)?.text(text),
            Value::Float(float) => Spec::parse(spec)?.float(*float),
            Value::Complex(z) => Spec::parse(spec)?.complex(*z),
            Value::Instance(instance) if let Some(inner) = instance.payload() => self.format(inner, spec),
            _ => match value.as_int() {
                Some(_) => Spec::parse(spec)?.int(value),
                None => Err(error!(TypeError, "a {} takes no format specification", value.type_name())
                    .with_help("convert it to text first, as in f\"{value!s:>10}\"")),
            },
        }
    }
}

impl Spec {
    fn parse(whole: &str) -> Result<Spec> {
        let mut spec = Spec::default();
        let mut characters = whole.chars();
        let mut text = whole;
        if let (Some(fill), Some('<' | '>' | '^' | '=')) = (characters.next(), characters.next()) {
            spec.fill = Some(fill);
            text = &whole[fill.len_utf8()..];
        }
        let text = &mut text;
        spec.align = take(text, "<>^=");
        spec.sign = take(text, "+- ");
        spec.no_negative_zero = take(text, "z").is_some();
        spec.alternate = take(text, "#").is_some();
        spec.zero = take(text, "0").is_some();
        spec.width = take_count(text)?.unwrap_or(0);
        spec.grouping = take(text, ",_");
        if take(text, ".").is_some() {
            spec.precision =
                Some(take_count(text)?.ok_or_else(|| error!(ValueError, "Format specifier missing precision"))?);
        }
        let mut rest = text.chars();
        spec.kind = rest.next();
        if rest.next().is_some() {
            bail!(ValueError, "Invalid format specifier '{whole:.100}'");
        }
        if let (Some(separator), Some(kind)) = (spec.grouping, spec.kind)
            && if separator == ',' { "bcnoxX" } else { "cn" }.contains(kind)
        {
            bail!(ValueError, "Cannot specify '{separator}' with '{kind}'.");
        }
        Ok(spec)
    }

    fn unknown_kind(&self, type_name: &str) -> Error {
        error!(ValueError, "Unknown format code '{}' for object of type '{type_name}'", self.kind.unwrap_or(' '))
    }

    pub fn text(&self, text: &str) -> Result<String> {
        if !matches!(self.kind, None | Some('s')) {
            return Err(self.unknown_kind("str"));
        }
        if self.sign.is_some() || self.alternate || self.grouping.is_some() || self.align == Some('=') {
            bail!(ValueError, "a sign, '#', ',' or '=' is not allowed in a string's format specifier");
        }
        let end = self.precision.and_then(|count| text.char_indices().nth(count)).map_or(text.len(), |(end, _)| end);
        Ok(self.padded("", &text[..end], '<'))
    }

    pub fn int(&self, int: &Value) -> Result<String> {
        if matches!(self.kind, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%')) {
            return crate::number::check_fits_float(int).and_then(|()| self.float(int.as_float().unwrap_or_default()));
        }
        if self.precision.is_some() {
            bail!(ValueError, "Precision not allowed in integer format specifier");
        }
        self.int_with_digits(int, 0)
    }

    /// An integer with at least `count` digits.
    pub fn int_with_digits(&self, int: &Value, count: usize) -> Result<String> {
        if let (Value::Int(int), None | Some('d'), 0, 0, None, None) =
            (int, self.kind, count, self.width, self.sign, self.grouping)
        {
            return Ok(int.to_string());
        }
        let (wide, int) = (int.as_big().unwrap_or_default(), int.as_int().unwrap_or(0));
        let size = wide.magnitude();
        let (prefix, digits) = match self.kind {
            None | Some('d' | 'n') => ("", format!("{size:0count$}")),
            Some('b') => ("0b", format!("{size:0count$b}")),
            Some('o') => ("0o", format!("{size:0count$o}")),
            Some('x') => ("0x", format!("{size:0count$x}")),
            Some('X') => ("0X", format!("{size:0count$X}")),
            Some('c') if self.sign.is_some() => bail!(ValueError, "Sign not allowed with integer format specifier 'c'"),
            Some('c') => match u32::try_from(int).ok().and_then(char::from_u32) {
                Some(character) => return Ok(self.padded("", &character.to_string(), '>')),
                None => bail!(OverflowError, "{int} is not the code of a character"),
            },
            Some(_) => return Err(self.unknown_kind("int")),
        };
        let lead = format!("{}{}", self.sign_text(int < 0), if self.alternate { prefix } else { "" });
        Ok(self.number(&lead, &digits, "", if prefix.is_empty() { 3 } else { 4 }))
    }

    pub fn float(&self, float: f64) -> Result<String> {
        let text = self.magnitude(float.abs(), true).ok_or_else(|| self.unknown_kind("float"))?;
        let shows_zero = float.is_finite()
            && !text.split(['e', 'E']).take(1).any(|digits| digits.contains(|c| ('1'..='9').contains(&c)));
        let is_negative = float.is_sign_negative() && !float.is_nan() && !(self.no_negative_zero && shows_zero);
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        Ok(self.number(self.sign_text(is_negative), digits, rest, 3))
    }

    fn complex(&self, z: Complex64) -> Result<String> {
        if self.fill() == '0' || self.grouping.is_some() || self.align == Some('=') || self.kind == Some('%') {
            bail!(ValueError, "'0', '=', '%' and grouping are not supported in a complex number's format specifier");
        }
        let part = |float: f64, sign| {
            let magnitude = self.magnitude(float.abs(), false).ok_or_else(|| self.unknown_kind("complex"))?;
            let sign = Spec { sign, ..*self }.sign_text(float.is_sign_negative() && !float.is_nan());
            Ok::<_, Error>(format!("{sign}{magnitude}"))
        };
        let text = match self.kind {
            None if z.re == 0.0 && z.re.is_sign_positive() => format!("{}j", part(z.im, self.sign)?),
            None => format!("({}{}j)", part(z.re, self.sign)?, part(z.im, Some('+'))?),
            Some(_) => format!("{}{}j", part(z.re, self.sign)?, part(z.im, Some('+'))?),
        };
        Ok(self.padded("", &text, '>'))
    }

    /// The text of a float that is not negative. With no type, `point_zero` makes a whole number end in `.0`.
    fn magnitude(&self, float: f64, point_zero: bool) -> Option<String> {
        let precision = self.precision.unwrap_or(6);
        let point = if self.alternate && precision == 0 { "." } else { "" };
        let text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some(kind) if !"efg%".contains(kind) && self.kind != Some('n') => return None,
            Some('%') => Spec { kind: Some('f'), ..*self }.magnitude(float * 100.0, false)? + "%",
            _ if float.is_nan() => "nan".into(),
            _ if float.is_infinite() => "inf".into(),
            Some('f') => format!("{float:.precision$}{point}"),
            Some('e') => Decimal::rounded(float, precision).scientific_text(self.alternate),
            None if self.precision.is_none() => self.general(Decimal::shortest(float, DType::Float64), 16, point_zero),
            kind => {
                let (count, point_zero) = (precision.max(1), point_zero && kind.is_none());
                let decimal = Decimal::rounded(float, count - 1);
                let decimal = if self.alternate { decimal } else { decimal.trimmed() };
                self.general(decimal, count as i32 - i32::from(point_zero), point_zero)
            }
        };
        Some(if self.kind.is_some_and(|kind| kind.is_ascii_uppercase()) { text.to_ascii_uppercase() } else { text })
    }

    /// Positional notation for an exponent from -4 up to `limit`, and scientific outside.
    fn general(&self, decimal: Decimal, limit: i32, point_zero: bool) -> String {
        match (-4..limit).contains(&decimal.exponent) {
            true if point_zero => decimal.positional_text(".0"),
            true => decimal.positional_text(if self.alternate { "." } else { "" }),
            false => decimal.scientific_text(self.alternate),
        }
    }

    fn sign_text(&self, is_negative: bool) -> &'static str {
        match self.sign {
            _ if is_negative => "-",
            Some('+') => "+",
            Some(' ') => " ",
            _ => "",
        }
    }

    /// Lays out a sign and prefix, the digits before the point, and what follows them.
    fn number(&self, lead: &str, digits: &str, rest: &str, group: usize) -> String {
        let align = if self.zero { '=' } else { '>' };
        let Some(separator) = self.grouping.filter(|_| !digits.is_empty()) else {
            return self.padded(lead, &format!("{digits}{rest}"), align);
        };
        // Zeros that pad a number are grouped like its digits.
        let pads_with_zeros = self.fill() == '0' && self.align.unwrap_or(align) == '=';
        let room = if pads_with_zeros { self.width.saturating_sub(lead.len() + rest.len()) } else { 0 };
        let mut reversed = String::new();
        for (count, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if count >= digits.len() && reversed.len() >= room {
                break;
            }
            reversed.extend((count > 0 && count % group == 0).then_some(separator).into_iter().chain([digit]));
        }
        self.padded(lead, &reversed.chars().rev().chain(rest.chars()).collect::<String>(), align)
    }

    fn fill(&self) -> char {
        self.fill.unwrap_or(if self.zero { '0' } else { ' ' })
    }

    fn padded(&self, lead: &str, text: &str, default_align: char) -> String {
        let room = self.width.saturating_sub(lead.len() + text.chars().count());
        let fill = |count| std::iter::repeat_n(self.fill(), count).collect::<String>();
        match self.align.unwrap_or(default_align) {
            '<' => [lead, text, &fill(room)].concat(),
            '^' => [&fill(room / 2), lead, text, &fill(room - room / 2)].concat(),
            '=' => [lead, &fill(room), text].concat(),
            _ => [&fill(room), lead, text].concat(),
        }
    }
}

/// Python's `repr` of a float.
pub fn float_repr(float: f64) -> String {
    Spec::default().float(float).unwrap_or_default()
}

pub(super) fn complex_repr(z: Complex64) -> String {
    Spec::default().complex(z).unwrap_or_default()
}
