//! A server's process, with a port and a directory of its own.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_tls::{Authority, Request, Usage, Validity};
use tempfile::TempDir;
use xtask::shell::retry;

pub struct Server {
    pub address: SocketAddr,
    pub dir: TempDir,
    process: Child,
}

impl Server {
    /// Waits until it listens.
    pub fn start(command: impl FnOnce(SocketAddr, &Path) -> Result<Command>) -> Result<Self> {
        let (address, dir) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, TempDir::new()?);
        let log = File::create(dir.path().join("log"))?;
        let mut command = command(address, dir.path())?;
        let process = command.current_dir(&dir).stdout(log.try_clone()?).stderr(log).spawn()?;
        let server = Self { address, dir, process };
        retry(format!("{:?} to listen", command.get_program()), 120, || Ok(TcpStream::connect(address)?))?;
        Ok(server)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    /// The CA that [`write_certificate`] has made, if any.
    pub fn ca(&self) -> Option<String> {
        fs::read_to_string(self.dir.path().join("ca")).ok()
    }

    pub fn endpoint(&self) -> String {
        format!("{}://{}", if self.ca().is_some() { "https" } else { "http" }, self.address)
    }

    pub fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--max-time", "60"]);
        curl.current_dir(&self.dir).args(self.ca().iter().flat_map(|_| ["--cacert", "ca"]));
        curl.arg(format!("{}{path}", self.endpoint()));
        curl
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
        // The test harness shows this only if the test has failed.
        let log = self.log();
        log.lines().skip(log.lines().count().saturating_sub(8)).for_each(|line| println!("{line}"));
    }
}

/// Writes `public.crt`, `private.key` and `ca`.
pub fn write_certificate(dir: &Path) -> Result<()> {
    let validity = Validity::starting(Timestamp::now(), SignedDuration::from_hours(24));
    let ca = Authority::generate("stores", validity)?;
    let (common_name, names) = ("server".into(), vec!["127.0.0.1".into()]);
    let request = Request { common_name, names, usages: vec![Usage::Server], validity };
    let issued = Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes())?.issue(&request)?;
    for (name, pem) in
        [("public.crt", issued.certificate), ("private.key", issued.key), ("ca", ca.certificate)]
    {
        fs::write(dir.join(name), pem)?;
    }
    Ok(())
}
