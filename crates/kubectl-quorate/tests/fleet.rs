//! A thousand clusters, from a fake API server whose clock is years behind.
#![cfg(test)]

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

const THEN: &str = "2001-09-09T01:46:40Z";

fn answer(path: &str) -> Value {
    let list = |items: Vec<Value>, more: &str| json!({"metadata": {"continue": more, "resourceVersion": "1"}, "items": items});
    let resource =
        |name| json!({"name": name, "singularName": "", "namespaced": true, "kind": "", "verbs": []});
    let cluster = |serial: usize| {
        let condition = |type_| json!({"type": type_, "status": "True", "reason": "QuorumHealthy", "message": "", "lastTransitionTime": THEN});
        let status = json!({"conditions": [condition("Available"), condition("Ready")]});
        let spec = json!({"replicas": if serial == 7 { json!("many") } else { json!(3) }});
        json!({"metadata": {"namespace": format!("t{serial}"), "name": "db"}, "spec": spec, "status": status})
    };
    let deployment = |component| {
        let labels = json!({"app.kubernetes.io/component": component});
        let spec = json!({"selector": {}, "template": {"spec": {"containers": [{"name": "controller"}]}}});
        json!({"metadata": {"namespace": "ops", "name": component, "labels": labels}, "spec": spec})
    };
    match path.split('?').next().unwrap().rsplit('/').next().unwrap() {
        "v1alpha1" => {
            json!({"groupVersion": "", "resources": [resource("etcdclusters"), resource("etcdsnapshots")]})
        }
        "etcdclusters" if path.contains("continue=rest") => list((500..1000).map(cluster).collect(), ""),
        "etcdclusters" => list((0..500).map(cluster).collect(), "rest"),
        "etcdsnapshots" => list(vec![json!({"metadata": {"name": "odd"}, "spec": 1})], ""),
        "deployments" => list(["cluster-controller", "member-controller"].map(deployment).into(), ""),
        _ => json!({"metadata": {}, "spec": {"holderIdentity": "a", "renewTime": THEN}}),
    }
}

/// The first reports of `status --watch`, each as the number of healthy clusters and the first warning's reason.
fn watch_reports(server: &str, request_timeout: &str, count: usize) -> Vec<(usize, Value)> {
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-quorate"));
    plugin.env_clear().args([
        "status",
        "-Aw",
        "-ojson",
        "--request-timeout",
        request_timeout,
        "--server",
        server,
    ]);
    let home = tempfile::tempdir().unwrap();
    let mut plugin = plugin.env("HOME", home.path()).stdout(Stdio::piped()).spawn().unwrap();
    let (lines, (show, shown)) = (BufReader::new(plugin.stdout.take().unwrap()).lines(), mpsc::channel());
    thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| show.send(line)));
    let next = || {
        let report: Value = serde_json::from_str(&shown.recv_timeout(Duration::from_secs(60)).ok()?).ok()?;
        let healthy = report["clusters"].as_array()?.iter().filter(|it| it["health"] == "Healthy").count();
        Some((healthy, report["warnings"][0]["reason"].clone()))
    };
    let seen = std::iter::from_fn(next).take(count).collect();
    plugin.kill().unwrap();
    plugin.wait().unwrap();
    seen
}

