//! The programs that tasks and tests run: taken from `PATH`, or else installed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cache_dir;
use crate::netns::outside_lab;
use crate::process::{Run, cargo};

pub const ACTIONLINT: Tool = Tool::conda("actionlint", "actionlint");
/// Pinned, since it writes part of the binary. The Dockerfile names the same one.
pub const CARGO_AUDITABLE: Tool = Tool::from_crate("cargo-auditable", "cargo-auditable@0.7.7");
pub const CARGO_DENY: Tool = Tool::conda("cargo-deny", "cargo-deny");
pub const COSIGN: Tool = Tool::conda("cosign", "cosign=3");
pub const CRANE: Tool = Tool::conda("crane", "crane");
pub const ETCD: Tool = Tool::conda("etcd", "etcd");
pub const HELM: Tool = Tool::conda("helm", "kubernetes-helm");
pub const HELM_3: Tool = Tool::conda("helm", "kubernetes-helm=3");
pub const HELM_4: Tool = Tool::conda("helm", "kubernetes-helm=4");
pub const IP: Tool = Tool::debian("ip", "iproute2");
pub const JQ: Tool = Tool::debian("jq", "jq");
pub const MKE2FS: Tool = Tool::debian("mke2fs", "e2fsprogs");
pub const MMDEBSTRAP: Tool = Tool::debian("mmdebstrap", "mmdebstrap");
pub const PROMETHEUS: Tool = Tool::unpacked("prometheus", "prometheus");
pub const PROMTOOL: Tool = Tool::unpacked("promtool", "prometheus");
pub const QEMU: Tool = Tool::debian("qemu-system-x86_64", "qemu-system-x86");
pub const SHELLCHECK: Tool = Tool::conda("shellcheck", "shellcheck");
pub const SYFT: Tool = Tool::conda("syft", "syft=1.44.0");

#[derive(Clone, Copy)]
pub struct Tool {
    program: &'static str,
    package: Package,
}

