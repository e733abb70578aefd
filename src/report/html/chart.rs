//! Lines and dots, placed in percent so that a chart fits any width without scaling its text.

use std::fmt::Write;

use serde::{Serialize, Serializer};

use super::axis::{Axis, Scale, hundredths};
use crate::stats::thin;

/// How many colours the style sheet has.
pub const COLOURS: usize = 8;
/// A path keeps the extremes of this many stretches, which is about one for two pixels.
pub const STRETCHES: f64 = 500.0;

type Points = Vec<(f64, f64)>;

#[derive(Serialize)]
pub struct Chart {
    pub title: String,
    /// What the reader must know to trust it.
    pub note: String,
    /// How fast its lines rise, if the scenario asks about that.
    pub slope: String,
    pub bands: Vec<Band>,
    x: Axis,
    y: Axis,
    lines: Vec<Line>,
    dots: Vec<Dot>,
    legend: Vec<Key>,
    #[serde(serialize_with = "as_json")]
    pub data: Data,
}

/// The values behind the drawing, from which the script reads and redraws. Its lines and dots are
/// in the order of the chart's.
#[derive(Serialize)]
pub struct Data {
    x: Scale,
    y: Scale,
    /// What the x axis counts, such as `round`, if it is not the time.
    pub counts: &'static str,
    /// If the lines were thinned, the width of the stretches of which they keep only the extremes.
    pub grain: f64,
    lines: Vec<LineData>,
    dots: Points,
    /// For values that are not exact and have no dot: their x, and words such as `above`.
    pub qualified: Vec<(f64, &'static str)>,
}

#[derive(Serialize)]
struct LineData {
    /// Each value holds until the next.
    steps: bool,
    pieces: Vec<Points>,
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
    /// The file that it links to, if any.
    file: String,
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

/// As text, so that the template engine need not look at every point.
pub fn as_json<S: Serializer>(data: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&serde_json::to_string(data).map_err(serde::ser::Error::custom)?)
}

/// With its whole part in full, and otherwise so many digits, which keeps the data short.
fn rounded(value: f64, digits: f64) -> f64 {
    let scale = 10f64.powf((digits - 1.0 - value.abs().log10().floor()).clamp(0.0, 15.0));
    (value * scale).round() / scale
}

impl Chart {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Chart {
        Chart {
            title: title.into(),
            note: String::new(),
            slope: String::new(),
            bands: vec![],
            data: Data {
                x: x.scale,
                y: y.scale,
                counts: "",
                grain: 0.0,
                lines: vec![],
                dots: vec![],
                qualified: vec![],
            },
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
    pub fn line(&mut self, class: &str, hint: &str, pieces: &[Points]) {
        self.push(class, hint, pieces, false);
    }

    /// Each value holds until the next, and the last until `end`.
    pub fn steps(&mut self, class: &str, hint: &str, points: &[(f64, f64)], end: f64) {
        self.steps_in_pieces(class, hint, [(points.to_vec(), end)]);
    }

    /// As `steps`, for a line of several pieces that each have an end.
    pub fn steps_in_pieces(
        &mut self,
        class: &str,
        hint: &str,
        pieces: impl IntoIterator<Item = (Points, f64)>,
    ) {
        let ended = pieces.into_iter().filter_map(|(mut points, end)| {
            let &(at, last) = points.last()?;
            points.push((end.max(at), last));
            Some(points)
        });
        self.push(class, hint, &Vec::from_iter(ended), true);
    }

    fn push(&mut self, class: &str, hint: &str, pieces: &[Points], steps: bool) {
        let finite = |piece: &Points| -> Points {
            let points = piece.iter().filter(|(x, y)| x.is_finite() && y.is_finite());
            points
                .map(|&(x, y)| (rounded(x, 8.0), rounded(y, 5.0)))
                .collect()
        };
        let pieces = pieces.iter().map(finite);
        let pieces = Vec::from_iter(pieces.filter(|piece| !piece.is_empty()));
        let mut path = String::new();
        for piece in &pieces {
            let mut places = Vec::from_iter(piece.iter().map(|point| self.place(*point)));
            if places.len() as f64 > STRETCHES {
                places = thin(&places, 100.0 / STRETCHES);
            }
            for (index, (x, y)) in places.into_iter().enumerate() {
                // `h0` makes a piece of one point show as a dot.
                _ = match (index, steps) {
                    (0, _) => write!(path, "M{x} {y}h0"),
                    (_, true) => write!(path, "H{x}V{y}"),
                    (_, false) => write!(path, "L{x} {y}"),
                };
            }
        }
        let (class, hint) = (class.into(), hint.into());
        self.lines.push(Line { class, hint, path });
        self.data.lines.push(LineData { steps, pieces });
    }

    /// The cursor shows the `hint`, which should therefore hold the value.
    pub fn dot(&mut self, class: &'static str, hint: String, point: (f64, f64)) {
        self.linked_dot(class, hint, point, String::new());
    }

    /// A dot that links to the `file` at that path.
    pub fn linked_dot(
        &mut self,
        class: &'static str,
        hint: String,
        point: (f64, f64),
        file: String,
    ) {
        let at = self.place(point);
        self.data
            .dots
            .push((rounded(point.0, 8.0), rounded(point.1, 5.0)));
        self.dots.push(Dot {
            class,
            hint,
            at,
            file,
        });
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
