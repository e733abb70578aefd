use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::download::{arch, hex, os};
use super::*;

const BINARY: &[u8] = b"#!/bin/sh\n";

/// A loopback stand-in for the makers' sites, and a machine with an empty cache and no package manager.
struct World {
    installer: Installer,
    site: Arc<Site>,
    home: TempDir,
}

#[derive(Default)]
struct Site {
    files: Mutex<HashMap<String, (Vec<u8>, Delivery)>>,
    requests: Mutex<Vec<String>>,
    stalled: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Whole,
    Cut,
    Stalled,
}

impl World {
    async fn new() -> World {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let home = tempfile::tempdir().unwrap();
        let installer = Installer {
            cache: home.path().join("a cache"),
            conda: None,
            go: None,
            mirror: Some(format!("http://{}/", listener.local_addr().unwrap())),
        };
        let site = Arc::new(Site::default());
        tokio::spawn(serve(listener, site.clone()));
        World {
            installer,
            site,
            home,
        }
    }

    /// Publishes a file under the address that a definition gives it.
    fn publish(&self, definition: &Definition, template: &str, bytes: &[u8], delivery: Delivery) {
        let path = fill(definition, template).replace("https:/", "");
        self.site
            .files
            .lock()
            .unwrap()
            .insert(path, (bytes.to_vec(), delivery));
    }

    fn release(&self, definition: &Definition, bytes: &[u8], sums: &str, delivery: Delivery) {
        let download = definition.program.download.as_ref().unwrap();
        self.publish(definition, &download.url, bytes, delivery);
        self.publish(
            definition,
            download.sha256.as_ref().unwrap(),
            sums.as_bytes(),
            Delivery::Whole,
        );
    }

    async fn binary(&self, definition: &Definition) -> Result<Vec<u8>, String> {
        let installed = self
            .installer
            .provide(definition)
            .await
            .map_err(|e| e.to_string())?;
        assert_ne!(
            installed.binary.metadata().unwrap().permissions().mode() & 0o100,
            0
        );
        Ok(std::fs::read(installed.binary).unwrap())
    }

    /// A shell writes it: while we held it open, another test's fork could make it "busy".
    fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.home.path().join(name);
        let write = r#"printf '#!/bin/sh\n%s\n' "$0" >"$1" && chmod +x "$1""#;
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", write, body]).arg(&path);
        assert!(shell.status().unwrap().success());
        path
    }

    fn failing_go(&self, version: &str, toolchain: &str) -> PathBuf {
        let body = format!(
            r#"[ "$1" = env ] && echo {version} && exec echo {toolchain}; echo the build failed; exit 1"#
        );
        self.script("go", &body)
    }

    fn cached_folders(&self) -> usize {
        self.installer
            .cache
            .read_dir()
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().path().is_dir())
            .count()
    }
}

async fn serve(listener: TcpListener, site: Arc<Site>) {
    let mut held = Vec::new();
    while let Ok((stream, _)) = listener.accept().await {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let path = head.split(' ').nth(1).unwrap();
        site.requests.lock().unwrap().push(path.to_owned());
        let file = site.files.lock().unwrap().get(path).cloned();
        let status = if file.is_some() { 200 } else { 404 };
        let (body, delivery) = file.unwrap_or((Vec::new(), Delivery::Whole));
        let length = body.len() + usize::from(delivery != Delivery::Whole);
        let head = format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n");
        stream
            .write_all(&[head.as_bytes(), &body].concat())
            .await
            .unwrap();
        if delivery == Delivery::Stalled {
            held.push(stream);
            site.stalled.notify_one();
        }
    }
}

fn fill(definition: &Definition, template: &str) -> String {
    let context = minijinja::context! {version => definition.program.version.as_str(), os => os(), arch => arch()};
    minijinja::Environment::new()
        .render_str(template, context)
        .unwrap()
}

/// A real definition, whose download is taken to exist for this system.
fn program(name: &str) -> Definition {
    let mut definition = Definition::core(name);
    definition.program.download.as_mut().unwrap().systems = None;
    definition
}

fn sha256(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes))
}

fn archive(member: &str, bytes: &[u8]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        Default::default(),
    ));
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o755);
    tar.append_data(&mut header, member, bytes).unwrap();
    tar.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
async fn concurrent_and_later_installs_share_one_download() {
    let (world, scheduler) = (World::new().await, program("kube-scheduler"));
    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Whole);
    let (one, other) = tokio::join!(world.binary(&scheduler), world.binary(&scheduler));
    for binary in [one, other, world.binary(&scheduler).await] {
        assert_eq!(binary.unwrap(), BINARY);
    }
    let path = format!(
        "/dl.k8s.io/release/v1.34.3/bin/{}/{}/kube-scheduler",
        os(),
        arch()
    );
    assert_eq!(
        *world.site.requests.lock().unwrap(),
        [path.clone(), path + ".sha256"]
    );
    assert_eq!(world.cached_folders(), 1);
}

#[tokio::test]
async fn an_archive_is_checked_against_its_own_line_of_the_sums() {
    let (world, etcd) = (World::new().await, program("etcd"));
    let stem = fill(&etcd, "etcd-{{ version }}-{{ os }}-{{ arch }}");
    let bytes = archive(&format!("{stem}/etcd"), BINARY);
    let other = format!("{}  other.zip\n", sha256(b"other"));
    world.release(&etcd, &bytes, &other, Delivery::Whole);
    assert!(
        world
            .binary(&etcd)
            .await
            .unwrap_err()
            .contains("no SHA-256 is published")
    );
    world.release(
        &etcd,
        &bytes,
        &format!("{other}{}  {stem}.tar.gz\n", sha256(&bytes)),
        Delivery::Whole,
    );
    assert_eq!(world.binary(&etcd).await.unwrap(), BINARY);
}

