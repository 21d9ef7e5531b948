//! Parallel loops for steps that last microseconds, less than waking a sleeping thread takes.
//!
//! The thread that leads a [`Team`] publishes a loop and works on it. Helpers from a private
//! rayon pool poll for loops, and go back to sleep when none has come for a while. A loop ends
//! when its tasks are done, not when every thread has arrived, so a helper that lost its core to
//! another process holds nobody up unless it is in the middle of a task.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, FairMutexGuard, Mutex};

use crate::InstructionSet;
use crate::memory::SharedSlice;

/// Polls before a waiting thread starts to offer its core to others: some tens of microseconds.
const SPINS: u32 = 2000;
const IDLE_BEFORE_SLEEP: Duration = Duration::from_millis(1);
/// Elementwise work below this many floats costs less than handing it to another core.
const FLOATS_PER_TASK: usize = 8192;

/// For every thread of a team: tasks may match grammars, which is done by recursion.
pub const STACK_BYTES: usize = 16 << 20;

type Body<'a> = dyn Fn(usize) + Sync + 'a;

/// One thread's unclaimed tasks: the first in the low half, one past the last in the high half.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicU64);

impl Share {
    fn claim(&self, from_front: bool) -> Option<usize> {
        let halves = |range: u64| (range as u32 as usize, (range >> 32) as usize);
        let claim = self.0.fetch_update(Acquire, Relaxed, |range| {
            let (first, end) = halves(range);
            (first < end).then(|| if from_front { range + 1 } else { range - (1 << 32) })
        });
        claim.ok().map(halves).map(|(first, end)| if from_front { first } else { end - 1 })
    }
}

#[repr(align(128))]
struct Loop {
    unfinished: AtomicUsize,
    body: UnsafeCell<&'static Body<'static>>,
}

struct Board {
    current: Loop,
    /// The leader's, then each helper's.
    shares: Vec<Share>,
    wanted_helpers: AtomicUsize,
    polling: Vec<AtomicBool>,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

// SAFETY: `body` is written only by the one leader while no task is claimed, and read only under
// a claim.
unsafe impl Sync for Board {}

impl Board {
    /// Runs a thread's own tasks in order, so that what one prefetches the next uses. It then
    /// takes over the last tasks of slower threads.
    fn work(&self, thread: usize) {
        let shares = &self.shares[..=self.wanted_helpers.load(Relaxed).max(thread)];
        let mut done = 0;
        for offset in 0..shares.len() {
            while let Some(task) = shares[(thread + offset) % shares.len()].claim(offset == 0) {
                // SAFETY: the leader keeps the body alive and unchanged until this task is counted.
                let body = unsafe { *self.current.body.get() };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(task))) {
                    *self.panic.lock() = Some(panic);
                }
                done += 1;
            }
        }
        self.current.unfinished.fetch_sub(done, Release);
    }

    fn help(&self, helper: usize) {
        let has_tasks = || {
            let range = self.shares[helper + 1].0.load(Relaxed);
            range & u64::from(u32::MAX) < range >> 32
        };
        while helper < self.wanted_helpers.load(Relaxed) && poll(has_tasks, Some(IDLE_BEFORE_SLEEP))
        {
            self.work(helper + 1);
        }
        self.polling[helper].store(false, Relaxed);
    }
}

/// Spins, then yields, until `ready` or until `patience` runs out.
fn poll(mut ready: impl FnMut() -> bool, patience: Option<Duration>) -> bool {
    for _ in 0..SPINS {
        if ready() {
            return true;
        }
        std::hint::spin_loop();
    }
    let start = Instant::now();
    while patience.is_none_or(|patience| start.elapsed() < patience) {
        if ready() {
            return true;
        }
        std::thread::yield_now();
    }
    false
}

/// Threads that several models can share, one team at a time.
pub struct Pool {
    rayon: rayon::ThreadPool,
    board: Arc<Board>,
    leadership: FairMutex<()>,
    /// What the latest leader said that it would do.
    announced_work: AtomicUsize,
    waiting_leaders: AtomicUsize,
}

