//! The system's allocator, asked again before a small allocation fails and aborts Python.
//!
//! Near a memory cap, one thread's test of the headroom (see [`crate::memory`]) can hold all that
//! is left for a moment.

use std::alloc::{GlobalAlloc, Layout, System};
use std::time::Duration;

/// Larger allocations can report their failure.
const SMALL: usize = 1 << 20;
const RETRIES: usize = 200;
const PAUSE: Duration = Duration::from_millis(1);

struct Patient;

#[global_allocator]
static ALLOCATOR: Patient = Patient;

#[inline(always)]
fn insist(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let mut memory = allocate();
    for _ in 0..RETRIES {
        if !memory.is_null() || size > SMALL {
            break;
        }
        std::thread::sleep(PAUSE);
        memory = allocate();
    }
    memory
}

// SAFETY: every call goes to `System` unchanged, and one that fails has had no effect.
unsafe impl GlobalAlloc for Patient {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        insist(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        insist(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as the caller promises.
        insist(size, || unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(memory, layout) }
    }
}
