//! Reply bodies, whole and broken.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, channel::mpsc::Sender};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use serde_json::{Value as Json, json};
use tokio::sync::{mpsc::UnboundedReceiver, oneshot};

use super::Break;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Lets what was sent reach the client before the connection closes.
const FLUSH_TIME: Duration = Duration::from_millis(20);

pub fn status(code: u16) -> Json {
    let reason = match code {
        410 => "Expired".to_owned(),
        _ => http::StatusCode::from_u16(code)
            .unwrap()
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the proxy",
    })
}

pub fn whole(content: &(impl ToString + ?Sized)) -> Body {
    Full::from(content.to_string())
        .map_err(io::Error::other)
        .boxed_unsync()
}

/// Passes `upstream` on, until an order says otherwise.
pub fn breakable(upstream: kube::client::Body, orders: UnboundedReceiver<Break>) -> Body {
    let (frames, body) = futures::channel::mpsc::channel(1);
    let (alive, dropped) = oneshot::channel::<()>();
    tokio::spawn(async move {
        tokio::select! {
            biased;
            _ = dropped => {}
            _ = relay(upstream, orders, frames) => {}
        }
    });
    // The body holds `alive`, so a client that leaves ends even a stalled relay.
    StreamBody::new(body)
        .map_frame(move |frame| {
            let _held = &alive;
            frame
        })
        .boxed_unsync()
}

async fn relay(
    mut upstream: kube::client::Body,
    mut orders: UnboundedReceiver<Break>,
    mut frames: Sender<io::Result<Frame<Bytes>>>,
) -> Option<()> {
    let mut order = None;
    loop {
        tokio::select! {
            biased;
            Some(next) = orders.recv() => match next {
                Break::Cut => break,
                Break::Close => return None,
                Break::Expire => {
                    let line = format!("{}\n", json!({"type": "ERROR", "object": status(410)}));
                    return frames.send(Ok(Frame::data(line.into()))).await.ok();
                }
                Break::Stall | Break::CutMidLine => order = Some(next),
            },
            frame = upstream.frame(), if order != Some(Break::Stall) => {
                let Ok(frame) = frame? else { break };
                if order == Some(Break::CutMidLine) {
                    let data = frame.into_data().unwrap_or_default();
                    frames.send(Ok(Frame::data(data.slice(..data.len() / 2)))).await.ok()?;
                    break;
                }
                frames.send(Ok(frame)).await.ok()?;
            }
            else => std::future::pending().await,
        }
    }
    tokio::time::sleep(FLUSH_TIME).await;
    frames
        .send(Err(io::ErrorKind::ConnectionReset.into()))
        .await
        .ok()
}
