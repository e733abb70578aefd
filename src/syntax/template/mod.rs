//! Templates whose insertions are data.
//!
//! `{{ }}` renders as an opaque token that holds its value. The output is parsed with the tokens
//! in it, and only then are they replaced, so no value can change the structure around it.

mod guards;
mod limits;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::strtime;
use minijinja::syntax::SyntaxConfig;
use minijinja::{
    AutoEscape, Environment, ErrorKind, OutputSpan, OutputSpanKind, UndefinedBehavior,
};
use serde_json::Value as Json;

use self::guards::Guards;
use self::limits::{Capped, MAX_CALL_DEPTH, MAX_FUEL, MAX_OUTPUT_MIB, overlong_chain, too_large};
use super::{Cause, Diagnostic, Span, Text, scalar};

pub use minijinja::Value as Context;

/// Private-use characters that bracket a token.
const OPEN: char = '\u{f8f0}';
const CLOSE: char = '\u{f8f1}';

thread_local! {
    /// Loops meet the same text in every round.
    static COMPILED: RefCell<HashMap<Rc<str>, Rc<Compiled>>> = RefCell::default();
}

struct Compiled {
    environment: Environment<'static>,
    guards: Guards,
    names: BTreeSet<String>,
    /// The same, with the members that it reads: `run.id`.
    paths: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Template {
    source: Text,
    compiled: Rc<Compiled>,
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.value.fmt(f)
    }
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

impl Template {
    pub fn parse(source: &Text) -> Result<Template, Diagnostic> {
        let compiled = match COMPILED.with_borrow(|cache| cache.get(&source.value).cloned()) {
            Some(compiled) => compiled,
            None => {
                if let Some((at, limit)) = overlong_chain(&source.value) {
                    let message = format!("in this template: over the limit of {limit}");
                    return Err(Diagnostic::over_limit(&source.span_of(at..at + 2), message));
                }
                let compiled = Rc::new(compile(source)?);
                COMPILED.with_borrow_mut(|c| c.insert(source.value.clone(), compiled.clone()));
                compiled
            }
        };
        Ok(Template {
            source: source.clone(),
            compiled,
        })
    }

    /// Every name that it reads from outside, in any branch.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.compiled.names.iter().map(String::as_str)
    }

    /// The keys that it follows from `name`, once for each place where it does.
    pub fn paths_from<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
        self.compiled.paths.iter().filter_map(move |path| {
            let mut parts = path.split('.');
            (parts.next() == Some(name)).then(|| parts.collect())
        })
    }

    /// Each name whose member it reads, with that member.
    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        self.compiled.paths.iter().filter_map(|path| {
            let mut parts = path.split('.');
            parts.next().zip(parts.next())
        })
    }

    pub fn calls(&self, name: &str) -> bool {
        let mut after = self
            .mentions(name)
            .map(|found| &self.source.value[found.end..]);
        after.any(|rest| rest.trim_start().starts_with('('))
    }

    /// Whether it provides for `name` being undefined.
    pub fn guards(&self, name: &str) -> bool {
        self.mentions(name).any(|found| {
            let after: String = self.source.value[found.end..]
                .chars()
                .filter(|c| *c != ' ')
                .take(14)
                .collect();
            [
                "|default",
                "|d(",
                "isdefined",
                "isundefined",
                "isnotdefined",
            ]
            .iter()
            .any(|guard| after.starts_with(guard))
        })
    }

    pub fn span_of(&self, name: &str) -> Span {
        self.source
            .span_of(self.mentions(name).next().unwrap_or(0..1))
    }

    fn mentions(&self, name: &str) -> impl Iterator<Item = Range<usize>> {
        let text = &*self.source.value;
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        text.match_indices(name)
            .map(|(at, name)| at..at + name.len())
            .filter(move |found| {
                let before = &text[..found.start];
                let opened = before.rfind("{{").max(before.rfind("{%"));
                opened > before.rfind("}}").max(before.rfind("%}"))
                    && !before.ends_with(|c| is_word(c) || c == '.')
                    && !text[found.end..].starts_with(is_word)
            })
    }

    pub fn render(&self, context: &Context) -> Result<Rendered<'_>, Diagnostic> {
        let rendered = self.compiled.environment.get_template("");
        let (text, spans) = rendered
            .and_then(|template| template.render_with_spans(context.clone()))
            .map_err(|error| {
                let range = error.range().map(|at| self.compiled.guards.as_written(at));
                located(&self.source, &error, range)
            })?;
        if text.len() > MAX_OUTPUT_MIB << 20 {
            return Err(located(&self.source, &too_large(), None));
        }
        Ok(Rendered {
            text,
            spans,
            template: self,
        })
    }
}

