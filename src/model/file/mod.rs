//! The model file: named sections between a version and a checksum. See docs/file-format.md.

mod curves;
mod encoding;
mod numbers;
mod trees;
mod write;

use std::collections::BTreeMap;

pub use write::write_atomically;

use super::bytes::{ByteReader, as_malformed, malformed};
use super::{Forest, Voting};
use crate::error::ensure;
use crate::{Job, Result};

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT_VERSION: u32 = 2;

/// As in PNG, the high byte and the line ending reveal a file that was damaged by being transferred
/// as text.
const MAGIC: &[u8; 8] = b"\x89QWOOD\r\n";
const HEADER_LEN: usize = 20;
const CHECKSUM_LEN: usize = 4;
const FOREST: &str = "forest";
const CURVES: &str = "curves";
const ENCODING: &str = "encoding";
const LEAF_TARGETS: &str = "leaf_targets";
/// Present only for hard voting.
const VOTING: &str = "voting";
const HARD: &[u8] = b"hard";

/// What a file holds besides the forest, by name.
pub type Sections<'a> = BTreeMap<&'a str, &'a [u8]>;

impl Forest {
    /// A model file of this forest and the caller's `sections`. Equal models give equal bytes.
    pub fn to_bytes(&self, job: &Job, sections: &Sections) -> Result<Vec<u8>> {
        for name in [FOREST, CURVES, ENCODING, LEAF_TARGETS, VOTING] {
            ensure!(!sections.contains_key(name), "the section name {name:?} is reserved");
        }
        let (forest, encoding) = (trees::encode(job, self)?, self.encoding().map(encoding::encode));
        let (targets, curves) = (self.encode_leaf_targets(), curves::encode(self)?);
        let mut sections = sections.clone();
        sections.insert(FOREST, &forest);
        sections.extend(encoding.as_deref().map(|bytes| (ENCODING, bytes)));
        sections.extend(targets.as_deref().map(|bytes| (LEAF_TARGETS, bytes)));
        sections.extend(curves.as_deref().map(|bytes| (CURVES, bytes)));
        sections.extend((self.voting() == Voting::Hard).then_some((VOTING, HARD)));
        seal(&sections)
    }

    /// The forest in a model file, and the file's other sections.
    pub fn from_bytes<'a>(job: &Job, bytes: &'a [u8]) -> Result<(Self, Sections<'a>)> {
        let mut sections = unseal(bytes)?;
        let forest = sections.remove(FOREST).ok_or_else(|| malformed("it has no forest"))?;
        let mut forest = trees::decode(job, forest)?;
        if let Some(bytes) = sections.remove(ENCODING) {
            forest = forest.with_encoding(encoding::decode(bytes)?.into()).map_err(as_malformed)?;
        }
        if let Some(bytes) = sections.remove(LEAF_TARGETS) {
            forest = forest.decode_leaf_targets(bytes)?;
        }
        if let Some(bytes) = sections.remove(CURVES) {
            forest = curves::decode(&forest, bytes)?;
        }
        if let Some(name) = sections.remove(VOTING) {
            ensure!(name == HARD, "{}", malformed("its voting is unknown"));
            forest = forest.with_voting(Voting::Hard).map_err(as_malformed)?;
        }
        Ok((forest, sections))
    }
}

/// The file that holds `sections`.
pub fn seal(sections: &Sections) -> Result<Vec<u8>> {
    let fields = sections.iter().flat_map(|(name, &body)| [name.as_bytes(), body]);
    let len =
        HEADER_LEN + fields.clone().map(|field| 8 + field.len()).sum::<usize>() + CHECKSUM_LEN;
    let mut out = Vec::new();
    out.try_reserve_exact(len)?;
    out.extend(MAGIC);
    out.extend(FORMAT_VERSION.to_le_bytes());
    out.extend((len as u64).to_le_bytes());
    for field in fields {
        out.extend((field.len() as u64).to_le_bytes());
        out.extend(field);
    }
    out.extend(crc32fast::hash(&out).to_le_bytes());
    Ok(out)
}

/// All sections of a file, once its version, length and checksum are found right.
pub fn unseal(bytes: &[u8]) -> Result<Sections<'_>> {
    let found = bytes.len();
    ensure!(found > 0, "the model file is empty");
    ensure!(MAGIC.iter().zip(bytes).all(|(a, b)| a == b), "this is not a quickwood model file");
    ensure!(found >= HEADER_LEN + CHECKSUM_LEN, "the model file is truncated at {found} bytes");
    let (sealed, checksum) = bytes.split_at(found - CHECKSUM_LEN);
    let mut reader = ByteReader(&sealed[MAGIC.len()..]);
    let version = u32::from_le_bytes(reader.array()?);
    let expected = u64::from_le_bytes(reader.array()?);
    ensure!(
        version <= FORMAT_VERSION,
        "the model file has format {version}, and this release of quickwood reads formats up to \
         {FORMAT_VERSION}: a newer release wrote it"
    );
    ensure!(
        found as u64 >= expected,
        "the model file is truncated: it has {found} of {expected} bytes"
    );
    ensure!(
        version > 0
            && found as u64 == expected
            && crc32fast::hash(sealed).to_le_bytes() == checksum,
        "the model file is corrupt: its length or checksum does not match"
    );
    let mut sections = Sections::new();
    while !reader.0.is_empty() {
        let mut field = || {
            let len = u64::from_le_bytes(reader.array()?);
            reader.take(len.try_into().unwrap_or(usize::MAX))
        };
        let name = str::from_utf8(field()?).map_err(|_| malformed("a name is not UTF-8"))?;
        if sections.insert(name, field()?).is_some() {
            return Err(malformed("two sections have the same name"));
        }
    }
    Ok(sections)
}
