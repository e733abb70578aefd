//! A process's arguments, environment and configuration files, seen alike as keys with values.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::{Choices, Error, scalar};

pub struct Settings {
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The text of each mounted configuration file, by its path in the container.
    pub files: IndexMap<String, String>,
}

/// Is given a key and its value, and returns another value to change it. The key is in lower case
/// with `-` between its words: `metrics: {bindAddress: x}` and `METRICS_BIND_ADDRESS=x` both give
/// `metrics-bind-address`.
type Visitor<'a> = &'a mut dyn FnMut(&str, &str) -> Option<String>;

impl Settings {
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let values = self.env.values().chain(self.files.values());
        self.args.iter().chain(values)
    }

    pub fn edit_texts(&mut self, edit: impl Fn(&str) -> String) {
        let values = self.env.values_mut().chain(self.files.values_mut());
        for text in self.args.iter_mut().chain(values) {
            *text = edit(text);
        }
    }

    /// Shows the visitor every flag, variable and value in a file.
    pub fn visit(&mut self, visitor: Visitor) {
        for index in 0..self.args.len() {
            let Some((flag, value)) = flag_at(&self.args, index) else {
                continue;
            };
            if let Some(new) = visitor(&words(flag), value.unwrap_or("true")) {
                match takes_next(&self.args, index) {
                    true => self.args[index + 1] = new,
                    false => self.args[index] = format!("{flag}={new}"),
                }
            }
        }
        for (name, value) in &mut self.env {
            if let Some(new) = visitor(&words(name), value) {
                *value = new;
            }
        }
        for text in self.files.values_mut() {
            match parse_map(text) {
                Some(mut map) => {
                    if visit_tree("", &mut map, visitor) {
                        *text = print_like(text, &map);
                    }
                }
                None => *text = visit_lines(text, visitor),
            }
        }
    }

    /// Outside a pod, controller-runtime cannot tell in which namespace to keep its Lease.
    pub fn turn_off_leader_election(&mut self) {
        static SWITCH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(^|-)leader-?elect(ion)?(-enabled?)?$").expect("a valid pattern")
        });
        self.visit(&mut |key, value| {
            let is_negated = key.contains("disable") || key.starts_with("no-");
            let is_on = value.eq_ignore_ascii_case("true");
            (SWITCH.is_match(key) && !is_negated && is_on).then(|| "false".into())
        });
    }

    pub fn remove_flags(&mut self, flags: &[&String]) -> Result<(), Error> {
        let given = (0..self.args.len()).filter_map(|index| flag_at(&self.args, index));
        let known: Vec<String> = given.map(|(flag, _)| flag.to_owned()).collect();
        for flag in flags {
            if !known.iter().any(|known| is_same_flag(known, flag)) {
                return Err(Error::Unknown {
                    what: "flag to leave out",
                    name: flag.to_string(),
                    known,
                });
            }
            self.remove_flag(flag);
        }
        Ok(())
    }

    /// Lays the add-on's `args`, `env` and `config` over these, each text through `edit`.
    pub fn overlay(&mut self, own: &Choices, edit: impl Fn(&str) -> String) -> Result<(), Error> {
        for index in 0..own.args.len() {
            if let Some((flag, _)) = flag_at(&own.args, index) {
                self.remove_flag(flag);
            }
        }
        self.args.extend(own.args.iter().map(|arg| edit(arg)));
        let variables = own.env.iter();
        (self.env).extend(variables.map(|(name, value)| (name.clone(), edit(value))));
        for (file, change) in &own.config {
            let is_named = |path: &str| path == file || path.ends_with(&format!("/{file}"));
            if !self.files.keys().any(|path| is_named(path)) {
                let names = self.files.keys().filter_map(|path| path.rsplit('/').next());
                return Err(Error::Unknown {
                    what: "mounted file",
                    name: file.clone(),
                    known: names.map(str::to_owned).collect(),
                });
            }
            let mut change = change.clone();
            visit_tree("", &mut change, &mut |_, value| Some(edit(value)));
            for (_, text) in self.files.iter_mut().filter(|(path, _)| is_named(path)) {
                *text = match scalar(&change) {
                    Some(whole) => whole,
                    None => {
                        let mut map = parse_map(text).ok_or(Error::NotAMap(file.clone()))?;
                        merge(&mut map, &change);
                        print_like(text, &map)
                    }
                };
            }
        }
        Ok(())
    }

    fn remove_flag(&mut self, flag: &str) {
        for index in (0..self.args.len()).rev() {
            if flag_at(&self.args, index).is_some_and(|(given, _)| is_same_flag(given, flag)) {
                let last = index + usize::from(takes_next(&self.args, index));
                self.args.drain(index..=last);
            }
        }
    }
}

