//! Installs what a program's makers publish.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use ring::digest;

use super::cache::{Staging, naming};
use super::with_progress;
use crate::cluster::with_causes;
use crate::sandbox::api::http_client;
use crate::sandbox::definition::Download;

/// This system, as Go names it.
pub fn os() -> &'static str {
    match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    }
}

/// This processor, as Go names it.
pub fn arch() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Whether the download exists for this system.
pub fn fits(download: &Download) -> bool {
    download
        .systems
        .as_ref()
        .is_none_or(|systems| systems.iter().any(|system| system == os()))
}

/// Downloads and checks the program, and puts it at `bin/NAME`.
pub async fn install(
    download: &Download,
    mirror: Option<&str>,
    name: &str,
    version: &str,
    staging: &Staging,
) -> Result<(), String> {
    let fill = |template: &str| {
        let context = minijinja::context! {version, os => os(), arch => arch()};
        minijinja::Environment::new()
            .render_str(template, context)
            .map_err(|e| e.to_string())
    };
    let address = |template: &str| {
        fill(template).map(|url| match (mirror, url.strip_prefix("https://")) {
            (Some(mirror), Some(rest)) => format!("{}/{rest}", mirror.trim_end_matches('/')),
            _ => url,
        })
    };
    let url = address(&download.url)?;
    let file = staging.guard.folder().join("download");
    let actual =
        with_progress(&format!("downloading {name} {version}"), fetch(&url, &file)).await?;
    if let Some(sums) = &download.sha256 {
        let list = staging.guard.folder().join("sums");
        fetch(&address(sums)?, &list).await?;
        let file_name = url.rsplit('/').next().unwrap_or_default();
        let sums = fs::read_to_string(&list).map_err(naming(&list))?;
        let expected = published_sum(&sums, file_name)
            .ok_or_else(|| format!("no SHA-256 is published for `{file_name}`"))?;
        if !expected.eq_ignore_ascii_case(&actual) {
            return Err(format!(
                "`{file_name}` has the SHA-256 {actual}, but {expected} is published"
            ));
        }
    }
    let member = download.member.as_deref().map(fill).transpose()?;
    place(&file, member.as_deref(), &staging.output(), name)
        .map_err(|cause| format!("cannot unpack the download: {cause}"))
}

/// Saves a URL's content, and gives its SHA-256.
async fn fetch(url: &str, to: &Path) -> Result<String, String> {
    let mut url =
        reqwest::Url::parse(url).map_err(|cause| format!("bad download address: {cause}"))?;
    let mut client = http_client()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(60));
    if matches!(url.host_str(), Some("127.0.0.1" | "localhost")) {
        client = client.no_proxy();
    }
    let request = client
        .build()
        .map_err(|e| with_causes(&e))?
        .get(url.clone());
    // A mirror's address may hold a password, which must not reach a message.
    let _ = url.set_password(None);
    let failed = |error: reqwest::Error| {
        format!(
            "cannot download `{url}`: {}",
            with_causes(&error.without_url())
        )
    };
    let mut reply = request
        .send()
        .await
        .and_then(|reply| reply.error_for_status())
        .map_err(failed)?;
    let mut file = File::create(to).map_err(naming(to))?;
    let mut hash = digest::Context::new(&digest::SHA256);
    while let Some(chunk) = reply.chunk().await.map_err(failed)? {
        hash.update(&chunk);
        file.write_all(&chunk).map_err(naming(to))?;
    }
    file.sync_all().map_err(naming(to))?;
    Ok(hex(hash.finish()))
}

/// A file's SHA-256, as `sha256sum` prints it.
pub fn checksum(path: &Path) -> io::Result<String> {
    let mut file = io::BufReader::new(File::open(path)?);
    let mut hash = digest::Context::new(&digest::SHA256);
    while let chunk @ [_, ..] = file.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex(hash.finish()))
}

pub(super) fn hex(digest: digest::Digest) -> String {
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Reads a bare sum, or the file's line in the output of `sha256sum`.
fn published_sum<'a>(sums: &'a str, file_name: &str) -> Option<&'a str> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next()?;
        let named = words.next().and_then(|path| path.rsplit(['/', '*']).next());
        named.is_none_or(|named| named == file_name).then_some(sum)
    })
}

fn place(file: &Path, member: Option<&str>, output: &Path, name: &str) -> io::Result<()> {
    let binary = output.join("bin").join(name);
    fs::create_dir_all(output.join("bin"))?;
    match member {
        // The whole archive stays, since a program may need what lies beside it.
        Some(member) => {
            let archive = flate2::read::GzDecoder::new(File::open(file)?);
            tar::Archive::new(archive).unpack(output.join("archive"))?;
            std::os::unix::fs::symlink(Path::new("../archive").join(member), binary)
        }
        None => {
            fs::set_permissions(file, Permissions::from_mode(0o755))?;
            fs::rename(file, binary)
        }
    }
}
