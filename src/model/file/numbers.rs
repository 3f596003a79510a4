//! Numbers that often repeat. A section lists those once, and then refers to them by short codes.

use std::collections::HashMap;

use crate::Result;
use crate::memory::check_headroom;
use crate::model::bytes::{ByteReader, malformed, put_varint};

/// The code of each number that occurs more than once, by its bits.
pub(super) struct NumberCodes(HashMap<u64, u64>);

impl NumberCodes {
    /// Appends the list of the common numbers among `parts`, commonest first.
    pub fn list<'a>(parts: impl Iterator<Item = &'a [f64]>, out: &mut Vec<u8>) -> Result<Self> {
        let mut all = Vec::new();
        for numbers in parts {
            all.try_reserve(numbers.len())?;
            all.extend(numbers.iter().map(|number| number.to_bits()));
        }
        all.sort_unstable();
        // Room for the list of runs, for sorting it, and for the result.
        check_headroom::<[u64; 4]>(all.len())?;
        let mut runs: Vec<_> = all.chunk_by(u64::eq).filter(|run| run.len() > 1).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        put_varint(out, runs.len() as u64);
        out.extend(runs.iter().flat_map(|run| run[0].to_le_bytes()));
        let mut codes = HashMap::new();
        codes.try_reserve(runs.len())?;
        codes.extend(runs.iter().map(|run| run[0]).zip(1..));
        Ok(Self(codes))
    }

    pub fn put(&self, out: &mut Vec<u8>, number: f64) {
        match self.0.get(&number.to_bits()) {
            Some(&code) => put_varint(out, code),
            None => {
                out.push(0);
                out.extend(number.to_le_bytes());
            }
        }
    }
}

/// Reads what [`NumberCodes`] wrote.
pub(super) struct CommonNumbers(Vec<f64>);

impl CommonNumbers {
    pub fn read_list(reader: &mut ByteReader) -> Result<Self> {
        (0..reader.count()?).map(|_| reader.f64()).collect::<Result<_>>().map(Self)
    }

    #[inline]
    pub fn take(&self, reader: &mut ByteReader) -> Result<f64> {
        let Some(code) = reader.u32()?.checked_sub(1) else { return reader.f64() };
        self.0.get(code as usize).copied().ok_or_else(|| malformed("no such number"))
    }
}
