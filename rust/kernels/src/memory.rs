//! Cache-line-aligned memory: huge pages for weights and caches, the heap for activations.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use parking_lot::Mutex;

pub(crate) const LINE: usize = 64;
const LARGEST_SMALL_PAGE: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Address space is taken in slabs of these sizes. Only the parts written become resident, but
/// Windows counts all of it against its limit. So an arena starts small, as each lane has one.
const FIRST_SLAB: usize = 4 << 20;
const LARGEST_SLAB: usize = 64 << 20;
const SLAB_GROWTH: usize = 4;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

// SAFETY: a `Line` is 64 bytes with no padding, and any bit pattern is valid.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Line {}

/// Bytes that start on a cache line. They are zero at first, unless they are a filled file's, which
/// must not be written.
pub(crate) struct Region {
    bytes: NonNull<[u8]>,
    slab: Arc<MmapRaw>,
}

// SAFETY: a region is the only handle to its bytes, like a `Box<[u8]>`.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// For an owner that hands out parts of the bytes and never uses them itself.
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.bytes.cast()
    }

    /// The length, for such an owner.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Gives the memory back to the system now, and not only with the rest of its slab.
    pub(crate) fn discard(self) {
        let offset = self.start().addr().get() - self.slab.as_ptr().addr();
        let start = offset.next_multiple_of(LARGEST_SMALL_PAGE);
        let end = (offset + self.size()) / LARGEST_SMALL_PAGE * LARGEST_SMALL_PAGE;
        if start >= end {
            return;
        }
        #[cfg(unix)]
        // SAFETY: these are whole pages within this region, which nobody reads again.
        unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            _ = self.slab.unchecked_advise_range(advice, start, end - start);
        }
        #[cfg(windows)]
        // SAFETY: as above.
        unsafe {
            let pages = self.slab.as_mut_ptr().add(start).cast();
            windows_sys::Win32::System::Memory::DiscardVirtualMemory(pages, end - start);
        }
    }

    /// So many bytes of a map, from `start` on.
    fn of(slab: MmapRaw, start: usize, length: usize) -> Self {
        assert!(start + length <= slab.len());
        let first = NonNull::new(slab.as_mut_ptr().wrapping_add(start)).expect("a mapped address");
        Self { bytes: NonNull::slice_from_raw_parts(first, length), slab: Arc::new(slab) }
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the slab keeps the bytes alive, and no other region overlaps them.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Region {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the slab keeps the bytes alive, and no other region overlaps them.
        unsafe { self.bytes.as_mut() }
    }
}

/// Lays regions end to end on huge pages. A slab is unmapped when its last region is dropped.
#[derive(Default)]
pub struct Arena {
    /// The unused end of the newest slab.
    rest: Mutex<Option<Region>>,
    first_slab: usize,
    backing: Backing,
}

/// What an arena's bytes are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Backing {
    #[default]
    Memory,
    /// A file of zeros, to which writes go.
    NewFile,
    /// A file that an arena has filled before, with the same regions in the same order.
    FilledFile,
}

impl Arena {
    /// Starts with a slab of so many bytes: the end of each slab wastes part of a huge page.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { first_slab: bytes, ..Self::default() }
    }

    /// Maps all of a file, which must have all its blocks on disk. The system can then drop and
    /// reread the bytes, and share them between processes.
    ///
    /// Nothing may shorten or change the file while it is mapped: replace it by renaming instead.
    pub fn in_file(file: &File, backing: Backing) -> std::io::Result<Self> {
        // The file is one of our own, which is only ever replaced whole, and any bytes are valid
        // weights. A private map of it would count against Windows' limit on memory.
        let map = match backing {
            Backing::NewFile => MmapOptions::new().map_raw(file)?,
            _ => MmapOptions::new().map_raw_read_only(file)?,
        };
        let length = map.len();
        let rest = Region::of(map, 0, length);
        Ok(Self { rest: Mutex::new(Some(rest)), first_slab: 0, backing })
    }

    pub fn backing(&self) -> Backing {
        self.backing
    }

    /// The bytes of the newest slab that no region has yet.
    pub fn unused_bytes(&self) -> usize {
        self.rest.lock().as_ref().map_or(0, Region::size)
    }

    pub(crate) fn allocate(&self, length: usize) -> std::io::Result<Region> {
        let taken = length.next_multiple_of(LINE);
        let mut rest = self.rest.lock();
        let rest = match &mut *rest {
            Some(rest) if rest.len() >= taken => rest,
            _ if self.backing != Backing::Memory => {
                return Err(std::io::Error::other("the file of packed weights is too short"));
            }
            exhausted => {
                let slab = match exhausted {
                    None => self.first_slab.max(FIRST_SLAB),
                    Some(last) => LARGEST_SLAB.min(SLAB_GROWTH * (last.slab.len() - HUGE_PAGE)),
                };
                exhausted.insert(map_slab(taken.max(slab))?)
            }
        };
        let start = rest.bytes.cast::<u8>();
        // SAFETY: `taken` is within the rest of the slab.
        let after = unsafe { start.add(taken) };
        rest.bytes = NonNull::slice_from_raw_parts(after, rest.bytes.len() - taken);
        Ok(Region { bytes: NonNull::slice_from_raw_parts(start, length), slab: rest.slab.clone() })
    }
}

fn map_slab(length: usize) -> std::io::Result<Region> {
    let slab = MmapMut::map_anon(length + HUGE_PAGE)?;
    #[cfg(target_os = "linux")]
    let _ = slab.advise(memmap2::Advice::HugePage); // only a hint
    let start = slab.as_ptr().align_offset(HUGE_PAGE);
    Ok(Region::of(slab.into(), start, length))
}

/// A reusable buffer of floats that starts on a cache line.
#[derive(Default)]
pub struct Floats {
    lines: Vec<Line>,
    length: usize,
}

impl Floats {
    /// Sets the length. New elements hold whatever was there before, or zero.
    pub fn resize(&mut self, length: usize) -> &mut [f32] {
        let lines = (length * size_of::<f32>()).div_ceil(LINE);
        if lines > self.lines.len() {
            self.lines.resize(lines, Line([0; LINE]));
        }
        self.length = length;
        self
    }

    pub(crate) fn resize_bytes(&mut self, length: usize) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(self.resize(length.div_ceil(size_of::<f32>())))[..length]
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.length]
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.length]
    }
}

/// A slice that several tasks write at once, each to its own elements.
pub(crate) struct SharedSlice<'a, T> {
    elements: NonNull<[T]>,
    _borrow: std::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: sharing it only hands disjoint `&mut [T]` to other threads.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    pub(crate) fn new(elements: &'a mut [T]) -> Self {
        Self { elements: elements.into(), _borrow: std::marker::PhantomData }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        crate::isa::prefetch(self.elements.cast::<T>().as_ptr().wrapping_add(index).cast());
    }

    /// # Safety
    /// No other part in use may overlap this one.
    #[inline(always)]
    pub(crate) unsafe fn part(&self, start: usize, length: usize) -> &'a mut [T] {
        assert!(start + length <= self.elements.len());
        // SAFETY: the range is in bounds, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.elements.cast().add(start).as_ptr(), length) }
    }
}

/// Gives freed heap memory back to the system. Arenas cannot reuse it, and glibc would keep it.
pub fn release_freed_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and any padding is allowed.
        unsafe extern "C" {
            safe fn malloc_trim(padding: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
