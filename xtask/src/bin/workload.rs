//! What the lab's pods run: a process that takes memory or disk when it is told to.
//!
//! `workload PORT [stubborn]` accepts one connection and obeys the commands on it, one to a line,
//! answering each with `done NUMBER` or `failed CAUSE`. It reports SIGTERM with `term`, and then
//! exits unless it is stubborn. It reports SIGUSR2 with `usr2`. It exits on SIGUSR1, and when the
//! connection closes. That closes when it is killed, which is how tests time a death. Sizes are in MiB.
//!
//! It uses only the standard library, so that `rustc` alone can link it statically.

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MIB: u64 = 1 << 20;
const PAGE: usize = 4096;
const SIGQUIT: i32 = 3;
const SIGUSR1: i32 = 10;
const SIGUSR2: i32 = 12;
const SIGTERM: i32 = 15;

static STUBBORN: AtomicBool = AtomicBool::new(false);
static HAS_HAD_SIGQUIT: AtomicBool = AtomicBool::new(false);
static CONNECTION: AtomicI32 = AtomicI32::new(-1);

#[expect(unsafe_code)]
mod libc {
    // SAFETY: these are the C library's signatures. Only `write` and `mmap` take a pointer to data,
    // and the handlers given to `signal` are async-signal-safe.
    unsafe extern "C" {
        pub safe fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
        pub safe fn posix_fallocate(fd: i32, offset: i64, length: i64) -> i32;
        pub safe fn _exit(status: i32) -> !;
        fn write(fd: i32, bytes: *const u8, length: usize) -> isize;
        fn mmap(at: *mut u8, length: usize, rights: i32, flags: i32, fd: i32, from: i64)
        -> *mut u8;
    }

    /// Maps the whole file as a program is mapped, and for good.
    pub fn map(file: &super::File) -> super::Result<&'static [u8]> {
        const READ_AND_RUN: i32 = 1 | 4;
        const MAP_SHARED: i32 = 1;
        let (length, fd) = (file.metadata()?.len().try_into()?, super::AsRawFd::as_raw_fd(file));
        // SAFETY: the kernel picks the address. The mapping is never removed, and no test changes a
        // file that is mapped.
        unsafe {
            match mmap(std::ptr::null_mut(), length, READ_AND_RUN, MAP_SHARED, fd, 0) {
                start if start.addr() == usize::MAX => Err(std::io::Error::last_os_error().into()),
                start => Ok(std::slice::from_raw_parts(start, length)),
            }
        }
    }

    pub fn write_once(fd: i32, bytes: &[u8]) {
        // SAFETY: the pointer and the length are those of one live slice.
        unsafe { write(fd, bytes.as_ptr(), bytes.len()) };
    }
}

extern "C" fn on_sigterm(_: i32) {
    libc::write_once(CONNECTION.load(Relaxed), b"term\n");
    if !STUBBORN.load(Relaxed) {
        libc::_exit(0);
    }
}

extern "C" fn on_sigusr1(_: i32) {
    libc::_exit(0);
}

extern "C" fn on_sigquit(_: i32) {
    HAS_HAD_SIGQUIT.store(true, Relaxed);
}

extern "C" fn on_sigusr2(_: i32) {
    libc::write_once(CONNECTION.load(Relaxed), b"usr2\n");
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().collect();
    STUBBORN.store(args.iter().any(|arg| arg == "stubborn"), Relaxed);
    libc::signal(SIGTERM, on_sigterm);
    libc::signal(SIGUSR1, on_sigusr1);
    libc::signal(SIGUSR2, on_sigusr2);
    let port = args.get(1).ok_or("usage: workload PORT [stubborn]")?.parse()?;
    let (connection, _) = TcpListener::bind(("0.0.0.0", port))?.accept()?;
    connection.set_nodelay(true)?;
    CONNECTION.store(connection.as_raw_fd(), Relaxed);
    let mut memory = Memory::default();
    for line in BufReader::new(&connection).lines() {
        let answer = match obey(&line?, &mut memory) {
            Ok(number) => format!("done {number}\n"),
            Err(cause) => format!("failed {cause}\n"),
        };
        (&connection).write_all(answer.as_bytes())?;
    }
    Ok(())
}

