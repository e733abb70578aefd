//! Finds where a JSON string, object or array ends, many bytes at a time.

use wide::u8x16;

const LANES: usize = 16;
const BLOCK: usize = 64;
/// With this bit set, `[` and `]` are `{` and `}`.
const CURLY: u8 = 0x20;

/// The place after the closing quote of a string whose text starts at `at`.
#[inline]
pub fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let lanes = u8x16::from(padded(bytes, at)?);
        let found = equal(lanes, b'"') | equal(lanes, b'\\');
        if found == 0 {
            at += LANES;
            continue;
        }
        at += found.trailing_zeros() as usize;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The place after the closing bracket of an object or array whose content starts at `at`.
pub fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let (mut depth, mut strings) = (1, Strings::default());
    loop {
        let block = Block::read(&padded(bytes, at)?);
        let outside = !strings.inside(&block);
        let (opens, mut closes) = (block.opens & outside, block.closes & outside);
        let mut closed = 0;
        while closes != 0 {
            let place = closes.trailing_zeros();
            closed += 1;
            // Before the `depth`th closing bracket, it cannot be over.
            if closed >= depth && closed == depth + (opens & ((1 << place) - 1)).count_ones() {
                return Some(at + place as usize + 1);
            }
            closes &= closes - 1;
        }
        depth = depth + opens.count_ones() - closed;
        at += BLOCK;
    }
}

/// The bytes from `at`, filled up with zeros. `None` past the end.
#[inline]
fn padded<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
    Some(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut filled = [0; N];
        filled[..rest.len()].copy_from_slice(rest);
        filled
    }))
}

#[inline]
fn equal(lanes: u8x16, byte: u8) -> u64 {
    lanes.simd_eq(u8x16::splat(byte)).to_bitmask().into()
}

/// One bit for each byte of a block, the first byte's lowest.
#[derive(Default)]
struct Block {
    quotes: u64,
    backslashes: u64,
    opens: u64,
    closes: u64,
}

impl Block {
    #[inline]
    fn read(bytes: &[u8; BLOCK]) -> Block {
        let mut block = Block::default();
        for (index, lanes) in bytes.as_chunks::<LANES>().0.iter().enumerate() {
            let (lanes, shift) = (u8x16::from(*lanes), index * LANES);
            let curly = lanes | u8x16::splat(CURLY);
            block.quotes |= equal(lanes, b'"') << shift;
            block.backslashes |= equal(lanes, b'\\') << shift;
            block.opens |= equal(curly, b'{') << shift;
            block.closes |= equal(curly, b'}') << shift;
        }
        block
    }
}

/// What one block leaves open for the next.
#[derive(Default)]
struct Strings {
    /// 1 if the next byte is escaped.
    escaped: u64,
    /// All ones within a string.
    open: u64,
}

impl Strings {
    /// The bytes of the next block that lie within strings.
    #[inline]
    fn inside(&mut self, block: &Block) -> u64 {
        let mut escaped = std::mem::take(&mut self.escaped);
        let mut backslashes = block.backslashes & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaped |= first << 1;
            self.escaped = first >> 63;
            backslashes &= !(first | first << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let parity = |bits: u64, shift: u32| bits ^ bits << shift;
        let shifts = [1, 2, 4, 8, 16, 32].into_iter();
        let inside = shifts.fold(block.quotes & !escaped, parity) ^ self.open;
        self.open = (inside >> 63).wrapping_neg();
        inside
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value as Json;

    use super::*;

    fn text(random: &mut fastrand::Rng) -> String {
        const TRICKY: [char; 10] = ['"', '\\', '\\', '{', '}', '[', ']', 'x', 'é', '\n'];
        let length = [random.usize(..4), random.usize(..90)][random.usize(..2)];
        (0..length).map(|_| TRICKY[random.usize(..10)]).collect()
    }

    fn value(random: &mut fastrand::Rng, depth: u32) -> Json {
        let items = 0..random.usize(..4);
        match random.u32(if depth == 0 { 0..2 } else { 1..6 }) {
            0 => random.u8(..).into(),
            1 => text(random).into(),
            2 | 3 => items.map(|_| value(random, depth - 1)).collect(),
            _ => (items.map(|_| (text(random), value(random, depth - 1)))).collect(),
        }
    }

    #[test]
    fn every_value_ends_where_it_was_written_to_and_a_cut_one_never() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let written = value(&mut random, 5).to_string();
            let end = if written.starts_with('"') {
                string_end
            } else {
                container_end
            };
            let followed = format!("{written}{}", text(&mut random));
            assert_eq!(
                end(followed.as_bytes(), 1),
                Some(written.len()),
                "{written}"
            );
            let cut = &written.as_bytes()[..random.usize(..written.len())];
            assert_eq!(end(cut, 1), None, "{written}");
        }
    }
}
