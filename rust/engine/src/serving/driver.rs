//! The thread that runs a model's scheduler.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;

use dragoman_kernels::STACK_BYTES;

use super::loading::Loaded;
use super::scheduler::Scheduler;
use crate::error::Result;

/// Runs between two steps.
pub(super) type Command = Box<dyn FnOnce(&mut Scheduler) + Send>;

pub(super) struct Driver {
    commands: Sender<Command>,
    thread: JoinHandle<()>,
    process: u32,
}

impl Driver {
    pub fn start(model: &Arc<Loaded>) -> Result<Self> {
        let threads = model.placement.pool(model.info.threads.max(model.info.prompt_threads))?;
        let (model, (commands, inbox)) = (model.clone(), mpsc::channel());
        let thread = std::thread::Builder::new()
            .name("dragoman-driver".into())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                _ = model.placement.apply(); // tried when the model was loaded
                drive(Scheduler::new(model, threads), &inbox);
            })?;
        Ok(Self { commands, thread, process: std::process::id() })
    }

    /// Whether this is a forked child's copy of a driver that only its parent has.
    pub fn is_orphan(&self) -> bool {
        self.process != std::process::id()
    }

    /// A command that cannot be delivered is dropped, which fails its requests.
    pub fn send(&self, command: Command) {
        _ = self.commands.send(command);
    }

    /// Cancels all requests, and waits for the current step to end.
    pub fn stop(self) {
        if self.is_orphan() {
            // Its locks may have been held at the fork.
            return std::mem::forget(self);
        }
        drop(self.commands);
        _ = self.thread.join();
    }
}

fn drive(mut scheduler: Scheduler, inbox: &Receiver<Command>) {
    loop {
        match if scheduler.is_idle() {
            inbox.recv().map_err(TryRecvError::from)
        } else {
            inbox.try_recv()
        } {
            Ok(command) => command(&mut scheduler),
            Err(TryRecvError::Empty) => scheduler.step(),
            Err(TryRecvError::Disconnected) => return scheduler.shut_down(),
        }
    }
}
