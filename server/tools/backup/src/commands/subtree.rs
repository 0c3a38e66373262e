//! Shows how a subtree differs from a backup, and writes the difference to the running ensemble.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use quorate_admin::{Code, RestoreProgress, SubtreeReport};
use quorate_cli::Members;
use quorate_shell::{Exit, output};
use quorate_tree::{Kind, Tenant, Tree};
use quorate_wire::{Create, CreateMode, CreateOp, Request, Write, path};
use quorate_zab::EnsembleId;
use tokio::runtime::Handle;

use super::flags::parse_ensemble;
use super::live::LiveEnsemble;
use super::progress::Progress;
use super::subtree_report::{abridged, describe};
use crate::Source;
use crate::{Error, Newer, Restored, Step};

/// Steps are sent in atomic batches. A batch ends once it has reached this size.
const BATCH_BYTES: usize = 128 << 10;

#[derive(Args)]
pub struct PutBack {
    #[command(flatten)]
    members: Members,
    /// Also undo what was changed or created in the subtree since
    #[arg(long, conflicts_with = "into")]
    revert_newer: bool,
    /// Make the changes shown
    #[arg(long, conflicts_with = "into")]
    yes: bool,
    /// Change nothing unless the plan is still this one, from an earlier run with --json
    #[arg(long, value_name = "DIGEST", conflicts_with = "into")]
    if_plan: Option<String>,
    /// The running ensemble's own folder in the store, if that is not named by its id
    #[arg(long, value_name = "ID", value_parser = parse_ensemble, conflicts_with = "into")]
    own_folder: Option<EnsembleId>,
    /// Print JSON
    #[arg(long, conflicts_with = "into")]
    json: bool,
    /// Also write that JSON to this file, cut down to fit a container's termination log
    #[arg(long, value_name = "FILE", conflicts_with = "into")]
    report: Option<PathBuf>,
    /// Serve the progress at /v1/restore here, over plain HTTP
    #[arg(long, value_name = "IP:PORT", conflicts_with = "into")]
    http: Option<SocketAddr>,
}

pub fn parse_top(text: &str) -> Result<String, &'static str> {
    if !path::is_valid(text) {
        return Err("write a node's full path, such as /config, with no slash at its end");
    }
    if path::is_within(text, "/zookeeper") {
        return Err("the nodes under /zookeeper are the server's own, and are never put back");
    }
    Ok(text.to_owned())
}

impl PutBack {
    pub fn run(
        &self,
        top: &str,
        read: impl FnOnce(&Progress, Option<EnsembleId>) -> anyhow::Result<Restored>,
    ) -> anyhow::Result<()> {
        self.members.tls().map_err(with_exit(Exit::Usage))?;
        let (mut ensemble, progress) = (LiveEnsemble::new(self.members.clone()), Progress::start(self.http)?);
        // Worth knowing before a long download.
        let id = ensemble.ensemble().map_err(|error| Exit::Unreachable.because(error.to_string()))?;
        let restored = read(&progress, self.own_folder.or(Some(id))).map_err(classify)?;

        progress.set(RestoreProgress::Comparing);
        let (live, _) = ensemble.tree().map_err(with_exit(Exit::Unreachable))?;
        let newer = if self.revert_newer { Newer::Revert } else { Newer::Keep };
        let difference = crate::difference(&restored, &live, top, newer).map_err(|error| classify(error.into()))?;
        check_boundaries(&difference.steps, &restored.tree, &live)?;
        let mut report = describe(&restored, &live, &difference);
        drop((restored, live));
        if !self.json {
            show_plan(&report)?;
        }

        let outcome = self.apply(&ensemble, &difference.steps, &mut report, &progress);
        drop(progress);
        report.error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let shown = self.show_outcome(&report);
        outcome.and(shown)
    }

