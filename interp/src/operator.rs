//! The operators of the language, and their symbols.

macro_rules! operators {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $symbol:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub fn symbol(self) -> &'static str {
                match self { $($name::$variant => $symbol),* }
            }

            pub fn from_symbol(symbol: &str) -> Option<$name> {
                match symbol { $($symbol => Some($name::$variant),)* _ => None }
            }
        }
    };
}

operators! {
    BinaryOp {
        Add "+" Sub "-" Mul "*" Div "/" FloorDiv "//" Mod "%" Pow "**" MatMul "@"
        BitAnd "&" BitOr "|" BitXor "^" Shl "<<" Shr ">>"
    }
}

operators! {
    UnaryOp { Neg "-" Pos "+" Invert "~" }
}

operators! {
    /// The comparisons that arrays make element by element.
    CompareOp { Eq "==" Ne "!=" Lt "<" Le "<=" Gt ">" Ge ">=" }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Rich(CompareOp),
    Is,
    IsNot,
    In,
    NotIn,
}
