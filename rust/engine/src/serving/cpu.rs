//! Which cores a model runs on, and how many threads.

use std::sync::{Arc, Weak};

use dragoman_kernels::{InstructionSet, Pool, parse_cpu_list, performance_cores};
use parking_lot::Mutex;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};
use thread_priority::ThreadPriority;

use crate::error::{Error, Result, bail, ensure};

const MAX_THREADS: usize = 1024;

pub fn instruction_set() -> Result<InstructionSet> {
    InstructionSet::preferred().map_err(Error::Input)
}

/// The physical performance cores that the affinity mask and the container's quota allow.
pub fn default_threads() -> usize {
    let cores = performance_cores().unwrap_or_else(num_cpus::get_physical);
    std::thread::available_parallelism().map_or(1, usize::from).min(cores).min(MAX_THREADS)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

/// Where and how urgently threads run.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Affinity {
    cpus: Option<Vec<usize>>,
    priority: Priority,
    default_threads: usize,
}

impl Affinity {
    pub fn new(cpus: Option<&str>, priority: Priority) -> Result<Self> {
        let mut affinity =
            Self { cpus: cpus.map(parse_cpus).transpose()?, priority, default_threads: 1 };
        // A thread that is thrown away finds out whether the system allows it, and what cores it gets.
        let probe = || affinity.apply().map(|()| default_threads());
        affinity.default_threads = match (cpus, priority) {
            (None, Priority::Normal) => probe()?,
            _ => std::thread::scope(|scope| scope.spawn(probe).join().expect("no panic"))?,
        };
        Ok(affinity)
    }

    pub fn threads(&self, name: &str, wanted: Option<usize>) -> Result<usize> {
        let threads = wanted.unwrap_or(self.default_threads);
        ensure!(
            (1..=MAX_THREADS).contains(&threads),
            Input,
            "{name} is {threads}; it must be from 1 to {MAX_THREADS}"
        );
        Ok(threads)
    }

    /// Moves the calling thread.
    pub fn apply(&self) -> Result<()> {
        if let Some(cpus) = &self.cpus {
            set_affinity(cpus)?;
        }
        let level: u8 = match self.priority {
            Priority::Normal => return Ok(()),
            Priority::Low => 10,
            Priority::High => 75,
        };
        let level = ThreadPriority::Crossplatform(level.try_into().expect("below 100"));
        level.set_for_current().map_err(|error| {
            Error::Input(format!(
                "the priority cannot be set ({error}); a high one needs an administrator's rights"
            ))
        })
    }

    /// Models with the same affinity and thread count share their threads, and take turns.
    pub fn pool(&self, threads: usize) -> Result<Arc<Pool>> {
        // A forked child has its parent's entries, but none of their threads.
        type Key = (u32, Affinity, usize);
        static POOLS: Mutex<Vec<(Key, Weak<Pool>)>> = Mutex::new(Vec::new());
        let (key, mut pools) = ((std::process::id(), self.clone(), threads), POOLS.lock());
        pools.retain(|(_, pool)| pool.strong_count() > 0);
        if let Some(pool) =
            pools.iter().filter(|entry| entry.0 == key).find_map(|entry| entry.1.upgrade())
        {
            return Ok(pool);
        }
        let affinity = self.clone();
        let pool = Pool::new(threads, move |_| _ = affinity.apply());
        let pool = Arc::new(pool.map_err(|error| {
            Error::Model(format!("{threads} threads cannot be started: {error}"))
        })?);
        pools.push((key, Arc::downgrade(&pool)));
        Ok(pool)
    }
}

/// The pool that models with default options share, for work outside a model.
#[derive(Default)]
pub struct DefaultThreads(Mutex<Option<(u32, Arc<Pool>)>>);

impl DefaultThreads {
    pub fn pool(&self) -> Result<Arc<Pool>> {
        let mut held = self.0.lock();
        if let Some((_, pool)) = held.as_ref().filter(|(process, _)| *process == std::process::id())
        {
            return Ok(pool.clone());
        }
        let affinity = Affinity::new(None, Priority::Normal)?;
        let pool = affinity.pool(affinity.default_threads)?;
        // A parent's pool cannot be shut down from a forked child.
        std::mem::forget(held.replace((std::process::id(), pool.clone())));
        Ok(pool)
    }
}

fn parse_cpus(list: &str) -> Result<Vec<usize>> {
    match parse_cpu_list(list) {
        Some(cpus) if cpus.iter().all(|&cpu| cpu < MAX_THREADS) => Ok(cpus),
        _ => bail!(
            Input,
            "cpus is {list:?}; write CPU numbers below {MAX_THREADS}, such as \"0-3,8\""
        ),
    }
}

#[cfg(target_os = "linux")]
fn set_affinity(cpus: &[usize]) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
    let mut wanted = CpuSet::new();
    cpus.iter().for_each(|&cpu| wanted.set(cpu));
    // The kernel drops the CPUs that it does not have, as long as one is left.
    let granted = sched_setaffinity(None, &wanted).and_then(|()| sched_getaffinity(None));
    match cpus.iter().find(|&&cpu| !granted.is_ok_and(|granted| granted.is_set(cpu))) {
        Some(cpu) => bail!(Input, "cpus names CPU {cpu}, which this process cannot use"),
        None => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn set_affinity(_cpus: &[usize]) -> Result<()> {
    bail!(Input, "cpus is supported on Linux only")
}

/// The memory of the machine, or of the container or service that the process runs in, in bytes.
pub(super) fn memory_limit() -> usize {
    let (Ok(mut system), Ok(own)) = (System::new(), sysinfo::get_current_pid()) else {
        return usize::MAX;
    };
    system.refresh_memory();
    let processes = ProcessesToUpdate::Some(&[own]);
    system.refresh_processes_specifics(processes, false, ProcessRefreshKind::nothing());
    let limits = system.process(own).and_then(Process::cgroup_limits);
    let limit = limits.map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(limit).ok().filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}
