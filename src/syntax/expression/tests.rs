use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::syntax::File;

/// Each operator, the name of its form, and how tightly it binds.
const INFIX: [(&str, &str, u8); 15] = [
    ("where", "Where", 1),
    ("or", "Or", 2),
    ("and", "And", 3),
    ("in", "In", 5),
    ("==", "Equal", 5),
    ("!=", "Unequal", 5),
    ("<", "Less", 5),
    ("<=", "AtMost", 5),
    (">", "Greater", 5),
    (">=", "AtLeast", 5),
    ("+", "Add", 6),
    ("-", "Subtract", 6),
    ("*", "Multiply", 7),
    ("/", "Divide", 7),
    ("%", "Remainder", 7),
];
const TIGHTEST: u8 = 9;

fn parsed(text: &str) -> Result<Expr, Diagnostic> {
    parse(&File::new("e", text).whole(), &["a-b".into()])
}

/// The tree with every bracket written.
fn shape(expr: &Expr) -> String {
    let all = |items: &[Expr]| items.iter().map(shape).collect::<Vec<_>>().join(" ");
    match &expr.form {
        Form::Number(value) => value.to_string(),
        Form::Duration(seconds) => format!("{seconds}s"),
        Form::String(text) => format!("{text:?}"),
        Form::Name(name) => name.clone(),
        Form::Subject => ".".into(),
        Form::List(items) => format!("(List {})", all(items)),
        Form::Call(name, items) => format!("({name} {})", all(items)),
        Form::Index(a, b) => format!("(Index {} {})", shape(a), shape(b)),
        Form::Every(a) => format!("(Every {})", shape(a)),
        Form::Not(a) => format!("(Not {})", shape(a)),
        Form::Negate(a) => format!("(Negate {})", shape(a)),
        Form::Where(a, b) => format!("(Where {} {})", shape(a), shape(b)),
        Form::Binary(operator, a, b) => format!("({operator:?} {} {})", shape(a), shape(b)),
        Form::Matchers(a, matchers) => {
            let each = matchers
                .iter()
                .map(|m| format!(" {}{}{}", m.label, m.operator, shape(&m.value)));
            format!("(Matchers {}{})", shape(a), each.collect::<String>())
        }
    }
}

/// An expression with only the brackets that it needs, and the tree that it stands for.
#[derive(Clone, Debug)]
struct Sample {
    text: String,
    shape: String,
    binds: u8,
}

impl Sample {
    fn new(text: String, shape: String, binds: u8) -> Sample {
        Sample { text, shape, binds }
    }

    fn within(&self, binds: u8) -> String {
        if self.binds < binds {
            format!("({})", self.text)
        } else {
            self.text.clone()
        }
    }
}

fn samples() -> impl Strategy<Value = Sample> {
    let leaves = [
        ("12", "12"),
        (".5", "0.5"),
        ("1e3", "1000"),
        ("2Ki", "2048"),
        ("1m30s", "90s"),
        ("500ms", "0.5s"),
        ("order", "order"),
        ("notes", "notes"),
        ("index", "index"),
        ("größe", "größe"),
        ("a-b", "a-b"),
        (r#""(\"""#, r#""(\"""#),
        (r"'\d and'", r#""\\d and""#),
        (".spec", r#"(Index . "spec")"#),
    ];
    let leaf = select(leaves.to_vec())
        .prop_map(|(text, shape)| Sample::new(text.into(), shape.into(), TIGHTEST));
    leaf.prop_recursive(4, 24, 2, |inner| {
        let space = select(vec![" ", "  ", "\n", "\u{a0}"]);
        (inner.clone(), inner, select(INFIX.to_vec()), space, 0..14).prop_map(
            |(a, b, (sign, name, binds), space, form)| {
                let (x, y, base) = (&a.shape, &b.shape, a.within(TIGHTEST));
                match form {
                    0 => Sample::new(format!("not {}", a.within(4)), format!("(Not {x})"), 4),
                    1 => Sample::new(format!("-{}", a.within(8)), format!("(Negate {x})"), 8),
                    2 => Sample::new(
                        format!("f({},{space}{})", a.text, b.text),
                        format!("(f {x} {y})"),
                        TIGHTEST,
                    ),
                    3 => Sample::new(
                        format!("[{}, {},]", a.text, b.text),
                        format!("(List {x} {y})"),
                        TIGHTEST,
                    ),
                    4 => Sample::new(
                        format!("{base}[{}]", b.text),
                        format!("(Index {x} {y})"),
                        TIGHTEST,
                    ),
                    5 => Sample::new(
                        format!("{base}[*].key"),
                        format!("(Index (Every {x}) \"key\")"),
                        TIGHTEST,
                    ),
                    6 => Sample::new(
                        format!("{base}{{l=~{}}}", b.text),
                        format!("(Matchers {x} l=~{y})"),
                        TIGHTEST,
                    ),
                    _ => {
                        let text = format!(
                            "{}{space}{sign}{space}{}",
                            a.within(binds),
                            b.within(binds + 1)
                        );
                        Sample::new(text, format!("({name} {x} {y})"), binds)
                    }
                }
            },
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_yields_the_tree_that_it_was_written_from(sample in samples()) {
        prop_assert_eq!(shape(&parsed(&sample.text).unwrap()), sample.shape);
    }

    #[test]
    fn the_place_of_each_operation_holds_just_that_operation(sample in samples()) {
        parsed(&sample.text).unwrap().walk(&mut |part| {
            if matches!(part.form, Form::Binary(..) | Form::Where(..) | Form::Call(..) | Form::Not(_)) {
                assert_eq!(shape(&parsed(&sample.text[part.range.clone()]).unwrap()), shape(part));
            }
        });
    }

    #[test]
    fn damaged_text_parses_or_gets_an_error_with_a_place(sample in samples(), at in 0..1000usize, cut in 0..3usize, junk in "[ -~é“]{0,2}") {
        let mut text = sample.text;
        let from = text.floor_char_boundary(at % text.len());
        text.replace_range(from..text.ceil_char_boundary(from + cut), &junk);
        if let Err(error) = parsed(&text) {
            prop_assert!(error.help.is_some() && error.render(false, &[]).contains("--> e:"));
        }
    }
}

#[test]
fn a_hyphen_is_a_minus_outside_a_declared_name() {
    assert_eq!(shape(&parsed("a-b-1").unwrap()), "(Subtract a-b 1)");
    assert_eq!(shape(&parsed("a-bc").unwrap()), "(Subtract a bc)");
    assert_eq!(
        shape(&parsed("x not in 'a-b'").unwrap()),
        r#"(Not (In x "a-b"))"#
    );
}
