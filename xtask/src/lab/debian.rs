//! The Debian systems that a node can run. Each is built once, and kept in the cache.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cache_dir;
use crate::process::Run;
use crate::tools::{self, MMDEBSTRAP};

const PACKAGES: &str = "systemd,systemd-sysv,dbus,udev,kmod,iproute2,iptables,procps,\
    busybox-static,linux-image-cloud-amd64,containerd,runc,containernetworking-plugins,earlyoom,\
    systemd-oomd";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Debian {
    Bookworm,
    Trixie,
    Forky,
}

impl Debian {
    pub(super) fn rootfs(self) -> PathBuf {
        cache_dir().join(format!("rootfs-{}", self.suite()))
    }

    pub(super) fn build(self) -> Result<()> {
        let _turn = tools::take_turn("rootfs")?;
        if self.rootfs().exists() {
            return Ok(());
        }
        let mut mmdebstrap = MMDEBSTRAP.command()?;
        eprintln!("building the node's Debian system (once; about two minutes)");
        let partial = self.rootfs().with_extension("partial");
        if partial.exists() {
            // An interrupted mmdebstrap may have left /dev or /proc mounted in there.
            Command::new("rm").args(["-rf", "--one-file-system"]).arg(&partial).read()?;
        }
        mmdebstrap.args(["--quiet", "--variant=apt", "--dpkgopt=path-exclude=/usr/share/doc/*"]);
        // A host that uses a snapshot of the archive has said so here. mmdebstrap does not look.
        let dates =
            Command::new("apt-config").args(["dump", "Acquire::Check-Valid-Until"]).read()?;
        mmdebstrap.args(dates.lines().map(|setting| format!("--aptopt={setting}")));
        mmdebstrap.arg(format!("--include={PACKAGES},{}", self.more_packages()));
        if self == Self::Forky {
            mmdebstrap.arg(concat!("--customize-hook=", include_str!("templates/selinux.sh")));
        }
        mmdebstrap.arg(self.suite()).arg(&partial);
        crate::netns::outside_lab(|| mmdebstrap.read())?;
        Ok(fs::rename(partial, self.rootfs())?)
    }

    fn suite(self) -> &'static str {
        match self {
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
            Self::Forky => "forky",
        }
    }

    /// What only the matrix uses, so that `.ci/run` does not wait for it.
    fn more_packages(self) -> &'static str {
        match self {
            Self::Bookworm => "",
            Self::Trixie => "apparmor,crun",
            Self::Forky => "crun,erofs-utils,runsc,selinux-policy-default,xfsprogs",
        }
    }
}
