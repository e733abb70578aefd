//! HPACK's Huffman code. It is canonical, so the lengths in RFC 7541, appendix B, define it.

const LONGEST: usize = 30;
const SHORTEST: usize = 5;
/// By byte. The last is for the end of a string, which must not occur in one.
const LENGTHS: [u8; 257] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28,
    28, 28, 28, 28, 28, 28, 28, 28, 6, 10, 10, 12, 13, 6, 8, 11, 10, 10, 8, 11, 8, 6, 6, 6, 5, 5,
    5, 6, 6, 6, 6, 6, 6, 6, 7, 8, 15, 6, 12, 10, 13, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7,
    7, 7, 7, 7, 7, 7, 7, 7, 8, 7, 8, 13, 19, 13, 14, 6, 15, 5, 6, 5, 6, 5, 6, 6, 6, 5, 7, 7, 6, 6,
    6, 5, 6, 7, 6, 5, 5, 6, 7, 7, 7, 7, 7, 15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22,
    23, 23, 23, 23, 23, 24, 23, 24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22,
    21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20,
    22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25, 19,
    21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23, 22,
    22, 25, 25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26, 30,
];

/// How many codes have each length, and the symbols in the order of their codes.
static CODE: ([u64; LONGEST + 1], [u16; 257]) = {
    let (mut counts, mut symbols, mut placed, mut step) = ([0; LONGEST + 1], [0; 257], 0, 0);
    while placed < 257 {
        let (length, symbol) = (step / 257, step % 257);
        if LENGTHS[symbol] as usize == length {
            counts[length] += 1;
            symbols[placed] = symbol as u16;
            placed += 1;
        }
        step += 1;
    }
    (counts, symbols)
};

/// Appends the text to `text`. `None` if it is not valid.
pub fn decode(coded: &[u8], text: &mut Vec<u8>) -> Option<()> {
    // The lowest `held` bits are yet to be decoded.
    let (mut bits, mut held) = (0u64, 0);
    for byte in coded {
        (bits, held) = (bits << 8 | u64::from(*byte), held + 8);
        while let Some((symbol, length)) = first_symbol(bits, held) {
            text.push(symbol.try_into().ok()?);
            held -= length;
            bits &= (1 << held) - 1;
        }
    }
    (held < 8).then_some(())
}

/// With the length of its code. `None` if more bits are needed.
fn first_symbol(bits: u64, held: usize) -> Option<(u16, usize)> {
    let (counts, symbols) = &CODE;
    // The first code of this length, and how many are shorter.
    let (mut first, mut shorter) = (0, 0);
    for (length, count) in counts.iter().enumerate().take(held + 1).skip(SHORTEST) {
        let rank = (bits >> (held - length)) - first;
        if rank < *count {
            return Some((symbols[(shorter + rank) as usize], length));
        }
        (first, shorter) = ((first + count) << 1, shorter + count);
    }
    None
}
