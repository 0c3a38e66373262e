//! Describes a subtree's difference from a backup, without any node's data.

use quorate_admin::{SubtreeNode, SubtreeReport};
use quorate_tree::Tree;
use ring::digest::{Context, SHA256};

use crate::{Difference, Kept, Restored, Step};

/// The kubelet keeps no more of a termination log. Injected containers reduce that to 12 KiB divided by their number.
const REPORT_BYTES: usize = 2048;
/// JSON may take six bytes for one.
const ERROR_BYTES: usize = 256;

pub fn describe(restored: &Restored, live: &Tree, difference: &Difference) -> SubtreeReport {
    let mut nodes: Vec<_> = difference.steps.iter().map(changed).collect();
    let plan = digest(restored, live, &nodes);
    nodes.extend(difference.kept.iter().map(kept));
    SubtreeReport {
        backup: restored.backup.id.clone(),
        replayed: restored.replayed,
        zxid: restored.zxid,
        plan,
        to_change: difference.steps.len() as u64,
        kept: difference.kept.len() as u64,
        unchanged: difference.unchanged as u64,
        made: 0,
        nodes,
        error: None,
    }
}

fn changed(step: &Step) -> SubtreeNode {
    let size = |data: &Option<Vec<u8>>| Some(data.as_ref().map_or(0, Vec::len) as u64);
    let (action, path, bytes) = match step {
        Step::Create { path, data, .. } => ("create", path, size(data)),
        Step::SetData { path, data, .. } => ("set", path, size(data)),
        Step::SetAcl { path, .. } => ("setAcl", path, None),
        Step::Delete { path, .. } => ("delete", path, None),
    };
    SubtreeNode { action: action.into(), path: path.clone(), bytes }
}

fn kept(kept: &Kept) -> SubtreeNode {
    let (action, path) = match kept {
        Kept::Changed(path) => ("keepChanged", path),
        Kept::Created(path) => ("keepCreated", path),
        Kept::InUse(path) => ("keepInUse", path),
    };
    SubtreeNode { action: action.into(), path: path.clone(), bytes: None }
}

/// Zxids stand for the data, which could otherwise be guessed from the digest.
fn digest(restored: &Restored, live: &Tree, changes: &[SubtreeNode]) -> String {
    let mut digest = Context::new(&SHA256);
    digest.update(format!("{} {}", restored.backup.ensemble, restored.zxid).as_bytes());
    for SubtreeNode { action, path, .. } in changes {
        let (modified, aversion) =
            live.node(path).map(|node| (node.stat.mzxid, node.stat.aversion)).unwrap_or_default();
        digest.update(format!("\0{action}\0{path}\0{modified}\0{aversion}").as_bytes());
    }
    hex::encode(&digest.finish().as_ref()[..8])
}

/// As JSON, with as many nodes as fit.
pub fn abridged(report: &SubtreeReport) -> String {
    let error = report.error.as_ref().map(|error| error[..error.floor_char_boundary(ERROR_BYTES)].to_owned());
    let (backup, plan) = (report.backup.clone(), report.plan.clone());
    let mut short = SubtreeReport { backup, plan, error, nodes: Vec::new(), ..*report };
    let encode = |report: &SubtreeReport| serde_json::to_string(report).expect("a report is plain data");
    for node in &report.nodes {
        short.nodes.push(node.clone());
        if encode(&short).len() > REPORT_BYTES {
            short.nodes.pop();
            break;
        }
    }
    encode(&short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abridged_report_is_whole_json_whatever_the_paths_and_the_error() {
        for (length, fitting) in [(10, 10..1000), (5000, 0..1)] {
            let nodes = vec![kept(&Kept::Changed("é".repeat(length))); 1000];
            let report =
                SubtreeReport { nodes, kept: 1000, error: Some("€".repeat(5000)), ..SubtreeReport::default() };
            let text = abridged(&report);
            let read: SubtreeReport = serde_json::from_str(&text).unwrap();
            assert!(text.len() <= REPORT_BYTES && fitting.contains(&read.nodes.len()) && read.kept == 1000, "{text}");
        }
    }
}
