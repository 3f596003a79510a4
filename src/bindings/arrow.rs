//! Borrows a column of text from PyArrow or polars, through Arrow's C stream interface.
//!
//! The structs and the layout of the buffers are those of the Arrow specification.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::slice;

use bytemuck::pod_read_unaligned;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The bytes of a *view*: a length, and then either the text or its first bytes and its place.
const VIEW_BYTES: usize = 16;
/// The longest text that a view holds itself.
const INLINE_BYTES: usize = 12;

#[repr(C)]
struct ArrowStream {
    get_schema: unsafe extern "C" fn(*mut Self, *mut ArrowSchema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Self, *mut ArrowArray) -> c_int,
    get_last_error: *const c_void,
    release: *const c_void,
    private_data: *mut c_void,
}

#[repr(C)]
#[derive(Default)]
struct ArrowSchema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut c_void,
    dictionary: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

#[repr(C)]
#[derive(Default)]
struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const u8,
    children: *mut c_void,
    dictionary: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

macro_rules! released_on_drop {
    ($($type:ty),+) => {$(
        impl Drop for $type {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: whoever receives one of these must release it, once.
                    unsafe { release(self) }
                }
            }
        }
    )+};
}
released_on_drop!(ArrowSchema, ArrowArray);

/// How a row's text is found.
#[derive(Clone, Copy)]
enum TextLayout {
    /// It lies between two offsets of so many bytes.
    Offsets(usize),
    Views,
}

/// Keeps the chunks of a column of text alive.
pub(super) struct ArrowText {
    arrays: Vec<ArrowArray>,
    layout: TextLayout,
}

impl ArrowText {
    /// The column of an object that has `__arrow_c_stream__`. None if its type is not text.
    pub fn import(column: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        let stream = stream.cast::<ArrowStream>().as_ptr();
        let check = |status: c_int| match status {
            0 => Ok(()),
            _ => Err(PyValueError::new_err(format!("Arrow could not export it (error {status})."))),
        };
        let (mut schema, mut arrays) = (ArrowSchema::default(), Vec::new());
        // SAFETY: a new capsule of this name holds a live stream, which it releases when it is
        // dropped. The arrays that a stream gives outlive it.
        unsafe {
            check(((*stream).get_schema)(stream, &mut schema))?;
            let layout = match CStr::from_ptr(schema.format).to_bytes() {
                b"u" => TextLayout::Offsets(4),
                b"U" => TextLayout::Offsets(8),
                b"vu" => TextLayout::Views,
                _ => return Ok(None),
            };
            loop {
                let mut array = ArrowArray::default();
                check(((*stream).get_next)(stream, &mut array))?;
                if array.release.is_none() {
                    return Ok(Some(Self { arrays, layout }));
                }
                arrays.extend((array.length > 0).then_some(array));
            }
        }
    }

    pub fn rows(&self) -> TextRows<'_> {
        let mut n_rows = 0;
        let borrow = |array| {
            let chunk = TextChunk::new(array, self.layout, n_rows);
            n_rows = chunk.rows.end;
            chunk
        };
        TextRows { chunks: self.arrays.iter().map(borrow).collect(), n_rows }
    }
}

/// The buffers of a column of text, as slices that any thread may read.
pub(super) struct TextRows<'a> {
    chunks: Vec<TextChunk<'a>>,
    pub n_rows: usize,
}

impl<'a> TextRows<'a> {
    /// The text of each of `rows`, or None where it is null.
    pub fn read(&self, rows: Range<usize>) -> Vec<Option<&'a [u8]>> {
        let mut texts = Vec::with_capacity(rows.len());
        let chunks = &self.chunks[self.chunks.partition_point(|at| at.rows.end <= rows.start)..];
        for chunk in chunks.iter().take_while(|chunk| chunk.rows.start < rows.end) {
            let shared = rows.start.max(chunk.rows.start)..rows.end.min(chunk.rows.end);
            texts.extend(shared.map(|row| chunk.get(row - chunk.rows.start + chunk.skipped)));
        }
        texts
    }
}

struct TextChunk<'a> {
    /// Those of the column that are in this chunk.
    rows: Range<usize>,
    /// The entries of the buffers that come before the first row.
    skipped: usize,
    layout: TextLayout,
    /// A bit for each entry, which is 0 if it is null. Empty if none is.
    validity: &'a [u8],
    /// The offsets or the views.
    entries: &'a [u8],
    data: Vec<&'a [u8]>,
}

impl<'a> TextChunk<'a> {
    fn new(array: &'a ArrowArray, layout: TextLayout, first_row: usize) -> Self {
        let (skipped, len) = (array.offset as usize, array.length as usize);
        // SAFETY: the array is live and of this layout, for which the specification gives each
        // buffer at least the length that is asked for here. One that is not needed may be null.
        let buffer = |index: usize, bytes: usize| unsafe {
            let start = *array.buffers.add(index);
            if start.is_null() { &[] } else { slice::from_raw_parts(start, bytes) }
        };
        let (end, last_buffer) = (skipped + len, array.n_buffers as usize - 1);
        let (entries, data) = match layout {
            TextLayout::Offsets(size) => {
                let offsets = buffer(1, (end + 1) * size);
                (offsets, vec![buffer(2, integer(offsets, end, size))])
            }
            TextLayout::Views => {
                // The last buffer holds the lengths of those between the views and itself.
                let lengths = buffer(last_buffer, 8 * (last_buffer - 2));
                let data = (2..last_buffer).map(|at| buffer(at, integer(lengths, at - 2, 8)));
                (buffer(1, end * VIEW_BYTES), data.collect())
            }
        };
        let validity = if array.null_count == 0 { &[] } else { buffer(0, end.div_ceil(8)) };
        Self { rows: first_row..first_row + len, skipped, layout, validity, entries, data }
    }

    #[inline(always)]
    fn get(&self, entry: usize) -> Option<&'a [u8]> {
        if self.validity.get(entry / 8).is_some_and(|bits| bits >> (entry % 8) & 1 == 0) {
            return None;
        }
        Some(match self.layout {
            TextLayout::Offsets(size) => {
                let [start, end] = [entry, entry + 1].map(|at| integer(self.entries, at, size));
                &self.data[0][start..end]
            }
            TextLayout::Views => {
                let view = &self.entries[entry * VIEW_BYTES..][..VIEW_BYTES];
                let [len, _, buffer, start] = [0, 1, 2, 3].map(|at| integer(view, at, 4));
                if len <= INLINE_BYTES {
                    &view[4..][..len]
                } else {
                    &self.data[buffer][start..][..len]
                }
            }
        })
    }
}

/// The entry at `index` among integers of `size` bytes: 4 or 8.
#[inline(always)]
fn integer(bytes: &[u8], index: usize, size: usize) -> usize {
    match size {
        4 => pod_read_unaligned::<u32>(&bytes[4 * index..][..4]) as usize,
        _ => pod_read_unaligned::<u64>(&bytes[8 * index..][..8]) as usize,
    }
}
