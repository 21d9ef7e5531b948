//! Counts the cores that are worth a thread each.
//!
//! Hyper-threads share the units that we saturate. An efficiency core would keep all others waiting
//! for its last task at the end of every loop.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux::cores;
#[cfg(target_os = "macos")]
use macos::cores;
#[cfg(windows)]
use windows::cores;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
fn cores() -> Option<Vec<Core>> {
    None
}

/// A physical core on which the calling thread may run.
#[derive(Clone, Copy)]
struct Core {
    is_efficiency_core: bool,
}

/// How many physical performance cores the calling thread may use, if the system tells. For a thread
/// that is kept to efficiency cores, those count.
pub fn performance_cores() -> Option<usize> {
    count(&cores()?)
}

fn count(cores: &[Core]) -> Option<usize> {
    let fast = cores.iter().filter(|core| !core.is_efficiency_core).count();
    [fast, cores.len()].into_iter().find(|&count| count > 0)
}

/// Reads Linux's list format, such as `0-3,8`. The numbers come in order, each once.
pub fn parse_cpu_list(list: &str) -> Option<Vec<usize>> {
    let mut cpus = std::collections::BTreeSet::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let first: u16 = first.trim().parse().ok()?;
        let last: u16 = last.trim().parse().ok().filter(|&last| last >= first)?;
        cpus.extend((first..=last).map(usize::from));
    }
    Some(cpus.into_iter().collect())
}