    fn apply(
        &self,
        ensemble: &LiveEnsemble,
        steps: &[Step],
        report: &mut SubtreeReport,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        if self.if_plan.as_ref().is_some_and(|plan| *plan != report.plan) {
            return Err(Exit::Conflict.because("the subtree has changed since that plan, so nothing was changed"));
        }
        if !self.yes || steps.is_empty() {
            return Ok(());
        }
        let client = ensemble.client().map_err(with_exit(Exit::Unreachable))?;
        let mut rest = steps.iter().peekable();
        while rest.peek().is_some() {
            progress.set(RestoreProgress::Writing { made: report.made, of: report.to_change });
            let (mut frames, mut count) = (Vec::new(), 0);
            while let Some(step) = rest.next_if(|_| frames.len() < BATCH_BYTES) {
                Request::Write(write(step)).encode(0, &mut frames);
                count += 1;
            }
            let written = Handle::current().block_on(client.put_back(frames));
            written.map_err(|error| explain_stop(&error, report, count))?;
            report.made += count;
        }
        Ok(())
    }

    fn show_outcome(&self, report: &SubtreeReport) -> anyhow::Result<()> {
        if let Some(file) = &self.report {
            std::fs::write(file, abridged(report)).with_context(|| format!("cannot write {}", file.display()))?;
        }
        if self.json {
            output::json(&serde_json::to_value(report)?)
        } else if report.error.is_some() || report.to_change == 0 {
            Ok(())
        } else if self.yes {
            output::line(format!("Made {} changes.", report.made))
        } else {
            output::line("Nothing was changed. Add --yes to go ahead.")
        }
    }
}

fn show_plan(report: &SubtreeReport) -> anyhow::Result<()> {
    let SubtreeReport { backup, replayed, zxid, nodes, .. } = report;
    output::line(format!("Read backup {backup} and {replayed} archived entries, through {zxid}."))?;
    nodes.iter().try_for_each(|node| output::line(node.to_string()))?;
    output::line(report.summary())
}

fn with_exit(exit: Exit) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| exit.because(format!("{error:#}"))
}

/// Gives a failure to read the backup its exit code.
fn classify(error: anyhow::Error) -> anyhow::Error {
    use object_store::Error::{Generic, PermissionDenied, Unauthenticated};
    let exit = match error.downcast_ref::<Error>() {
        Some(Error::Location { .. } | Error::Ambiguous(_) | Error::WeakKey { .. } | Error::NoKey) => Exit::Usage,
        Some(Error::Store(PermissionDenied { .. } | Unauthenticated { .. })) => Exit::Denied,
        Some(Error::Store(Generic { .. })) => Exit::Unreachable,
        Some(Error::NoBackup(_) | Error::NoNode(_) | Error::NoSuchEntry(_)) => Exit::NotFound,
        Some(Error::Gap { .. } | Error::BeyondArchive { .. }) => Exit::NotFound,
        _ => return error,
    };
    exit.because(error.to_string())
}

/// `batch` is the number of changes in the request that failed.
fn explain_stop(error: &quorate_admin::Error, report: &SubtreeReport, batch: u64) -> anyhow::Error {
    let stopped = format!("stopped after {} of {} changes", report.made, report.to_change);
    let advice = "Compare again to see what is left";
    match error {
        quorate_admin::Error::Refused { refusal, .. } if !matches!(refusal.code, Code::Unavailable | Code::Unknown) => {
            Exit::Conflict.because(format!("{stopped}: {error}. {advice}"))
        }
        _ => Exit::Unknown.because(format!("{stopped}, and {batch} more may have been made: {error}. {advice}")),
    }
}

/// A tenant's nodes often have open ACLs, so they must not come back where its boundary is gone, or is now another's.
fn check_boundaries(steps: &[Step], backup: &Tree, live: &Tree) -> anyhow::Result<()> {
    for step in steps {
        if let Step::Create { path, .. } | Step::SetData { path, .. } | Step::SetAcl { path, .. } = step
            && let Some(Tenant { name, root, .. }) = backup.tenants().at(path)
        {
            if live.is_public(path) {
                return Err(Exit::Conflict.because(format!(
                    "{path:?} was tenant {name}'s, and no boundary would guard it now; first run `quorate tenant declare \
                     {name} --root {root}`"
                )));
            }
            if let Some(Tenant { name: other, .. }) = live.tenants().at(path).filter(|now| now.name != *name) {
                return Err(Exit::Conflict.because(format!(
                    "{path:?} was tenant {name}'s, and is now tenant {other}'s; restore it into a new ensemble instead"
                )));
            }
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
