//! Lines and dots, placed in percent so that a chart fits any width without scaling its text.

use std::fmt::Write;

use serde::Serialize;

use super::axis::{Axis, hundredths};

/// How many colours the style sheet has.
pub const COLOURS: usize = 8;

#[derive(Serialize)]
pub struct Chart {
    pub title: String,
    /// What the reader must know to trust it.
    pub note: String,
    pub bands: Vec<Band>,
    x: Axis,
    y: Axis,
    lines: Vec<Line>,
    dots: Vec<Dot>,
    legend: Vec<Key>,
}

/// A shaded stretch of the x axis.
#[derive(Clone, Serialize)]
pub struct Band {
    pub class: &'static str,
    /// Its place and width.
    pub at: (f64, f64),
    pub label: String,
    pub hint: String,
}

#[derive(Serialize)]
struct Line {
    class: String,
    hint: String,
    path: String,
}

#[derive(Serialize)]
struct Dot {
    class: &'static str,
    hint: String,
    at: (f64, f64),
}

#[derive(Serialize)]
struct Key {
    class: String,
    label: String,
    remark: String,
}

/// The class of the `index`th colour.
pub fn colour(index: usize) -> String {
    format!("c{}", index % COLOURS)
}

impl Chart {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Chart {
        Chart {
            title: title.into(),
            note: String::new(),
            bands: vec![],
            x,
            y,
            lines: vec![],
            dots: vec![],
            legend: vec![],
        }
    }

    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        (self.x.place(x), hundredths(100.0 - self.y.place(y)))
    }

    /// Joins the points of each piece, and leaves gaps between the pieces.
    pub fn line(&mut self, class: &str, hint: &str, pieces: &[Vec<(f64, f64)>]) {
        let mut path = String::new();
        for piece in pieces {
            for (index, point) in piece.iter().enumerate() {
                let (x, y) = self.place(*point);
                // `h0` makes a piece of one point show as a dot.
                _ = match index {
                    0 => write!(path, "M{x} {y}h0"),
                    _ => write!(path, "L{x} {y}"),
                };
            }
        }
        self.push(class, hint, path);
    }

    /// Each value holds until the next, and the last until `end`.
    pub fn steps(&mut self, class: &str, hint: &str, points: &[(f64, f64)], end: f64) {
        let mut path = String::new();
        for (index, point) in points.iter().enumerate() {
            let (x, y) = self.place(*point);
            _ = match index {
                0 => write!(path, "M{x} {y}"),
                _ => write!(path, "H{x}V{y}"),
            };
        }
        if !points.is_empty() {
            _ = write!(path, "H{}", self.x.place(end));
            self.push(class, hint, path);
        }
    }

    fn push(&mut self, class: &str, hint: &str, path: String) {
        let (class, hint) = (class.into(), hint.into());
        self.lines.push(Line { class, hint, path });
    }

    pub fn dot(&mut self, class: &'static str, hint: String, point: (f64, f64)) {
        let at = self.place(point);
        self.dots.push(Dot { class, hint, at });
    }

    /// Adds to the legend, unless it has that label.
    pub fn key(&mut self, class: &str, label: &str, remark: String) {
        if self.legend.iter().all(|key| key.label != label) {
            self.legend.push(Key {
                class: class.into(),
                label: label.into(),
                remark,
            });
        }
    }
}
