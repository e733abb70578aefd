//! What the targets in `fuzz/` call. Each panics if it finds a fault.

pub use crate::metrics::fuzz as exposition;
use crate::syntax::File;
use crate::syntax::expression::parse;
pub use crate::watch::differential::compare_with_serde_json as json;

/// Parses `text`, and checks that each part's place, or the error's, can be shown.
pub fn expression(text: &str) {
    let text = File::new("fuzz", text).whole();
    match parse(&text, &["a-b".into(), "é-".into()]) {
        Ok(tree) => tree.walk(&mut |part| {
            assert!(!text.value[part.range.clone()].is_empty());
            assert!(!text.span_of(part.range.clone()).source().is_empty());
        }),
        Err(error) => assert!(error.render(false, &[]).contains("fuzz:")),
    }
}
