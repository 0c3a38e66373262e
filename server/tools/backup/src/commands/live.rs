//! A running ensemble as the source of backups, read through its members' admin API.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::{Buf, Bytes};
use chrono::DateTime;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use quorate_admin::{ArchivedThrough, Client, Code, Download, Error, State, Status};
use quorate_cli::Members;
use quorate_tree::{Policy, Tree};
use quorate_zab::{EnsembleId, Zxid};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::flags::parse_ensemble;
use crate::{Page, SnapshotInfo, Source};

/// Short, because archiving stalls while we wait for a member that may be frozen.
const PAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long followers get to catch up with the archive, when their leader is not among the members that we can ask.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);
/// A leader lags only if it has just been deposed, and then soon stops serving.
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);
const CATCH_UP_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct LiveEnsemble {
    members: Members,
    /// Members know the ensemble by its id, and the store by that id XOR this.
    timeline: u64,
    /// The member that last gave us the log.
    preferred: Option<Client>,
    runtime: Handle,
}

impl LiveEnsemble {
    pub fn new(members: Members) -> Self {
        Self { members, timeline: 0, preferred: None, runtime: Handle::current() }
    }

    pub(super) fn on_timeline(self, timeline: u64) -> Self {
        Self { timeline, ..self }
    }

    /// Turns the members' id into the store's, and back.
    fn translate(&self, ensemble: EnsembleId) -> EnsembleId {
        EnsembleId(ensemble.0 ^ self.timeline)
    }

    /// The members that serve, followers first. There is at least one.
    fn serving(&self) -> anyhow::Result<Vec<(Client, Status)>> {
        let (mut serving, mut failures) = (Vec::new(), String::new());
        for report in self.runtime.block_on(self.members.statuses())? {
            match report {
                Ok((client, status)) if status.serving => serving.push((client, status)),
                Ok((_, status)) => failures += &format!(" (member {} has no leader)", status.id),
                Err(error) => failures += &format!(" ({error})"),
            }
        }
        let ensemble = serving.first().with_context(|| format!("no member serves{failures}"))?.1.ensemble.clone();
        let agree = serving.iter().all(|(_, status)| status.ensemble == ensemble);
        ensure!(agree, "these members belong to different ensembles; name the members of one");
        serving.sort_by_key(|(_, status)| status.state == State::Leading);
        Ok(serving)
    }

    pub(super) fn client(&self) -> anyhow::Result<Client> {
        Ok(self.serving()?.remove(0).0)
    }

    /// Tells every member how far the log is archived, so that each can tell when it purges entries that are not.
    pub(super) async fn report_archived(&self, ensemble: EnsembleId, through: impl Fn() -> Option<Zxid>) {
        let mut notices = JoinSet::new();
        for (client, _) in self.members.statuses().await.into_iter().flatten().flatten() {
            let Some(zxid) = through() else { break };
            let notice = ArchivedThrough { ensemble: self.translate(ensemble).to_string(), zxid };
            notices.spawn(async move { client.with_timeout(PAGE_TIMEOUT).note_archived(&notice).await });
        }
        // A member of the first release has no such route, and one that is down is told next time.
        notices.join_all().await;
    }

    /// From the member that has applied the most, since a follower may lack writes that others have acknowledged.
    pub fn tree(&self) -> anyhow::Result<(Tree, Zxid)> {
        let most_advanced = self.serving()?.into_iter().min_by_key(|(_, status)| Reverse(status.applied_zxid));
        let (info, body) = self.download(&most_advanced.expect("at least one serves").0)?;
        Ok((Tree::decode(body, Policy::default(), rand::random())?, info.zxid))
    }

    fn download(&self, client: &Client) -> anyhow::Result<(SnapshotInfo, Box<dyn Read>)> {
        let (head, download) = self.runtime.block_on(client.snapshot())?;
        let info = SnapshotInfo {
            ensemble: self.translate(parse_ensemble(&head.ensemble)?),
            zxid: head.zxid,
            time: DateTime::from_timestamp_millis(head.time_ms).context("the member's clock is out of range")?,
            digest: u64::from_str_radix(&head.digest, 16)?,
            nodes: head.nodes,
        };
        let style = ProgressStyle::with_template("{spinner} reading {msg}: {bytes}, {bytes_per_sec}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_message(format!("{} nodes", head.nodes));
        let body = Body { download, chunk: Bytes::new(), runtime: self.runtime.clone() };
        Ok((info, Box::new(progress.with_finish(ProgressFinish::AndClear).wrap_read(body))))
    }

    fn page(&self, client: &Client, ensemble: EnsembleId, after: Zxid) -> anyhow::Result<Page> {
        match self.runtime.block_on(client.log(&self.translate(ensemble).to_string(), after)) {
            Ok((body, complete_until)) => Ok(Page::Entries {
                entries: quorate_zab::decode(&body)?,
                complete_until: complete_until.and_then(DateTime::from_timestamp_millis),
            }),
            Err(Error::Refused { refusal, .. }) if refusal.code == Code::Conflict => Ok(Page::Gone),
            Err(error) => Err(error.into()),
        }
    }

    /// The log is gone only if every member that serves says so.
    fn page_from_any(&mut self, ensemble: EnsembleId, after: Zxid) -> anyhow::Result<Page> {
        if let Some(client) = self.preferred.take()
            && let Ok(page @ Page::Entries { .. }) = self.page(&client, ensemble, after)
        {
            self.preferred = Some(client);
            return Ok(page);
        }
        let mut outcome = Ok(Page::Gone);
        for (client, _) in self.serving()? {
            let client = client.with_timeout(PAGE_TIMEOUT);
            match self.page(&client, ensemble, after) {
                Ok(Page::Gone) => {}
                Ok(page) => {
                    self.preferred = Some(client);
                    return Ok(page);
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

fn to_io_error(error: anyhow::Error) -> io::Error {
    io::Error::other(format!("{error:#}"))
}

impl Source for LiveEnsemble {
    fn ensemble(&mut self) -> io::Result<EnsembleId> {
        let id =
            self.serving().and_then(|serving| parse_ensemble(serving[0].1.ensemble.as_deref().unwrap_or_default()));
        id.map(|id| self.translate(id)).map_err(to_io_error)
    }

    fn last_zxid(&mut self, expected: Zxid) -> io::Result<Zxid> {
        let start = Instant::now();
        loop {
            let serving = self.serving().map_err(to_io_error)?;
            let ends = serving.iter().map(|(_, status)| status.last_zxid.max(status.applied_zxid));
            let last = ends.max().expect("at least one serves");
            let has_leader = serving.iter().any(|(_, status)| status.state == State::Leading);
            if last >= expected || start.elapsed() > if has_leader { LEADER_TIMEOUT } else { CATCH_UP_TIMEOUT } {
                return Ok(last);
            }
            thread::sleep(CATCH_UP_PAUSE);
        }
    }

    fn note_archived(&mut self, ensemble: EnsembleId, through: Option<Zxid>) {
        self.runtime.block_on(self.report_archived(ensemble, || through.or(Some(Zxid(u64::MAX)))));
    }

    fn snapshot(&mut self) -> io::Result<(SnapshotInfo, Box<dyn Read>)> {
        self.client().and_then(|client| self.download(&client)).map_err(to_io_error)
    }

    fn log(&mut self, ensemble: EnsembleId, after: Zxid) -> io::Result<Page> {
        self.page_from_any(ensemble, after).map_err(to_io_error)
    }
}

struct Body {
    download: Download,
    chunk: Bytes,
    runtime: Handle,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.download.chunk()).map_err(io::Error::other)? else { break };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
