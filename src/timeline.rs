//! The targets of a survival forest: when each row's follow-up ended, and whether by the event.
//!
//! A row without an event is *censored*. It is *at risk* at every time up to and including its own.
//! The *hazard* at a time is the weight of the events then, over the weight that is at risk.

use std::sync::Arc;

use crate::error::ensure;
use crate::memory::{collect, zeroed};
use crate::{Job, Result};

/// The distinct times of a training table. Trees know a time by its position here.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    times: Vec<f64>,
    is_event: Vec<bool>,
    /// For each time, how many from it on have an event.
    events_left: Vec<u32>,
}

impl Timeline {
    /// `times` must rise from 0 or more. `is_event` says which of them have an event.
    pub(crate) fn new(times: Vec<f64>, is_event: Vec<bool>) -> Result<Self> {
        ensure!(
            times.is_sorted_by(|a, b| a < b)
                && times.first().is_some_and(|&first| first >= 0.0)
                && times.iter().all(|time| time.is_finite())
                && times.len() <= i32::MAX as usize,
            "the times of a survival forest must be finite, and rise from 0 or more"
        );
        let (mut events_left, mut count) = (zeroed(times.len())?, 0);
        for (left, &is_event) in events_left.iter_mut().zip(&is_event).rev() {
            count += u32::from(is_event);
            *left = count;
        }
        Ok(Self { times, is_event, events_left })
    }

    /// The timeline of some rows, each a time and whether it has an event, in the order of time.
    fn of_sorted(rows: impl Iterator<Item = (f64, bool)>) -> Result<Self> {
        let (mut times, mut is_event) = (Vec::new(), Vec::new());
        for (time, has_event) in rows {
            if times.last() != Some(&time) {
                times.try_reserve(1)?;
                is_event.try_reserve(1)?;
                times.push(time + 0.0);
                is_event.push(false);
            }
            is_event[times.len() - 1] |= has_event;
        }
        Self::new(times, is_event)
    }

    /// The timeline of the rows of all `parts`.
    pub(crate) fn union(parts: &[&Self]) -> Result<Self> {
        let mut all = Vec::new();
        for part in parts {
            all.try_reserve(part.times.len())?;
            all.extend(part.times.iter().copied().zip(part.is_event.iter().copied()));
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self::of_sorted(all.into_iter())
    }

    /// The times, rising.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// Which of them have an event.
    pub fn is_event(&self) -> &[bool] {
        &self.is_event
    }

    /// A leaf's *risk*: its cumulative hazard, added up over all the times that have an event.
    /// `jumps` are the leaf's own times of events, with the hazard at each.
    pub(crate) fn risk(&self, jumps: impl Iterator<Item = (u32, f64)>) -> f64 {
        let part = |(time, hazard): (u32, f64)| hazard * f64::from(self.events_left[time as usize]);
        jumps.map(part).fold(0.0, |risk, part| risk + part)
    }
}

/// What a tree needs to know of a row's target, in one word. Marks sort as their times do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EventMark(pub u64);

impl EventMark {
    /// `place` is the row's among all rows by time, and makes each mark differ from all others.
    fn new(place: usize, time: usize, has_event: bool) -> Self {
        Self((place as u64) << 32 | (time as u64) << 1 | u64::from(has_event))
    }

    /// The position of the row's time in the [`Timeline`].
    #[inline(always)]
    pub fn time(self) -> u32 {
        self.0 as u32 >> 1
    }

    /// 1 for an event, and 0 for a censored row.
    #[inline(always)]
    pub fn events(self) -> f64 {
        f64::from(self.0 as i32 & 1)
    }
}

/// The targets of all the rows of a table.
#[derive(Debug)]
pub struct FollowUp {
    pub(crate) timeline: Arc<Timeline>,
    /// The ids of the rows, by rising time.
    pub(crate) order: Vec<u32>,
    marks: Vec<u64>,
}

impl FollowUp {
    /// `y` has two numbers for each row: 1 for an event or 0 for none, and then the time.
    pub fn new(job: &Job, y: &[f64]) -> Result<Self> {
        let (rows, _) = y.as_chunks::<2>();
        ensure!(
            rows.iter().all(|&[event, _]| event == 0.0 || event == 1.0),
            "the first column of y must be 1 for an event, and 0 for a censored row"
        );
        ensure!(
            rows.iter().all(|&[_, time]| time >= 0.0 && time.is_finite()),
            "the second column of y must hold finite times of 0 or more"
        );
        // The bits of numbers that are not negative sort as the numbers do.
        let key = |(id, &[_, time]): (usize, &[f64; 2])| ((time + 0.0).to_bits(), id as u32);
        let mut by_time = collect(rows.iter().enumerate().map(key))?;
        job.sort_by(&mut by_time, Ord::cmp)?;
        let has_event = |id: u32| rows[id as usize][0] == 1.0;
        let ends = by_time.iter().map(|&(bits, id)| (f64::from_bits(bits), has_event(id)));
        let timeline = Arc::new(Timeline::of_sorted(ends)?);
        let (mut marks, mut time) = (zeroed(rows.len())?, 0);
        for (place, &(bits, id)) in by_time.iter().enumerate() {
            time += usize::from(f64::from_bits(bits) != timeline.times[time]);
            marks[id as usize] = EventMark::new(place, time, has_event(id)).0;
        }
        Ok(Self { timeline, order: collect(by_time.iter().map(|&(_, id)| id))?, marks })
    }

    #[inline(always)]
    pub(crate) fn mark(&self, id: usize) -> EventMark {
        EventMark(self.marks[id])
    }

    /// Each row's event less the cumulative hazard of the whole table at its time: its *martingale
    /// residual*. It is higher where the event came sooner than usual.
    pub(crate) fn residuals(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let mut hazards: Vec<f64> = zeroed(self.timeline.times.len())?;
        let by_time = self.order.iter().map(|&id| (self.mark(id as usize), weights[id as usize]));
        for_each_hazard(by_time.rev(), |time, hazard| hazards[time as usize] = hazard);
        (1..hazards.len()).for_each(|time| hazards[time] += hazards[time - 1]);
        let marks = self.marks.iter().map(|&mark| EventMark(mark));
        collect(marks.map(|mark| mark.events() - hazards[mark.time() as usize]))
    }
}

/// Calls `visit` with each time at which some weighted `rows` have an event, and the hazard then.
/// The rows, and so the times, come latest first.
#[inline(always)]
pub(crate) fn for_each_hazard(
    rows: impl Iterator<Item = (EventMark, f64)>,
    mut visit: impl FnMut(u32, f64),
) {
    let (mut rows, mut at_risk, mut events) = (rows.peekable(), 0.0, 0.0);
    while let Some((mark, weight)) = rows.next() {
        (at_risk, events) = (at_risk + weight, events + weight * mark.events());
        if events > 0.0 && rows.peek().is_none_or(|next| next.0.time() != mark.time()) {
            visit(mark.time(), std::mem::take(&mut events) / at_risk);
        }
    }
}
