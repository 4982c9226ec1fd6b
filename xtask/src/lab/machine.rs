//! The node: a Debian machine with systemd, containerd and the kubelet, under QEMU's emulation.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{
    Cgroup, Debian, Driver, Options, Runtime, daemon, extra_feature_gate, image, run_file,
    uncommented,
};
use crate::process::Run;
use crate::tools::{self, MKE2FS, QEMU};

const MEMORY: &str = "1536M";
const DISK_BYTES: u64 = 3 << 30;
const ROOMY_MEMORY: &str = "4096M";
const ROOMY_DISK_BYTES: u64 = 8 << 30;
const IMAGE_DISK: &str = "512M";
/// Room for an emptyDir of a million files.
const INODES: &str = "1400000";

const FILES: [(&str, &str); 11] = [
    ("etc/kubernetes/swap.d/swap.conf", include_str!("templates/swap.conf")),
    ("etc/hostname", "node1\n"),
    ("etc/hosts", "127.0.0.1 localhost node1\n"),
    ("etc/resolv.conf", ""),
    ("etc/cni/net.d/lab.conflist", include_str!("templates/cni.json")),
    ("etc/containerd/config.toml", include_str!("templates/containerd.toml")),
    ("etc/systemd/system/kubelet.service", include_str!("templates/kubelet.service")),
    ("etc/systemd/system/lab-shell.service", include_str!("templates/lab-shell.service")),
    ("usr/local/bin/lab-runsc", include_str!("templates/lab-runsc.sh")),
    ("usr/local/bin/lab-shell", include_str!("templates/lab-shell.sh")),
    ("var/lib/kubelet/config.yaml", include_str!("templates/kubelet.yaml")),
];

pub fn prepare(debian: Debian) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the lab's node needs an x86-64 host");
    QEMU.path()?;
    MKE2FS.path()?;
    debian.build()
}

pub fn boot(options: &Options) -> Result<()> {
    write_disk(options)?;
    let unified = u8::from(options.cgroup == Cgroup::V2);
    let kernel_flags = uncommented(include_str!("templates/kernel.flags")).collect::<Vec<_>>();
    let security = match options {
        Options { apparmor: true, .. } => "apparmor=1 audit=0",
        Options { selinux: true, .. } => "security=selinux enforcing=1",
        _ => "apparmor=0 audit=0",
    };
    let kernel_flags =
        format!("{} {security} systemd.unified_cgroup_hierarchy={unified}", kernel_flags.join(" "));
    let memory = if options.roomy { ROOMY_MEMORY } else { MEMORY };
    let mut qemu = QEMU.command()?;
    qemu.args(["-nodefaults", "-nographic", "-serial", "stdio", "-accel", "tcg,thread=multi"])
        .args(["-cpu", "qemu64,+rdrand", "-smp", "2", "-m", memory, "-append", &kernel_flags])
        .args(["-drive", "file=disk.img,format=raw,if=virtio,cache=unsafe"])
        .args(["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"])
        .args(["-device", "virtio-net-pci,netdev=net,romfile="]);
    if options.image_disk {
        let disk = run_file("images.img");
        MKE2FS.command()?.args(["-q", "-t", "ext4"]).arg(disk).arg(IMAGE_DISK).read()?;
        qemu.args(["-drive", "file=images.img,format=raw,if=virtio,cache=unsafe"]);
    }
    qemu.arg("-kernel").arg(options.debian.rootfs().join("vmlinuz"));
    qemu.arg("-initrd").arg(options.debian.rootfs().join("initrd.img"));
    daemon::start("node", &mut qemu)
}

