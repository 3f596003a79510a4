//! Large buffers.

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
