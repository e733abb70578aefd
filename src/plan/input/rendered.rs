//! What Helm or kustomize has rendered, and how it travels to a Job, whose image has neither.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use ring::digest;
use serde_json::{Value as Json, json};

use crate::sandbox::render::Source;
use crate::syntax::document::Document;
use crate::syntax::template::Context;

#[derive(Clone)]
pub struct Rendered {
    /// The list of its objects.
    pub(in crate::plan) document: Rc<Document>,
    /// Its options hold the run's id, so it is of no use to another run.
    pub names_the_run: bool,
}

impl Rendered {
    /// The file that stands for `source` in a copy of the scenario. It lies under the source's own
    /// path, of which the copy has nothing else.
    pub(in crate::plan) fn place(source: &Source, run_namespace: &str) -> PathBuf {
        let options = json!([
            source.values,
            source.release,
            source.namespace,
            run_namespace
        ]);
        let hash = digest::digest(&digest::SHA256, options.to_string().as_bytes());
        let bytes = hash.as_ref()[..8].iter();
        let name: String = bytes.map(|byte| format!("{byte:02x}")).collect();
        source.path.join(format!("rendered-{name}.json.gz"))
    }

    pub fn objects(&self) -> Json {
        (self.document.render(&Context::default())).expect("a document without templates")
    }

    /// The contents of its file. CRDs are large, and a ConfigMap is not.
    pub fn pack(&self) -> Vec<u8> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        let written = packed.write_all(self.objects().to_string().as_bytes());
        written.and(packed.finish()).expect("a write to memory")
    }

    pub(in crate::plan) fn unpack(place: &Path) -> Result<Vec<Json>, String> {
        let file = std::fs::File::open(place).map(GzDecoder::new);
        let text = file.and_then(std::io::read_to_string);
        let objects = text.and_then(|text| Ok(serde_json::from_str(&text)?));
        objects.map_err(|error| format!("cannot read `{}`: {error}", place.display()))
    }
}
