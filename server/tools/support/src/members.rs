//! What the members say of themselves, through the admin API.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_admin::{Client, Error, Status};
use quorate_diagnosis::{Budget, Unexamined, diagnose};
use quorate_doctor::{Text, from_inside};
use serde_json::json;

use crate::Bundle;

const DOCTOR_WINDOW: Duration = Duration::from_secs(3);
const DOCTOR_BUDGET: Budget = Budget { nodes: 20_000, requests_per_second: 10_000 };

pub struct Member<'a> {
    /// Its directory in the bundle.
    pub name: String,
    pub client: Client,
    /// Turns a failed call into words, and an exit code.
    pub explain: Box<dyn Fn(Error) -> anyhow::Error + 'a>,
}

impl Bundle {
    /// Fails if no member answers, with the first cause. The bundle records that too.
    pub async fn add_members(&self, members: &[Member<'_>]) -> anyhow::Result<()> {
        let answers = join_all(members.iter().map(|member| self.add_member(member))).await;
        let (mut answering, mut silent, mut first_error) = (Vec::new(), Vec::new(), None);
        for (member, answer) in members.iter().zip(answers) {
            match answer {
                Ok(status) => answering.push((member.client.clone(), status)),
                Err(error) => {
                    silent.push(Unexamined::new(format!("the member {}", member.name), format!("{error:#}")));
                    first_error.get_or_insert(error);
                }
            }
        }
        if answering.is_empty() {
            self.add_missing("doctor.json", "no member answers");
            return first_error.map_or(Ok(()), Err);
        }

        let mut facts = from_inside(&answering, DOCTOR_WINDOW, DOCTOR_BUDGET).await;
        let is_cut_short = facts.members.len() < members.len() || facts.nodes.is_empty();
        facts.unexamined.extend(silent);
        if is_cut_short {
            let parts: Vec<_> = facts.unexamined.iter().map(|part| part.what.as_str()).collect();
            self.add_missing("a part of doctor.json", format!("it did not examine {}", parts.join(", ")));
        }
        let report = diagnose(&facts);
        self.add_json("doctor.json", json!(report));
        self.add_text("doctor.txt", Text(&report).to_string().as_bytes());
        Ok(())
    }

    /// A member whose own thread hangs gives no status, but may still give its log and some metrics.
    async fn add_member(&self, member: &Member<'_>) -> anyhow::Result<Status> {
        let Member { name, explain, .. } = member;
        let client = member.client.clone().with_timeout(self.timeout() * 2);
        let file = |file| format!("members/{name}/{file}");
        let status = self.try_fetch(async { client.status().await.map_err(explain) });
        let metrics = async {
            let file = file("metrics.txt");
            if let Some(text) = self.fetch(&file, async { client.metrics().await.map_err(explain) }).await {
                self.add_text(&file, &text);
            }
        };
        let log = async {
            let (file, log) = (file("recent.log"), async { client.recent_log().await.map_err(explain) });
            if let Some(text) = self.fetch(&file, log).await {
                self.add_text(&file, &text);
            }
        };
        let (status, (), ()) = tokio::join!(status, metrics, log);
        match &status {
            Ok(status) => self.add_json(&file("status.json"), json!(status)),
            Err(error) => self.add_missing(&file("status.json"), format!("{error:#}")),
        }
        status
    }
}
