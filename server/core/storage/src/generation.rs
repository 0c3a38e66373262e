//! Starting a new generation of files: when formatting, quarantining data, or replacing it with a snapshot.

use std::collections::BTreeSet;
use std::path::Path;

use quorate_zab::{DiskId, Epochs, Identity, Zxid};

use crate::active_segment::ActiveSegment;
use crate::layout::{Generation, Layout, Name};
use crate::record::Record;
use crate::segment::Segment;
use crate::state::{self, Extension, State};
use crate::{Error, Result};

const FIRST: Generation = 1;

/// A number that no file has, not even one left by an attempt that crashed.
pub(crate) fn next(layout: &Layout, current: Generation) -> Result<Generation> {
    let highest = layout.names()?.into_iter().map(Name::generation).fold(current, Generation::max);
    highest.checked_add(1).ok_or_else(|| Error::corrupt(&layout.data, "a file has the last possible generation"))
}

/// Creates the generation's empty log, and then switches to it by saving the state.
pub(crate) fn begin(layout: &Layout, state: &mut State, previous: Zxid, salt: u64) -> Result<()> {
    state.newest_segment = 1;
    ActiveSegment::create(
        layout,
        Segment { disk: state.identity.disk, generation: state.generation, number: 1, previous, salt },
    )?;
    state.save(layout)
}

fn begin_empty(
    layout: &Layout,
    identity: Identity,
    generation: Generation,
    quarantined: Vec<Generation>,
    salt: u64,
) -> Result<State> {
    layout.sync_ancestors()?;
    let mut state = State {
        identity,
        epochs: Epochs::default(),
        configuration: None,
        generation,
        newest_segment: 1,
        based_on_snapshot: false,
        quarantined,
        extension: Extension { lost_data: identity.lost_data, ..Extension::default() },
        is_copy: false,
    };
    begin(layout, &mut state, Zxid::ZERO, salt)?;
    Ok(state)
}

/// Formats directories that have no state file, unless they hold history.
pub(crate) fn format(layout: &Layout, disk: DiskId, salt: u64) -> Result<State> {
    check_empty(layout)?;
    begin_empty(layout, Identity { disk, replaces: None, lost_data: false }, FIRST, Vec::new(), salt)
}

/// Fails if there is history where there is no state file. Starting empty would look like its loss.
pub(crate) fn check_empty(layout: &Layout) -> Result<()> {
    layout.refuse_apache()?;
    let (data, log) = (files_with_history(layout, &layout.data)?, files_with_history(layout, &layout.log)?);
    // dataDir may have been set to the subdirectory.
    let outer = layout.list(&layout.configured_path(&layout.data))?;
    let is_nested = [state::NAME, "data.lock"].iter().all(|ours| outer.iter().any(|name| name == ours));
    if data.is_empty() && log.is_empty() && !is_nested {
        return Ok(());
    }
    let has_snapshot = data.iter().any(|name| matches!(Name::parse(name), Some(Name::Snapshot(..))));
    if !is_nested && (data == log || has_snapshot && !log.contains(state::NAME)) {
        return Err(Error::corrupt(&layout.data, "its state file is gone"));
    }
    // This is more likely a wrong mount or setting than damage, and may affect every member, so it must not be treated
    // as corruption.
    Err(Error::NoState { data: layout.configured_path(&layout.data), log: layout.configured_path(&layout.log) })
}

fn files_with_history(layout: &Layout, directory: &Path) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for name in layout.list(directory)? {
        let has_history = match Name::parse(&name) {
            // A crash while formatting leaves it with nothing but its header.
            Some(Name::Segment(FIRST, 1)) => {
                let file = layout.open(directory.join(&name))?;
                match Segment::read(&file, 0) {
                    Err(error) if error.is_corruption() => true,
                    header => header?.1 != file.size()?,
                }
            }
            parsed => parsed.is_some() || name == state::NAME,
        };
        if has_history {
            found.insert(name);
        }
    }
    Ok(found)
}

/// Why data is quarantined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To fetch it again from the same ensemble.
    Repair,
    Reset,
}

pub(crate) fn quarantine(layout: &Layout, disk: DiskId, purpose: Purpose, salt: u64) -> Result<()> {
    let old = match State::load(layout) {
        Err(error) if error.is_corruption() => None,
        outcome => outcome?,
    };
    let mut kept: Vec<Generation> = match &old {
        // Keep the earlier quarantined data, rather than the empty generation that replaced it.
        Some(old) if old.configuration.is_none() && !old.quarantined.is_empty() => old.quarantined.clone(),
        Some(old) => vec![old.generation],
        None => layout.names()?.into_iter().map(Name::generation).collect(),
    };
    kept.sort_unstable();
    kept.dedup();
    let generation = next(layout, old.as_ref().map_or(FIRST, |old| old.generation))?;
    let mut identity = Identity { disk, replaces: None, lost_data: false };
    if purpose == Purpose::Repair {
        let ensemble = |old: &State| old.configuration.as_ref().map(|known| known.ensemble).or(old.identity.replaces);
        identity.replaces = old.as_ref().and_then(ensemble);
        // Imported data, too, belongs to no ensemble yet.
        identity.lost_data = old.is_none_or(|old| old.extension.lost_data || old.based_on_snapshot);
    }
    begin_empty(layout, identity, generation, kept, salt).map(drop)
}
