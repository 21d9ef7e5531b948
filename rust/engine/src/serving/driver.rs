//! The thread that runs a model's scheduler.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::Duration;

use dragoman_kernels::STACK_BYTES;

use super::inbox::{Command, Inbox};
use super::loading::Loaded;
use super::scheduler::Scheduler;
use crate::error::Result;

/// Memory is given back once no call has come for this long, and not between the calls of a loop.
const PAUSE_BEFORE_REST: Duration = Duration::from_secs(10);

pub(super) struct Driver {
    commands: Sender<Command>,
    thread: JoinHandle<()>,
    process: u32,
}

impl Driver {
    pub fn start(model: &Arc<Loaded>) -> Result<Self> {
        let threads = model.affinity.pool(model.info.threads.max(model.info.prompt_threads))?;
        let (model, (commands, inbox)) = (model.clone(), Inbox::new());
        let thread = std::thread::Builder::new()
            .name("dragoman-driver".into())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                _ = model.affinity.apply(); // tried when the model was loaded
                drive(Scheduler::new(model, threads), inbox);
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

fn drive(mut scheduler: Scheduler, mut inbox: Inbox) {
    loop {
        let command = match inbox.take() {
            Some(command) => command,
            None if scheduler.is_idle() => sleep(&mut scheduler, &inbox),
            None => {
                scheduler.advance(&mut inbox);
                continue;
            }
        };
        match command {
            Command::Submit(job) => scheduler.submit(job),
            Command::Call(function) => function(&mut scheduler),
            Command::Close => return scheduler.shut_down(),
        }
    }
}

/// Waits for the next command.
fn sleep(scheduler: &mut Scheduler, inbox: &Inbox) -> Command {
    let mut patience = Some(PAUSE_BEFORE_REST);
    loop {
        match inbox.wait(patience) {
            Some(command) => return command,
            None => patience = scheduler.rest(),
        }
    }
}
