//! Watches members through their four-letter words.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_shell::{Address, Mechanism, Target};

use super::{Moment, Schedule, parse};
use crate::exam::{self, Answer, MAX_LISTED_WATCHES};
use crate::{Facts, Look, Member, Source, Unexamined, Watches};

/// Fills in `facts.members`. Returns the addresses that served to the end, followers first.
pub async fn watch(target: &Target, window: Duration, facts: &mut Facts) -> Vec<Address> {
    let mut probes: Vec<_> = target.servers.addresses.iter().map(|address| Probe::new(target, address)).collect();
    let mut schedule = Schedule::new(window);
    while probes.iter().any(|probe| probe.silence.is_none())
        && let Some(moment) = schedule.next().await
    {
        let heard = probes.iter_mut().filter(|probe| probe.silence.is_none());
        join_all(heard.map(|probe| probe.sample(moment, &schedule))).await;
    }

    probes.sort_by_key(|probe| probe.member.looks.last().is_some_and(|look| look.leads));
    let serving = probes.iter().filter(|probe| probe.silence.is_none() && !probe.member.is_down);
    let serving = serving.map(|probe| probe.address.clone()).collect();
    for Probe { member, silence, .. } in probes {
        facts.unexamined.extend(silence.map(|why| Unexamined::new(format!("the member at {}", member.name), why)));
        facts.members.extend(by_id(member));
    }
    facts.members.sort_by(|left, right| left.name.cmp(&right.name));
    serving
}

/// Behind a load balancer one address is several members, whose counts must not be compared with each other.
fn by_id(mut member: Member) -> Vec<Member> {
    let mut looks = BTreeMap::<_, Vec<_>>::new();
    for look in std::mem::take(&mut member.looks) {
        looks.entry(look.id).or_default().push(look);
    }
    if looks.is_empty() {
        return Vec::from_iter(member.is_down.then_some(member));
    }
    let name = |id: Option<u64>| id.map_or(member.name.clone(), |id| format!("member {id} ({})", member.name));
    looks.into_iter().map(|(id, looks)| Member { name: name(id), looks, ..member.clone() }).collect()
}

struct Probe<'a> {
    target: &'a Target,
    address: &'a Address,
    member: Member,
    /// Why it is asked no more. Waiting for it at every look would hold up the others.
    silence: Option<String>,
    /// Each word is refused only once, since a server logs every refusal.
    refusals: BTreeMap<&'static str, String>,
}

impl<'a> Probe<'a> {
    fn new(target: &'a Target, address: &'a Address) -> Self {
        let member = Member { name: address.to_string(), ..Member::default() };
        Self { target, address, member, silence: None, refusals: BTreeMap::new() }
    }

    async fn sample(&mut self, moment: Moment, schedule: &Schedule) {
        match self.look(moment).await {
            Ok(look) => {
                self.member.is_down = look.is_none();
                look.into_iter().for_each(|look| self.member.add(look, moment, schedule));
            }
            Err(error) => self.silence = Some(format!("it does not answer four-letter words: {error:#}")),
        }
    }

    /// `None` while it does not serve.
    async fn look(&mut self, moment: Moment) -> anyhow::Result<Option<Look>> {
        let text = self.target.word(self.address, "srvr").await?;
        if text.contains("not currently serving") {
            return Ok(None);
        }
        let mut look = parse::srvr(&text).ok_or_else(|| anyhow::anyhow!("its answer to srvr is not ZooKeeper's"))?;
        if look.is_quorate && !self.refusals.contains_key(exam::WORD) {
            match self.exam(moment).await? {
                Answer::Look(look) => return Ok(Some(look)),
                Answer::NotServing => return Ok(None),
                Answer::Refused(why) => _ = self.refusals.insert(exam::WORD, why),
            }
        }

        look.metrics = self.word("mntr", Source::Metrics).await?.map(|text| parse::mntr(&text)).unwrap_or_default();
        look.id = look.metric("quorate_member_id").map(|id| id as u64);
        look.sessions = self.word("cons", Source::Sessions).await?.map(|text| parse::cons(&text));
        if !look.is_quorate
            && let Some([left, most]) = self.allowed("envi").await?.as_deref().and_then(parse::envi)
        {
            look.metrics.extend([("heap_available_bytes".into(), left), ("heap_limit_bytes".into(), most)]);
        }
        if moment.with_watches {
            self.add_watches(&mut look).await?;
        }
        Ok(Some(look))
    }