/// Answers with `MemAvailable`, unless another gauge is asked for.
fn obey(line: &str, memory: &mut Memory) -> Result<u64> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["look"] => {}
        ["allocatable"] => return allocatable_available(),
        ["rate", per_second] => memory.rate = Some(per_second.parse()?),
        ["burst", size] => memory.burst = size.parse()?,
        ["block", size] => memory.block = size.parse()?,
        ["give", size] => memory.held.truncate(memory.held.len().saturating_sub(size.parse()?)),
        ["write", path, size, rate] => write(&File::create(path)?, size.parse()?, rate)?,
        // As `write`, but the space is only allocated.
        ["allocate", path, size, mib_per_second] => {
            allocate_at(&File::create(path)?, size.parse()?, mib_per_second.parse()?)?;
        }
        ["write-hidden", path, size, rate] => {
            let file = File::create(path)?;
            fs::remove_file(path)?;
            write(&file, size.parse()?, rate)?;
            std::mem::forget(file);
        }
        // It never ends, and the main thread must still see the connection close.
        ["keep-overwriting", path, rate] => {
            let (path, rate) = (path.to_owned(), rate.to_owned());
            std::thread::spawn(move || while overwrite(&path, &rate).is_ok() {});
        }
        ["links", dir, count] => {
            std::env::set_current_dir(dir)?;
            // ext4 allows 65,000 links to one file.
            for n in 0..count.parse::<u64>()? {
                match n % 50_000 {
                    0 => drop(File::create(n.to_string())?),
                    since => fs::hard_link((n - since).to_string(), n.to_string())?,
                }
            }
        }
        ["reread", path] => reread(path)?,
        ["keep-reading", path] => {
            let path = path.to_owned();
            std::thread::spawn(move || while reread(&path).is_ok() {});
        }
        ["map", path] => touch(libc::map(&File::open(path)?)?),
        ["keep-mapped", path] => {
            let pages = libc::map(&File::open(path)?)?;
            touch(pages);
            std::thread::spawn(move || {
                loop {
                    std::thread::sleep(Duration::from_millis(200));
                    touch(pages);
                }
            });
        }
        ["mark", "kernel", level] => memory.mark = Some((mem_available, level.parse()?)),
        ["mark", "kubelet", level] => memory.mark = Some((kubelet_available, level.parse()?)),
        ["watch", low, high] => {
            let (low, high): (u64, u64) = (low.parse()?, high.parse()?);
            wait_until(|available| available < low)?;
            wait_until(|available| available > high)?;
            fs::write("/tracing/trace_marker", "returned")?;
        }
        ["spin", threads] => {
            for _ in 0..threads.parse::<u64>()? {
                std::thread::spawn(|| {
                    loop {
                        black_box(())
                    }
                });
            }
        }
        ["take", size] => {
            let size: u64 = size.parse()?;
            memory.grow_until(|taken| Ok(taken >= size))?;
        }
        ["leave", level] => {
            let level = level.parse()?;
            memory.grow_until(|_| Ok(mem_available()? < level))?;
        }
        ["file", path, size] => allocate(&File::create(path)?, size)?,
        ["hide", path, size] => {
            let file = File::create(path)?;
            fs::remove_file(path)?;
            allocate(&file, size)?;
            std::mem::forget(file);
        }
        // On a tmpfs with huge pages this touches nothing, so even the emulated node keeps any pace.
        ["hide-at", path, size, mib_per_second] => {
            let file = File::create(path)?;
            fs::remove_file(path)?;
            allocate_at(&file, size.parse()?, mib_per_second.parse()?)?;
            std::mem::forget(file);
        }
        ["aside", ref command @ ..] => {
            let (command, helper) = (command.join(" "), std::thread::Builder::new());
            let work = move || obey(&command, &mut Memory::default()).is_ok();
            helper.name("helper".into()).spawn(work)?;
        }
        // The kernel accepts connections, and nobody ever answers them.
        ["listen", port] => std::mem::forget(TcpListener::bind(("127.0.0.1", port.parse()?))?),
        ["last-request", port] => {
            let port = port.parse()?;
            libc::signal(SIGQUIT, on_sigquit);
            std::thread::spawn(move || libc::_exit(last_request(port).is_err().into()));
        }
        ["exit"] => libc::_exit(0),
        ["files", dir, count] => {
            std::env::set_current_dir(dir)?;
            (0..count.parse()?).try_for_each(|n: u64| File::create(n.to_string()).map(drop))?;
        }
        ["spawn", count] => {
            for _ in 0..count.parse::<u64>()? {
                Command::new("/workload").args(["0", "stubborn"]).spawn()?;
            }
        }
        ["nest", dir, depth] => {
            std::env::set_current_dir(dir)?;
            for _ in 0..depth.parse::<u64>()? {
                fs::create_dir("d")?;
                std::env::set_current_dir("d")?;
            }
        }
        _ => return Err("unknown command".into()),
    }
    mem_available()
}

/// Waits for SIGQUIT, gives a proxy that got it too the time to quit, and then needs that proxy.
fn last_request(port: u16) -> Result<()> {
    while !HAS_HAD_SIGQUIT.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(50));
    }
    std::thread::sleep(Duration::from_secs(1));
    let (mut proxy, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    proxy.write_all(b"GET /last HTTP/1.0\r\n\r\n")?;
    proxy.read_to_string(&mut answer)?;
    if answer.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(answer.into()) }
}

