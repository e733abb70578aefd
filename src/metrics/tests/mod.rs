mod api_servers;
mod exposition;
mod pods;
mod samples;
mod server;
mod source;
mod targets;
mod window;

use super::{MatchOp, Matcher, Selector};

/// `name`, or `name label=value ...`.
fn select(text: &str) -> Selector {
    let mut words = text.split(' ');
    let name = words.next().unwrap().into();
    let matcher = |word: &str| {
        let ops = [
            ("=~", MatchOp::Re),
            ("!~", MatchOp::NotRe),
            ("!=", MatchOp::Ne),
            ("=", MatchOp::Eq),
        ];
        let split = ops
            .into_iter()
            .find_map(|(sign, op)| Some((word.split_once(sign)?, op)));
        let ((label, value), op) = split.unwrap();
        Matcher::new(label, op, value).unwrap()
    };
    Selector {
        name,
        matchers: words.map(matcher).collect(),
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, words: &str) {
    let message = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(words), "{message}");
}