    async fn exam(&self, moment: Moment) -> anyhow::Result<Answer> {
        let Some(login) = &self.target.login else {
            return Ok(Answer::Refused("no superuser's password was given".into()));
        };
        if login.mechanism == Mechanism::Sasl && self.target.tls.is_none() {
            return Ok(Answer::Refused("a password meant for SASL is not sent without TLS".into()));
        }
        let credential = format!("{}:{}", login.user, login.password);
        let request = exam::Request { version: exam::VERSION, credential, with_watches: moment.with_watches };
        let line = format!("{}{}\n", exam::WORD, serde_json::to_string(&request)?);
        let answer = serde_json::from_str(&self.target.word(self.address, &line).await?);
        Ok(answer.unwrap_or_else(|_| Answer::Refused("its answer to exam is in an unknown form".into())))
    }

    async fn add_watches(&mut self, look: &mut Look) -> anyhow::Result<()> {
        let total = match look.metric("watch_count") {
            Some(total) if total <= MAX_LISTED_WATCHES as f64 => total as u64,
            Some(_) => return Ok(()),
            None => {
                let why = "without mntr it is not known whether the watches are few enough to list";
                self.member.withheld.insert(Source::Watches, why.into());
                return Ok(());
            }
        };
        let Some(text) = self.word("wchc", Source::Watches).await? else { return Ok(()) };
        let (mut watches, mut counts) = (Watches { unlisted: total, ..Watches::default() }, BTreeMap::new());
        for (session, path) in parse::wchc(&text) {
            watches.by_path.entry(path.to_owned()).or_default().of_node.push(session);
            watches.unlisted = watches.unlisted.saturating_sub(1);
            *counts.entry(session).or_default() += 1;
        }
        for session in look.sessions.iter_mut().flatten() {
            session.watches = Some(counts.get(&session.id).copied().unwrap_or(0));
        }
        look.watches = Some(watches);
        Ok(())
    }

    /// Notes why `source` is missing, if the word is refused.
    async fn word(&mut self, word: &'static str, source: Source) -> anyhow::Result<Option<String>> {
        let text = self.allowed(word).await?;
        if let Some(refusal) = self.refusals.get(word) {
            let why = match self.refusals.get(exam::WORD) {
                Some(other) => format!("{other}, and {refusal}"),
                None => refusal.clone(),
            };
            self.member.withheld.insert(source, why);
        }
        Ok(text)
    }

    async fn allowed(&mut self, word: &'static str) -> anyhow::Result<Option<String>> {
        if self.refusals.contains_key(word) {
            return Ok(None);
        }
        let text = self.target.word(self.address, word).await?;
        if text.starts_with(&format!("{word} is not executed")) {
            self.refusals.insert(word, format!("{word} is not in 4lw.commands.whitelist"));
            return Ok(None);
        }
        Ok(Some(text))
    }
}

impl Member {
    pub fn add(&mut self, look: Look, moment: Moment, schedule: &Schedule) {
        if moment.with_watches && look.watches.is_none() {
            self.withheld.entry(Source::Watches).or_insert_with(too_many_watches);
        }
        self.looks.push(Look { at_ms: schedule.elapsed_ms(), ..look });
    }
}

fn too_many_watches() -> String {
    format!("listing more than {MAX_LISTED_WATCHES} watches would burden the member")
}