/// A JSON merge patch: maps merge, `null` removes a key, and anything else replaces.
fn merge(target: &mut Json, patch: &Json) {
    let Json::Object(changes) = patch else {
        return target.clone_from(patch);
    };
    let mut map = target.as_object().cloned().unwrap_or_default();
    for (key, change) in changes {
        match change {
            Json::Null => _ = map.shift_remove(key),
            _ => merge(map.entry(key).or_insert(Json::Null), change),
        }
    }
    *target = map.into();
}

/// The flag at a position, and its value from `--flag=value` or `--flag value`.
fn flag_at(args: &[String], index: usize) -> Option<(&str, Option<&str>)> {
    let arg = Some(&args[index]).filter(|arg| arg.starts_with('-'))?;
    Some(match arg.split_once('=') {
        Some((flag, value)) => (flag, Some(value)),
        None => (arg, takes_next(args, index).then(|| &*args[index + 1])),
    })
}

fn takes_next(args: &[String], index: usize) -> bool {
    let is_value = |next: &String| !next.starts_with('-') || next.parse::<f64>().is_ok();
    !args[index].contains('=') && args.get(index + 1).is_some_and(is_value)
}

/// Go takes a flag with one dash or with two.
fn is_same_flag(one: &str, other: &str) -> bool {
    one.trim_start_matches('-') == other.trim_start_matches('-')
}

fn words(key: &str) -> String {
    static BOUNDARY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([a-z0-9])([A-Z])|[\W_]+").expect("a valid pattern"));
    let spaced = BOUNDARY.replace_all(key, "$1-$2");
    spaced.trim_matches('-').to_lowercase()
}

fn parse_map(text: &str) -> Option<Json> {
    serde_saphyr::from_str(text).ok().filter(Json::is_object)
}

/// Prints a file's new content as JSON if it was JSON, and otherwise as YAML.
fn print_like(old: &str, map: &Json) -> String {
    let yaml = serde_saphyr::to_string(map).ok();
    let yaml = yaml.filter(|_| !old.trim_start().starts_with('{'));
    yaml.unwrap_or_else(|| format!("{map:#}\n"))
}

/// Says whether the visitor changed anything. A number or a boolean stays one.
fn visit_tree(key: &str, tree: &mut Json, visitor: Visitor) -> bool {
    let mut changed = false;
    match tree {
        Json::Object(map) => {
            for (name, value) in map {
                changed |= visit_tree(&format!("{key}.{name}"), value, visitor);
            }
        }
        Json::Array(list) => {
            for value in list {
                changed |= visit_tree(key, value, visitor);
            }
        }
        _ => {
            if let Some(new) = scalar(tree).and_then(|value| visitor(&words(key), &value)) {
                let typed = new.parse().ok().filter(|_| !tree.is_string());
                *tree = typed.unwrap_or(Json::String(new));
                changed = true;
            }
        }
    }
    changed
}

/// Visits the `key = value` lines of TOML, INI and their like.
fn visit_lines(text: &str, visitor: Visitor) -> String {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)^[ \t]*\[(.+)\]|^([ \t]*([\w.-]+)[ \t]*[=:][ \t]*["']?)([^\s"']+)"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let mut section = String::new();
    let visit = |line: &Captures| {
        if let Some(heading) = line.get(1) {
            section = heading.as_str().to_owned();
            return line[0].to_owned();
        }
        let new = visitor(&words(&format!("{section}.{}", &line[3])), &line[4]);
        format!("{}{}", &line[2], new.as_deref().unwrap_or(&line[4]))
    };
    LINE.replace_all(text, visit).into_owned()
}
