//! What a source said at one moment, as families of series.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::exposition::Sample;
use crate::results::Labels;
use crate::stats::Buckets;

/// A family's declared type.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
    #[default]
    Untyped,
}

impl Kind {
    /// As a `# TYPE` line spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
            Self::Untyped => "untyped",
        }
    }

    /// Whether each series is made of several lines.
    pub fn has_parts(self) -> bool {
        matches!(self, Self::Histogram | Self::Summary)
    }
}

/// Which of a series' lines a name refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Whole,
    Count,
    Sum,
    Bucket,
}

/// One series. For a histogram or a summary, `value` is its count. What it lacks is NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub value: f64,
    pub sum: f64,
    pub buckets: Buckets,
}

impl Point {
    fn unknown() -> Point {
        Point {
            value: f64::NAN,
            sum: f64::NAN,
            buckets: Buckets::default(),
        }
    }

    /// Takes in other lines of its series. Of a line given twice, Prometheus keeps the first too.
    fn complete(&mut self, later: &mut Point) {
        for (ours, theirs) in [(&mut self.value, later.value), (&mut self.sum, later.sum)] {
            if ours.is_nan() {
                *ours = theirs;
            }
        }
        self.buckets.0.append(&mut later.buckets.0);
    }

    /// The plain series that `part` of this one stands for.
    pub fn numbers(&self, part: Part, labels: &Labels) -> Vec<(Labels, f64)> {
        let bucket = |&(bound, count): &(f64, f64)| {
            let bound = if bound == f64::INFINITY {
                "+Inf".into()
            } else {
                bound.to_string()
            };
            (labels.with("le", &bound), count)
        };
        match part {
            Part::Whole | Part::Count => vec![(labels.clone(), self.value)],
            Part::Sum => vec![(labels.clone(), self.sum)],
            Part::Bucket => self.buckets.0.iter().map(bucket).collect(),
        }
    }
}

/// The series of one name.
#[derive(Clone, Debug, Default)]
pub struct Family {
    pub kind: Kind,
    /// Sorted by labels, once the scrape is finished.
    pub series: Vec<(Labels, Point)>,
}

impl Family {
    pub fn get(&self, labels: &Labels) -> Option<&Point> {
        let index = self.series.binary_search_by(|series| series.0.cmp(labels));
        index.ok().map(|index| &self.series[index].1)
    }

    fn add(&mut self, labels: Labels, mut line: Point) {
        match self.series.last_mut() {
            Some((last, point)) if *last == labels => point.complete(&mut line),
            Some(_) => self.series.push((labels, line)),
            // Many families have no second series, and `push` would make room for four.
            None => self.series = vec![(labels, line)],
        }
    }

    /// Joins the lines of a series that were not next to each other.
    fn sort(&mut self) {
        self.series.sort_by(|a, b| a.0.cmp(&b.0));
        self.series.dedup_by(|later, first| {
            let is_same = later.0 == first.0;
            if is_same {
                first.1.complete(&mut later.1);
            }
            is_same
        });
        self.series.shrink_to_fit();
    }

    /// The parts of a histogram or a summary are counters.
    pub fn kind_of(&self, part: Part) -> Kind {
        if part == Part::Whole {
            self.kind
        } else {
            Kind::Counter
        }
    }

    /// The plain series that `part` of this family stands for.
    pub fn numbers(&self, part: Part) -> impl Iterator<Item = (Labels, f64)> {
        self.series
            .iter()
            .flat_map(move |(labels, point)| point.numbers(part, labels))
    }
}

/// Every family of one reply, also those that were only declared.
#[derive(Clone, Debug, Default)]
pub struct Scrape {
    pub families: BTreeMap<Arc<str>, Family>,
}

impl Scrape {
    /// Adds to each counter, histogram and summary what it has in `other`.
    pub fn add_counters(&mut self, other: &Scrape) {
        for (name, theirs) in &other.families {
            if matches!(theirs.kind, Kind::Gauge | Kind::Untyped) {
                continue;
            }
            let ours = self.families.entry(name.clone()).or_default();
            ours.kind = theirs.kind;
            ours.series.extend_from_slice(&theirs.series);
            ours.series.sort_by(|a, b| a.0.cmp(&b.0));
            ours.series.dedup_by(|(labels, later), (known, first)| {
                let is_same = labels == known;
                if is_same {
                    (first.value, first.sum) = (first.value + later.value, first.sum + later.sum);
                    first.buckets.merge(&later.buckets);
                }
                is_same
            });
        }
    }

