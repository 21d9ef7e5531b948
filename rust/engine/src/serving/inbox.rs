//! What callers send to a model's driver.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::time::Duration;

use super::request::Request;
use super::scheduler::Scheduler;

pub(super) enum Command {
    Submit(Vec<Request>),
    /// Runs between two steps.
    Call(Box<dyn FnOnce(&mut Scheduler) + Send>),
    /// What the inbox gives once its sender is gone.
    Close,
}

pub(super) struct Inbox {
    commands: Receiver<Command>,
    /// What [`Self::take_job`] came upon, and left.
    held: Option<Command>,
}

impl Inbox {
    pub fn new() -> (Sender<Command>, Self) {
        let (sender, commands) = mpsc::channel();
        (sender, Self { commands, held: None })
    }

    pub fn take(&mut self) -> Option<Command> {
        self.held.take().or_else(|| match self.commands.try_recv() {
            Ok(command) => Some(command),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Command::Close),
        })
    }

    /// The next command, if it is a job.
    pub fn take_job(&mut self) -> Option<Vec<Request>> {
        match self.take()? {
            Command::Submit(job) => return Some(job),
            other => self.held = Some(other),
        }
        None
    }

    /// Whether [`Self::take_job`] has met a command that needs the scheduler itself.
    pub fn is_blocked(&self) -> bool {
        self.held.is_some()
    }

    /// Waits for a command, after [`Self::take`] has found none.
    pub fn wait(&self, patience: Option<Duration>) -> Option<Command> {
        match self.commands.recv_timeout(patience.unwrap_or(Duration::MAX)) {
            Ok(command) => Some(command),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Command::Close),
        }
    }
}
