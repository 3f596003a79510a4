//! The `encoding` section. [`Encoding::new`] is the only validator.

use crate::Result;
use crate::encoding::{
    Encoding, Levels, Precision, Shift, Stairs, Step, Transform, companion_column,
};
use crate::matrix::Number;
use crate::model::bytes::{ByteReader, as_malformed, malformed, put_varint};

/// A precision's code is its place here.
const PRECISIONS: [Precision; 3] = [Precision::Any, Precision::Double, Precision::Integer];
/// The kind of a plain table of levels. Either or both of the next two numbers may be added.
const LEVELS: u8 = 3;
/// The table reads its source's companion.
const OF_COMPANION: u8 = 1;
/// The table is followed by the list of its codes.
const LISTED: u8 = 2;

pub(super) fn encode(encoding: &Encoding) -> Vec<u8> {
    let put_number = |out: &mut Vec<u8>, number: &Number| {
        out.extend(number.nearest.to_le_bytes());
        out.extend(number.rest.to_le_bytes());
    };
    let mut out = Vec::new();
    put_varint(&mut out, encoding.n_sources() as u64);
    put_varint(&mut out, encoding.steps().len() as u64);
    for step @ Step { source, transform, precision, .. } in encoding.steps() {
        put_varint(&mut out, *source as u64);
        out.push(
            PRECISIONS.iter().position(|known| known == precision).expect("all have codes") as u8
        );
        match transform {
            Transform::Cast => out.push(0),
            Transform::Shift(Shift { origin, scale }) => {
                out.push(1);
                put_number(&mut out, origin);
                out.extend(scale.to_le_bytes());
            }
            Transform::Stairs(stairs) => {
                out.push(2);
                out.extend(stairs.training_hash.to_le_bytes());
                put_varint(&mut out, stairs.cuts.len() as u64);
                stairs.cuts.iter().for_each(|cut| put_number(&mut out, cut));
                out.extend(stairs.heights.iter().flat_map(|height| height.to_le_bytes()));
            }
            Transform::Levels(levels) => {
                let (of_companion, listed) = (step.reads_companion(), levels.codes.is_some());
                out.push(
                    LEVELS + OF_COMPANION * u8::from(of_companion) + LISTED * u8::from(listed),
                );
                for count in [levels.seed as usize, levels.width, levels.values.len()] {
                    put_varint(&mut out, count as u64);
                }
                let values = levels.values.iter().chain([&levels.unseen]);
                out.extend(values.flat_map(|value| value.to_le_bytes()));
                levels.codes.iter().flatten().for_each(|&code| put_varint(&mut out, code.into()));
            }
        }
    }
    // A reader that knows no companions refuses these bytes, as it does any after the last step.
    encoding.companions().iter().for_each(|&source| put_varint(&mut out, source as u64));
    out
}

pub(super) fn decode(bytes: &[u8]) -> Result<Encoding> {
    let mut reader = ByteReader(bytes);
    let n_sources = reader.count()?;
    let steps = (0..reader.count()?).map(|_| take_step(&mut reader)).collect::<Result<Vec<_>>>()?;
    let mut companions = Vec::new();
    while !reader.0.is_empty() {
        companions.push(reader.u32()? as usize);
    }
    let connect = |(mut step, reads_companion): (Step, bool)| {
        if reads_companion {
            step.input = companion_column(n_sources, &companions, step.source)
                .ok_or_else(|| malformed("a companion is missing"))?;
        }
        Ok(step)
    };
    let steps = steps.into_iter().map(connect).collect::<Result<_>>()?;
    Encoding::new(n_sources, companions, steps).map_err(as_malformed)
}

/// A step, and whether it is to read its source's companion.
fn take_step(reader: &mut ByteReader) -> Result<(Step, bool)> {
    let source = reader.u32()? as usize;
    let [precision, kind] = reader.array()?;
    let precision = PRECISIONS.get(usize::from(precision));
    let precision = *precision.ok_or_else(|| malformed("a precision is unknown"))?;
    let has = |flag: u8| kind.saturating_sub(LEVELS) & flag != 0;
    let transform = match kind {
        0 => Transform::Cast,
        1 => Transform::Shift(Shift { origin: take_number(reader)?, scale: reader.f64()? }),
        2 => {
            let (training_hash, len) = (u64::from_le_bytes(reader.array()?), reader.count()?);
            let cuts = (0..len).map(|_| take_number(reader)).collect::<Result<_>>()?;
            let heights = take_floats(reader, len + 1)?;
            Transform::Stairs(Stairs { cuts, heights, training_hash }.into())
        }
        _ if kind <= LEVELS + OF_COMPANION + LISTED => {
            let (seed, width, len) = (reader.u32()?, reader.u32()? as usize, reader.count()?);
            let (values, unseen) = (take_floats(reader, len)?, f32::from_le_bytes(reader.array()?));
            let codes =
                has(LISTED).then(|| (1..len / width.max(1)).map(|_| reader.u32()).collect());
            Transform::Levels(
                Levels { width, codes: codes.transpose()?, values, unseen, seed }.into(),
            )
        }
        _ => return Err(malformed("a transform is unknown")),
    };
    Ok((Step { precision, ..Step::new(source, transform) }, has(OF_COMPANION)))
}

fn take_number(reader: &mut ByteReader) -> Result<Number> {
    Ok(Number { nearest: reader.f64()?, rest: i16::from_le_bytes(reader.array()?) })
}

fn take_floats(reader: &mut ByteReader, len: usize) -> Result<Vec<f32>> {
    (0..len).map(|_| reader.array().map(f32::from_le_bytes)).collect()
}
