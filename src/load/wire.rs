//! The few facts that a load reads from the API server's replies, in JSON and in protobuf.
//!
//! The field numbers are those of apimachinery's `generated.proto` files.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use memchr::memmem;

use super::connection::Failure;
use crate::watch::Raw;

const MAGIC: &[u8] = b"k8s\0";
const MAX_EVENT_BYTES: usize = 64 << 20;
const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Json,
    Protobuf,
}

/// One change to one object, by a hash that its write's reply and its event agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChangeId(u64);

/// An object, or a `Status`.
#[derive(Clone, Copy)]
pub struct Object<'a>(pub Encoding, pub &'a [u8]);

pub struct Event<'a> {
    pub kind: &'a [u8],
    pub object: Object<'a>,
}

/// Cuts a watch into events.
pub struct Framer {
    encoding: Encoding,
    partial: Vec<u8>,
}

impl Encoding {
    /// Custom resources come as JSON whatever was asked for.
    pub fn of(content_type: &[u8]) -> Encoding {
        match content_type.starts_with(b"application/vnd.kubernetes.protobuf") {
            true => Encoding::Protobuf,
            false => Encoding::Json,
        }
    }

    /// A page's `continue`, from its first and last bytes. It is empty on the last page, and `None`
    /// if this is not a list.
    pub fn continue_token<'a>(self, head: &'a [u8], tail: &'a [u8]) -> Option<Cow<'a, str>> {
        if self == Encoding::Protobuf {
            let metadata = descend(head.strip_prefix(MAGIC)?, &[2, 1])?;
            return Some(String::from_utf8_lossy(
                field(metadata, 3).unwrap_or_default(),
            ));
        }
        let mut metadata = Raw(head).get("metadata");
        if metadata.is_absent() {
            // A list of custom resources has its keys in alphabetical order.
            const KEY: &[u8] = br#""metadata":"#;
            metadata = Raw(&tail[memmem::rfind(tail, KEY)? + KEY.len()..]);
        }
        Some(metadata.get("continue").text())
    }
}

impl ChangeId {
    /// `version` is `None` for the object's deletion.
    pub fn new(uid: &[u8], version: Option<u64>) -> ChangeId {
        let mut hasher = DefaultHasher::new();
        (uid, version).hash(&mut hasher);
        ChangeId(hasher.finish())
    }
}

impl<'a> Object<'a> {
    /// Its uid, which a bookmark lacks, and its resource version.
    pub fn identity(self) -> Option<(&'a [u8], u64)> {
        let (uid, version) = match self {
            Object(Encoding::Json, bytes) => {
                let metadata = Raw(bytes).get("metadata");
                (
                    unquoted(metadata.get("uid")),
                    metadata.get("resourceVersion"),
                )
            }
            Object(Encoding::Protobuf, _) => {
                let metadata = self.field(&[1])?;
                (
                    field(metadata, 5).unwrap_or_default(),
                    Raw(field(metadata, 6)?),
                )
            }
        };
        Some((uid, version.number()?))
    }

    /// What the write that this answers did. Some deletions are answered with a `Status`.
    pub fn change(self) -> Option<ChangeId> {
        if let Some((uid, version)) = self.identity() {
            return Some(ChangeId::new(uid, Some(version)));
        }
        let uid = match self {
            Object(Encoding::Json, bytes) => unquoted(Raw(bytes).get("details").get("uid")),
            Object(Encoding::Protobuf, _) => self.field(&[5, 6])?,
        };
        (!uid.is_empty()).then(|| ChangeId::new(uid, None))
    }

    /// The code of a `Status`.
    pub fn code(self) -> Option<u16> {
        let code = match self {
            Object(Encoding::Json, bytes) => Raw(bytes).get("code").number()?,
            Object(Encoding::Protobuf, _) => varint(&mut self.field(&[6])?)?,
        };
        code.try_into().ok()
    }

    /// The message of a `Status`. Any other body is left out, as it might echo the request's secrets.
    pub fn message(self) -> Option<String> {
        let message = match self {
            Object(Encoding::Json, bytes) if Raw(bytes).get("kind").is("Status") => {
                Raw(bytes).get("message").text()
            }
            Object(Encoding::Json, _) => return None,
            Object(Encoding::Protobuf, _) => String::from_utf8_lossy(self.field(&[3])?),
        };
        Some(message.chars().take(MAX_MESSAGE_CHARS).collect())
    }

    fn field(self, path: &[u64]) -> Option<&'a [u8]> {
        descend(field(self.1.strip_prefix(MAGIC)?, 2)?, path)
    }
}

impl Event<'_> {
    pub fn ends_initial_events(&self) -> bool {
        self.kind == b"BOOKMARK"
            && memmem::find(self.object.1, b"k8s.io/initial-events-end").is_some()
    }
}

impl Framer {
    pub fn new(encoding: Encoding) -> Framer {
        Framer {
            encoding,
            partial: Vec::new(),
        }
    }

    /// Gives `each` every event that `chunk` completes. Only an event that spans chunks is copied.
    pub fn push(&mut self, mut chunk: &[u8], mut each: impl FnMut(Event)) -> Result<(), Failure> {
        while let Some(end) = self.end_in(chunk) {
            let mut whole = std::mem::take(&mut self.partial);
            let mut frame;
            (frame, chunk) = chunk.split_at(end);
            if !whole.is_empty() {
                whole.extend_from_slice(frame);
                frame = &whole;
            }
            if !frame.trim_ascii().is_empty() {
                each(self.parse(frame).ok_or_else(|| {
                    Failure::protocol("the reply is not a stream of watch events")
                })?);
            }
        }
        self.partial.extend_from_slice(chunk);
        match self.partial.len() > MAX_EVENT_BYTES {
            true => Err(Failure::protocol("an event is over the limit of 64 MiB")),
            false => Ok(()),
        }
    }

    /// Where in `chunk` the current event ends.
    fn end_in(&self, chunk: &[u8]) -> Option<usize> {
        if self.encoding == Encoding::Json {
            return Some(memchr::memchr(b'\n', chunk)? + 1);
        }
        let mut bytes = self.partial.iter().chain(chunk);
        let length = (0..4).try_fold(0, |length, _| {
            Some(length << 8 | usize::from(*bytes.next()?))
        })?;
        Some(4 + length - self.partial.len()).filter(|end| *end <= chunk.len())
    }

    fn parse<'a>(&self, frame: &'a [u8]) -> Option<Event<'a>> {
        let (kind, object) = match self.encoding {
            Encoding::Protobuf => (field(&frame[4..], 1)?, descend(&frame[4..], &[2, 1])?),
            // The object's end is not looked for, since what is read of it comes early.
            Encoding::Json => {
                const KEY: &[u8] = br#""object":"#;
                let start = frame.windows(KEY.len()).position(|key| key == KEY)? + KEY.len();
                (unquoted(Raw(frame).get("type")), &frame[start..])
            }
        };
        Some(Event {
            kind,
            object: Object(self.encoding, object),
        })
    }
}

fn unquoted(text: Raw<'_>) -> &[u8] {
    match text.0 {
        [b'"', inner @ .., b'"'] => inner,
        _ => &[],
    }
}

fn descend<'a>(message: &'a [u8], path: &[u64]) -> Option<&'a [u8]> {
    path.iter()
        .try_fold(message, |message, number| field(message, *number))
}

/// The bytes of a protobuf field, as far as they go in a message that was cut short.
fn field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    loop {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => message.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            2 => varint(&mut message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        let value;
        (value, message) = message.split_at(length.min(message.len()));
        if tag >> 3 == number {
            return Some(value);
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
