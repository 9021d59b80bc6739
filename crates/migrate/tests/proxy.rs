//! The tool reaches the API server through the proxy in `HTTPS_PROXY`.
#![cfg(test)]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::mpsc,
    thread,
};

use serde_json::json;

/// Reads a request's head, and returns its first line.
fn read_request(stream: &TcpStream) -> String {
    let head: Vec<_> =
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    head[0].clone()
}

#[test]
fn requests_go_through_https_proxy() {
    // Only the proxy knows this name. The proxy plays the API server at the end of its own tunnel.
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server_address, proxy_address) = ("api.invalid:6443", proxy.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, _) = proxy.accept().unwrap();
        sender.send(read_request(&stream)).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        sender.send(read_request(&stream)).unwrap();
        let list = json!({"apiVersion": "v1", "kind": "SecretList", "metadata": {}, "items": []}).to_string();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{list}", list.len()).unwrap();
    });

    let directory = tempfile::tempdir().unwrap();
    let kubeconfig = directory.path().join("config");
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{server_address}")}}],
        "users": [{"name": "test", "user": {}}],
    });
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_quorate-migrate"))
        .args(["status", "--namespace=prod", "--kubeconfig"])
        .arg(kubeconfig)
        .env_clear()
        .env("HTTPS_PROXY", format!("http://{proxy_address}"))
        .output()
        .unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(requests.try_recv().unwrap(), format!("CONNECT {server_address} HTTP/1.1"));
    assert!(requests.try_recv().unwrap().starts_with("GET /api/v1/namespaces/prod/secrets?"));
}