impl Pool {
    /// `prepare` runs first on each new thread, with its index.
    pub fn new(
        threads: usize,
        prepare: impl Fn(usize) + Send + Sync + 'static,
    ) -> Result<Self, rayon::ThreadPoolBuildError> {
        let rayon = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("dragoman-{index}"))
            .stack_size(STACK_BYTES)
            .start_handler(prepare)
            .build()?;
        let board = Board {
            current: Loop { unfinished: 0.into(), body: UnsafeCell::new(&|_| ()) },
            shares: (0..threads).map(|_| Share::default()).collect(),
            wanted_helpers: 0.into(),
            polling: (1..threads).map(|_| false.into()).collect(),
            panic: None.into(),
        };
        Ok(Self {
            rayon,
            board: Arc::new(board),
            leadership: FairMutex::new(()),
            announced_work: 0.into(),
            waiting_leaders: 0.into(),
        })
    }

    /// Runs `work` where rayon's parallel iterators use this pool.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.rayon.install(work)
    }

    /// Waits for its turn to lead up to `threads` threads, counting the caller.
    pub fn team(&self, isa: InstructionSet, threads: usize) -> Team<'_> {
        self.team_for(isa, threads, 0)
    }

    /// What the current leader is doing, in the unit that leaders give to [`Self::team_for`].
    pub fn work_under_way(&self) -> usize {
        if self.leadership.is_locked() { self.announced_work.load(Relaxed) } else { 0 }
    }

    /// Whether anyone waits for the current leader.
    pub fn is_wanted(&self) -> bool {
        self.waiting_leaders.load(Relaxed) > 0
    }

    /// Like [`Self::team`], and tells others how much `work` they would have to wait for.
    pub fn team_for(&self, isa: InstructionSet, threads: usize, work: usize) -> Team<'_> {
        self.waiting_leaders.fetch_add(1, Relaxed);
        let leadership = self.leadership.lock();
        self.waiting_leaders.fetch_sub(1, Relaxed);
        self.announced_work.store(work, Relaxed);
        let helpers = self.board.polling.len().min(threads.saturating_sub(1));
        if self.board.wanted_helpers.load(Relaxed) != helpers {
            self.board.wanted_helpers.store(helpers, Relaxed);
        }
        Team { crew: Some((self, leadership)), threads: helpers + 1, isa }
    }
}

/// The right to run parallel loops, and the instruction set to run them with.
pub struct Team<'a> {
    crew: Option<(&'a Pool, FairMutexGuard<'a, ()>)>,
    threads: usize,
    isa: InstructionSet,
}

impl Team<'_> {
    /// The calling thread alone.
    pub fn solo(isa: InstructionSet) -> Self {
        Self { crew: None, threads: 1, isa }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn isa(&self) -> InstructionSet {
        self.isa
    }

    /// Calls `body` once for each of `0..tasks`.
    pub fn run(&mut self, tasks: usize, body: impl Fn(usize) + Sync) {
        match self.crew {
            Some((pool, _)) if tasks > 1 && self.threads > 1 => self.share(pool, tasks, &body),
            _ => (0..tasks).for_each(body),
        }
    }

    fn share(&self, pool: &Pool, tasks: usize, body: &Body<'_>) {
        let board = &pool.board;
        assert!(u32::try_from(tasks).is_ok());
        for (helper, polling) in board.polling[..self.threads - 1].iter().enumerate() {
            if !polling.load(Relaxed) {
                polling.store(true, Relaxed);
                let board = board.clone();
                pool.rayon.spawn(move || board.help(helper));
            }
        }
        // SAFETY: this is the only leader, and no task is claimed. The body is never used past
        // its real lifetime, because nothing below returns or unwinds before all tasks end.
        unsafe {
            *board.current.body.get() = std::mem::transmute::<&Body<'_>, &Body<'static>>(body);
        }
        board.current.unfinished.store(tasks, Relaxed);
        let start = |thread: usize| (tasks * thread).div_ceil(self.threads) as u64;
        for thread in (0..self.threads).rev() {
            board.shares[thread].0.store(start(thread) | start(thread + 1) << 32, Release);
        }
        board.work(0);
        poll(|| board.current.unfinished.load(Acquire) == 0, None);
        if let Some(panic) = board.panic.lock().take() {
            resume_unwind(panic);
        }
    }

    /// Calls `body` with each run of `length` elements and the index of its first.
    pub fn for_chunks<T: Send>(
        &mut self,
        elements: &mut [T],
        length: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let total = elements.len();
        let elements = SharedSlice::new(elements);
        self.run(total.div_ceil(length), |task| {
            let start = task * length;
            // SAFETY: each task runs once and has its own run.
            body(start, unsafe { elements.part(start, length.min(total - start)) });
        });
    }

    pub fn for_each<T: Send>(&mut self, items: &mut [T], body: impl Fn(&mut T) + Sync) {
        self.for_chunks(items, 1, |_, item| body(&mut item[0]));
    }

    /// Calls `body` with each row of `width` elements and its index. For light work.
    pub fn for_rows<T: Send>(
        &mut self,
        rows: &mut [T],
        width: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.for_chunks(rows, FLOATS_PER_TASK.div_ceil(width) * width, |start, chunk| {
            for (index, row) in chunk.chunks_exact_mut(width).enumerate() {
                body(start / width + index, row);
            }
        });
    }
}
