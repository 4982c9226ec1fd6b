//! The disk walk, against `du` and against trees that are made to trip it.

use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::fs::{Mode, OFlags, mkdirat, openat};

use super::*;
use crate::host::walk::{visit, walk};

fn du(path: &std::path::Path, unit: &str) -> u64 {
    let output = Command::new("du").args(["-s", unit]).arg(path).output().unwrap().stdout;
    String::from_utf8(output).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "a benchmark: cargo xtask bench walk"]
fn walk_time_beside_du() {
    let time = |task: &dyn Fn()| {
        let started = std::time::Instant::now();
        task();
        started.elapsed()
    };
    for (folders, each) in [(10, 1000), (100, 1000), (1, 100_000), (50_000, 1)] {
        let tree = Tree::new();
        for (folder, file) in (0..folders).flat_map(|it| (0..each).map(move |file| (it, file))) {
            tree.put(&format!("{}/{folder}/{file}", folder % 100), "");
        }
        let top = tree.path("");
        let mut runs = [(); 7].map(|()| {
            let own = time(&|| _ = walk(&top, &mut None).unwrap());
            (own.div_duration_f64(time(&|| _ = du(&top, "-k"))), own)
        });
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, own) = runs[runs.len() / 2];
        println!("{folders} folders of {each} files: {own:.2?}, or {ratio:.2} of du's time");
    }
}

#[test]
fn blocks_and_inodes_agree_with_du_and_no_link_is_followed() {
    let tree = Tree::new();
    tree.put("volume/a/b/file", vec![1; 300_000]).put("outside/large", vec![1; 3_000_000]);
    for name in ["volume/second-name", "volume/a/third-name"] {
        fs::hard_link(tree.path("volume/a/b/file"), tree.path(name)).unwrap();
    }
    fs::File::create(tree.path("volume/sparse")).unwrap().set_len(1 << 30).unwrap();
    for (target, name) in [("../outside", "dir"), ("../outside/large", "file"), (".", "loop")] {
        symlink(target, tree.path("volume").join(name)).unwrap();
    }
    let volume = tree.path("volume");
    let tally = walk(&volume, &mut None).unwrap();
    assert_eq!(
        (tally.bytes, tally.inodes),
        (du(&volume, "--block-size=1"), du(&volume, "--inodes"))
    );
    assert!(tally.bytes < 1_000_000);
    assert!(walk(&tree.path("volume/dir"), &mut None).is_err(), "not even at the top");
}

#[test]
fn a_tree_deeper_than_any_path_or_descriptor_limit_is_counted_whole() {
    const DEPTH: u64 = 10_000;
    let tree = Tree::new();
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    let mut dir = rustix::fs::open(tree.path(""), flags, Mode::empty()).unwrap();
    for level in 0..DEPTH {
        // Names that differ put the file now before the directory, now after it.
        openat(&dir, format!("file{level}"), OFlags::CREATE, Mode::RWXU).unwrap();
        mkdirat(&dir, "d", Mode::RWXU).unwrap();
        dir = openat(&dir, "d", flags, Mode::empty()).unwrap();
    }
    drop(dir);
    let tally = walk(&tree.path(""), &mut None);
    // The standard library removes a tree by recursion.
    assert!(Command::new("rm").arg("-r").arg(tree.path("d")).status().unwrap().success());
    assert_eq!(tally.unwrap().inodes, 1 + 2 * DEPTH);
}

#[test]
fn a_walk_that_loses_its_way_back_fails_and_one_with_a_limit_stops_there() {
    let tree = Tree::new();
    tree.put(&format!("volume/{}last", "d/".repeat(40)), "");
    let mut seen = 0;
    visit(&tree.path("volume"), 7, |_| {
        seen += 1;
        Ok(())
    })
    .unwrap();
    assert_eq!(seen, 7);
    let outcome = visit(&tree.path("volume"), usize::MAX, |entry| {
        if entry.name == c"last" {
            fs::rename(tree.path("volume/d/d/d"), tree.path("moved")).unwrap();
        }
        Ok(())
    });
    assert!(outcome.is_err());
}