/// The kernel counts a page as active once it has been read twice.
fn reread(path: &str) -> Result<()> {
    let mut chunk = vec![0; MIB as usize];
    for _ in 0..2 {
        let mut file = File::open(path)?;
        while file.read(&mut chunk)? > 0 {}
    }
    Ok(())
}

fn touch(pages: &[u8]) {
    pages.iter().step_by(PAGE).for_each(|byte| _ = black_box(*byte));
}

fn write(mut file: &File, size: u64, megabytes_per_second: &str) -> Result<()> {
    let (rate, start) = (megabytes_per_second.parse::<f64>()? * 1e6, Instant::now());
    let chunk = vec![1; MIB as usize];
    for written in 1..=size {
        file.write_all(&chunk)?;
        sleep_until(start, (written * MIB) as f64 / rate);
    }
    Ok(())
}

fn overwrite(path: &str, rate: &str) -> Result<()> {
    let file = File::options().write(true).open(path)?;
    write(&file, file.metadata()?.len() / MIB, rate)?;
    Ok(file.sync_data()?)
}

fn allocate(file: &File, size: &str) -> Result<()> {
    allocate_from(file, 0, size.parse()?)
}

fn allocate_at(file: &File, size: u64, mib_per_second: f64) -> Result<()> {
    let start = Instant::now();
    for taken in (4..=size).step_by(4) {
        allocate_from(file, taken - 4, 4)?;
        sleep_until(start, taken as f64 / mib_per_second);
    }
    Ok(())
}

fn allocate_from(file: &File, offset: u64, size: u64) -> Result<()> {
    let (offset, size) = ((offset * MIB).try_into()?, (size * MIB).try_into()?);
    match libc::posix_fallocate(file.as_raw_fd(), offset, size) {
        0 => Ok(()),
        errno => Err(std::io::Error::from_raw_os_error(errno).into()),
    }
}

type Gauge = fn() -> Result<u64>;

#[derive(Default)]
struct Memory {
    held: Vec<Vec<u8>>,
    /// MiB per second; with none, as fast as the node can.
    rate: Option<f64>,
    /// The rate is kept by pausing after this many MiB, or after each block.
    burst: u64,
    /// The MiB of one allocation, or 1. Larger ones get huge pages, which fill much faster.
    block: u64,
    /// When this gauge first falls below this level, a line goes into the kernel's trace.
    mark: Option<(Gauge, u64)>,
}

impl Memory {
    fn grow_until(&mut self, enough: impl Fn(u64) -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        let mut taken = 0;
        while !enough(taken)? {
            let mut block = vec![0_u8; (self.block.max(1) * MIB) as usize];
            block.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
            self.held.push(black_box(block));
            taken += self.block.max(1);
            if let Some((gauge, level)) = self.mark
                && gauge()? < level
            {
                fs::write("/tracing/trace_marker", "crossed")?;
                self.mark = None;
            }
            if let Some(rate) = self.rate
                && taken % self.burst.max(1) == 0
            {
                sleep_until(start, taken as f64 / rate);
            }
        }
        Ok(())
    }
}

fn wait_until(is_enough: impl Fn(u64) -> bool) -> Result<()> {
    while !is_enough(mem_available()?) {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn sleep_until(start: Instant, seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds).saturating_sub(start.elapsed()));
}

fn mem_available() -> Result<u64> {
    Ok(field(&fs::read_to_string("/proc/meminfo")?, "MemAvailable:")? / 1024)
}

/// The kubelet's `memory.available` on cgroup v2.
fn kubelet_available() -> Result<u64> {
    let total = field(&fs::read_to_string("/proc/meminfo")?, "MemTotal:")? * 1024;
    let stat = fs::read_to_string("/cgroup/memory.stat")?;
    let usage = field(&stat, "anon ")? + field(&stat, "file ")?;
    Ok((total + field(&stat, "inactive_file ")?).saturating_sub(usage) / MIB)
}

/// Its `allocatableMemory.available` on cgroup v2 with the systemd driver.
fn allocatable_available() -> Result<u64> {
    let read = |name| fs::read_to_string(format!("/cgroup/kubepods.slice/memory.{name}"));
    let room = field(&read("max")?, "")? + field(&read("stat")?, "inactive_file ")?;
    Ok(room.saturating_sub(field(&read("current")?, "")?) / MIB)
}

fn field(text: &str, name: &str) -> Result<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name)).ok_or(name)?;
    Ok(rest.split_whitespace().next().ok_or(name)?.parse()?)
}
