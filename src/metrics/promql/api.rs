//! Prometheus's HTTP API.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::metrics::pods::encoded;
use crate::metrics::scraper::off_thread;
use crate::metrics::{Connection, Error};
use crate::syntax::File;

/// A little over Prometheus's own limit on a query.
const DEADLINE: Duration = Duration::from_secs(130);
const MOST_MESSAGE_BYTES: usize = 500;

/// The bearer token that a server wants.
#[derive(Clone)]
pub enum Token {
    None,
    Text(SecretString),
    /// Read for every query, since such files are rotated.
    File(PathBuf),
}

/// The times at which a query is evaluated, in Unix milliseconds.
#[derive(Clone, Copy)]
pub struct Grid {
    pub first: i64,
    pub last: i64,
    pub step: i64,
}

#[derive(Deserialize)]
pub struct Series {
    pub metric: BTreeMap<String, String>,
    /// A native histogram has none.
    #[serde(default)]
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: Option<Data<T>>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: T,
}

/// The requests for one answer.
pub struct Api<'a> {
    server: &'a Connection,
    token: Option<SecretString>,
    pub warnings: RefCell<IndexSet<String>>,
}

pub fn milliseconds(seconds: f64) -> i64 {
    (seconds * 1e3).round() as i64
}

pub fn read_token(path: &Path) -> Result<String, Error> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::Target(format!(
            "cannot read a token from `{}`: {why}",
            path.display()
        ))
    };
    let file = File::read(path).map_err(|error| unusable(&error))?;
    match file.text.trim() {
        "" => Err(unusable(&"it is empty")),
        text => Ok(text.into()),
    }
}

impl Series {
    /// By Unix milliseconds.
    pub fn points(&self) -> BTreeMap<i64, f64> {
        let number = |text: &str| text.parse().unwrap_or(f64::NAN);
        let points = self.values.iter();
        points
            .map(|(at, text)| (milliseconds(*at), number(text)))
            .collect()
    }
}

impl<'a> Api<'a> {
    pub fn new(server: &'a Connection, token: &Token) -> Result<Api<'a>, Error> {
        let token = match token {
            Token::None => None,
            Token::Text(text) => Some(text.expose_secret().trim().into()),
            Token::File(path) => Some(read_token(path)?.into()),
        };
        Ok(Api {
            server,
            token,
            warnings: RefCell::default(),
        })
    }

    /// The server's own time, and ours as the question left.
    pub async fn now(&self) -> Result<(i64, Instant), Error> {
        let ((at, _), sent): ((f64, String), _) = self.get("query?query=time%28%29").await?;
        Ok((milliseconds(at), sent))
    }

    pub async fn range(&self, query: &str, grid: Grid) -> Result<Vec<Series>, Error> {
        let [start, end, step] = [grid.first, grid.last, grid.step].map(|ms| ms as f64 / 1e3);
        let query = encoded(query);
        let tail =
            format!("query_range?query={query}&start={start:.3}&end={end:.3}&step={step:.3}");
        Ok(self.get(&tail).await?.0)
    }

    async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        tail: &str,
    ) -> Result<(T, Instant), Error> {
        let token = self.token.as_ref().map(ExposeSecret::expose_secret);
        let tail = format!("/api/v1/{tail}");
        let reply = self.server.get(&tail, token, DEADLINE, true).await?;
        let body = reply.body.clone();
        let envelope = off_thread(move || serde_json::from_slice::<Envelope<T>>(&body).ok()).await;
        let (place, status) = (self.server.place(), reply.status);
        let hint = match (envelope, status) {
            (
                Some(Envelope {
                    data: Some(data),
                    warnings,
                    ..
                }),
                200,
            ) => {
                let warnings = warnings.iter().map(|warning| self.quoted(warning));
                self.warnings.borrow_mut().extend(warnings);
                return Ok((data.result, reply.sent));
            }
            (
                Some(Envelope {
                    error: Some(message),
                    ..
                }),
                _,
            ) => {
                return Err(Error::Query(self.quoted(&message)));
            }
            (_, 200 | 404) => "that is not the API of a Prometheus server",
            (_, 300..=399) => "give the address that it redirects to",
            (_, 401 | 403) if token.is_some() => "it refuses the token",
            (_, 401 | 403) if self.server.is_direct() => "it wants a `token` or a `token_file`",
            _ => return Err(self.server.refusal(&reply)),
        };
        Err(Error::Status {
            place,
            status,
            detail: format!(": {hint}"),
        })
    }

    /// The server's words, which may echo the token.
    fn quoted(&self, text: &str) -> String {
        let mut text = match &self.token {
            Some(token) => text.replace(token.expose_secret(), "<secret>"),
            None => text.to_owned(),
        };
        text.truncate(text.floor_char_boundary(MOST_MESSAGE_BYTES));
        text
    }
}