fn write_disk(options: &Options) -> Result<()> {
    let root = run_file("root");
    Command::new("cp").arg("-al").arg(options.debian.rootfs()).arg(&root).read()?;

    let systemd = options.driver == Driver::Systemd;
    for (path, template) in FILES {
        let text = template
            .replace("@DRIVER@", if systemd { "systemd" } else { "cgroupfs" })
            .replace("@RUNTIME@", if options.runtime == Runtime::Crun { "crun" } else { "runc" })
            .replace(
                "@GATES@",
                &extra_feature_gate(&options.kubernetes)
                    .map(|gate| format!("{gate}: true"))
                    .unwrap_or_default(),
            )
            .replace("@SELINUX@", &options.selinux.to_string())
            .replace("@SNAPSHOTTER@", if options.erofs { "erofs" } else { "overlayfs" })
            .replace(
                "@EROFS@",
                if options.erofs { include_str!("templates/erofs.toml") } else { "" },
            )
            .replace("@SYSTEMD_CGROUP@", &systemd.to_string());
        fs::write(vacate(&root, path)?, text)?;
    }
    if options.erofs {
        fs::write(vacate(&root, "etc/modules-load.d/erofs.conf")?, "erofs\n")?;
    }
    if options.image_disk {
        let drop_in = vacate(&root, "etc/systemd/system/containerd.service.d/image-disk.conf")?;
        fs::write(drop_in, include_str!("templates/image-disk.conf"))?;
    }
    for script in ["usr/local/bin/lab-runsc", "usr/local/bin/lab-shell"] {
        fs::set_permissions(root.join(script), fs::Permissions::from_mode(0o755))?;
    }
    fs::copy(
        tools::kubernetes(&options.kubernetes, "kubelet")?,
        vacate(&root, "usr/bin/kubelet")?,
    )?;
    for name in ["ca.crt", "kubelet.conf", "kubelet.crt", "kubelet.key"] {
        fs::copy(run_file(name), vacate(&root, &format!("etc/kubernetes/{name}"))?)?;
    }
    fs::create_dir_all(root.join("etc/kubernetes/manifests"))?;

    let wanted = "etc/systemd/system/multi-user.target.wants";
    for unit in ["kubelet.service", "lab-shell.service"] {
        symlink(format!("../{unit}"), vacate(&root, &format!("{wanted}/{unit}"))?)?;
    }
    // Only benchmarks run the peers, and nothing may start by itself in the middle of a test.
    for peer in ["earlyoom", "systemd-oomd"] {
        vacate(&root, &format!("{wanted}/{peer}.service"))?;
    }
    fs::remove_dir_all(root.join("etc/systemd/system/timers.target.wants"))?;

    write_images(&options.debian.rootfs(), &root)?;
    if options.selinux {
        let contexts = "/etc/selinux/default/contexts/files/file_contexts";
        Command::new("chroot").arg(&root).args(["setfiles", "-m", "-F", contexts, "/"]).read()?;
    }
    format_disk(options, &root)?;
    Ok(fs::remove_dir_all(root)?)
}

fn format_disk(options: &Options, root: &Path) -> Result<()> {
    let disk = run_file("disk.img");
    fs::File::create(&disk)?.set_len(if options.roomy { ROOMY_DISK_BYTES } else { DISK_BYTES })?;
    let mut mkfs;
    if options.xfs {
        // mkfs.xfs would open each device. The node mounts its own over them anyway.
        fs::remove_dir_all(root.join("dev"))?;
        fs::create_dir(root.join("dev"))?;
        // Only a recent mkfs.xfs can copy a folder in, so this is the node's own.
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        mkfs = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        mkfs.arg("--library-path").arg(&libraries).arg(root.join("usr/sbin/mkfs.xfs"));
        mkfs.args(["-q", "-p"]);
    } else {
        mkfs = MKE2FS.command()?;
        mkfs.args(["-q", "-t", "ext4", "-N", INODES, "-d"]);
    }
    mkfs.arg(root).arg(disk).read().map(drop)
}

/// The tree's files are hard links into the cache, so one is replaced, never written over.
fn vacate(root: &Path, path: &str) -> Result<PathBuf> {
    let path = root.join(path);
    fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
    if path.symlink_metadata().is_ok() {
        fs::remove_file(&path)?;
    }
    Ok(path)
}

/// `kubelet.service` imports these before the kubelet's first start.
fn write_images(rootfs: &Path, root: &Path) -> Result<()> {
    let files = tempfile::tempdir()?;
    fs::create_dir(files.path().join("tmp"))?;
    let busybox = vacate(files.path(), "bin/busybox")?;
    let original = rootfs.join("bin/busybox");
    fs::copy(&original, &busybox)?;
    let applets = Command::new(original).arg("--list").read()?;
    for applet in applets.lines().filter(|&applet| applet != "busybox") {
        symlink("busybox", busybox.with_file_name(applet))?;
    }
    let pause = ["sh", "-c", "trap exit TERM; while :; do sleep 86400 & wait; done"];
    fs::write(root.join("pause.tar"), image::archive("lab/pause:1", files.path(), &pause)?)?;
    Ok(fs::write(root.join("busybox.tar"), image::archive(image::BUSYBOX, files.path(), &[])?)?)
}
