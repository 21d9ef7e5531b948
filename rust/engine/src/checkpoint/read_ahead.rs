//! Keeps the disk busy while the processor packs weights.
//!
//! The loader reads small runs, in the order of use, which a disk serves at a fraction of its
//! speed. So some more threads pull the files into the page cache, front to back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dragoman_kernels::cache_file_range;

use super::Checkpoint;
use super::open_file::OpenFile;

/// A solid-state disk is at its fastest only with several requests at once. The threads mostly wait.
const THREADS: usize = 4;
/// What a thread asks for at once: several huge pages, and little enough to stop soon.
const WINDOW_BYTES: u64 = 8 << 20;
/// What is read at once where the system has to copy it.
const COPIED_BYTES: usize = 1 << 20;
/// Unread bytes take at most one in so many of the memory, lest they push each other out.
const LEAD_IN_MEMORY: u64 = 8;
/// How long a thread rests when it is that far ahead.
const REST: Duration = Duration::from_millis(5);

/// The files in which a checkpoint's tensors lie as they are.
pub(crate) struct WeightFiles(Vec<Arc<OpenFile>>);

impl WeightFiles {
    pub fn of(checkpoint: &Checkpoint) -> Self {
        let mut files: Vec<_> =
            checkpoint.tensors.values().filter_map(|tensor| tensor.file()).collect();
        files.sort_by_key(|open| &open.path);
        files.dedup_by_key(|open| &open.path);
        Self(files.into_iter().cloned().collect())
    }

    /// About how much the loader has yet to read.
    pub fn unread_bytes(&self) -> u64 {
        self.0.iter().map(|open| open.length.saturating_sub(open.bytes_read())).sum()
    }

    /// Runs `load` while the files are read ahead of it. `memory` is the machine's, in bytes.
    pub fn read_ahead_of<T>(&self, memory: usize, load: impl FnOnce() -> T) -> T {
        let shared = ReadAhead {
            files: self,
            lead: memory as u64 / LEAD_IN_MEMORY,
            next_window: 0.into(),
            is_stopped: false.into(),
        };
        std::thread::scope(|scope| {
            for _ in 0..self.unread_bytes().div_ceil(WINDOW_BYTES).min(THREADS as u64) {
                // A failure only ends the reading early. The loader will report its cause.
                let thread = std::thread::Builder::new().name("dragoman-read".into());
                _ = thread.spawn_scoped(scope, || _ = shared.run());
            }
            let _stop = StopOnDrop(&shared.is_stopped);
            load()
        })
    }

    /// The file and the offset of a window, counting through all files.
    fn window(&self, mut index: u64) -> Option<(&OpenFile, u64)> {
        for open in &self.0 {
            let windows = open.length.div_ceil(WINDOW_BYTES);
            if index < windows {
                return Some((open, index * WINDOW_BYTES));
            }
            index -= windows;
        }
        None
    }
}

/// What the threads share.
struct ReadAhead<'a> {
    files: &'a WeightFiles,
    /// They stay at most so many bytes ahead of what the loader has read.
    lead: u64,
    next_window: AtomicU64,
    is_stopped: AtomicBool,
}

impl ReadAhead<'_> {
    fn run(&self) -> std::io::Result<()> {
        while !self.is_stopped.load(Relaxed) {
            let consumed: u64 = self.files.0.iter().map(|open| open.bytes_read()).sum();
            if self.next_window.load(Relaxed) * WINDOW_BYTES > consumed + self.lead {
                std::thread::sleep(REST);
                continue;
            }
            let index = self.next_window.fetch_add(1, Relaxed);
            let Some((open, offset)) = self.files.window(index) else { break };
            let length = WINDOW_BYTES.min(open.length - offset) as usize;
            cache_file_range(open.handle(), offset, length)
                .or_else(|_| read_and_discard(open, offset, length))?;
        }
        Ok(())
    }
}

fn read_and_discard(open: &OpenFile, offset: u64, length: usize) -> std::io::Result<()> {
    let mut buffer = vec![0; COPIED_BYTES];
    (0..length).step_by(COPIED_BYTES).try_for_each(|start| {
        let count = COPIED_BYTES.min(length - start);
        open.read_uncounted(offset + start as u64, &mut buffer[..count])
    })
}

/// Stops the threads even if the load panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
