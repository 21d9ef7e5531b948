//! A file that many threads read at once, each at its own offsets.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Windows serves the reads of one handle one after the other.
const HANDLES: usize = if cfg!(windows) { 16 } else { 1 };

pub(super) struct OpenFile {
    pub path: PathBuf,
    pub length: u64,
    handles: Vec<File>,
    turn: AtomicUsize,
    bytes_read: AtomicU64,
}

impl OpenFile {
    pub fn new(path: &Path) -> io::Result<Arc<Self>> {
        let handles: Vec<_> = (0..HANDLES).map(|_| File::open(path)).collect::<io::Result<_>>()?;
        let length = handles[0].metadata()?.len();
        Ok(Arc::new(Self {
            path: path.into(),
            length,
            handles,
            turn: 0.into(),
            bytes_read: 0.into(),
        }))
    }

    /// The handle that has waited longest.
    pub fn handle(&self) -> &File {
        &self.handles[self.turn.fetch_add(1, Relaxed) % self.handles.len()]
    }

    /// How much [`Self::read`] has read.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        self.read_uncounted(offset, bytes)
    }

    #[cfg(unix)]
    pub fn read_uncounted(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self.handle(), bytes, offset)
    }

    #[cfg(windows)]
    pub fn read_uncounted(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        while filled < bytes.len() {
            let (rest, start) = (&mut bytes[filled..], offset + filled as u64);
            match std::os::windows::fs::FileExt::seek_read(self.handle(), rest, start)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(())
    }
}
