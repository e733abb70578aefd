//! Run folders as compressed archives.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::results::DRAFT;

/// Files from some folder, with what tells whether they have changed.
pub type Listing = Vec<(PathBuf, u64, SystemTime)>;

/// The files of the run folders in `folder`, but for the draft of the next `results.json`.
pub fn list(folder: &Path) -> Listing {
    let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(within) = folders.pop() {
        let entries = fs::read_dir(folder.join(&within)).into_iter().flatten();
        for entry in entries.flatten() {
            let (name, about) = (entry.file_name(), entry.metadata());
            match about.and_then(|about| Ok((about.modified()?, about))) {
                Ok((_, about)) if about.is_dir() => folders.push(within.join(name)),
                Ok((time, about)) if about.is_file() && name != DRAFT => {
                    files.push((within.join(name), about.len(), time));
                }
                _ => {}
            }
        }
    }
    files.retain(|(path, ..)| path.iter().count() > 1);
    files.sort();
    files
}

/// A file that has gone since it was listed is left out.
pub fn pack(folder: &Path, files: &Listing, mode: u32) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, ..) in files {
        let file = match fs::File::open(folder.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        // A log may grow meanwhile.
        let (about, mut header) = (file.metadata()?, tar::Header::new_gnu());
        header.set_metadata(&about);
        header.set_mode(mode);
        archive.append_data(&mut header, path, file.take(about.len()))?;
    }
    archive.into_inner()?.finish()
}

/// Returns the top-level folders that it wrote to. A damaged archive writes nothing.
pub fn unpack(packed: &[u8], folder: &Path) -> io::Result<Vec<PathBuf>> {
    io::copy(&mut GzDecoder::new(packed), &mut io::sink())?;
    fs::create_dir_all(folder)?;
    let mut tops = Vec::new();
    for entry in tar::Archive::new(GzDecoder::new(packed)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.unpack_in(folder)? {
            tops.extend(entry.path()?.iter().next().map(|top| folder.join(top)));
        }
    }
    tops.dedup();
    Ok(tops)
}
