//! Header compression (RFC 7541). Of a reply's headers only the status and the encoding are kept.

use std::collections::VecDeque;

use super::huffman;
use crate::load::wire::Encoding;

/// The default, which neither side is asked to exceed.
const TABLE_BYTES: usize = 4096;
const BYTES_PER_ENTRY: usize = 32;
/// The length of each name in the static table, from index 1.
const STATIC_NAMES: [u8; 61] = [
    10, 7, 7, 5, 5, 7, 7, 7, 7, 7, 7, 7, 7, 7, 14, 15, 15, 13, 6, 27, 3, 5, 13, 13, 19, 16, 16, 14,
    16, 13, 12, 6, 4, 4, 6, 7, 4, 4, 8, 17, 13, 8, 19, 13, 4, 8, 12, 18, 19, 5, 7, 7, 11, 6, 10,
    25, 17, 10, 4, 3, 16,
];
const FIRST_STATUS: usize = 8;
const STATUSES: [u16; 7] = [200, 204, 206, 304, 400, 404, 500];
const CONTENT_TYPE: usize = 31;

const INDEXED: u8 = 0x80;
const INDEXING: u8 = 0x40;
const RESIZE: u8 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    /// Zero in trailers.
    pub status: u16,
    pub encoding: Encoding,
}

/// It adds to the server's table until that is full, and so never evicts.
pub struct Encoder {
    /// Names and values, the oldest first.
    table: Vec<(Vec<u8>, Vec<u8>)>,
    used: usize,
    capacity: usize,
    is_resized: bool,
}

pub struct Decoder {
    /// The newest first.
    table: VecDeque<Field>,
    used: usize,
    capacity: usize,
    text: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Field {
    meaning: Meaning,
    name_bytes: usize,
    value_bytes: usize,
}

#[derive(Clone, Copy)]
enum Meaning {
    Status(u16),
    ContentType(Encoding),
    Other,
}

impl Encoder {
    pub fn new() -> Encoder {
        Encoder {
            table: Vec::new(),
            used: 0,
            capacity: TABLE_BYTES,
            is_resized: false,
        }
    }

    /// Follows the server's setting.
    pub fn limit(&mut self, bytes: usize) {
        if bytes < self.capacity {
            *self = Encoder {
                capacity: bytes,
                is_resized: true,
                ..Encoder::new()
            };
        }
    }

    pub fn encode<'a>(
        &mut self,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        block: &mut Vec<u8>,
    ) {
        if std::mem::take(&mut self.is_resized) {
            put_integer(block, RESIZE, 5, 0);
            put_integer(block, RESIZE, 5, self.capacity);
        }
        for (name, value) in fields {
            if let Some(place) = self
                .table
                .iter()
                .position(|known| known.1 == value && known.0 == name)
            {
                put_integer(
                    block,
                    INDEXED,
                    7,
                    STATIC_NAMES.len() + self.table.len() - place,
                );
                continue;
            }
            let size = name.len() + value.len() + BYTES_PER_ENTRY;
            // These two may differ each time, and would leave no room for the others.
            let is_kept =
                self.used + size <= self.capacity && !matches!(name, b":path" | b"content-length");
            if is_kept {
                self.table.push((name.into(), value.into()));
                self.used += size;
            }
            block.push(if is_kept { INDEXING } else { 0 });
            for text in [name, value] {
                put_integer(block, 0, 7, text.len());
                block.extend_from_slice(text);
            }
        }
    }
}

impl Decoder {
    pub fn new() -> Decoder {
        Decoder {
            table: VecDeque::new(),
            used: 0,
            capacity: TABLE_BYTES,
            text: Vec::new(),
        }
    }

    /// `None` if the block is not valid, after which the connection is of no use.
    pub fn decode(&mut self, mut block: &[u8]) -> Option<Head> {
        let mut head = Head {
            status: 0,
            encoding: Encoding::Json,
        };
        while let Some(&first) = block.first() {
            let field = if first & INDEXED != 0 {
                self.field(integer(&mut block, 7)?)?
            } else if first & INDEXING != 0 {
                let field = self.literal(&mut block, 6)?;
                self.table.push_front(field);
                self.used += field.size();
                self.evict();
                field
            } else if first & RESIZE != 0 {
                self.capacity = integer(&mut block, 5).filter(|bytes| *bytes <= TABLE_BYTES)?;
                self.evict();
                continue;
            } else {
                self.literal(&mut block, 4)?
            };
            match field.meaning {
                Meaning::Status(status) => head.status = status,
                Meaning::ContentType(encoding) => head.encoding = encoding,
                Meaning::Other => {}
            }
        }
        Some(head)
    }

    fn evict(&mut self) {
        while let Some(oldest) = self.table.pop_back_if(|_| self.used > self.capacity) {
            self.used -= oldest.size();
        }
    }

    fn field(&self, index: usize) -> Option<Field> {
        let Some(name_bytes) = STATIC_NAMES.get(index.checked_sub(1)?) else {
            return self.table.get(index - STATIC_NAMES.len() - 1).copied();
        };
        let meaning = match STATUSES.get(index.wrapping_sub(FIRST_STATUS)) {
            Some(status) => Meaning::Status(*status),
            None if index == CONTENT_TYPE => Meaning::ContentType(Encoding::Json),
            None => Meaning::Other,
        };
        Some(Field::named(meaning, usize::from(*name_bytes)))
    }

    fn literal(&mut self, block: &mut &[u8], prefix_bits: u32) -> Option<Field> {
        let named = match integer(block, prefix_bits)? {
            0 => match self.string(block)? {
                name @ b":status" => Field::named(Meaning::Status(0), name.len()),
                name @ b"content-type" => {
                    Field::named(Meaning::ContentType(Encoding::Json), name.len())
                }
                name => Field::named(Meaning::Other, name.len()),
            },
            index => self.field(index)?,
        };
        let value = self.string(block)?;
        let meaning = match named.meaning {
            Meaning::Status(_) => Meaning::Status(str::from_utf8(value).ok()?.parse().ok()?),
            Meaning::ContentType(_) => Meaning::ContentType(Encoding::of(value)),
            Meaning::Other => Meaning::Other,
        };
        Some(Field {
            meaning,
            value_bytes: value.len(),
            ..named
        })
    }

    fn string(&mut self, block: &mut &[u8]) -> Option<&[u8]> {
        let is_coded = *block.first()? >= 0x80;
        let length = integer(block, 7)?;
        let bytes = block.split_off(..length)?;
        self.text.clear();
        match is_coded {
            true => huffman::decode(bytes, &mut self.text)?,
            false => self.text.extend_from_slice(bytes),
        }
        Some(&self.text)
    }
}

impl Field {
    fn named(meaning: Meaning, name_bytes: usize) -> Field {
        Field {
            meaning,
            name_bytes,
            value_bytes: 0,
        }
    }

    fn size(self) -> usize {
        self.name_bytes + self.value_bytes + BYTES_PER_ENTRY
    }
}

fn put_integer(block: &mut Vec<u8>, flags: u8, prefix_bits: u32, value: usize) {
    let full = (1 << prefix_bits) - 1;
    block.push(flags | value.min(full) as u8);
    if let Some(mut rest) = value.checked_sub(full) {
        while rest >= 0x80 {
            block.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        block.push(rest as u8);
    }
}

fn integer(block: &mut &[u8], prefix_bits: u32) -> Option<usize> {
    let full = (1 << prefix_bits) - 1;
    let mut value = usize::from(*block.split_off_first()?) & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
