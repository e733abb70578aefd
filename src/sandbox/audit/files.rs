//! Follows one API server's audit log through its rotations, and removes what has been read.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The API server renames a full log to `audit-TIME.log`, and starts this one afresh.
const CURRENT: &str = "audit.log";

pub struct LogFiles {
    folder: PathBuf,
    /// How far each file has been read, by its inode, which a rename keeps.
    offsets: HashMap<u64, u64>,
}

impl LogFiles {
    pub fn new(folder: PathBuf) -> LogFiles {
        LogFiles {
            folder,
            offsets: HashMap::new(),
        }
    }

    /// Gives `visit` each whole line that it has not had yet, in the order of their writing.
    pub fn read_new_lines(&mut self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        // Opened before the others are listed, so that a rotation in between hides no file.
        let mut current = unless_absent(File::open(self.folder.join(CURRENT)))?;
        let current_inode = current.as_ref().map(inode).transpose()?;
        for path in rotated(&self.folder)? {
            let mut file = File::open(&path)?;
            self.read(&mut file, &mut visit)?;
            fs::remove_file(&path)?;
            self.offsets.remove(&inode(&file)?);
            if current_inode == Some(inode(&file)?) {
                current = None;
            }
        }
        current.map_or(Ok(()), |mut file| self.read(&mut file, &mut visit))
    }

    /// Reads up to the file's present end, since a busy server may write as fast as this reads.
    fn read(&mut self, file: &mut File, visit: &mut impl FnMut(&[u8])) -> io::Result<()> {
        let metadata = file.metadata()?;
        let offset = self.offsets.entry(metadata.ino()).or_default();
        file.seek(SeekFrom::Start(*offset))?;
        let mut unread = BufReader::new(file.take(metadata.len().saturating_sub(*offset)));
        let mut line = Vec::new();
        while unread.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            visit(&line);
            line.clear();
        }
        Ok(())
    }
}

/// The oldest first.
fn rotated(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in unless_absent(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with("audit-") && name.ends_with(".log") {
            paths.push(folder.join(name));
        }
    }
    paths.sort();
    Ok(paths)
}

fn inode(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.ino())
}

fn unless_absent<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
