//! That what `dist` builds can be built again, published and verified as the manual says.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{Args, image};
use crate::package::crate_version;
use crate::process::Run;
use crate::tools::{COSIGN, CRANE, HELM, JQ};
use crate::{project_root, wait_for};

/// Builds here and in a copy of the checkout, and compares every file.
pub fn reproduce() -> Result<()> {
    let copy = tempfile::tempdir()?;
    let files = Command::new("git").args(["ls-files", "-z"]).current_dir(project_root()).read()?;
    let mut cp = Command::new("cp");
    cp.current_dir(project_root()).arg("--parents").args(files.split_terminator('\0'));
    cp.arg(copy.path()).read()?;
    let [here, there] = [project_root(), copy.path()].map(|it| Args::default().build(it));
    Command::new("diff").args(["--recursive", "--brief"]).args([here?, there?]).run()?;
    println!("two builds are the same");
    Ok(())
}

/// Runs the release's script and the manual's commands against a registry on loopback. A key made
/// for the occasion takes the place of the workflow's identity, and nothing goes to Sigstore.
pub fn publish() -> Result<()> {
    let (registry, work) = (Registry::start()?, tempfile::tempdir()?);
    let (image, charts) =
        (format!("{}/gracecap", registry.host), format!("{}/charts", registry.host));
    let dist = Args { repository: Some(image.clone()), source: None }.build(project_root())?;
    let version = crate_version()?;

    let programs = [COSIGN.path()?, CRANE.path()?, HELM.path()?, JQ.path()?];
    let folders = programs.iter().filter_map(|it| it.parent()).map(Path::to_owned);
    let path = env::join_paths(folders.chain(env::split_paths(&env::var("PATH")?)))?;
    let shell = |script: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(&work).env("PATH", &path);
        bash.env("HOME", work.path()).env("COSIGN_PASSWORD", "").env("VERSION", &version);
        bash.env("IMAGE", &image).env("CHARTS", &charts).env("DIST", &dist);
        bash.env("CHECKOUT", project_root()).env("ARCH", image::architecture()?).read()
    };
    shell("for name in ours other; do cosign generate-key-pair --output-key-prefix $name; done")?;
    shell(
        r#""$CHECKOUT/.github/publish.sh" "$DIST" "$IMAGE" "$CHARTS" --key=ours.key --use-signing-config=false --tlog-upload=false"#,
    )?;

    let manual = fs::read_to_string(project_root().join("docs/security.md"))?;
    let commands = manual.split("```sh\n").filter_map(|it| Some(it.split_once("```")?.0));
    let commands = commands.into_iter().find(|it| it.starts_with("cosign verify "));
    let commands =
        commands.context("docs/security.md has no block that starts with cosign verify")?;
    let verify = |key: &str, commands: &str| {
        shell(&format!("SIGNER=(--key={key}.pub --insecure-ignore-tlog)\n{commands}"))
    };
    verify("ours", commands)?;
    for command in commands.lines() {
        ensure!(verify("other", command).is_err(), "another key passes `{command}`");
    }

    let rendered =
        shell(r#"helm template "oci://$CHARTS/gracecap" --version "$VERSION" --plain-http"#)?;
    ensure!(rendered.contains(&format!("{image}:{version}")), "the chart names another image");
    let built =
        fs::read_to_string(dist.join(format!("image-{}/index.json", image::architecture()?)))?;
    let pushed = shell(r#"crane digest --platform "linux/$ARCH" "$IMAGE:$VERSION""#)?;
    ensure!(built.contains(pushed.trim()), "the registry has {pushed}, which was not built here");

    shell(r#"crane mutate "$IMAGE:$VERSION-$ARCH" --label changed=yes --tag "$IMAGE:$VERSION""#)?;
    ensure!(verify("ours", commands).is_err(), "a replaced image passes");
    println!("the image and the chart verify; another key and a replaced image do not");
    Ok(())
}

/// Stopped when dropped.
struct Registry {
    host: String,
    process: Child,
}

impl Registry {
    fn start() -> Result<Self> {
        let host = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut serve = CRANE.command()?;
        serve.args(["registry", "serve", "--address", &host]).stderr(Stdio::null());
        let registry = Self { process: serve.spawn()?, host };
        wait_for("the registry", 30, || Ok(std::net::TcpStream::connect(&registry.host).is_ok()))?;
        Ok(registry)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
