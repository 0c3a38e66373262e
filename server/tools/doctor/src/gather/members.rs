//! Samples members through their four-letter words.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_diagnosis::exam::{self, Answer, MAX_LISTED_WATCHES};
use quorate_diagnosis::{Facts, Member, Sample, Schedule, Source, Tick, Unexamined, Watches};
use quorate_shell::{Address, Mechanism, Target};

use super::{TokioClock, parse};

/// Fills in `facts.members`. Returns the addresses that served to the end, followers first.
pub async fn sample(target: &Target, window: Duration, facts: &mut Facts) -> Vec<Address> {
    let mut probes: Vec<_> = target.servers.addresses.iter().map(|address| Probe::new(target, address)).collect();
    let mut schedule = Schedule::new(TokioClock, window);
    while probes.iter().any(|probe| probe.failure.is_none())
        && let Some(tick) = schedule.next().await
    {
        let answering = probes.iter_mut().filter(|probe| probe.failure.is_none());
        join_all(answering.map(|probe| probe.record(tick, &schedule))).await;
    }

    probes.sort_by_key(|probe| probe.member.samples.last().is_some_and(|sample| sample.leads));
    let serving = probes.iter().filter(|probe| probe.failure.is_none() && !probe.member.is_down);
    let serving = serving.map(|probe| probe.address.clone()).collect();
    for Probe { member, failure, .. } in probes {
        facts.unexamined.extend(failure.map(|why| Unexamined::new(format!("the member at {}", member.name), why)));
        facts.members.extend(split_by_id(member));
    }
    facts.members.sort_by(|left, right| left.name.cmp(&right.name));
    serving
}

/// Behind a load balancer one address is several members, whose counts must not be compared with each other.
fn split_by_id(mut member: Member) -> Vec<Member> {
    let mut samples = BTreeMap::<_, Vec<_>>::new();
    for sample in std::mem::take(&mut member.samples) {
        samples.entry(sample.id).or_default().push(sample);
    }
    if samples.is_empty() {
        return Vec::from_iter(member.is_down.then_some(member));
    }
    let name = |id: Option<u64>| id.map_or(member.name.clone(), |id| format!("member {id} ({})", member.name));
    samples.into_iter().map(|(id, samples)| Member { name: name(id), samples, ..member.clone() }).collect()
}

struct Probe<'a> {
    target: &'a Target,
    address: &'a Address,
    member: Member,
    is_quorate: bool,
    /// Once it has failed to answer, it is not asked again: waiting for it at every tick would delay the others.
    failure: Option<String>,
    /// A word that was refused is not sent again, since a server logs every refusal.
    refusals: BTreeMap<&'static str, String>,
}

impl<'a> Probe<'a> {
    fn new(target: &'a Target, address: &'a Address) -> Self {
        let member = Member { name: address.to_string(), ..Member::default() };
        Self { target, address, member, is_quorate: false, failure: None, refusals: BTreeMap::new() }
    }

    async fn record(&mut self, tick: Tick, schedule: &Schedule<TokioClock>) {
        match self.sample(tick).await {
            Ok(sample) => {
                self.member.is_down = sample.is_none();
                sample.into_iter().for_each(|sample| self.member.add(sample, tick, schedule));
            }
            Err(error) => self.failure = Some(format!("it does not answer four-letter words: {error:#}")),
        }
    }

