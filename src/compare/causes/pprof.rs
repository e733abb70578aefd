//! Reading the gzipped protobuf of Go's profiles. The messages have only the fields that are used.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use prost::Message;

use crate::text::Unit;

const MOST_UNPACKED_BYTES: u64 = 256 << 20;
/// Go itself records no deeper stacks.
const MOST_FRAMES: usize = 1024;
const UNNAMED: &str = "(unnamed)";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it unpacks to more than the limit of 256 MiB")]
    TooLarge,
    #[error("it is not a pprof profile")]
    Malformed,
}

#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// Every name in the other messages is a place in this list.
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub strings: Vec<Vec<u8>>,
    #[prost(uint64, tag = "14")]
    pub default_sample_type: u64,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Message)]
pub struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    /// One for each sample type.
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Several if calls were inlined, the innermost first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
}

/// The samples of a profile, in the type that `go tool pprof` shows by default.
pub struct Stacks {
    pub unit: Unit,
    pub names: Vec<String>,
    /// Places in `names`, the outermost first, and the sample's value.
    pub samples: Vec<(Vec<usize>, f64)>,
}

pub fn read(path: &Path) -> Result<Stacks, Error> {
    let mut file = BufReader::new(File::open(path)?);
    let unpacked: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut bytes = Vec::new();
    if unpacked.take(MOST_UNPACKED_BYTES).read_to_end(&mut bytes)? as u64 == MOST_UNPACKED_BYTES {
        return Err(Error::TooLarge);
    }
    let profile = Profile::decode(&bytes[..]).ok();
    profile.and_then(stacks).ok_or(Error::Malformed)
}

/// `None` if the profile refers to something that it lacks.
fn stacks(profile: Profile) -> Option<Stacks> {
    let text = |bytes: &Vec<u8>| without_type_arguments(&String::from_utf8_lossy(bytes));
    let mut names = Vec::from_iter(profile.strings.iter().map(text));
    let types = &profile.sample_types;
    let default = (types.iter()).position(|of| of.name == profile.default_sample_type);
    let chosen = default.or(types.len().checked_sub(1))?;
    let (unit, scale) = match names.get(types[chosen].unit as usize)?.as_str() {
        "nanoseconds" => (Unit::Seconds, 1e-9),
        "bytes" => (Unit::Bytes, 1.0),
        _ => (Unit::Number, 1.0),
    };
    let unnamed = names.len();
    names.push(UNNAMED.into());
    let named = (profile.functions.iter()).filter(|function| (function.name as usize) < unnamed);
    let functions: HashMap<_, _> = named.map(|of| (of.id, of.name as usize)).collect();
    let mut locations = HashMap::new();
    for location in &profile.locations {
        let lines = location.lines.iter();
        let lines = lines.map(|line| functions.get(&line.function).copied());
        let mut inlined = lines.collect::<Option<Vec<_>>>()?;
        inlined.extend(inlined.is_empty().then_some(unnamed));
        locations.insert(location.id, inlined);
    }
    let mut samples = Vec::new();
    for sample in &profile.samples {
        let value = *sample.values.get(chosen)?;
        let mut stack: Vec<usize> = Vec::new();
        for id in &sample.locations {
            stack.extend(locations.get(id)?.iter().take(MOST_FRAMES - stack.len()));
        }
        stack.reverse();
        samples.extend((value > 0).then_some((stack, value as f64 * scale)));
    }
    Some(Stacks {
        unit,
        names,
        samples,
    })
}

/// Go writes a generic function's type arguments out in full, which can take hundreds of characters.
fn without_type_arguments(name: &str) -> String {
    let around = name.split_once('[').and_then(|(before, rest)| {
        let (_, after) = rest.rsplit_once(']')?;
        Some(format!("{before}[...]{after}"))
    });
    around.unwrap_or_else(|| name.to_owned())
}
