//! Why a request failed, in words for an operator.

use std::error::Error;
use std::fmt;

use kube::core::Status;

/// A gateway may answer with a whole web page.
const MAX_MESSAGE_BYTES: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    /// The HTTP status. `None` when no usable answer came, so the request may have taken effect.
    pub code: Option<u16>,
    pub message: String,
    /// The reason of each entry of the answer's `details.causes`.
    pub causes: Vec<String>,
    /// The request did not reach an API server: the connection failed, or a gateway says so.
    pub is_outage: bool,
}

impl ApiError {
    pub fn unanswered(message: impl Into<String>) -> Self {
        Self { code: None, message: message.into(), causes: Vec::new(), is_outage: false }
    }

    pub(super) fn from_error(error: impl Error) -> Self {
        Self { is_outage: true, ..Self::unanswered(with_sources(&error)) }
    }

    /// The body is a Status object, or plain text as in a 429.
    pub(super) fn from_answer(code: u16, body: &[u8]) -> Self {
        let status = serde_json::from_slice(body).ok().filter(|s: &Status| !s.message.is_empty());
        let status =
            status.unwrap_or_else(|| Status::failure(String::from_utf8_lossy(body).trim(), ""));
        Self::from_status(status.with_code(code))
    }

    pub(super) fn from_status(status: Status) -> Self {
        let mut message = status.message;
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let causes = status.details.into_iter().flat_map(|details| details.causes);
        Self {
            code: Some(status.code),
            is_outage: matches!(status.code, 502 | 503),
            message,
            causes: causes.map(|cause| cause.reason).collect(),
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "HTTP {code}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl Error for ApiError {}

/// The error and its causes. The innermost, such as "connection refused", is the useful one.
pub(super) fn with_sources(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| (*error).source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}