    /// `None` while it does not serve.
    async fn sample(&mut self, tick: Tick) -> anyhow::Result<Option<Sample>> {
        let text = self.target.four_letter_word(self.address, "srvr").await?;
        if text.contains("not currently serving") {
            return Ok(None);
        }
        let mut sample = parse::srvr(&text).ok_or_else(|| anyhow::anyhow!("its answer to srvr is not ZooKeeper's"))?;
        self.is_quorate = sample.is_quorate;
        if sample.is_quorate && !self.refusals.contains_key(exam::WORD) {
            match self.exam(tick).await? {
                Answer::Sample(sample) => return Ok(Some(sample)),
                Answer::NotServing => return Ok(None),
                Answer::Refused(why) => _ = self.refusals.insert(exam::WORD, why),
            }
        }

        sample.metrics = self.fetch("mntr", Source::Metrics).await?.map(|text| parse::mntr(&text)).unwrap_or_default();
        sample.id = sample.metric("quorate_member_id").map(|id| id as u64);
        sample.sessions = self.fetch("cons", Source::Sessions).await?.map(|text| parse::cons(&text));
        if !sample.is_quorate
            && let Some([left, limit]) = self.send_unless_refused("envi").await?.as_deref().and_then(parse::envi)
        {
            sample.metrics.extend([("heap_available_bytes".into(), left), ("heap_limit_bytes".into(), limit)]);
        }
        if tick.with_watches {
            self.add_watches(&mut sample).await?;
        }
        Ok(Some(sample))
    }

    async fn exam(&self, tick: Tick) -> anyhow::Result<Answer> {
        let Some(login) = &self.target.login else {
            return Ok(Answer::Refused("no superuser's password was given".into()));
        };
        if login.mechanism == Mechanism::Sasl && self.target.tls.is_none() {
            return Ok(Answer::Refused("a password meant for SASL is not sent without TLS".into()));
        }
        let credential = format!("{}:{}", login.user, login.password);
        let request = exam::Request { version: exam::VERSION, credential, with_watches: tick.with_watches };
        let line = format!("{}{}\n", exam::WORD, serde_json::to_string(&request)?);
        let answer = serde_json::from_str(&self.target.four_letter_word(self.address, &line).await?);
        Ok(answer.unwrap_or_else(|_| Answer::Refused("its answer to exam is in an unknown form".into())))
    }

    async fn add_watches(&mut self, sample: &mut Sample) -> anyhow::Result<()> {
        let total = match sample.metric("watch_count") {
            Some(total) if total <= MAX_LISTED_WATCHES as f64 => total as u64,
            Some(_) => return Ok(()),
            None => {
                let why = "without mntr it is not known whether the watches are few enough to list";
                self.member.unavailable.insert(Source::Watches, why.into());
                return Ok(());
            }
        };
        let Some(text) = self.fetch("wchc", Source::Watches).await? else { return Ok(()) };
        let (mut watches, mut counts) = (Watches { unlisted: total, ..Watches::default() }, BTreeMap::new());
        for (session, path) in parse::wchc(&text) {
            watches.by_path.entry(path.to_owned()).or_default().of_node.push(session);
            watches.unlisted = watches.unlisted.saturating_sub(1);
            *counts.entry(session).or_default() += 1;
        }
        for session in sample.sessions.iter_mut().flatten() {
            session.watches = Some(counts.get(&session.id).copied().unwrap_or(0));
        }
        sample.watches = Some(watches);
        Ok(())
    }

    /// Results why `source` is missing, if the word is refused.
    async fn fetch(&mut self, word: &'static str, source: Source) -> anyhow::Result<Option<String>> {
        let text = self.send_unless_refused(word).await?;
        if let Some(refusal) = self.refusals.get(word) {
            let why = match self.refusals.get(exam::WORD) {
                Some(other) => format!("{other}, and {refusal}"),
                None => refusal.clone(),
            };
            self.member.unavailable.insert(source, why);
        }
        Ok(text)
    }

    async fn send_unless_refused(&mut self, word: &'static str) -> anyhow::Result<Option<String>> {
        if self.refusals.contains_key(word) {
            return Ok(None);
        }
        let text = self.target.four_letter_word(self.address, word).await?;
        if word == "cons" && self.is_quorate && parse::is_filtered(&text) {
            let why = "a member that has tenants or requires authentication lists its clients only for a superuser";
            self.refusals.extend(["cons", "wchc"].map(|word| (word, why.to_owned())));
            return Ok(None);
        }
        if text.starts_with(&format!("{word} is not executed")) {
            self.refusals.insert(word, format!("{word} is not in 4lw.commands.whitelist"));
            return Ok(None);
        }
        Ok(Some(text))
    }
}
