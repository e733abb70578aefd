//! Object UIDs in 16 bytes.

use std::fmt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

/// Values from here up are places in the table of UIDs that are not UUIDs.
const IRREGULAR: u128 = u128::MAX << 64;

/// An object's UID.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uid([u8; 16]);

impl Uid {
    /// Takes any text: an aggregated API server may hand out UIDs that are not UUIDs.
    pub fn parse(text: &str) -> Uid {
        let value = uuid(text.as_bytes())
            .filter(|value| *value < IRREGULAR)
            .unwrap_or_else(|| IRREGULAR + irregular().insert_full(text.into()).0 as u128);
        Uid(value.to_be_bytes())
    }
}

fn irregular() -> MutexGuard<'static, IndexSet<Box<str>>> {
    static TABLE: LazyLock<Mutex<IndexSet<Box<str>>>> = LazyLock::new(Mutex::default);
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn uuid(text: &[u8]) -> Option<u128> {
    if text.len() != 36 {
        return None;
    }
    text.iter().enumerate().try_fold(0, |value, (place, byte)| {
        match (matches!(place, 8 | 13 | 18 | 23), byte) {
            (true, b'-') => Some(value),
            (false, b'0'..=b'9') => Some(value << 4 | u128::from(byte - b'0')),
            (false, b'a'..=b'f') => Some(value << 4 | u128::from(byte - b'a' + 10)),
            _ => None,
        }
    })
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let value = u128::from_be_bytes(self.0);
        if let Some(place) = value.checked_sub(IRREGULAR) {
            return f.write_str(&irregular()[place as usize]);
        }
        let hex = format!("{value:032x}");
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]);
        f.write_str(&groups.join("-"))
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::Uid;

    #[test]
    fn every_text_comes_back() {
        for text in [
            "0a1b2c3d-0000-4e5f-8a9b-0123456789ab",
            "0A1B2C3D-0000-4E5F-8A9B-0123456789AB",
            "ffffffff-ffff-ffff-0000-000000000000",
            "not a uuid",
            "",
        ] {
            assert_eq!(Uid::parse(text).to_string(), text);
            assert_eq!(Uid::parse(text), Uid::parse(text));
        }
    }
}
