//! What a caller holds while its inputs run, and how results reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result, ensure};
use crate::search::Generated;

#[derive(Clone, Default)]
pub struct Outcome {
    /// Best first.
    pub hypotheses: Vec<Generated>,
    /// What an evaluation asked for, `[any, columns]`.
    pub values: Vec<f32>,
    pub columns: usize,
    /// Source tokens where there is an encoder.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// The guesses that were verified, and those of them that were right.
    pub drafted_tokens: usize,
    pub accepted_tokens: usize,
    pub prompt_time: Duration,
    pub generation_time: Duration,
    /// From submission.
    pub first_token_time: Duration,
}

/// New tokens and new text.
pub type Piece = (Vec<u32>, String);

#[derive(Default)]
struct Progress {
    outcomes: Vec<Outcome>,
    unfinished: usize,
    failure: Option<Error>,
    /// Of the first input, and not yet read.
    tokens: Vec<u32>,
    text: String,
}

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    progress: Mutex<Progress>,
    finished: Condvar,
    readable: Condvar,
}

/// Inputs that run in the background. Dropping it cancels them.
pub struct Job {
    shared: Arc<Shared>,
    process: u32,
}

impl Job {
    pub(super) fn new(inputs: usize) -> (Self, Vec<Ticket>) {
        let progress = Progress {
            outcomes: vec![Outcome::default(); inputs],
            unfinished: inputs,
            ..Progress::default()
        };
        let shared = Arc::new(Shared { progress: progress.into(), ..Shared::default() });
        let ticket =
            |index| Ticket { shared: shared.clone(), index, published: (0, 0), result: None };
        let tickets = (0..inputs).map(ticket).collect();
        (Self { shared, process: std::process::id() }, tickets)
    }

    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    fn check_process(&self) -> Result<()> {
        ensure!(
            self.process == std::process::id(),
            Model,
            "this call was started before the process forked; start it again"
        );
        Ok(())
    }

    pub fn is_done(&self) -> Result<bool> {
        self.check_process()?;
        Ok(self.shared.progress.lock().unfinished == 0)
    }

    /// Waits for all outcomes, which it gives only once, or the first failure.
    pub fn wait(&self, patience: Duration) -> Result<Poll<Vec<Outcome>>> {
        self.check_process()?;
        let mut progress = self.shared.progress.lock();
        self.shared.finished.wait_while_for(
            &mut progress,
            |progress| progress.unfinished > 0,
            patience,
        );
        match &progress.failure {
            _ if progress.unfinished > 0 => Ok(Poll::Pending),
            Some(failure) => Err(failure.clone()),
            None => Ok(Poll::Ready(std::mem::take(&mut progress.outcomes))),
        }
    }

    /// Waits for the first input's new tokens and text; `None` once there will be no more.
    pub fn read(&self, patience: Duration) -> Result<Poll<Option<Piece>>> {
        self.check_process()?;
        let is_empty = |progress: &Progress| progress.tokens.is_empty() && progress.text.is_empty();
        let mut progress = self.shared.progress.lock();
        self.shared.readable.wait_while_for(
            &mut progress,
            |progress| is_empty(progress) && progress.unfinished > 0,
            patience,
        );
        Ok(match (is_empty(&progress), progress.unfinished) {
            (false, _) => Poll::Ready(Some((
                std::mem::take(&mut progress.tokens),
                std::mem::take(&mut progress.text),
            ))),
            (true, 0) => Poll::Ready(None),
            (true, _) => Poll::Pending,
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// One input's claim on its job. However it ends, dropping it wakes the caller.
pub(super) struct Ticket {
    shared: Arc<Shared>,
    index: usize,
    /// The tokens and the bytes of text that were made readable.
    published: (usize, usize),
    result: Option<Result<Outcome>>,
}

impl Ticket {
    pub fn is_cancelled(&self) -> bool {
        self.shared.cancelled.load(Relaxed)
    }

    pub fn is_streamed(&self) -> bool {
        self.index == 0
    }

    /// Takes all tokens and text that are final so far.
    pub fn publish(&mut self, tokens: &[u32], text: &str) {
        let (tokens, text) =
            (tokens.get(self.published.0..).unwrap_or_default(), &text[self.published.1..]);
        if self.is_streamed() && !(tokens.is_empty() && text.is_empty()) {
            self.published = (self.published.0 + tokens.len(), self.published.1 + text.len());
            let mut progress = self.shared.progress.lock();
            progress.tokens.extend(tokens);
            progress.text.push_str(text);
            self.shared.readable.notify_all();
        }
    }

    pub fn settle(mut self, result: Result<Outcome>) {
        if let Some(best) = result.as_ref().ok().and_then(|outcome| outcome.hypotheses.first()) {
            self.publish(&best.tokens, &best.text);
        }
        self.result = Some(result);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut progress = self.shared.progress.lock();
        match self.result.take().unwrap_or_else(|| Err(Error::Model("the model was closed".into())))
        {
            Ok(outcome) => progress.outcomes[self.index] = outcome,
            Err(error) => {
                progress.failure.get_or_insert(error);
                self.shared.cancelled.store(true, Relaxed);
            }
        }
        progress.unfinished -= 1;
        if progress.unfinished == 0 {
            self.shared.finished.notify_all();
            self.shared.readable.notify_all();
        }
    }
}
