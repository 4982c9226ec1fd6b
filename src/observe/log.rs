//! Logs on standard error. A thread of their own writes them, so a full pipe blocks no caller.

use std::fmt::{self, Write};
use std::time::Duration;

use tracing::Level;
use tracing::field::{Field, Visit};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{FormatFields, Writer};
use tracing_subscriber::prelude::*;

/// Lines beyond this many are dropped and counted while nobody reads the pipe.
const QUEUED_LINES: usize = 512;
/// An exit waits this long for a pipe that nobody reads, well within the pod's own grace period.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub struct Log {
    writer: WorkerGuard,
    dropped: ErrorCounter,
}

impl Log {
    pub fn start(format: LogFormat) -> Self {
        let (queue, writer) = NonBlockingBuilder::default()
            .lossy(true)
            .buffered_lines_limit(QUEUED_LINES)
            .thread_name("log")
            .finish(std::io::stderr());
        let dropped = queue.error_counter();
        let lines = tracing_subscriber::fmt::layer().with_writer(queue).with_target(false);
        let lines = match format {
            LogFormat::Text => lines.fmt_fields(TextFields).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        // The libraries log each failed request, lost races too. The agent names what matters.
        let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        tracing_subscriber::registry().with(lines).with(own_lines).init();
        log_panics(format);
        Self { writer, dropped }
    }

    pub fn dropped_lines(&self) -> ErrorCounter {
        self.dropped.clone()
    }

    /// Writes what is queued, but does not let a full pipe hold up the exit.
    pub fn flush(self) {
        let (done, flushed) = std::sync::mpsc::channel::<()>();
        let _ = std::thread::Builder::new().spawn(move || drop((self.writer, done)));
        let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// A release build aborts on a panic, so the line cannot wait in the queue.
fn log_panics(format: LogFormat) {
    std::panic::set_hook(Box::new(move |panic| {
        let (time, message) = (jiff::Timestamp::now(), panic.to_string());
        let line = match format {
            LogFormat::Text => format!("{time} ERROR {}", OneLine(&message)),
            LogFormat::Json => {
                serde_json::json!({"timestamp": time, "level": "ERROR", "message": message})
                    .to_string()
            }
        };
        let _ = std::io::Write::write_all(&mut std::io::stderr(), (line + "\n").as_bytes());
    }));
}

/// Shows text with its control characters escaped, so that it cannot forge a line.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}

/// `message key=value key="other value"`.
struct TextFields;

impl<'w> FormatFields<'w> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut line = Line::default();
        fields.record(&mut line);
        writer.write_str(line.0.trim_start())
    }
}

#[derive(Default)]
struct Line(String);

impl Line {
    fn push(&mut self, name: &str, value: &str) {
        let bare = !value.is_empty() && value.chars().all(|c| c.is_ascii_graphic() && c != '"');
        let _ = match name {
            "message" => write!(self.0, " {}", OneLine(value)),
            _ if bare => write!(self.0, " {name}={value}"),
            _ => write!(self.0, " {name}={value:?}"),
        };
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.push(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.push(field.name(), &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_one_line_of_the_log() {
        const IS_THE_CHILD: &str = "PANIC_IN_THE_TEST";
        if std::env::var_os(IS_THE_CHILD).is_some() {
            let _log = Log::start(LogFormat::Json);
            panic!("out of\nluck");
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_panic_is_one_line").env(IS_THE_CHILD, "1").output().unwrap();
        let line: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
        assert!(line["message"].as_str().unwrap().ends_with("out of\nluck"), "{line}");
    }

    #[test]
    fn text_cannot_forge_a_line_or_a_field() {
        let mut line = Line::default();
        line.push("message", "a\nINFO \x1b[0mb");
        line.push("pod", "shop/web-0");
        line.push("cause", "x\" uid=1\n");
        assert_eq!(line.0, r#" a\nINFO \u{1b}[0mb pod=shop/web-0 cause="x\" uid=1\n""#);
    }
}
