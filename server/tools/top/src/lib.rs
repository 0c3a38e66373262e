//! `quorate top` and `kubectl quorate top`: who keeps the ensemble busy, and where its writes wait.
//!
//! Each program finds the members in its own way, and gives [`Options::run`] one [`Source`] for each.

mod text;

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_admin::{Activity, Client, Code, Error, Load, Top, Waits};
use quorate_shell::{Exit, output};
use serde::Serialize;

/// How much longer than the measurement a member may take to answer.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How long to measure
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=Activity::MAX_SECONDS))]
    seconds: u64,
    /// The rows to show in each table
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=500))]
    limit: u16,
    /// What makes a row the busiest
    #[arg(long, value_enum, default_value = "requests")]
    sort: Sort,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    Requests,
    Reads,
    Writes,
    Bytes,
    Latency,
}

/// One member's admin API.
pub struct Source<'a> {
    /// Its address or its pod.
    pub name: String,
    /// If that is known without asking it.
    pub id: Option<u64>,
    pub client: anyhow::Result<Client>,
    /// Puts a failure in the user's terms, with an [`Exit`].
    pub explain: Box<dyn Fn(Error) -> anyhow::Error + 'a>,
}

impl Source<'_> {
    /// For a member that is reached at the address that the user gave.
    pub fn direct(address: String, client: anyhow::Result<Client>) -> Self {
        let explain = |error| match error {
            Error::Refused { refusal, .. } if refusal.code.http_status() == 403 => {
                Exit::Denied.because(refusal.to_string())
            }
            Error::Refused { refusal, .. } => Exit::Unreachable.because(refusal.to_string()),
            Error::NoAnswer { cause, .. } => Exit::Unreachable.because(format!("no answer: {cause}")),
        };
        let client = client.map_err(|error| Exit::Unreachable.because(format!("{error:#}")));
        Self { name: address, id: None, client, explain: Box::new(explain) }
    }

    async fn measure(self, seconds: u64) -> Result<Activity, Silent> {
        let answer = async {
            let client = self.client?.with_timeout(Duration::from_secs(seconds) + GRACE);
            client.activity(seconds).await.map_err(|error| match error {
                Error::Refused { refusal, .. } if refusal.code == Code::NotFound => {
                    anyhow::anyhow!("its release cannot measure itself; upgrade it")
                }
                Error::Refused { refusal, .. } if refusal.code == Code::Unavailable => {
                    Exit::Unreachable.because(refusal.to_string())
                }
                error => (self.explain)(error),
            })
        };
        let answer = answer.await;
        answer.map_err(|error| Silent {
            name: self.name,
            id: self.id,
            exit: Exit::of(&error),
            error: format!("{error:#}"),
        })
    }
}

#[derive(Serialize)]
struct Report {
    seconds: u64,
    members: Vec<Member>,
    silent: Vec<Silent>,
    /// The members of the configuration that the figures lack, whether or not they were asked.
    missing: BTreeSet<u64>,
    #[serde(flatten)]
    top: Top,
}

#[derive(Serialize)]
struct Member {
    id: u64,
    role: &'static str,
    serving: bool,
    #[serde(flatten)]
    load: Load,
    waits: Waits,
}

#[derive(Serialize)]
struct Silent {
    name: String,
    id: Option<u64>,
    error: String,
    #[serde(skip)]
    exit: Option<Exit>,
}

impl Options {
    /// Prints what the members that answer have measured, and then fails unless that is the whole ensemble, serving.
    pub async fn run(&self, sources: Vec<Source<'_>>) -> anyhow::Result<()> {
        let (mut answers, mut silent) = (Vec::new(), Vec::new());
        for answer in join_all(sources.into_iter().map(|source| source.measure(self.seconds))).await {
            match answer {
                Ok(activity) => answers.push(activity),
                Err(failure) => silent.push(failure),
            }
        }
        if answers.iter().filter_map(|it| it.ensemble.as_ref()).collect::<BTreeSet<_>>().len() > 1 {
            return Err(Exit::Usage.because("these members belong to different ensembles; name the members of one"));
        }
        let report = self.report(answers, silent);
        if self.json {
            output::json(&serde_json::to_value(&report)?)?;
        } else if !report.members.is_empty() {
            text::print(&report)?;
        }
        report.outcome()
    }

    fn report(&self, mut answers: Vec<Activity>, silent: Vec<Silent>) -> Report {
        // A member that was named twice must not count twice.
        answers.sort_by_key(|answer| answer.id);
        answers.dedup_by_key(|answer| answer.id);
        let best_informed = answers.iter().max_by_key(|it| (it.serving, it.leading, it.voters.len()));
        let configured = best_informed.into_iter().flat_map(|it| it.voters.iter().chain(&it.observers)).copied();
        let missing = configured.filter(|id| answers.iter().all(|answer| answer.id != *id)).collect();
        let member = |answer: &Activity| {
            let follows_as = if answer.voters.contains(&answer.id) { "follower" } else { "observer" };
            let role = if answer.leading { "leader" } else { follows_as };
            Member { id: answer.id, role, serving: answer.serving, load: answer.total, waits: answer.waits }
        };
        let top = Top::of(&answers, self.limit.into(), |load| match self.sort {
            Sort::Requests => load.requests_per_second(),
            Sort::Reads => load.reads_per_second,
            Sort::Writes => load.writes_per_second,
            Sort::Bytes => load.bytes_per_second.unwrap_or_default(),
            Sort::Latency => load.latency_ms.unwrap_or_default(),
        });
        Report { seconds: self.seconds, members: answers.iter().map(member).collect(), silent, missing, top }
    }
}

impl Report {
    fn outcome(&self) -> anyhow::Result<()> {
        let mut faults: Vec<_> = self.silent.iter().map(|it| format!("{}: {}", it.name, it.error)).collect();
        if self.members.is_empty() {
            let message = format!("no member could be measured\n{}", faults.join("\n"));
            let is_denied = self.silent.iter().any(|it| it.exit == Some(Exit::Denied));
            return Err(if is_denied { Exit::Denied } else { Exit::Unreachable }.because(message));
        }
        if !self.missing.is_empty() {
            faults.insert(0, format!("the figures lack {}", text::members(&self.missing)));
        }
        faults
            .extend(self.members.iter().filter(|it| !it.serving).map(|it| format!("member {} does not serve", it.id)));
        if faults.is_empty() { Ok(()) } else { Err(Exit::Degraded.because(faults.join("\n"))) }
    }
}
