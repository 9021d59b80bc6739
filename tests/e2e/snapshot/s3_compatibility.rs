//! S3 server behaviour that MinIO cannot reproduce.

use std::sync::{Arc, Mutex};

use quorate_tests::s3::{ACCESS_KEY, SECRET_KEY};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::support::*;
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quirk {
    NoConditions,
    /// It stores the file, and hangs up.
    LosesTheAnswer,
    /// The credentials may not read the existing file.
    WriteOnly,
}

/// Answers one request about the one file that it has room for.
async fn answer(stream: TcpStream, quirk: Quirk, file: &Mutex<Option<Vec<u8>>>) -> Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap_or("0").parse()?];
    stream.read_exact(&mut body).await?;
    let (stored, is_conditional) = (file.lock().unwrap().clone(), head.contains("if-none-match: *"));
    let (status, body) = match (head.starts_with("PUT"), stored) {
        (false, _) if quirk == Quirk::WriteOnly => (403, Vec::new()),
        (false, None) => (404, Vec::new()),
        (false, Some(stored)) => (200, stored),
        (true, _) if is_conditional && quirk == Quirk::NoConditions => (501, Vec::new()),
        (true, Some(_)) if is_conditional => (412, Vec::new()),
        (true, _) => {
            *file.lock().unwrap() = Some(body);
            ensure!(quirk != Quirk::LosesTheAnswer);
            (200, Vec::new())
        }
    };
    let head = format!(
        "HTTP/1.1 {status} S3\r\nconnection: close\r\netag: \"1\"\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    Ok(stream.write_all(&[head.as_bytes(), &body].concat()).await?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_odd_server_gets_the_file_once_and_keeps_it() -> Result<()> {
    let (etcd, work) = (Etcd::start(EtcdRelease::DEFAULT).await?, Scratch::new()?);
    for quirk in [Quirk::NoConditions, Quirk::LosesTheAnswer, Quirk::WriteOnly] {
        let (listener, file) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Mutex::new(None)));
        let (endpoint, served) = (format!("http://{}", listener.local_addr()?), file.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = answer(stream, quirk, &served).await;
            }
        });
        let s3 = json!({"s3": {"endpoint": endpoint, "bucket": "b", "credentialsSecretRef": {"name": "s3"}}});
        let mut save = agent("save", &work.0, None)?;
        save.args([&format!("--destination={s3}"), "--file=a.db"]);
        save.arg(format!("--member={}", json!({"name": "m", "address": etcd.address})));
        save.envs([("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);

        let report = saved(&finish(&mut save)?).with_context(|| format!("{quirk:?}"))?;
        etcd.client.put(b"later", b"value").await?;
        let (code, line) = failure(&finish(&mut save)?);
        assert!(code == 1 && line.ends_with("is already there"), "{quirk:?}: {line}");
        std::fs::write(work.0.join("a.db"), file.lock().unwrap().as_ref().unwrap())?;
        assert_eq!(report["checksum"], checksum(&work.0.join("a.db"))?, "{quirk:?}");
    }
    Ok(())
}
