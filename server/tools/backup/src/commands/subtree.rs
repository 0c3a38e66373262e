//! Shows how a subtree differs from a backup, and writes the difference to the running ensemble.

use anyhow::{Context, bail};
use quorate_cli::say;
use quorate_tree::{Kind, Tenant, Tree};
use quorate_wire::{Create, CreateMode, CreateOp, Request, Write};
use tokio::runtime::Handle;

use super::live::LiveEnsemble;
use crate::{Kept, Newer, Restored, Step};

/// Steps are sent in atomic batches. A batch ends once it has reached this size.
const BATCH_BYTES: usize = 128 << 10;

pub fn restore(
    restored: &Restored,
    ensemble: &LiveEnsemble,
    path: &str,
    newer: Newer,
    apply: bool,
) -> anyhow::Result<()> {
    let (live, _) = ensemble.tree()?;
    let difference = crate::difference(restored, &live, path, newer)?;
    check_boundaries(&difference.steps, &restored.tree, &live)?;
    drop(live);
    let size = |data: &Option<Vec<u8>>| data.as_ref().map_or(0, Vec::len);
    for step in &difference.steps {
        match step {
            Step::Create { path, data, .. } => say!("create   {path:?} ({} bytes)", size(data)),
            Step::SetData { path, data, .. } => say!("set      {path:?} ({} bytes)", size(data)),
            Step::SetAcl { path, .. } => say!("set ACL  {path:?}"),
            Step::Delete { path, .. } => say!("delete   {path:?}"),
        }?;
    }
    for kept in &difference.kept {
        match kept {
            Kept::Changed(path) => say!("keep     {path:?} (changed since)"),
            Kept::Created(path) => say!("keep     {path:?} (created since)"),
            Kept::InUse(path) => say!("keep     {path:?} (a session holds it, or a node below it)"),
        }?;
    }
    let (steps, kept, unchanged) = (difference.steps.len(), difference.kept.len(), difference.unchanged);
    say!("{steps} to change, {kept} newer and kept, {unchanged} the same.")?;
    if steps == 0 {
        return Ok(());
    }
    if !apply {
        return Ok(say!("Nothing was changed. Add --yes to go ahead.")?);
    }

    let (client, mut done) = (ensemble.client()?, 0);
    while done < steps {
        let (mut frames, mut count) = (Vec::new(), 0);
        for step in &difference.steps[done..] {
            if frames.len() >= BATCH_BYTES {
                break;
            }
            Request::Write(write(step)).encode(0, &mut frames);
            count += 1;
        }
        let written = Handle::current().block_on(client.put_back(frames));
        written
            .with_context(|| format!("stopped after {done} of {steps} changes; run this again to see what is left"))?;
        done += count;
    }
    Ok(say!("Made {steps} changes.")?)
}

/// A tenant's nodes often have open ACLs, so they must not come back where its boundary is gone.
fn check_boundaries(steps: &[Step], backup: &Tree, live: &Tree) -> anyhow::Result<()> {
    for step in steps {
        if let Step::Create { path, .. } | Step::SetData { path, .. } | Step::SetAcl { path, .. } = step
            && let Some(Tenant { name, root, .. }) = backup.tenants().at(path)
            && live.is_public(path)
        {
            bail!(
                "{path:?} was tenant {name}'s, and no boundary would guard it now; first run `quorate tenant declare \
                 {name} --root {root}`"
            );
        }
    }
    Ok(())
}

fn write(step: &Step) -> Write<'_> {
    match step {
        Step::Create { path, data, acl, kind } => {
            let (op, mode) = match *kind {
                Kind::Container => (CreateOp::Container, CreateMode::Container),
                Kind::Ttl { ttl_ms } => (CreateOp::Ttl { ttl_ms }, CreateMode::Ttl),
                Kind::Persistent | Kind::Ephemeral(_) => (CreateOp::Create, CreateMode::Persistent),
            };
            Write::Create(Create { op, path: path.into(), data: data.as_deref(), acl: acl.clone(), flags: mode.code() })
        }
        Step::SetData { path, data, version } => {
            Write::SetData { path: path.into(), data: data.as_deref(), version: *version }
        }
        Step::SetAcl { path, acl, aversion } => {
            Write::SetAcl { path: path.into(), acl: acl.clone(), version: *aversion }
        }
        Step::Delete { path, version } => Write::Delete { path: path.into(), version: *version },
    }
}
