//! Any number of objects from the recorded life of one. Each event follows from its index, so a
//! watch can resume anywhere and nothing is stored.

use std::ops::Range;

use memchr::memmem;
use serde_json::{Value, json};

use crate::witness::is_ready;

/// Event `i` has the version after `BASE + i`, so that all are as long.
pub const BASE: u64 = 1_000_000_000;
const PAGE: usize = 500;
const NAME: &str = "NNNNNNNNNN";
const UID: &str = "UUUUUUUU-0000-4000-8000-UUUUUUUUUUUU";
const VERSION: &str = "VVVVVVVVVV";

/// JSON with places for a name, a uid and a version.
struct Stencil {
    bytes: Vec<u8>,
    places: [usize; 3],
}

impl Stencil {
    fn new(text: String) -> Stencil {
        let place = |mark: &str| memmem::find(text.as_bytes(), mark.as_bytes());
        Stencil {
            places: [NAME, UID, VERSION].map(|mark| place(mark).expect("it was just put there")),
            bytes: text.into(),
        }
    }

    fn write(&self, out: &mut Vec<u8>, object: u64, event: u64) {
        let [name, uid, version] = self.places.map(|place| place + out.len());
        out.extend_from_slice(&self.bytes);
        let scattered = object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        digits::<10>(&mut out[name..][..NAME.len()], object);
        digits::<16>(&mut out[uid..][..8], scattered);
        digits::<16>(&mut out[uid + 24..][..12], object);
        digits::<10>(&mut out[version..][..VERSION.len()], BASE + event + 1);
    }
}

fn digits<const RADIX: u64>(place: &mut [u8], mut value: u64) {
    for digit in place.iter_mut().rev() {
        *digit = b"0123456789abcdef"[(value % RADIX) as usize];
        value /= RADIX;
    }
}

/// Objects that go through their events one after another.
struct Batch {
    events: Range<u64>,
    first_object: u64,
    events_each: u64,
    stays: bool,
}

pub struct Feed {
    life: Vec<Stencil>,
    /// The event of a life that first shows the object ready.
    ready: u64,
    whole: Stencil,
    metadata: Stencil,
    batches: Vec<Batch>,
    /// How many events have happened after each stage, the first of which is empty.
    pub stages: Vec<u64>,
    pub objects: u64,
}

impl Feed {
    /// `life` holds one object's events, in one of which it is ready.
    pub fn new(life: &[Value]) -> Feed {
        let mut life = life.to_vec();
        for event in &mut life {
            let metadata = &mut event["object"]["metadata"];
            metadata["name"] = format!("replayed-{NAME}").into();
            metadata["uid"] = UID.into();
            metadata["resourceVersion"] = VERSION.into();
        }
        let ready = life.iter().position(|event| is_ready(&event["object"]));
        let ready = ready.expect("the recording waits for readiness");
        let object = &life[ready]["object"];
        let line = |event| Stencil::new(format!("{event}\n"));
        Feed {
            whole: Stencil::new(object.to_string()),
            metadata: Stencil::new(json!({"metadata": object["metadata"]}).to_string()),
            life: life.iter().map(line).collect(),
            ready: ready as u64,
            batches: Vec::new(),
            stages: vec![0],
            objects: 0,
        }
    }

    /// Adds a stage in which some objects come and go, and then others come and stay ready.
    pub fn stage(&mut self, passing: u64, staying: u64) {
        let mut end = self.stages[self.stages.len() - 1];
        for (objects, events_each, stays) in [
            (passing, self.life.len() as u64, false),
            (staying, self.ready + 1, true),
        ] {
            let events = end..end + objects * events_each;
            end = events.end;
            self.batches.push(Batch {
                events,
                first_object: self.objects,
                events_each,
                stays,
            });
            self.objects += objects;
        }
        self.stages.push(end);
    }

    /// Appends an event's line, and says whether it makes an object ready.
    pub fn write(&self, out: &mut Vec<u8>, event: u64) -> bool {
        let batch = self.batches.iter().find(|it| it.events.contains(&event));
        let batch = batch.expect("only the events of a stage are asked for");
        let offset = event - batch.events.start;
        let (object, step) = (offset / batch.events_each, offset % batch.events_each);
        self.life[step as usize].write(out, batch.first_object + object, event);
        step == self.ready
    }

    /// A page of the objects that exist after `stage`. Its token names the stage and the next item.
    pub fn list(&self, stage: usize, skip: usize, metadata_only: bool) -> Vec<u8> {
        let stencil = if metadata_only {
            &self.metadata
        } else {
            &self.whole
        };
        let end = self.stages[stage];
        let standing = (self.batches.iter())
            .filter(|batch| batch.stays && batch.events.end <= end)
            .flat_map(|batch| {
                let count = (batch.events.end - batch.events.start) / batch.events_each;
                (0..count).map(move |index| (batch, index))
            });
        let mut rest = standing.skip(skip);
        let page: Vec<_> = rest.by_ref().take(PAGE).collect();
        let mut metadata = json!({"resourceVersion": (BASE + end).to_string()});
        if rest.next().is_some() {
            metadata["continue"] = format!("{stage}-{}", skip + PAGE).into();
        }
        let head = format!(r#"{{"kind":"List","apiVersion":"v1","metadata":{metadata},"items":["#);
        let mut out = head.into_bytes();
        for (batch, index) in page {
            let last_event = batch.events.start + (index + 1) * batch.events_each - 1;
            stencil.write(&mut out, batch.first_object + index, last_event);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(b"]}");
        out
    }
}
