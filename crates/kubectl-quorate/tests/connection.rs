//! How the plugin finds its API server, and reaches it through a proxy.
#![cfg(test)]

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::mpsc,
    thread,
};

use serde_json::json;

const EXPORT: &str = "export db --member=10.0.0.1 --root=root";

fn refusal(home: &Path, kubeconfigs: &[&str], args: &str) -> String {
    refusal_under(&[("KUBECONFIG", env::join_paths(kubeconfigs).unwrap().to_str().unwrap())], home, args)
}

fn refusal_under(variables: &[(&str, &str)], home: &Path, args: &str) -> String {
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-quorate"));
    plugin.env_clear().env("HOME", home).envs(variables.iter().copied());
    let output = plugin.current_dir(home).args(args.split(' ')).output().unwrap();
    assert!(!output.status.success() && !home.join("root").exists());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_kubeconfig_is_found_as_kubectl_finds_it() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    assert!(refusal(home, &[], EXPORT).contains("there is no kubeconfig"));

    // Each has a namespace that is refused by name, which shows the choice without a connection.
    fs::create_dir(home.join(".kube")).unwrap();
    for (file, name) in [(".kube/config", "HOME"), ("a", "A"), ("b", "B")] {
        let config = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
            "clusters": [{"name": name, "cluster": {"server": "http://127.0.0.1:0"}}],
            "users": [{"name": name, "user": {}}],
        });
        fs::write(home.join(file), config.to_string()).unwrap();
    }
    for (kubeconfigs, flags, expected) in [
        (&[][..], "", "namespace \"HOME\""),
        (&["missing", "a", "b"], "", "namespace \"A\""),
        (&["a", "b"], " --context=B", "namespace \"B\""),
        (&["a"], " --kubeconfig=b", "namespace \"B\""),
        (&["a"], " --kubeconfig=missing", "cannot read the kubeconfig missing"),
        (&["a"], " --kubeconfig= --context= --namespace= --user=", "namespace \"A\""),
        (&["a"], " -v=6 --cache-dir=c --disable-compression", "namespace \"A\""),
        (&["a"], " --context=other", "other"),
        (&["a"], " --cluster=other", "other"),
        (&["a"], " --user=other", "no user \"other\""),
        (&["a"], " -n ns --manifests=missing", "missing is not a folder"),
    ] {
        let refusal = refusal(home, kubeconfigs, &format!("{EXPORT}{flags}"));
        assert!(refusal.contains(expected), "{kubeconfigs:?}{flags}: {refusal}");
    }
}

#[cfg(unix)]
#[test]
fn no_error_quotes_a_credential() {
    let home = tempfile::tempdir().unwrap();
    let config = |cluster: serde_json::Value, user: serde_json::Value| {
        let context = json!([{"name": "a", "context": {"cluster": "a", "user": "a"}}]);
        let (clusters, users) =
            (json!([{"name": "a", "cluster": cluster}]), json!([{"name": "a", "user": user}]));
        json!({"current-context": "a", "contexts": context, "clusters": clusters, "users": users}).to_string()
    };
    let server = "http://127.0.0.1:0";
    let exec = |script: &str| {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "/bin/sh", "args": ["-c", script]});
        config(json!({"server": server}), json!({"exec": exec}))
    };
    for (text, expected) in [
        ("users:\n- name: a\n  user:\n    token: hunter2\n    as-groups: 3\n".into(), "not valid at line 5"),
        (exec("echo '{\"status\": {\"token\": \"hunter2\"'"), "no valid ExecCredential"),
        (exec("echo hunter2; echo log in first >&2; exit 3"), "log in first"),
        (
            config(json!({"server": server, "proxy-url": "ftp://a:hunter2@127.0.0.1:0"}), json!({})),
            "must start with http://",
        ),
    ] {
        fs::write(home.path().join("a"), text).unwrap();
        let refusal = refusal(home.path(), &["a"], "status");
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
    }
}

/// Listens on loopback. Returns its address, and the head of each request.
fn serve(answer: impl Fn(&str, TcpStream) + Send + 'static) -> (String, mpsc::Receiver<String>) {
    let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            log.send(head.clone()).unwrap();
            answer(&head, stream);
        }
    });
    (address, requests)
}

