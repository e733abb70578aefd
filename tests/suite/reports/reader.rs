//! A reader at a browser, with a real mouse and keyboard, through the DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::browser::chromium;
use crate::support::Case;

/// Only a guard against hangs.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Reader {
    browser: Child,
    messages: Receiver<Json>,
    session: Json,
    sent: u64,
    loads: u64,
    _profile: Case,
}

impl Reader {
    /// With a window of so many pixels.
    pub fn new(width: u32) -> Reader {
        let profile = Case::empty();
        let mut command = profile.command("sh");
        // Chromium speaks the protocol on the descriptors 3 and 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]);
        command
            .args(chromium(&profile))
            .arg("--remote-debugging-pipe");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut browser = command.stderr(Stdio::null()).spawn().unwrap();
        let (output, (sender, messages)) = (browser.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            for message in BufReader::new(output).split(0).map_while(Result::ok) {
                _ = sender.send(serde_json::from_slice(&message).unwrap());
            }
        });
        let mut reader = Reader {
            browser,
            messages,
            session: Json::Null,
            sent: 0,
            loads: 0,
            _profile: profile,
        };
        let tab = reader.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = json!({"targetId": tab["targetId"], "flatten": true});
        reader.session = reader.call("Target.attachToTarget", tab)["sessionId"].take();
        for domain in ["Page", "Runtime", "Log"] {
            reader.call(&format!("{domain}.enable"), json!({}));
        }
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        reader.call("Emulation.setDeviceMetricsOverride", size);
        reader
    }

    /// The next message. An error in the page's script, or anything that its policy blocks, is a failure.
    fn receive(&mut self) -> Json {
        let message = self.messages.recv_timeout(PATIENCE);
        let message = message.expect("the browser answers");
        let is_error = message["method"] == "Runtime.exceptionThrown"
            || message["params"]["entry"]["level"] == "error";
        assert!(!is_error && message["error"].is_null(), "{message}");
        self.loads += u64::from(message["method"] == "Page.loadEventFired");
        message
    }

    fn call(&mut self, method: &str, params: Json) -> Json {
        self.sent += 1;
        let mut call = json!({"id": self.sent, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.browser.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.sent {
                return message["result"].take();
            }
        }
    }

    fn loading(&mut self, action: impl FnOnce(&mut Reader)) -> &mut Self {
        let before = self.loads;
        action(self);
        while self.loads == before {
            self.receive();
        }
        self
    }

    pub fn open(&mut self, file: &Path) -> &mut Self {
        let url = format!("file://{}", file.display());
        self.loading(|reader| _ = reader.call("Page.navigate", json!({"url": url})))
    }

    pub fn turn_scripts_off(&mut self) -> &mut Self {
        self.call(
            "Emulation.setScriptExecutionDisabled",
            json!({"value": true}),
        );
        self
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn ask(&mut self, expression: &str) -> Json {
        let question = json!({"expression": expression, "returnByValue": true});
        let mut answer = self.call("Runtime.evaluate", question);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// The text of each element that `selector` finds and that is not hidden.
    pub fn sees(&mut self, selector: &str) -> Vec<String> {
        let texts = self.ask(&format!(
            r#"[...document.querySelectorAll({})].filter(it => it.checkVisibility())
                .map(it => (it.innerText ?? it.textContent).replace(/\s+/g, " ").trim())"#,
            Json::from(selector)
        ));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, text: &str) -> &mut Self {
        let texts = self.sees(selector);
        let is_shown = texts.iter().any(|found| found.contains(text));
        assert!(is_shown, "no `{selector}` shows `{text}`: {texts:#?}");
        self
    }

    /// Scrolls to the first element that holds `text`, and gives its left, top, width and height.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let found = self.ask(&format!(
            "{{ const it = [...document.querySelectorAll({})].find(it => it.checkVisibility() && it.textContent.includes({}));
                it.scrollIntoView({{block: 'center'}});
                const box = it.getClientRects()[0]; [box.left, box.top, box.width, box.height] }}",
            Json::from(selector),
            Json::from(text)
        ));
        serde_json::from_value(found).unwrap()
    }

    fn mouse(&mut self, kind: &str, is_down: bool, [left, top, width, height]: [f64; 4], at: f64) {
        let button = if is_down { "left" } else { "none" };
        let (x, y) = (left + width * at, top + height / 2.0);
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    /// Moves the mouse to this share of an element's width.
    pub fn hover(&mut self, selector: &str, at: f64) -> &mut Self {
        let place = self.find(selector, "");
        self.mouse("mouseMoved", false, place, at);
        self
    }

    pub fn drag(&mut self, selector: &str, from: f64, to: f64) -> &mut Self {
        let place = self.find(selector, "");
        self.mouse("mousePressed", true, place, from);
        self.mouse("mouseMoved", true, place, to);
        self.mouse("mouseReleased", true, place, to);
        self
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) -> &mut Self {
        let place = self.find(selector, text);
        self.mouse("mousePressed", true, place, 0.5);
        self.mouse("mouseReleased", true, place, 0.5);
        self
    }

    /// Clicks a link to another page.
    pub fn follow(&mut self, selector: &str, text: &str) -> &mut Self {
        self.loading(|reader| _ = reader.click(selector, text))
    }

    pub fn press(&mut self, keys: &[&str]) -> &mut Self {
        for key in keys {
            let (code, text) = match *key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                _ => (0, ""),
            };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
        self
    }

    /// Types into the timeline's field, and presses Enter.
    pub fn go_to(&mut self, name: &str) -> &mut Self {
        self.click(".toolbar input", "");
        self.call("Input.insertText", json!({"text": name}));
        self.press(&["Enter"])
    }

    /// Every link to a file leads to one that exists.
    #[track_caller]
    pub fn has_no_dead_link(&mut self) -> &mut Self {
        let links = r##"[...document.querySelectorAll('a[href]:not([href="#"])')]
            .map(it => decodeURIComponent(new URL(it.getAttribute("href"), location).pathname))"##;
        let paths: Vec<String> = serde_json::from_value(self.ask(links)).unwrap();
        assert!(!paths.is_empty());
        for path in paths {
            assert!(Path::new(&path).exists(), "{path}");
        }
        self
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // Chromium ends, with all of its processes, when its pipe closes.
        drop(self.browser.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        _ = self.browser.kill();
        _ = self.browser.wait();
    }
}
