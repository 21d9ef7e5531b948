//! macOS sorts cores into named levels of performance. It has no affinity masks.

use std::ffi::CString;

use super::Core;

pub(super) fn cores() -> Option<Vec<Core>> {
    // Intel Macs before macOS 12 have no levels.
    let Some(levels) = number("hw.nperflevels") else {
        return Some(vec![Core { is_efficiency_core: false }; number("hw.physicalcpu")?]);
    };
    let mut cores = Vec::new();
    for level in 0..levels {
        let name = sysctl(&format!("hw.perflevel{level}.name"));
        let is_efficiency_core = name.map_or(level > 0, |name| name.starts_with(b"Efficiency"));
        let count = number(&format!("hw.perflevel{level}.physicalcpu"))?;
        cores.extend(vec![Core { is_efficiency_core }; count]);
    }
    Some(cores)
}

fn number(name: &str) -> Option<usize> {
    i32::from_ne_bytes(sysctl(name)?.try_into().ok()?).try_into().ok()
}

fn sysctl(name: &str) -> Option<Vec<u8>> {
    let name = CString::new(name).ok()?;
    let mut value = [0u8; 64];
    let mut length = value.len();
    // SAFETY: the name ends in a zero, `value` has `length` bytes, and no new value is given.
    let status = unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            value.as_mut_ptr().cast(),
            &mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    (status == 0).then(|| value[..length].to_vec())
}
