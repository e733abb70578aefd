//! Files as a real browser reads them.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value as Json;

use crate::support::{Case, Running};

/// Opens the file in a frame as narrow as a phone, and writes out what the browser made of it.
const FRAME: &str = r#"<!doctype html><meta charset="utf-8"><pre></pre>
<script>
function describe(frame) {
  const page = frame.contentDocument, view = frame.contentWindow, root = page.documentElement;
  page.querySelectorAll("details").forEach(details => details.open = true);
  const elements = [...page.querySelectorAll("*")];
  const facts = {
    tags: [...new Set(elements.map(element => element.localName))],
    attributes: [...new Set(elements.flatMap(element => element.getAttributeNames()))],
    scripts: page.querySelectorAll('script:not([type="application/json"])').length,
    links: [...page.querySelectorAll("[href]")].map(link => link.getAttribute("href")),
    fetched: view.performance.getEntriesByType("resource").length,
    overflows: root.scrollWidth > root.clientWidth,
    background: page.body && view.getComputedStyle(page.body).backgroundColor,
    found: Object.fromEntries(SELECTORS.map(selector => [selector,
      [...page.querySelectorAll(selector)].map(element => ({
        text: element.textContent.replace(/\s+/g, " ").trim(),
        attributes: Object.fromEntries([...element.attributes].map(it => [it.name, it.value])),
        height: element.getBBox ? element.getBBox().height : null,
      }))])),
  };
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify(facts));
}
</script>
<iframe src="SOURCE" style="width: 390px; color-scheme: SCHEME" onload="describe(this)"></iframe>"#;

/// What the browser built.
pub struct Page(pub Json);

impl Page {
    /// `scheme` is `light` or `dark`. Only the `selectors` can be asked about.
    pub fn open(file: &Path, scheme: &str, selectors: &[&str]) -> Page {
        let name = format!("opened.{}", file.extension().unwrap().display());
        let frame = FRAME
            .replace("SOURCE", &name)
            .replace("SCHEME", scheme)
            .replace("SELECTORS", &Json::from(selectors).to_string());
        let case = Case::empty()
            .bytes(&name, std::fs::read(file).unwrap())
            .bytes("frame.html", frame);
        let words = chromium(&case);
        let mut command = case.command(&words[0]);
        command
            .args(&words[1..])
            .args(["--allow-file-access-from-files", "--dump-dom"])
            .arg(format!("file://{}", case.path("frame.html").display()));
        let outcome = Running::start(&mut command, case).wait();
        let facts = outcome.stdout.split_once("<pre>");
        let facts = facts.and_then(|(_, rest)| rest.split_once("</pre>"));
        let facts = facts.map_or("", |(facts, _)| facts);
        let facts = percent_encoding::percent_decode_str(facts).decode_utf8_lossy();
        Page(
            serde_json::from_str(&facts)
                .unwrap_or_else(|_| panic!("the browser failed: {outcome}")),
        )
    }

    pub fn all(&self, selector: &str) -> &[Json] {
        self.0["found"][selector].as_array().unwrap()
    }

    pub fn texts(&self, selector: &str) -> Vec<&str> {
        let all = self.all(selector).iter();
        all.map(|found| found["text"].as_str().unwrap()).collect()
    }

    /// Some element that `selector` finds holds `text`.
    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) -> &Self {
        let texts = self.texts(selector);
        let is_shown = texts.iter().any(|found| found.contains(text));
        assert!(is_shown, "no `{selector}` holds `{text}`: {texts:#?}");
        self
    }

    /// It runs one script, fetches nothing, links only to files near it, and fits the frame.
    #[track_caller]
    pub fn is_sound(&self) -> &Self {
        let names = |key: &str| {
            self.0[key]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Json::as_str)
        };
        let is_active =
            |name: &&str| ["img", "link", "iframe", "src"].contains(name) || name.starts_with("on");
        let active = names("tags").chain(names("attributes")).find(is_active);
        assert_eq!(active, None);
        assert_eq!(self.0["scripts"], 1);
        let is_far = |link: &&str| link.contains(':') || link.starts_with('/');
        assert_eq!(names("links").find(is_far), None);
        assert_eq!(self.0["fetched"], 0);
        assert_eq!(self.0["overflows"], false, "the page is wider than a phone");
        self
    }
}

/// The command for a browser that keeps its profile in the case's folder, and stays off the network.
pub fn chromium(case: &Case) -> Vec<OsString> {
    let program = std::env::var_os("CHROMIUM").unwrap_or("chromium".into());
    let version = case.command(&program).arg("--version").output();
    version.expect("these tests need a browser: install `chromium`, or set CHROMIUM to one");
    let flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--user-data-dir=profile",
    ];
    // Chromium does not start as root without it.
    let flags = flags
        .into_iter()
        .chain(is_root(case).then_some("--no-sandbox"));
    [program]
        .into_iter()
        .chain(flags.map(OsString::from))
        .collect()
}

/// The case's folder is this process's own.
fn is_root(case: &Case) -> bool {
    std::os::unix::fs::MetadataExt::uid(&case.path("").metadata().unwrap()) == 0
}