/// A template's output, with tokens where values go.
pub struct Rendered<'a> {
    pub text: String,
    spans: Vec<OutputSpan>,
    template: &'a Template,
}

impl Rendered<'_> {
    /// Where in the template a range of the output came from.
    pub fn locate(&self, range: Range<usize>) -> Span {
        let index = self
            .spans
            .partition_point(|span| span.output_range().end <= range.start);
        let Some(span) = self.spans.get(index).or(self.spans.last()) else {
            return self.template.source.span.clone();
        };
        let mut source = self
            .template
            .compiled
            .guards
            .as_written(span.source_range());
        if span.kind() == OutputSpanKind::Raw {
            source.start += range.start.saturating_sub(span.output_range().start);
            source.end = source.end.min(source.start + range.len());
        }
        self.template.source.span_of(source)
    }
}

/// The value of text that is exactly one token.
pub fn whole_value(text: &str) -> Option<Json> {
    decode(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?)
}

/// The text with each token replaced by its value, passed through `escape`.
pub fn fill(text: &str, escape: fn(String) -> String) -> String {
    let mut pieces = text.split(OPEN);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once(CLOSE)
            .and_then(|(token, rest)| Some((decode(token)?, rest)))
        {
            Some((Json::String(text), rest)) => filled += &(escape(text) + rest),
            Some((value, rest)) => filled += &(escape(value.to_string()) + rest),
            None => filled += &format!("{OPEN}{piece}"),
        }
    }
    filled
}

fn decode(token: &str) -> Option<Json> {
    let value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    Some(match value {
        Json::Number(n) if n.is_f64() => scalar::number(n.as_f64()?),
        other => other,
    })
}

fn compile(source: &Text) -> Result<Compiled, Diagnostic> {
    let text = &*source.value;
    let as_written = |error: minijinja::Error| located(source, &error, error.range());
    // `{#` is common in shell scripts (`${#list}`), so a comment needs the longer `{{#`.
    let mut syntax = SyntaxConfig::builder();
    syntax
        .comment_delimiters("{{#", "#}}")
        .keep_trailing_newline(true);
    let syntax = syntax.build().map_err(as_written)?;
    let guards = Guards::of(text, syntax.clone()).map_err(as_written)?;
    let guarded = |error: minijinja::Error| {
        located(
            source,
            &error,
            error.range().map(|at| guards.as_written(at)),
        )
    };
    let mut environment = environment(syntax);
    environment
        .add_template_owned("", guards.insert_into(text))
        .map_err(guarded)?;
    let template = environment.get_template("").map_err(guarded)?;
    let mut names = BTreeSet::from_iter(template.undeclared_variables(false));
    names.retain(|name| {
        environment.globals().all(|(global, _)| global != name) || !calls(text, name)
    });
    let paths = BTreeSet::from_iter(template.undeclared_variables(true));
    Ok(Compiled {
        environment,
        guards,
        names,
        paths,
    })
}

fn environment(syntax: SyntaxConfig) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_syntax(syntax);
    limits::add_checks(&mut environment);
    environment.set_debug(true);
    environment.set_fuel(Some(MAX_FUEL));
    environment.set_recursion_limit(MAX_CALL_DEPTH);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("data".into()));
    environment.set_formatter(|out, state, value| {
        let text = token(value)?;
        let written = state
            .get_temp("written")
            .and_then(|n| n.as_usize())
            .unwrap_or(0)
            + text.len();
        state.set_temp("written", written.into());
        if written > MAX_OUTPUT_MIB << 20 {
            return Err(too_large());
        }
        Ok(out.write_str(&text)?)
    });
    environment.add_filter("b64encode", |text: String| BASE64_STANDARD.encode(text));
    environment.add_filter("unix_time", |time: &Context| {
        moment(time).map(|time| time.as_duration().as_secs_f64())
    });
    environment.add_filter("strftime", |time: &Context, format: &str| {
        strtime::format(format, moment(time)?).map_err(bad_time)
    });
    environment
}