#[test]
fn a_thousand_clusters_take_a_few_requests_and_a_bad_one_hides_no_other() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, (log, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(first) = head.first() else { continue };
            let body = answer(first.split(' ').nth(1).unwrap()).to_string();
            log.send(head.join("\n")).unwrap();
            let headers = format!(
                "Date: Sun, 09 Sep 2001 01:46:42 GMT\r\nContent-Length: {}\r\nConnection: close",
                body.len()
            );
            write!(stream, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    let home = tempfile::tempdir().unwrap();
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-quorate"));
    plugin.env_clear().env("HOME", home.path()).args([
        "--server",
        &server,
        "--as=ann",
        "status",
        "-A",
        "-ojson",
        "--token=t",
    ]);
    let output = plugin.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let count = |health: &str| {
        report["clusters"].as_array().unwrap().iter().filter(|it| it["health"] == health).count()
    };
    assert_eq!((count("Healthy"), count("Unknown"), &report["warnings"]), (999, 1, &json!([])));
    let requests: Vec<String> = requests.try_iter().collect();
    assert_eq!(requests.len(), 8, "{requests:#?}");
    assert!(requests.iter().all(|it| it.contains("impersonate-user: ann") && it.contains("Bearer t")));
}

/// The first watch hangs, as on a connection that has died. The second has an event, and after the third the server is silent.
#[test]
fn a_watch_outlives_a_dead_connection_and_a_silent_server_makes_it_stale() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (log, watches) = mpsc::channel();
    thread::spawn(move || {
        let (mut held, mut count) = (Vec::new(), 0);
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|it| it.split(' ').nth(1)) else { continue };
            let is_ours = path.contains("watch=true") && path.contains("etcdclusters");
            if is_ours {
                count += 1;
                _ = log.send(path.to_owned());
            }
            let start = "HTTP/1.1 200 OK\r\nDate: Sun, 09 Sep 2001 01:46:42 GMT\r\nConnection: close\r\n\r\n";
            if count < 3 && !path.contains("watch=true") {
                _ = write!(stream, "{start}{}", answer(path));
                continue;
            } else if count == 2 && is_ours {
                let object = json!({"metadata": {"namespace": "t0", "name": "db", "resourceVersion": "9"}});
                _ = writeln!(stream, "{start}{}", json!({"type": "DELETED", "object": object}));
            } else if count < 3 {
                _ = write!(stream, "{start}");
            }
            held.push(stream);
        }
    });
    let seen = watch_reports(&server, "0", 3);
    assert_eq!(seen, [(999, Value::Null), (998, Value::Null), (0, "Disconnected".into())]);
    assert!(watches.try_iter().nth(2).unwrap().contains("resourceVersion=9"));
}

/// The watches stay open and quiet, so only the reads of the controllers can show that the server hangs.
#[test]
fn a_short_request_timeout_does_not_hide_a_silent_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut held, mut is_watched) = (Vec::new(), false);
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|it| it.split(' ').nth(1)) else { continue };
            let start = "HTTP/1.1 200 OK\r\nDate: Sun, 09 Sep 2001 01:46:42 GMT\r\nConnection: close\r\n\r\n";
            if path.contains("watch=true") {
                is_watched = true;
                _ = write!(stream, "{start}");
            } else if !is_watched || path.contains("quorate.io") {
                _ = write!(stream, "{start}{}", answer(path));
                continue;
            }
            held.push(stream);
        }
    });
    let seen = watch_reports(&server, "3s", 2);
    assert_eq!(seen, [(999, Value::Null), (0, "Disconnected".into())]);
}

/// The first watch of clusters expires, the second fails, the third has an event, and the fourth is forbidden.
#[test]
fn a_watch_lists_again_after_an_error_and_ends_when_it_is_forbidden() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut held, mut count) = (Vec::new(), 0);
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|it| it.split(' ').nth(1)) else { continue };
            let start = |code| {
                format!(
                    "HTTP/1.1 {code} Any\r\nDate: Sun, 09 Sep 2001 01:46:42 GMT\r\nConnection: close\r\n\r\n"
                )
            };
            let failure =
                |code| json!({"status": "Failure", "code": code, "message": format!("error {code}")});
            if !path.contains("watch=true") {
                _ = write!(stream, "{}{}", start(200), answer(path));
                continue;
            } else if !path.contains("etcdclusters") {
                _ = write!(stream, "{}", start(200));
                held.push(stream);
                continue;
            }
            count += 1;
            let deleted = json!({"metadata": {"namespace": "t0", "name": "db", "resourceVersion": "9"}});
            let (code, body) = match count {
                1 => (200, json!({"type": "ERROR", "object": failure(410)})),
                2 => (500, failure(500)),
                3 => (200, json!({"type": "DELETED", "object": deleted})),
                _ => (403, failure(403)),
            };
            _ = writeln!(stream, "{}{body}", start(code));
            // Until the plugin gives up on this watch, so that it has time to show the event.
            held.extend((count == 3).then_some(stream));
        }
    });
    let (mut plugin, home) =
        (Command::new(env!("CARGO_BIN_EXE_kubectl-quorate")), tempfile::tempdir().unwrap());
    plugin.env_clear().env("HOME", home.path()).args(["status", "-Aw", "-ojson", "--server", &server]);
    let output = plugin.output().unwrap();
    let healthy = |line: &str| {
        let report: Value = serde_json::from_str(line).unwrap();
        report["clusters"].as_array().unwrap().iter().filter(|it| it["health"] == "Healthy").count()
    };
    let (reports, error) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(reports.lines().map(healthy).collect::<Vec<_>>(), [999, 0, 999, 998]);
    assert!(reports.contains("error 500") && !reports.contains("error 410"));
    assert!(!output.status.success() && error.contains("cannot watch: error 403"), "{error}");
}
