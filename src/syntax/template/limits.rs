//! How much a template may hold, do and write.

use minijinja::ErrorKind;

/// The engine also charges for the text that it makes, so this bounds memory too.
pub const MAX_FUEL: u64 = 2_000_000;
// The engine recurses along a chain of operators or of `elif`, so a long one would overflow the stack.
const MAX_TAG_BYTES: usize = 4096;
const MAX_ELIFS: usize = 500;
pub const MAX_CALL_DEPTH: usize = 100;
pub const MAX_OUTPUT_MIB: usize = 32;

/// The first tag that is past a limit, and that limit. Raw blocks and comments may be of any length.
pub fn overlong_chain(text: &str) -> Option<(usize, String)> {
    let (mut from, mut elifs) = (0, 0);
    loop {
        let start = from + text[from..].find('{')?;
        let rest = &text[start + 1..];
        let is = |word| {
            rest.starts_with('%') && rest.trim_start_matches(['%', '-', ' ']).starts_with(word)
        };
        let (closer, limit) = match rest.as_bytes() {
            _ if is("raw") => ("endraw", usize::MAX),
            [b'{', b'#', ..] => ("#}}", usize::MAX),
            [b'{', ..] => ("}}", MAX_TAG_BYTES),
            [b'%', ..] => ("%}", MAX_TAG_BYTES),
            _ => ("", 0),
        };
        let length = rest.find(closer)?;
        elifs += usize::from(is("elif"));
        if length > limit {
            return Some((start, format!("{limit} bytes in one tag")));
        } else if elifs > MAX_ELIFS {
            return Some((start, format!("{MAX_ELIFS} `elif` tags")));
        }
        from = start + 1 + length;
    }
}

/// A value that holds another many times over is small until it is written out.
pub struct Capped(pub Vec<u8>);

impl std::io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_MIB << 20 {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn too_large() -> minijinja::Error {
    let detail = format!("the output is over the limit of {MAX_OUTPUT_MIB} MiB");
    minijinja::Error::new(ErrorKind::InvalidOperation, detail)
}
