//! Windows lists cores with their logical processors and a class that rises with their speed.

use windows_sys::Win32::System::SystemInformation::{
    GetLogicalProcessorInformationEx, PROCESSOR_RELATIONSHIP, RelationProcessorCore,
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX as Record,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessAffinityMask};

use super::Core;

pub(super) fn cores() -> Option<Vec<Core>> {
    let cores = all_cores()?;
    let fastest = cores.iter().map(|core| core.EfficiencyClass).max()?;
    let mask = narrowed_affinity();
    // A mask is within one group of up to 64 processors. The first stands for whichever it is.
    let is_allowed = |core: &&PROCESSOR_RELATIONSHIP| {
        mask.is_none_or(|mask| core.GroupMask[0].Group == 0 && core.GroupMask[0].Mask & mask != 0)
    };
    let allowed = cores.iter().filter(is_allowed);
    Some(allowed.map(|core| Core { is_efficiency_core: core.EfficiencyClass < fastest }).collect())
}

/// The processors of this process, if it may not use all.
fn narrowed_affinity() -> Option<usize> {
    let (mut own, mut all) = (0, 0);
    // SAFETY: the handle is always valid, and both masks can be written.
    let succeeded = unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut all) };
    (succeeded != 0 && own != all).then_some(own)
}

fn all_cores() -> Option<Vec<PROCESSOR_RELATIONSHIP>> {
    let mut length = 0;
    // SAFETY: without a buffer, this only sets the length that one needs.
    unsafe {
        GetLogicalProcessorInformationEx(RelationProcessorCore, std::ptr::null_mut(), &mut length)
    };
    // A core's record is shorter than the type, so the last one is read with some spare bytes.
    let mut buffer = vec![Record::default(); (length as usize).div_ceil(size_of::<Record>()) + 1];
    // SAFETY: the buffer has at least `length` bytes.
    let succeeded = unsafe {
        GetLogicalProcessorInformationEx(RelationProcessorCore, buffer.as_mut_ptr(), &mut length)
    };
    if succeeded == 0 {
        return None;
    }
    let mut cores = Vec::new();
    let mut offset = 0;
    while offset < length as usize {
        // SAFETY: a record of a core starts at `offset`, with room for the whole type.
        let (size, core) = unsafe {
            let record = buffer.as_ptr().byte_add(offset).read_unaligned();
            (record.Size, record.Anonymous.Processor)
        };
        cores.push(core);
        offset += size as usize;
    }
    Some(cores)
}