/// A time of day, given in RFC 3339 or as seconds since 1970.
fn moment(time: &Context) -> Result<Timestamp, minijinja::Error> {
    match time.as_str() {
        Some(text) => text.parse(),
        None => Timestamp::from_microsecond((f64::try_from(time.clone())? * 1e6).round() as i64),
    }
    .map_err(bad_time)
}

fn bad_time(error: k8s_openapi::jiff::Error) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())
}

/// `range` and `namespace` are functions of the template language, but also likely parameters.
fn calls(text: &str, name: &str) -> bool {
    text.contains(&format!("{name}("))
}

fn token(value: &minijinja::Value) -> Result<String, minijinja::Error> {
    // Safe text is the template's own: a macro's output, `tojson`, or `safe`. Undefined gets here
    // only from an inline `if` with no `else`.
    if value.is_safe() || value.is_undefined() {
        return Ok(value.to_string());
    }
    let mut json = Capped(Vec::new());
    serde_json::to_writer(&mut json, value).map_err(|error| match error.is_io() {
        true => too_large(),
        false => minijinja::Error::new(ErrorKind::BadSerialization, error.to_string()),
    })?;
    let mut token = String::from(OPEN);
    BASE64_URL_SAFE_NO_PAD.encode_string(json.0, &mut token);
    token.write_char(CLOSE)?;
    Ok(token)
}

fn located(source: &Text, error: &minijinja::Error, range: Option<Range<usize>>) -> Diagnostic {
    let span = range.map_or(source.span.clone(), |range| source.span_of(range));
    let (cause, message) = classify(error, &span);
    let diagnostic = Diagnostic::at(&span, format!("in this template: {message}")).because(cause);
    if error.detail() == Some("unexpected character") && !span.source().is_ascii() {
        return diagnostic.help("inside a tag, use straight quotes, plain spaces and ASCII names");
    }
    if error.kind() == ErrorKind::SyntaxError && span.source() == "." {
        return diagnostic.help("these are not Go templates: write `{{ index }}` or `{{ replicas }}` with no dot, or keep the text as it is between `{% raw %}` and `{% endraw %}`");
    }
    if error.kind() == ErrorKind::SyntaxError {
        return diagnostic
            .help("to keep `{{` as it is, put it between `{% raw %}` and `{% endraw %}`");
    }
    diagnostic
}

/// The engine tells some errors apart only by their wording, which is read here and nowhere else.
fn classify(error: &minijinja::Error, span: &Span) -> (Cause, String) {
    let over = |message: String| (Cause::OverLimit, message);
    let in_full = match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    };
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => over(format!("over the limit of {MAX_FUEL} operations")),
        (_, Some(detail)) if limits::is_over_the_limit(error) => over(detail.into()),
        (_, Some("range has too many elements")) => {
            over("the range is over the limit of 100000 items".into())
        }
        (_, Some("recursion limit exceeded")) => over(format!(
            "its calls and loops are over the limit of {MAX_CALL_DEPTH} levels"
        )),
        (_, Some(detail)) if detail.contains("maximum recursion") => {
            over("its brackets and blocks are over the limit of nesting".into())
        }
        (_, Some(detail)) if detail.starts_with("repeated") => {
            over("the repetition is over the limit of 100000000 items".into())
        }
        (ErrorKind::UndefinedError | ErrorKind::InvalidOperation, Some(detail)) => {
            let before = detail.strip_suffix("` is undefined");
            let path = before.and_then(|before| before.rsplit('`').next());
            let cause = path.map_or(Cause::Other, |path| Cause::Undefined(Rc::new(path.into())));
            (cause, detail.into())
        }
        (ErrorKind::UnknownFilter, _) => {
            let name = span.source().split('(').next().unwrap_or_default();
            (Cause::Malformed, format!("unknown filter `{name}`"))
        }
        (ErrorKind::UnknownTest, _) => (Cause::Malformed, in_full),
        _ => (Cause::Other, in_full),
    }
}
