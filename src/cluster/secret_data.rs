//! Values as they lie under a Secret's `data`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub fn to_base64(bytes: &[u8]) -> Json {
    BASE64_STANDARD.encode(bytes).into()
}

pub fn from_base64(value: &Json) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}

/// As JSON, in base64.
pub fn encode(value: &impl Serialize) -> Json {
    to_base64(&serde_json::to_vec(value).expect("it is plain data"))
}

pub fn decode<T: DeserializeOwned>(value: &Json) -> Option<T> {
    serde_json::from_slice(&from_base64(value)?).ok()
}
