//! `monitor-volume`, beside a member that starts, stops and is damaged.

use std::{
    fs,
    io::{Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream},
    process::{Child, Stdio},
};

use quorate_core::volumes::{DataState, VolumeReport};
use quorate_net::Address;
use rustix::process::{Pid, Signal, kill_process};
use xtask::lab::EtcdRelease;

use crate::{agent, edit::write, etcd::Member, eventually};

const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

struct Monitor(Child, u16);

impl Monitor {
    fn start(member: &Member) -> Self {
        let port = TcpListener::bind((V4, 0)).unwrap().local_addr().unwrap().port();
        let mut command = agent("monitor-volume");
        command.arg("--volume").arg(member.home.path()).arg("--data-dir").arg(member.data());
        let child =
            command.arg(format!("--port={port}")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let monitor = Self(child.unwrap(), port);
        eventually("the monitor to listen", || TcpStream::connect((V4, port)).ok());
        monitor
    }

    fn get(&self, ip: IpAddr, path: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect((ip, self.1)).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn report(&self) -> VolumeReport {
        let answer = self.get(V4, "/volume");
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.0 200") && body.ends_with("}\n") && body.lines().count() == 1);
        serde_json::from_str(body).unwrap()
    }

    fn verdict(&self) -> DataState {
        eventually("a verdict", || self.report().data)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_verdict_holds_only_while_etcd_is_stopped_and_its_files_are_unchanged() {
    let mut member = Member::new(EtcdRelease::DEFAULT);
    let monitor = Monitor::start(&member);
    let report = monitor.report();
    assert!(0 < report.available_bytes && report.available_bytes < report.capacity_bytes);
    assert_eq!(monitor.verdict(), DataState::Empty);

    // A member that may only rejoin, on a wiped volume.
    assert!(!member.starts(&["--initial-cluster-state=existing"]) && member.db().exists());
    assert_eq!(monitor.report().data, None);
    assert_eq!(monitor.verdict(), DataState::Empty);

    member.start(&[]);
    member.fill(3, 10);
    assert!((0..200).all(|_| monitor.report().data.is_none()));
    member.kill();
    assert_eq!(monitor.verdict(), DataState::Intact);

    write(&member.db(), 0, &[7; 1 << 17]);
    assert_eq!(monitor.report().data, None);
    assert_eq!(monitor.verdict(), DataState::Damaged("member/snap/db: both meta pages are invalid".into()));
}

#[test]
fn a_file_that_cannot_be_read_gives_no_verdict() {
    let member = Member::new(EtcdRelease::DEFAULT);
    fs::create_dir_all(member.data().join("member/wal/0000000000000000-0000000000000000.wal")).unwrap();
    let mut monitor = Monitor::start(&member);
    assert_eq!(monitor.report().data, None);
    let mut words = [0; 12];
    monitor.0.stderr.as_mut().unwrap().read_exact(&mut words).unwrap();
    assert_eq!(&words, b"Cannot check");
    assert!((0..20).all(|_| monitor.report().data.is_none()));
}

#[test]
fn it_answers_both_families_despite_idle_clients_and_stops_when_told() {
    let member = Member::new(EtcdRelease::DEFAULT);
    let mut monitor = Monitor::start(&member);
    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect((V4, monitor.1)).unwrap()).collect();
    assert!(monitor.get(V4, "/other").starts_with("HTTP/1.0 404"));
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() {
        assert!(monitor.get(Ipv6Addr::LOCALHOST.into(), "/volume").starts_with("HTTP/1.0 200"));
    }
    // Without a handler, the signal would kill it here, and be ignored in a container.
    kill_process(Pid::from_child(&monitor.0), Signal::TERM).unwrap();
    assert!(eventually("the monitor to exit", || monitor.0.try_wait().unwrap()).success());
}

fn ask_as_controller(port: u16) -> Option<VolumeReport> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(quorate_etcd::http::volume(&Address::direct((V4, port))))
}

#[test]
fn it_speaks_http_1_1_to_the_controller() {
    let member = Member::new(EtcdRelease::DEFAULT);
    let monitor = Monitor::start(&member);
    assert!(ask_as_controller(monitor.1).unwrap().capacity_bytes > 0);
    let (mut stream, mut answer) = (TcpStream::connect((V4, monitor.1)).unwrap(), String::new());
    stream.write_all(b"GET /volume HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
}

/// A monitor runs for as long as its Pod, so it can be older than the controller.
#[test]
fn the_controller_reads_the_http_1_0_answer_of_an_earlier_release() {
    let listener = TcpListener::bind((V4, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut stream, body) =
            (listener.accept().unwrap().0, "{\"capacityBytes\":9,\"availableBytes\":4}\n");
        stream.read_exact(&mut [0; 12]).unwrap();
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        write!(stream, "HTTP/1.0 200 OK\r\n{headers}\r\n\r\n{body}").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        _ = stream.read_to_end(&mut Vec::new());
    });
    let expected = VolumeReport { capacity_bytes: 9, available_bytes: 4, data: None };
    assert_eq!(ask_as_controller(port), Some(expected));
}
