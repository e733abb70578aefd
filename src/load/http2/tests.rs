//! What the servers in `load::tests` never send.

use super::frame::{self, *};
use super::hpack::Decoder;
use super::huffman;
use super::session::Session;
use crate::load::connection::SendError;
use crate::load::target::Addressed;

fn hex(text: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

/// With streams 1 and 3 open.
fn session() -> Session {
    let request = Addressed {
        method: http::Method::GET,
        path: "/".parse().unwrap(),
        host: "host".parse().unwrap(),
        headers: Default::default(),
        body: Default::default(),
    };
    let mut session = Session::new();
    assert!(session.open(&request, false).is_ok() && session.open(&request, false).is_ok());
    session
}

fn frames(all: &[(u8, u8, u32, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (kind, flags, stream, payload) in all {
        frame::put(&mut bytes, *kind, *flags, *stream, payload);
    }
    bytes
}

#[test]
fn the_examples_of_the_rfc_decode() {
    let mut text = Vec::new();
    huffman::decode(&hex("f1e3c2e5f23a6ba0ab90f4ff"), &mut text).unwrap();
    assert_eq!(text, b"www.example.com");
    assert_eq!(huffman::decode(&[0xff; 4], &mut text), None);
    // Appendix C.6, after a change to its table of 256 bytes. The second reply evicts the first's status.
    let first = "3fe101488264025885aec3771a4b6196d07abe941054d444a8200595040b8166e082a62d1bff6e919d29ad171863c78f0b97c8e9ae82ae43d3";
    let mut decoder = Decoder::new();
    let statuses = [first, "c1", "4883640effc1c0bf", "be", "c2"]
        .map(|block| Some(decoder.decode(&hex(block))?.status));
    assert_eq!(statuses, [Some(302), Some(302), Some(307), Some(307), None]);
}

#[test]
fn padding_continuations_early_hints_and_trailers_leave_the_reply_as_it_is() {
    let bytes = frames(&[
        (HEADERS, END_HEADERS, 1, b"\x08\x03103"),
        (HEADERS, 0x28, 1, b"\x01\0\0\0\0\0\x08\x032\0"),
        (CONTINUATION, END_HEADERS, 1, b"01"),
        (0x77, 0, 0, b"unknown"),
        (DATA, 0x8, 1, b"\x02ok\0\0"),
        (HEADERS, END_HEADERS | END_STREAM, 1, b"\0\x01a\x01b"),
        (RST_STREAM, 0, 1, &[0; 4]),
        (GOAWAY, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]),
    ]);
    for cut in 0..bytes.len() {
        let mut session = session();
        let left = session.receive(&bytes[..cut]).unwrap().len();
        assert!(session.receive(&bytes[cut - left..]).unwrap().is_empty());
        let stream = &session.streams[&1];
        assert_eq!(
            (stream.head.unwrap().status, &*stream.data),
            (201, &b"ok"[..])
        );
        assert!(matches!(stream.end, Some(Ok(()))));
        assert!(matches!(
            session.streams[&3].end,
            Some(Err(SendError::NotTaken(_)))
        ));
    }
}

#[test]
fn random_frames_never_end_a_reply_that_has_no_status() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut session = session();
        for _ in 0..4 {
            let payload: Vec<_> = (0..random.usize(..13))
                .map(|_| random.u8(..) >> random.u8(..8))
                .collect();
            let bytes = frames(&[(random.u8(..11), random.u8(..), random.u32(..4), &payload)]);
            refused += usize::from(session.receive(&bytes).is_err());
        }
        assert!(
            session
                .streams
                .values()
                .all(|stream| stream.head.is_some() || !matches!(stream.end, Some(Ok(()))))
        );
    }
    assert!(refused > 1000);
}
