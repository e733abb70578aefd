//! The frames of HTTP/2, and their numbers in RFC 9113.

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const HEADER_BYTES: usize = 9;
/// The default, which neither side is asked to exceed.
pub const MAX_PAYLOAD: usize = 16 << 10;
pub const DEFAULT_WINDOW: u32 = 65_535;
pub const MAX_STREAM_ID: u32 = u32::MAX >> 1;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 0x1;
pub const ACK: u8 = 0x1;
pub const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub const HEADER_TABLE_SIZE: u16 = 1;
pub const ENABLE_PUSH: u16 = 2;
pub const MAX_CONCURRENT_STREAMS: u16 = 3;
pub const INITIAL_WINDOW_SIZE: u16 = 4;

pub const CANCEL: u32 = 8;
const ERRORS: [&str; 14] = [
    "NO_ERROR",
    "PROTOCOL_ERROR",
    "INTERNAL_ERROR",
    "FLOW_CONTROL_ERROR",
    "SETTINGS_TIMEOUT",
    "STREAM_CLOSED",
    "FRAME_SIZE_ERROR",
    "REFUSED_STREAM",
    "CANCEL",
    "COMPRESSION_ERROR",
    "CONNECT_ERROR",
    "ENHANCE_YOUR_CALM",
    "INADEQUATE_SECURITY",
    "HTTP_1_1_REQUIRED",
];

pub struct Frame<'a> {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes the first frame of `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Frame<'a>> {
        let (&[a, b, c, kind, flags, ref id @ ..], rest) =
            bytes.split_first_chunk::<HEADER_BYTES>()?;
        let payload;
        (payload, *bytes) = rest.split_at_checked(u32::from_be_bytes([0, a, b, c]) as usize)?;
        let stream = u32::from_be_bytes(*id) & MAX_STREAM_ID;
        Some(Frame {
            kind,
            flags,
            stream,
            payload,
        })
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The payload of `DATA` or `HEADERS`, without padding or priority.
    pub fn content(&self) -> Option<&'a [u8]> {
        let mut content = self.payload;
        let padding = if self.has(PADDED) {
            *content.split_off_first()?
        } else {
            0
        };
        let start = if self.kind == HEADERS && self.has(PRIORITY) {
            5
        } else {
            0
        };
        content.get(start..content.len().checked_sub(padding.into())?)
    }

    /// One of the payload's 32-bit numbers.
    pub fn word(&self, index: usize) -> Option<u32> {
        self.payload
            .as_chunks()
            .0
            .get(index)
            .copied()
            .map(u32::from_be_bytes)
    }
}

pub fn put(out: &mut Vec<u8>, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    let [_, a, b, c] = (payload.len() as u32).to_be_bytes();
    out.extend_from_slice(&[a, b, c, kind, flags]);
    out.extend_from_slice(&stream.to_be_bytes());
    out.extend_from_slice(payload);
}

pub fn error_name(code: u32) -> &'static str {
    ERRORS.get(code as usize).unwrap_or(&"an unknown error")
}
