//! `tree`.

use serde_json::json;

use super::walk::{Visit, Walk};
use super::{Session, path, stat};
use crate::{Exit, output, printable};

#[derive(clap::Args)]
pub struct Tree {
    /// Where to start
    #[arg(default_value = "/", value_parser = path::parse)]
    path: String,
    /// Go no more than this many levels down
    #[arg(short, long, value_name = "LEVELS")]
    depth: Option<usize>,
}

impl Tree {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        session.sync(&self.path).await?;
        let mut walk = Walk::new(session, &self.path, self.depth.unwrap_or(usize::MAX));
        let (mut indents, mut unread) = (Vec::new(), 0);
        while let Some(visit) = walk.next().await? {
            unread += usize::from(visit.stat.is_none());
            if json {
                output::json_line(&json!({"path": visit.path, "stat": visit.stat.map(stat::to_json)}))?;
            } else if visit.depth == 0 {
                output::line(format!("{}{}", printable(&visit.path), self.notes(&visit)))?;
            } else {
                let (branch, indent) =
                    if visit.is_last_sibling { ("└── ", "    ") } else { ("├── ", "│   ") };
                indents.truncate(visit.depth - 1);
                let name = printable(path::name(&visit.path));
                output::line(format!("{}{branch}{name}{}", indents.concat(), self.notes(&visit)))?;
                indents.push(indent);
            }
        }
        match unread {
            0 => Ok(()),
            _ => Err(Exit::Denied.because(format!("the tree is not whole: {unread} of its znodes may not be read"))),
        }
    }

    fn notes(&self, visit: &Visit) -> String {
        let Some(stat) = visit.stat else { return "  (may not be read)".to_owned() };
        let is_cut = Some(visit.depth) == self.depth && stat.num_children > 0;
        let notes = [
            (stat.data_length > 0).then(|| format!("{} B", stat.data_length)),
            stat::owner(stat).map(|_| "ephemeral".to_owned()),
            is_cut.then(|| format!("children: {}", stat.num_children)),
        ];
        let notes: Vec<_> = notes.into_iter().flatten().collect();
        if notes.is_empty() { String::new() } else { format!("  ({})", notes.join(", ")) }
    }
}
