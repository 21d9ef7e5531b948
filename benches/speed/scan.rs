//! Reads memory as fast as it comes. `limits.py` builds this by itself, for the machine at hand.

type Line = [u64; 8];

/// Reads `streams` equal parts of a buffer side by side, and prefetches `ahead` lines on in each.
///
/// # Safety
/// `start` must point to `count` lines.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn scan(
    start: *const Line,
    count: usize,
    streams: usize,
    ahead: usize,
) -> u64 {
    // SAFETY: the caller's promise.
    let lines = unsafe { std::slice::from_raw_parts(start, count) };
    // Parts that lie a power of two apart would compete for one set of the cache.
    let length = (count / streams - 1) | 1;
    let mut sums = [0; 8];
    for index in 0..length {
        for stream in 0..streams {
            let line = &lines[stream * length + index];
            if ahead > 0 {
                prefetch(std::ptr::from_ref(line).wrapping_add(ahead));
            }
            sums = std::array::from_fn(|lane| sums[lane] ^ line[lane]);
        }
    }
    sums.into_iter().fold(0, u64::wrapping_add)
}

fn prefetch(_line: *const Line) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch may name any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_line.cast());
    }
}