#[derive(Clone, Copy)]
enum Package {
    Debian(&'static str),
    /// A Debian package that would start a service if it were installed.
    Unpacked(&'static str),
    CondaForge(&'static str),
    Crate(&'static str),
}

impl Tool {
    pub(crate) const fn debian(program: &'static str, package: &'static str) -> Self {
        Self { program, package: Package::Debian(package) }
    }

    const fn unpacked(program: &'static str, package: &'static str) -> Self {
        Self { program, package: Package::Unpacked(package) }
    }

    const fn conda(program: &'static str, package: &'static str) -> Self {
        Self { program, package: Package::CondaForge(package) }
    }

    const fn from_crate(program: &'static str, package: &'static str) -> Self {
        Self { program, package: Package::Crate(package) }
    }

    /// The program, if it is on `PATH` or was installed earlier.
    pub fn find(self) -> Option<PathBuf> {
        // One on `PATH` may be of any version.
        let is_pinned = matches!(self.package, Package::CondaForge(package) | Package::Crate(package) if package.contains(['=', '@']));
        on_path(self.program).filter(|_| !is_pinned).or_else(|| match self.package {
            Package::Debian(_) => None,
            Package::Unpacked(package) | Package::CondaForge(package) | Package::Crate(package) => {
                installed(package, self.program)
            }
        })
    }

    /// The program, installed first if need be.
    pub fn path(self) -> Result<PathBuf> {
        if let Some(path) = self.find() {
            return Ok(path);
        }
        let program = self.program;
        match self.package {
            Package::Debian(package) => install_debian(package),
            Package::Unpacked(package) => unpack_debian(package),
            Package::CondaForge(package) => install_conda(package, &[package.to_owned()]),
            Package::Crate(package) => install_crate(package),
        }
        .with_context(|| format!("`{program}` is not on PATH"))?;
        self.find().with_context(|| format!("`{program}` is missing from its package"))
    }

    pub fn command(self) -> Result<Command> {
        self.path().map(Command::new)
    }
}

/// A Kubernetes program, such as `kubelet`, of exactly this version.
pub fn kubernetes(version: &str, program: &str) -> Result<PathBuf> {
    let of_version = |path: &PathBuf| {
        let args: &[_] =
            if program == "kubectl" { &["version", "--client"] } else { &["--version"] };
        let printed = Command::new(path).args(args).read().unwrap_or_default();
        printed.split_whitespace().any(|word| word.strip_prefix('v') == Some(version))
    };
    let prefix = format!("kubernetes-{version}");
    let find = || on_path(program).filter(of_version).or_else(|| installed(&prefix, program));
    if let Some(path) = find() {
        return Ok(path);
    }
    let packages = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={version}"));
    install_conda(&prefix, &packages)
        .with_context(|| format!("`{program}` of Kubernetes {version} is not on PATH"))?;
    find().with_context(|| format!("`{program}` is missing from {}", packages.join(", ")))
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let dirs = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    dirs.map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// Written last, so that an interrupted installation is not taken for a whole one.
const COMPLETE: &str = ".complete";

fn installed(prefix: &str, program: &str) -> Option<PathBuf> {
    let prefix = cache_dir().join(prefix);
    Some(prefix.join("bin").join(program)).filter(|path| path.is_file() && is_complete(&prefix))
}

fn is_complete(prefix: &Path) -> bool {
    prefix.join(COMPLETE).exists()
}

pub(crate) fn install_debian(package: &str) -> Result<()> {
    let _turn = take_turn("apt")?;
    let install = ["install", "-y", "-qq", "--no-install-recommends"];
    apt_get(&install, package, Path::new("/"))
}

fn unpack_debian(package: &str) -> Result<()> {
    let _turn = take_turn("apt")?;
    let prefix = cache_dir().join(package);
    if is_complete(&prefix) {
        return Ok(());
    }
    let work = tempfile::tempdir_in(cache_dir())?;
    apt_get(&["download", "-qq"], package, work.path())?;
    let file = fs::read_dir(&work)?.next().context("apt-get downloaded nothing")??;
    Command::new("dpkg-deb").arg("--extract").arg(file.path()).arg(work.path()).read()?;
    fs::write(work.path().join("usr").join(COMPLETE), "")?;
    Ok(fs::rename(work.path().join("usr"), prefix)?)
}

fn apt_get(verb: &[&str], package: &str, dir: &Path) -> Result<()> {
    let Some(apt) = on_path("apt-get").filter(|_| nix::unistd::geteuid().is_root()) else {
        bail!("install the Debian package {package}, or your distribution's equivalent");
    };
    eprintln!("fetching {package} with apt-get");
    outside_lab(|| {
        Command::new(&apt).args(["update", "-qq"]).read()?;
        let mut command = Command::new(&apt);
        command.args(verb).arg(package).current_dir(dir).env("DEBIAN_FRONTEND", "noninteractive");
        command.read().map(drop)
    })
}

fn install_conda(prefix: &str, packages: &[String]) -> Result<()> {
    let names = packages.join(" ");
    let Some(micromamba) = on_path("micromamba") else {
        bail!("put it there, or install micromamba, which will fetch {names} from conda-forge");
    };
    let _turn = take_turn(prefix)?;
    let prefix = cache_dir().join(prefix);
    if is_complete(&prefix) {
        return Ok(());
    }
    eprintln!("installing {names} from conda-forge in {}", prefix.display());
    if prefix.exists() {
        ensure!(prefix.join("conda-meta").is_dir(), "{} is in the way", prefix.display());
        fs::remove_dir_all(&prefix)?;
    }
    outside_lab(|| {
        let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
        Command::new(micromamba).args(create).arg(&prefix).args(packages).read()
    })?;
    Ok(fs::write(prefix.join(COMPLETE), "")?)
}

fn install_crate(package: &str) -> Result<()> {
    let _turn = take_turn(package)?;
    let prefix = cache_dir().join(package);
    let install = ["install", "--quiet", "--locked", "--debug", package, "--root"];
    outside_lab(|| cargo().args(install).arg(&prefix).run())?;
    Ok(fs::write(prefix.join(COMPLETE), "")?)
}

/// Parallel tests may all miss the same program at once.
pub(crate) fn take_turn(name: &str) -> Result<File> {
    let dir = cache_dir().join("locks");
    let lock = fs::create_dir_all(&dir).and_then(|()| File::create(dir.join(name)));
    let lock = lock.with_context(|| {
        format!("cannot write to {}; set GRACECAP_LAB_DIR to another folder", dir.display())
    })?;
    lock.lock()?;
    Ok(lock)
}