    /// The family that `name` belongs to, with that family's name.
    pub fn find<'a>(&self, name: &'a str) -> Option<(&'a str, &Family, Part)> {
        if let Some(family) = self.families.get(name) {
            return Some((name, family, Part::Whole));
        }
        let (base, part) = match name.rsplit_once('_')? {
            (base, "count") => (base, Part::Count),
            (base, "sum") => (base, Part::Sum),
            (base, "bucket") => (base, Part::Bucket),
            _ => return None,
        };
        let family = self.families.get(base)?;
        let has_part =
            family.kind == Kind::Histogram || family.kind.has_parts() && part != Part::Bucket;
        has_part.then_some((base, family, part))
    }

    /// The value of a family's first series.
    pub fn first(&self, name: &str) -> Option<f64> {
        let (_, point) = self.families.get(name)?.series.first()?;
        Some(point.value).filter(|value| value.is_finite())
    }

    /// Every name that `find` knows.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.families.iter().flat_map(|(name, family)| {
            let parts: &[&str] = match family.kind {
                Kind::Histogram => &["", "_count", "_sum", "_bucket"],
                Kind::Summary => &["", "_count", "_sum"],
                _ => &[""],
            };
            parts.iter().map(move |part| format!("{name}{part}"))
        })
    }

    /// Takes in a `# TYPE` line.
    pub fn declare(&mut self, name: String, kind: Kind) {
        self.families.entry(name.into()).or_default().kind = kind;
    }

    /// Takes in a line with a value.
    pub fn add(&mut self, sample: Sample) -> Result<(), String> {
        let Sample {
            name,
            mut labels,
            value,
        } = sample;
        let (base, part) = self
            .find(&name)
            .map_or((name.as_str(), Part::Whole), |found| (found.0, found.2));
        let family = self.families.entry(base.into()).or_default();
        if part == Part::Whole && family.kind.has_parts() {
            // A summary's quantiles cover a stretch of its own choosing, not our window.
            return Ok(());
        }
        let mut line = Point::unknown();
        match part {
            Part::Bucket => {
                let bound =
                    take_bound(&mut labels).ok_or("is a bucket without a number in `le`")?;
                line.buckets.0.push((bound, value));
            }
            Part::Sum => line.sum = value,
            Part::Whole | Part::Count => line.value = value,
        }
        family.add(labels.into_iter().collect(), line);
        Ok(())
    }

    /// Settles what only the whole reply shows.
    pub fn finish(&mut self) {
        // OpenMetrics declares the counter `x_total` as `x`.
        let is_bare = |family: &Family| family.kind == Kind::Counter && family.series.is_empty();
        let bare = self
            .families
            .iter()
            .filter(|(name, family)| is_bare(family) && !name.ends_with("_total"));
        for name in bare.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let total = self
                .families
                .entry(format!("{name}_total").into())
                .or_default();
            if total.kind == Kind::Untyped {
                total.kind = Kind::Counter;
                if !total.series.is_empty() {
                    self.families.remove(&name);
                }
            }
        }
        self.families.values_mut().for_each(Family::sort);
        for (_, point) in self
            .families
            .values_mut()
            .flat_map(|family| &mut family.series)
        {
            let buckets = &mut point.buckets.0;
            buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
            buckets.dedup_by_key(|bucket| bucket.0);
            match buckets.last() {
                Some(&(f64::INFINITY, count)) if point.value.is_nan() => point.value = count,
                Some(&(f64::INFINITY, _)) | None => {}
                Some(_) if point.value.is_nan() => {}
                Some(_) => buckets.push((f64::INFINITY, point.value)),
            }
            buckets.shrink_to_fit();
        }
    }
}

fn take_bound(labels: &mut Vec<(String, String)>) -> Option<f64> {
    let index = labels.iter().position(|(name, _)| name == "le")?;
    labels
        .remove(index)
        .1
        .parse()
        .ok()
        .filter(|bound: &f64| !bound.is_nan())
}