#[test]
fn requests_go_through_the_proxy_unless_the_server_is_on_loopback() {
    let (server, _requests) = serve(|_, mut stream| {
        write!(stream, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    });
    let upstream = server.clone();
    let (proxy, tunnels) = serve(move |head, mut plugin| {
        // This is a:hunter2.
        if !head.contains("Basic YTpodW50ZXIy") {
            return write!(plugin, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").unwrap();
        }
        let mut server = TcpStream::connect(&upstream).unwrap();
        plugin.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (plugin.try_clone().unwrap(), server.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        _ = io::copy(&mut server, &mut plugin);
    });
    let (home, url) = (tempfile::tempdir().unwrap(), format!("http://a:hunter2@{proxy}"));
    let config = json!({"clusters": [{"name": "a", "cluster": {"server": format!("http://{server}"), "proxy-url": url}}]});
    fs::write(home.path().join("config"), config.to_string()).unwrap();

    // Only the proxy can reach this name.
    let (remote, local) =
        ("status --server=http://api.invalid:6443", format!("status --server=http://{server}"));
    let own_proxy = "status --kubeconfig=config --cluster=a";
    for (variables, args, expected) in [
        (&[("HTTPS_PROXY", &*url)][..], remote, Some("api.invalid:6443")),
        (&[("HTTPS_PROXY", &url["http://".len()..])], remote, Some("api.invalid:6443")),
        (&[("HTTPS_PROXY", &url)], &local, None),
        (&[], own_proxy, Some(&server)),
        (&[("HTTPS_PROXY", &url)], own_proxy, Some(&server)),
        (&[("NO_PROXY", "127.0.0.0/8")], own_proxy, Some(&server)),
    ] {
        // Only the API server's answer leads to this message.
        let refusal = refusal_under(variables, home.path(), args);
        assert!(refusal.contains("CRDs are not installed"), "{refusal}");
        let tunnels: Vec<_> =
            tunnels.try_iter().map(|head| head.lines().next().unwrap().to_owned()).collect();
        let expected = Vec::from_iter(expected.map(|target| format!("CONNECT {target} HTTP/1.1")));
        assert_eq!(tunnels, expected, "{variables:?} {args}");
    }

    let refusal =
        refusal_under(&[("HTTPS_PROXY", &format!("http://b:hunter2@{proxy}"))], home.path(), remote);
    assert!(refusal.contains("proxy authorization required") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn loopback_servers_and_those_in_no_proxy_are_exempt_from_the_environments_proxy() {
    let home = tempfile::tempdir().unwrap();
    // The proxy's scheme is refused, or else the missing folder is. That shows the choice without a connection.
    let variables = [("https_proxy", "ftp://127.0.0.1:0"), ("no_proxy", ",exempt.invalid, 192.0.2.0/25,")];
    let exempt = [
        "127.0.0.1",
        "127.8.9.10",
        "[::1]",
        "[::ffff:127.0.0.1]",
        "localhost",
        "exempt.invalid",
        "api.exempt.invalid",
        "192.0.2.1",
    ];
    let proxied = ["localhost.invalid", "127.0.0.1.invalid", "192.0.2.200", "[2001:db8::1]"];
    for (hosts, expected) in [(&exempt[..], "missing is not a folder"), (&proxied, "must start with http://")]
    {
        for host in hosts {
            let args = format!("{EXPORT} --manifests=missing --server=http://{host}:6443");
            let refusal = refusal_under(&variables, home.path(), &args);
            assert!(refusal.contains(expected), "{host}: {refusal}");
        }
    }
}

#[test]
fn bad_arguments_are_named() {
    let home = tempfile::tempdir().unwrap();
    for (args, expected) in [
        ("export ../db --member=10.0.0.1 --root=root", "lower-case letters"),
        ("-s http://127.0.0.1:0 -n a/b export db --member=10.0.0.1 --root=root", "lower-case letters"),
        ("snapshot brokercluster.quorate.io/db", "is for etcd"),
        ("restart brokercluster.quorate.io/db broker.quorate.io/db-0", "there is no kubeconfig"),
        ("status brokercluster.quorate.io/db", "there is no kubeconfig"),
        ("export db --member=node1 --root=root", "IPv4"),
        ("export db --member=10.0.0.1", "--root"),
    ] {
        let refusal = refusal(home.path(), &[], args);
        assert!(refusal.contains(expected), "{args}: {refusal}");
    }
}

#[test]
fn a_gateways_error_page_is_not_printed() {
    let home = tempfile::tempdir().unwrap();
    for (body, expected) in
        [("<html>Oops</html>", "answered 502"), (r#"{"Oops": 1}"#, "answered with an error")]
    {
        let (server, _requests) = serve(move |_, mut stream| {
            let length = body.len();
            write!(stream, "HTTP/1.1 502 Bad Gateway\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        });
        let refusal = refusal(home.path(), &[], &format!("status --server=http://{server}"));
        assert!(refusal.contains(expected) && !refusal.contains("Oops"), "{refusal}");
    }
}

#[test]
fn a_socks5_proxy_is_asked_for_the_server_by_name() {
    let (home, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let (log, targets) = mpsc::channel();
    // RFC 1928: a greeting that offers one method, and then a request with a host name and a port.
    thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, [0; 18]);
        stream.read_exact(&mut [0; 3]).unwrap();
        stream.write_all(&[5, 0]).unwrap();
        stream.read_exact(&mut request).unwrap();
        log.send(request).unwrap();
    });
    refusal_under(&[("HTTPS_PROXY", &url)], home.path(), "status --server=http://api.invalid:6443");
    assert_eq!(&targets.try_recv().unwrap(), b"\x05\x01\x00\x03\x0bapi.invalid\x19\x2b");
}

#[test]
fn the_oidc_auth_providers_token_is_sent() {
    let (server, requests) = serve(|_, mut stream| {
        write!(stream, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    });
    // It expires in the year 2100.
    let (home, token) = (tempfile::tempdir().unwrap(), "e30.eyJleHAiOjQxMDI0NDQ4MDB9.c2ln");
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{server}")}}],
        "users": [{"name": "a", "user": {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}}],
    });
    fs::write(home.path().join("config"), config.to_string()).unwrap();
    refusal(home.path(), &["config"], "status");
    assert!(requests.try_recv().unwrap().contains(&format!("Bearer {token}")));
}
