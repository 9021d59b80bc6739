//! The cheapest proof that a member still serves: `GET /health`, on a connection that stays open.
//!
//! etcd answers it with a linearizable read, and fails it under an alarm. The request is written by hand because a
//! fleet keeps one connection to each member, and an idle gRPC or hyper connection holds large buffers.
//! `docs/performance.md` has the figures.

use quorate_net::{Address, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Tls, tls::open_http};

const REQUEST: &[u8] = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
const HEALTHY: &[u8] = br#"{"health":"true""#;
/// etcd's whole answer is a third of this.
const LIMIT: usize = 1000;

/// The caller sets the deadlines.
pub struct HealthCheck(Box<dyn Stream>);

impl HealthCheck {
    pub async fn connect(address: &Address, tls: Option<&Tls>) -> Option<Self> {
        open_http(address, tls).await.map(Self)
    }

    /// Returns the connection only if the member is healthy, so that a late answer never counts for a later request.
    pub async fn check(mut self) -> Option<Self> {
        self.0.write_all(REQUEST).await.ok()?;
        self.0.flush().await.ok()?;
        let mut answer = Vec::with_capacity(LIMIT);
        while answer.len() < LIMIT && self.0.read_buf(&mut answer).await.ok()? > 0 {
            if let Some(is_healthy) = verdict(&answer) {
                return is_healthy.then_some(self);
            }
        }
        None
    }
}

/// `None` while more is to come.
fn verdict(answer: &[u8]) -> Option<bool> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let body = match response.parse(answer) {
        Ok(httparse::Status::Partial) => return None,
        Ok(httparse::Status::Complete(head)) if response.code == Some(200) => answer.get(head..)?,
        _ => return Some(false),
    };
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    match length {
        Some(length) if body.len() < length => None,
        length => Some(length == Some(body.len()) && body.starts_with(HEALTHY)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(code: u16, body: &str) -> String {
        format!("HTTP/1.1 {code} Text\r\nDate: today\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    }

    #[test]
    fn only_one_whole_healthy_answer_counts() {
        let healthy = answer(200, r#"{"health":"true","reason":""}"#);
        assert_eq!(verdict(healthy.as_bytes()), Some(true));
        for cut in 0..healthy.len() {
            assert_eq!(verdict(&healthy.as_bytes()[..cut]), None, "{cut}");
        }
        for other in [
            answer(503, r#"{"health":"true"}"#),
            answer(200, r#"{"health":"false"}"#),
            answer(200, "Welcome to another server"),
            healthy.repeat(2),
            healthy.replace("Content-Length", "Other"),
            "\0\0\x12\x04".into(),
        ] {
            assert_eq!(verdict(other.as_bytes()), Some(false), "{other}");
        }
    }
}
