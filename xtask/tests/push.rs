//! Pushes an image to a real registry on loopback.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    process::{Child, Stdio},
};

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{
    images::{self, Registry},
    shell::{Run, outside, retry},
    tools::debian,
    workspace::VERSION,
};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
#[ignore = "downloads a registry and skopeo"]
fn a_pushed_image_reads_back() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": dir.join("store")}},
        "http": {"addr": address.to_string()},
    });
    fs::write(dir.join("config.yml"), config.to_string())?;
    // Started where skopeo runs, which is outside the lab even if this test is inside.
    let mut server =
        outside(debian::unpack("bookworm", &["docker-registry"])?.join("usr/bin/docker-registry"));
    let _server = Server(
        server
            .arg("serve")
            .arg(dir.join("config.yml"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?,
    );

    let built = images::package("sample", xtask::workspace::VERSION, Path::new("/bin/true"), dir)?;
    let registry: Registry = format!("{address}/team").parse()?;
    let skopeo = images::skopeo()?;
    let name = retry("the registry", 20, || registry.push(&built.archive, built.component))?;
    assert_eq!(name, format!("{address}/team/sample:{VERSION}"));

    let pulled = dir.join("pulled");
    outside(skopeo)
        .args(["--insecure-policy", "copy", "--src-tls-verify=false", &format!("docker://{name}")])
        .arg(format!("dir:{}", pulled.display()))
        .read()?;
    let manifest: Value = serde_json::from_slice(&fs::read(pulled.join("manifest.json"))?)?;
    let blob = |part: &Value| pulled.join(part["digest"].as_str().unwrap().trim_start_matches("sha256:"));
    let config: Value = serde_json::from_slice(&fs::read(blob(&manifest["config"]))?)?;
    assert_eq!(config["config"]["User"], "65532:65532");
    assert_eq!(config["config"]["Entrypoint"], json!(["/usr/local/bin/quorate-sample"]));
    outside("tar").arg("-xf").arg(blob(&manifest["layers"][0])).arg("-C").arg(dir).read()?;
    assert_eq!(fs::read(dir.join("usr/local/bin/quorate-sample"))?, fs::read("/bin/true")?);
    Ok(())
}
