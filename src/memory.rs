//! Large buffers.

use std::sync::OnceLock;

use crate::{Error, Result};

/// A zeroed vector whose size the input controls: too large is an error, not an abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let mut buffer = bytemuck::try_zeroed_vec(len).map_err(|()| {
        let bytes = len as u128 * size_of::<T>() as u128;
        Error::Exhausted(format!("could not allocate {bytes} bytes"))
    })?;
    prefer_huge_pages(&mut buffer);
    Ok(buffer)
}

/// The memory that a result may take, found out when first needed.
///
/// Systems promise more than they have, so a successful allocation does not prove that it fits.
#[derive(Default)]
pub(crate) struct Room(OnceLock<u64>);

impl Room {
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
             pass fewer rows at a time"
        )))
    }
}

/// As [`Room::ensure`], for `len` items at once.
pub(crate) fn ensure_room<T>(len: usize, purpose: &str) -> Result<()> {
    Room::default().ensure(len.saturating_mul(size_of::<T>()), purpose)
}

fn free_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        return u64::MAX;
    }
    let container =
        system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    (system.available_memory() + system.free_swap()).min(container.unwrap_or(u64::MAX))
}

/// Deep nodes read rows that lie far apart, and with small pages each read misses the TLB.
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
