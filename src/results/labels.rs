//! The labels of one series.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Ends each name and each value. UTF-8 never holds this byte.
const END: u8 = 0xff;

/// Names and values, sorted by name. A scrape may hold a million of these, so each is a single
/// allocation, which its clones share.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<[u8]>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = self.0.split(|byte| *byte == END);
        let mut texts = texts.map(|text| str::from_utf8(text).expect("it was made of text"));
        std::iter::from_fn(move || texts.next().zip(texts.next()))
    }

    /// About how many bytes its names and values hold.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    /// With one more. As in Prometheus, a label of that name becomes `exported_NAME`.
    pub fn with(&self, name: &str, value: &str) -> Labels {
        let exported = format!("exported_{name}");
        let others = self.iter().map(|(other, value)| match other == name {
            true => (exported.as_str(), value),
            false => (other, value),
        });
        others.chain([(name, value)]).collect()
    }
}

impl<S: AsRef<str> + Ord> FromIterator<(S, S)> for Labels {
    fn from_iter<I: IntoIterator<Item = (S, S)>>(pairs: I) -> Labels {
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort();
        let mut bytes = Vec::new();
        for text in pairs.iter().flat_map(|(name, value)| [name, value]) {
            bytes.extend_from_slice(text.as_ref().as_bytes());
            bytes.push(END);
        }
        Labels(bytes.into())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
        IndexMap::<String, String>::deserialize(deserializer).map(Labels::from_iter)
    }
}
