//! Linux describes each logical processor in sysfs.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Core, parse_cpu_list};

/// Arm's little cores have about half the capacity of the big ones or less, and its middle ones two
/// thirds or more.
const LITTLE_CAPACITY_PERCENT: usize = 60;

pub(super) fn cores() -> Option<Vec<Core>> {
    let status = read("/proc/thread-self/status")?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let online = parse_cpu_list(&read("/sys/devices/system/cpu/online")?)?;
    let mut cpus = parse_cpu_list(allowed)?;
    cpus.retain(|cpu| online.contains(cpu));
    cores_of(&cpus, |path| read(Path::new("/sys/devices").join(path)))
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

/// `read` gives a file below `/sys/devices`.
fn cores_of(cpus: &[usize], read: impl Fn(&str) -> Option<String>) -> Option<Vec<Core>> {
    // Intel's efficiency cores have performance counters of their own.
    let atoms = ["cpu_atom/cpus", "cpu_lowpower/cpus"].map(|path| parse_cpu_list(&read(path)?));
    let atoms: Vec<usize> = atoms.into_iter().flatten().flatten().collect();
    let capacity = |cpu: usize| -> Option<usize> {
        read(&format!("system/cpu/cpu{cpu}/cpu_capacity"))?.trim().parse().ok()
    };
    let largest = cpus.iter().filter_map(|&cpu| capacity(cpu)).max().unwrap_or(0);
    let mut cores = BTreeMap::new();
    for &cpu in cpus {
        let siblings = read(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"))?;
        let is_little =
            capacity(cpu).is_some_and(|own| own * 100 < largest * LITTLE_CAPACITY_PERCENT);
        cores.insert(siblings, Core { is_efficiency_core: is_little || atoms.contains(&cpu) });
    }
    Some(cores.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The count for the `allowed` processors of a machine, given each one's core and capacity.
    fn count(machine: &[(usize, usize)], atoms: Option<&str>, allowed: &str) -> Option<usize> {
        let mut files = BTreeMap::new();
        for (cpu, (core, capacity)) in machine.iter().enumerate() {
            let siblings = (0..machine.len()).filter(|&other| machine[other].0 == *core);
            let siblings: Vec<_> = siblings.map(|cpu| cpu.to_string()).collect();
            let folder = format!("system/cpu/cpu{cpu}");
            files.insert(format!("{folder}/topology/thread_siblings_list"), siblings.join(","));
            files.insert(format!("{folder}/cpu_capacity"), format!("{capacity}\n"));
        }
        files.extend(atoms.map(|list| ("cpu_atom/cpus".into(), format!("{list}\n"))));
        let cpus = parse_cpu_list(allowed).unwrap();
        crate::cores::count(&cores_of(&cpus, |path| files.get(path).cloned())?)
    }

    #[test]
    fn hyper_threads_count_once() {
        let ryzen: Vec<_> = (0..16).map(|cpu| (cpu % 8, 1024)).collect();
        assert_eq!(count(&ryzen, None, "0-15"), Some(8));
        assert_eq!(count(&ryzen, None, "0-1,8-9"), Some(2));
        assert_eq!(count(&ryzen, None, "0-3"), Some(4));
    }

    #[test]
    fn efficiency_cores_count_only_where_there_are_no_others() {
        let core = |cpu| if cpu < 12 { cpu / 2 } else { cpu };
        let i7_12700h: Vec<_> = (0..20).map(|cpu| (core(cpu), 1024)).collect();
        assert_eq!(count(&i7_12700h, Some("12-19"), "0-19"), Some(6));
        assert_eq!(count(&i7_12700h, Some("12-19"), "14-19"), Some(6));
        assert_eq!(count(&i7_12700h, Some("12-19"), "10-19"), Some(1));
    }

    #[test]
    fn middle_cores_count_and_little_ones_do_not() {
        let phone: Vec<_> =
            [300, 300, 300, 300, 820, 820, 820, 1024].into_iter().enumerate().collect();
        assert_eq!(count(&phone, None, "0-7"), Some(4));
        assert_eq!(count(&phone, None, "0-2"), Some(3));
    }

    #[test]
    fn a_missing_topology_gives_no_count() {
        assert_eq!(count(&[], None, "0-3"), None);
    }
}
