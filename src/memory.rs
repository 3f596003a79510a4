//! Allocates buffers whose size depends on the input, so that running out of memory is an error.
//!
//! An ordinary Rust allocation aborts the process if it fails, and the many small ones cannot all
//! be checked. So under a cap on the address space (`ulimit -v`), a large buffer is refused unless
//! it leaves some *headroom* for the small ones.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

/// What must be left for small allocations.
const HEADROOM: usize = 64 << 20;
/// The headroom is tested each time that buffers have grown by this much.
const TEST_INTERVAL: usize = 4 << 20;

/// A vector of zeros.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    check_headroom::<T>(len)?;
    let mut buffer = bytemuck::try_zeroed_vec(len).map_err(|()| refusal::<T>(len))?;
    prefer_huge_pages(&mut buffer);
    Ok(buffer)
}

/// An empty vector with room for `len` items.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    check_headroom::<T>(len)?;
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(len).map_err(|_| refusal::<T>(len))?;
    prefer_huge_pages(buffer.spare_capacity_mut());
    Ok(buffer)
}

/// A vector of `items`.
#[inline]
pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = with_capacity(items.len())?;
    buffer.extend(items);
    Ok(buffer)
}

/// Makes room for `additional` more items, as [`Vec::reserve`] does.
#[inline(always)]
pub(crate) fn reserve<T>(buffer: &mut Vec<T>, additional: usize) -> Result<()> {
    #[cold]
    fn grow<T>(buffer: &mut Vec<T>, additional: usize) -> Result<()> {
        const FIRST_BYTES: usize = 512;
        let added = additional.max(buffer.capacity()).max(FIRST_BYTES / size_of::<T>());
        check_headroom::<T>(added)?;
        buffer.try_reserve_exact(added).map_err(|_| refusal::<T>(added))
    }
    if buffer.capacity() - buffer.len() < additional { grow(buffer, additional) } else { Ok(()) }
}

/// Lengthens `buffer` to at least `len`, keeping whatever it holds.
#[inline(always)]
pub(crate) fn lengthen<T: Clone>(buffer: &mut Vec<T>, len: usize, filler: T) -> Result<()> {
    if buffer.len() < len {
        reserve(buffer, len - buffer.len())?;
        buffer.resize(len, filler);
    }
    Ok(())
}

/// Fails if allocating `len` items would leave no headroom under a cap on the address space.
pub(crate) fn check_headroom<T>(len: usize) -> Result<()> {
    static REQUESTED: AtomicUsize = AtomicUsize::new(0);
    let bytes = len.saturating_mul(size_of::<T>());
    let is_due = bytes >= TEST_INTERVAL - REQUESTED.fetch_add(bytes, Relaxed) % TEST_INTERVAL;
    if is_due && address_space_left().is_some_and(|left| left.saturating_sub(HEADROOM) < bytes) {
        return Err(refusal::<T>(len));
    }
    Ok(())
}

/// The bytes that the process may still map, if its address space is capped. This allocates
/// nothing, so it works even when the cap has been reached.
#[cfg(target_os = "linux")]
fn address_space_left() -> Option<usize> {
    use std::io::Read;
    let cap = rustix::process::getrlimit(rustix::process::Resource::As).current?;
    let mut text = [0; 32];
    let len = std::fs::File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
    let pages: usize = str::from_utf8(&text[..len]).ok()?.split(' ').next()?.parse().ok()?;
    Some(usize::try_from(cap).ok()?.saturating_sub(pages * rustix::param::page_size()))
}

/// Other systems do not enforce such a cap.
#[cfg(not(target_os = "linux"))]
fn address_space_left() -> Option<usize> {
    None
}

#[cold]
fn refusal<T>(len: usize) -> Error {
    let bytes = len as u128 * size_of::<T>() as u128;
    Error::Exhausted(format!("out of memory: could not allocate {bytes} more bytes"))
}

/// Asks the processor to start loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch is only a hint. It changes nothing that a program can see, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// The memory that a result may take, found out when first needed.
///
/// Operating systems overcommit memory, so a successful allocation does not prove that it fits.
#[derive(Default)]
pub(crate) struct FreeMemory(OnceLock<u64>);

impl FreeMemory {
    /// Refuses `bytes` for `purpose` if filling them would exhaust the machine or the container.
    pub fn ensure(&self, bytes: usize, purpose: &str) -> Result<()> {
        const NOT_WORTH_ASKING: usize = 32 << 20;
        if bytes <= NOT_WORTH_ASKING {
            return Ok(());
        }
        let free = *self.0.get_or_init(free_bytes);
        if bytes as u64 <= free {
            return Ok(());
        }
        let [needed, free] = [bytes as f64, free as f64].map(|bytes| bytes / 1e9);
        Err(Error::Exhausted(format!(
            "{purpose} need at least {needed:.2} GB of memory, and {free:.2} GB are free: \
             pass fewer rows"
        )))
    }
}

/// Refuses `len` items for `purpose` if they exceed the free memory or a cap.
///
/// Work that makes too many allocations to check each one calls this first, with an upper bound on
/// their total.
pub(crate) fn ensure_room<T>(len: usize, purpose: &str) -> Result<()> {
    FreeMemory::default().ensure(len.saturating_mul(size_of::<T>()), purpose)?;
    check_headroom::<T>(len)
}

/// What the machine has left, or the process's cgroup or any above it, if that is less.
fn free_bytes() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    if system.total_memory() == 0 {
        return u64::MAX;
    }
    let own_group = sysinfo::get_current_pid().ok().and_then(|pid| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    // A cgroup's `free_memory` counts the file cache as used, although the kernel frees it on
    // demand. So only the resident memory is subtracted from the limit.
    let group = own_group.or_else(|| system.cgroup_limits());
    let in_group = group.map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss));
    (system.available_memory() + system.free_swap()).min(in_group)
}

/// How many tasks that each hold `bytes` may run at once on `threads` threads.
///
/// If a task on every thread fits in a gigabyte, every thread gets one. Otherwise the limit is
/// `max(tasks that fit a gigabyte, 8, threads / 8)`, and no more tasks than fit in half of the free
/// memory.
pub(crate) fn tasks_in_flight(threads: usize, bytes: usize) -> usize {
    let small = (1 << 30) / bytes.max(1);
    if small >= threads {
        return threads;
    }
    let affordable = (free_bytes() / 2 / bytes as u64).clamp(1, threads as u64) as usize;
    small.max(8).max(threads / 8).min(affordable)
}

/// Asks the kernel to back `buffer` with huge pages. The deep nodes of a tree read rows that lie
/// far apart, and with small pages each such read misses the TLB.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies in `buffer`, and this advice leaves its contents alone.
        // A kernel without huge pages refuses it, which does no harm.
        let _ = unsafe {
            rustix::mm::madvise(start.add(skipped).cast(), len, rustix::mm::Advice::LinuxHugepage)
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}