#[tokio::test]
async fn failed_and_interrupted_downloads_leave_nothing_and_do_not_block_the_next() {
    let (world, scheduler) = (World::new().await, program("kube-scheduler"));
    let missing = world.binary(&scheduler).await.unwrap_err();
    assert!(
        missing.contains("404") && missing.contains("PERFDSL_KUBE_SCHEDULER"),
        "{missing}"
    );

    world.release(&scheduler, b"altered", &sha256(BINARY), Delivery::Whole);
    assert!(
        world
            .binary(&scheduler)
            .await
            .unwrap_err()
            .contains("is published")
    );

    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Cut);
    assert!(
        world
            .binary(&scheduler)
            .await
            .unwrap_err()
            .contains("cannot download")
    );

    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Stalled);
    tokio::select! {
        outcome = world.binary(&scheduler) => panic!("{outcome:?}"),
        () = world.site.stalled.notified() => {}
    }
    assert_eq!(world.cached_folders(), 0);

    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Whole);
    assert_eq!(world.binary(&scheduler).await.unwrap(), BINARY);
}

#[tokio::test]
async fn an_entry_that_lost_its_binary_is_installed_again() {
    let (world, scheduler) = (World::new().await, program("kube-scheduler"));
    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Whole);
    std::fs::remove_file(world.installer.provide(&scheduler).await.unwrap().binary).unwrap();
    assert_eq!(world.binary(&scheduler).await.unwrap(), BINARY);
}

#[tokio::test]
async fn go_is_downloaded_for_a_build_if_it_is_missing_or_too_old() {
    for on_path in [
        None,
        Some(("go1.9.7", "auto")),
        Some(("go1.100.0", "local")),
    ] {
        let (mut world, go) = (World::new().await, program("go"));
        world.installer.go =
            on_path.map(|(version, toolchain)| world.failing_go(version, toolchain));
        let script =
            b"#!/bin/sh\nmkdir -p \"$GOBIN\"; echo \"$GOTOOLCHAIN $*\" >\"$GOBIN/kwok\"; chmod +x \"$GOBIN/kwok\"\n";
        let bytes = archive("go/bin/go", script);
        world.release(&go, &bytes, &sha256(&bytes), Delivery::Whole);
        let mut karpenter = Definition::addon("karpenter").unwrap();
        karpenter.crds = Default::default();
        assert_eq!(
            world.binary(&karpenter).await.unwrap(),
            b"auto install sigs.k8s.io/karpenter/kwok@v1.14.1\n"
        );
    }
}

#[tokio::test]
async fn a_users_own_binary_needs_no_install() {
    let (world, mut scheduler) = (World::new().await, program("kube-scheduler"));
    let own = world.home.path().join("own");
    scheduler.program.path = Some(own.clone());
    assert_eq!(
        world.installer.provide(&scheduler).await.unwrap().binary,
        own
    );
    assert!(world.site.requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn what_conda_lacks_is_downloaded_and_the_error_has_every_failure() {
    let (mut world, scheduler) = (World::new().await, program("kube-scheduler"));
    world.installer.conda = Some(world.script("conda", "echo nothing provides it; exit 1"));
    let error = world.binary(&scheduler).await.unwrap_err();
    let [conda, download] =
        ["nothing provides it", "404"].map(|text| error.find(text).expect(&error));
    assert!(conda < download, "{error}");

    world.release(&scheduler, BINARY, &sha256(BINARY), Delivery::Whole);
    assert_eq!(world.binary(&scheduler).await.unwrap(), BINARY);
}

#[tokio::test]
async fn a_go_that_is_too_old_gives_way_to_the_download() {
    let (mut world, kwok) = (World::new().await, program("kwok"));
    world.installer.go = Some(world.failing_go("go1.19.8", ""));
    let url = &kwok.program.download.as_ref().unwrap().url;
    world.publish(&kwok, url, BINARY, Delivery::Whole);
    assert_eq!(world.binary(&kwok).await.unwrap(), BINARY);
    assert_eq!(world.site.requests.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_new_go_that_fails_is_not_replaced() {
    let mut world = World::new().await;
    world.installer.go = Some(world.failing_go("go1.100.0", "auto"));
    let karpenter = Definition::addon("karpenter").unwrap();
    let error = world.binary(&karpenter).await.unwrap_err();
    assert!(error.contains("the build failed"), "{error}");
    assert!(world.site.requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn with_no_way_left_the_error_says_what_would_do() {
    let (mut world, mut scheduler) = (World::new().await, program("kube-scheduler"));
    scheduler.program.download.as_mut().unwrap().systems = Some(vec!["plan9".into()]);
    let error = world.binary(&scheduler).await.unwrap_err();
    assert!(error.contains("install micromamba"), "{error}");

    world.installer.conda = Some(world.script("conda", "echo nothing provides it; exit 1"));
    let expected = format!(
        "cannot install `kube-scheduler`: `{}` failed (exit status: 1):
  nothing provides it
it has no download for {}/{}, so this sandbox cannot be installed here; \
use a Linux machine, or another cluster with `--kubeconfig`
to use a binary of your own, set `PERFDSL_KUBE_SCHEDULER` to its path",
        world.home.path().join("conda").display(),
        os(),
        arch()
    );
    assert_eq!(world.binary(&scheduler).await.unwrap_err(), expected);
}
