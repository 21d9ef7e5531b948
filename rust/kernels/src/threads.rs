//! Parallel loops for steps that last microseconds, less than waking a sleeping thread takes.
//!
//! The thread that leads a [`Team`] publishes a loop and works on it. Helpers from a private
//! rayon pool poll for loops, and go back to sleep when none has come for a while. A loop ends
//! when its tasks are done, not when every thread has arrived, so a helper that lost its core to
//! another process holds nobody up unless it is in the middle of a task.
//!
//! Each thread's share of a loop has a cache line of its own, and no line is written by all. So
//! the cost of a loop to a helper hardly grows with the number of threads.

use std::cell::UnsafeCell;
use std::ops::Range;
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

/// The tasks of a loop that one thread is expected to run.
#[repr(align(128))]
struct Share {
    /// The first in the low half, and one past the last in the high half.
    unclaimed: AtomicU64,
    unfinished: AtomicUsize,
    body: UnsafeCell<&'static Body<'static>>,
}

// SAFETY: `body` is written only by the one leader while no task is unfinished, and read only under
// a claim.
unsafe impl Sync for Share {}

impl Share {
    fn new() -> Self {
        Self { unclaimed: 0.into(), unfinished: 0.into(), body: UnsafeCell::new(&|_| ()) }
    }

    /// # Safety
    /// The caller must be the only leader, and all earlier tasks must be finished. `body` must
    /// live until these are.
    unsafe fn publish(&self, tasks: Range<usize>, body: &Body<'_>) {
        // SAFETY: the caller's contract.
        unsafe { *self.body.get() = std::mem::transmute::<&Body<'_>, &Body<'static>>(body) };
        self.unfinished.store(tasks.len(), Relaxed);
        self.unclaimed.store(tasks.start as u64 | (tasks.end as u64) << 32, Release);
    }

    fn has_unclaimed(&self) -> bool {
        !unpack(self.unclaimed.load(Relaxed)).is_empty()
    }

    fn claim(&self, end: End) -> Option<usize> {
        let claim = self.unclaimed.fetch_update(Acquire, Relaxed, |range| match end {
            _ if unpack(range).is_empty() => None,
            End::Front => Some(range + 1),
            End::Back => Some(range - (1 << 32)),
        });
        claim.ok().map(unpack).map(|tasks| match end {
            End::Front => tasks.start,
            End::Back => tasks.end - 1,
        })
    }
}

fn unpack(range: u64) -> Range<usize> {
    range as u32 as usize..(range >> 32) as usize
}

/// A share's owner runs it from the front, so that what one task prefetches the next uses.
/// Threads that are done with their own take tasks from the back.
#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

/// What a team's threads share. Apart from the shares, it is rarely written.
#[repr(align(128))]
struct Board {
    /// The leader's, then each helper's.
    shares: Vec<Share>,
    wanted_helpers: AtomicUsize,
    polling: Vec<AtomicBool>,
    has_panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

impl Board {
    /// Runs the unclaimed tasks of a share, and tells whether there were any.
    fn work(&self, share: &Share, end: End) -> bool {
        let mut done = 0;
        while let Some(task) = share.claim(end) {
            // SAFETY: the leader keeps the body alive and unchanged until this task is counted.
            let body = unsafe { *share.body.get() };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(task))) {
                *self.panic.lock() = Some(panic);
                self.has_panicked.store(true, Relaxed);
            }
            done += 1;
        }
        if done > 0 {
            share.unfinished.fetch_sub(done, Release);
        }
        done > 0
    }

    /// Takes over the last tasks of slower threads. It looks at those 1, 2, 4 and so on places
    /// away, and at the others only if that shows the work to be uneven.
    fn steal(&self, thread: usize) {
        let threads = self.wanted_helpers.load(Relaxed).max(thread) + 1;
        let steal_at = |distance| self.work(&self.shares[(thread + distance) % threads], End::Back);
        if (0..=(threads - 1).ilog2()).any(|power| steal_at(1 << power)) {
            (1..threads).for_each(|distance| _ = steal_at(distance));
        }
    }

    fn help(&self, helper: usize) {
        let own = &self.shares[helper + 1];
        while helper < self.wanted_helpers.load(Relaxed)
            && poll(|| own.has_unclaimed(), Some(IDLE_BEFORE_SLEEP))
        {
            self.work(own, End::Front);
            self.steal(helper + 1);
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
            shares: (0..threads).map(|_| Share::new()).collect(),
            wanted_helpers: 0.into(),
            polling: (1..threads).map(|_| false.into()).collect(),
            has_panicked: false.into(),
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

    /// Every loop does this as it starts. It may miss a helper that is just falling asleep, so a
    /// task that runs for long does it again now and then.
    pub fn wake_helpers(&self) {
        let wanted = self.board.wanted_helpers.load(Relaxed);
        for (helper, polling) in self.board.polling[..wanted].iter().enumerate() {
            if !polling.load(Relaxed) && !polling.swap(true, Relaxed) {
                let board = self.board.clone();
                self.rayon.spawn(move || board.help(helper));
            }
        }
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
        pool.wake_helpers();
        let shares = &board.shares[..self.threads];
        let start = |thread: usize| (tasks * thread).div_ceil(self.threads);
        for (thread, share) in shares.iter().enumerate().rev() {
            let own = start(thread)..start(thread + 1);
            if !own.is_empty() {
                // SAFETY: this is the only leader, and its last loop has ended. Nothing below
                // returns or unwinds before all tasks do.
                unsafe { share.publish(own, body) };
            }
        }
        board.work(&shares[0], End::Front);
        // The leader looks at every share, since any helper may be asleep.
        for share in &shares[1..] {
            board.work(share, End::Back);
        }
        for share in shares {
            poll(|| share.unfinished.load(Acquire) == 0, None);
        }
        if board.has_panicked.load(Relaxed) {
            board.has_panicked.store(false, Relaxed);
            resume_unwind(board.panic.lock().take().expect("set before the flag"));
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
