//! `quorate recover`: a new ensemble from the survivors of one whose majority is gone.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use quorate_admin::{ChangeMembers, Client, Code, Configuration, Error, Member, Reset, Role, State, Status, Zxid};
use quorate_cli::{Members, await_status, list, say};
use quorate_settings::{Environment, Settings};

use crate::ensemble::show_statuses;

#[derive(Args)]
pub struct Recover {
    #[command(flatten)]
    survivors: Members,
    /// Recover the one stopped member that has these settings, from what is left of its files
    #[arg(long, value_name = "ZOO.CFG")]
    config: Option<PathBuf>,
    /// The ids of the lost members, or "none". It attests that they are stopped and will stay so
    #[arg(long, value_name = "ID,...")]
    confirm_stopped: Option<String>,
}

impl Recover {
    pub async fn run(self) -> anyhow::Result<()> {
        if let Some(file) = &self.config {
            return recover_stopped(file, self.confirm_stopped);
        }
        ensure!(
            !self.survivors.is_empty(),
            "name the survivors with --admin HOST:PORT,..., or stop one and give its --config"
        );
        let reports = self.survivors.statuses().await?.into_iter().collect::<Result<Vec<_>, _>>();
        let mut survivors = reports.context("every survivor in --admin must answer")?;
        let statuses: Vec<_> = survivors.iter().map(|(_, status)| status.clone()).collect();
        show_statuses(&statuses)?;
        let (client, best) = survivors.remove(choose(&statuses)?);
        let (Some(ensemble), Some(former)) = (best.ensemble.clone(), &best.configuration) else {
            bail!("no survivor holds any data");
        };

        let known = former.members.iter().map(|server| server.id).chain(former.outgoing.iter().copied());
        let lost: BTreeSet<_> = known.filter(|&id| statuses.iter().all(|status| status.id != id)).collect();
        say!("\nMember {} has the longest history, and the new ensemble starts from it.", best.id)?;
        confirm(self.confirm_stopped, best.last_zxid, &lost)?;

        client.recover(&quorate_admin::Recover { ensemble, last_zxid: best.last_zxid }).await?;
        let is_serving = |status: &Status| status.state == State::Leading && status.serving;
        let leader = await_status(&client, "the new ensemble serves", is_serving).await?;
        say!(
            "Member {} leads the new ensemble {}, which refuses the old one's members.",
            best.id,
            list(&leader.ensemble)
        )?;

        for (other, status) in &survivors {
            let failed = || format!("member {} has not joined; use `quorate ensemble reset` on it", status.id);
            other.reset(&Reset { disk: status.disk.clone() }).await.with_context(failed)?;
            // One at a time, or empty members could make a majority of their own and found another ensemble.
            await_status(other, "it has joined", |now| now.ensemble == leader.ensemble).await.with_context(failed)?;
        }
        restore_membership(&client, former, &statuses).await
    }
}

/// For a member that refuses to start, or has no admin address.
fn recover_stopped(file: &Path, confirmation: Option<String>) -> anyhow::Result<()> {
    let settings = Settings::load(file, &Environment::of_process())?;
    let mut supervisor = quorate_runtime::supervisor(&settings, None);
    let (last, configuration) = supervisor.recovery_point()?;
    let known = configuration.members.keys().chain(configuration.outgoing.iter().flat_map(|servers| servers.keys()));
    let lost = known.map(|member| member.0).filter(|id| *id != settings.id).collect();
    confirm(confirmation, last, &lost)?;
    let ensemble = supervisor.recover(quorate_runtime::clock::now())?.ensemble;
    Ok(say!("Member {} is the sole voter of the new ensemble {ensemble}. Start it.", settings.id)?)
}

/// The index of the survivor to start from.
fn choose(survivors: &[Status]) -> anyhow::Result<usize> {
    let mut ids = BTreeSet::new();
    for status in survivors {
        ensure!(ids.insert(status.id), "member {} is named twice", status.id);
        ensure!(status.leader.is_none(), "member {} has a leader, so its ensemble needs no recovery", status.id);
        if let Some(trouble) = &status.disk_trouble {
            bail!("member {} cannot use its disk, so repair it or leave it out: {trouble}", status.id);
        }
    }
    let ensembles: BTreeSet<_> = survivors.iter().filter_map(|status| status.ensemble.as_ref()).collect();
    ensure!(ensembles.len() <= 1, "these members belong to different ensembles; name the survivors of one");
    (0..survivors.len()).max_by_key(|&index| survivors[index].last_zxid).context("there is no survivor")
}

fn confirm(given: Option<String>, last: Zxid, lost: &BTreeSet<u64>) -> anyhow::Result<()> {
    say!("Any write after {last} is lost, even if it was acknowledged.")?;
    say!("Every session ends, and its ephemeral nodes and locks with it.")?;
    say!("Lost members: {}. If they still run elsewhere, they go on granting the same locks.", list(lost))?;
    let expected = list(lost);
    let mut answer = given.clone().unwrap_or_default();
    if given.is_none() && io::stdin().is_terminal() {
        say!("\nOnce they are stopped and will stay so, type {expected} to go on:")?;
        io::stdin().read_line(&mut answer)?;
    }
    let words = |text: &str| text.split(',').map(|word| word.trim().to_owned()).collect::<BTreeSet<_>>();
    ensure!(
        words(&answer) == words(&expected),
        "nothing was changed; once the lost members are stopped, repeat this with --confirm-stopped {expected}"
    );
    Ok(())
}

/// Adds the other survivors back to the configuration, with their former roles.
async fn restore_membership(leader: &Client, former: &Configuration, survivors: &[Status]) -> anyhow::Result<()> {
    let servers = former.members.iter().filter(|server| survivors.iter().any(|status| status.id == server.id));
    let mut members: Vec<_> =
        servers.map(|server| Member { id: server.id, address: server.address.clone(), role: server.role }).collect();
    let status = await_status(leader, "the other survivors catch up", |status| {
        let is_caught_up =
            |id| id == status.id || status.followers.iter().any(|other| other.id == id && other.caught_up);
        members.iter().all(|member| is_caught_up(member.id))
            && status.configuration.as_ref().is_some_and(|now| !now.changing)
    })
    .await?;
    if members.iter().all(|member| member.id == status.id) {
        return Ok(());
    }
    for member in members.iter_mut().filter(|member| member.id == status.id) {
        member.role = Role::Voter;
    }
    let ids = list(members.iter().map(|member| member.id));
    let from_version = status.configuration.map(|now| now.version).unwrap_or_default();
    match leader.change_members(&ChangeMembers { from_version, members, preferred: Vec::new() }).await {
        Ok(()) => Ok(say!("Its members are {ids}.")?),
        Err(Error::Refused { refusal, .. }) if refusal.code == Code::Invalid => {
            Ok(say!("The other survivors have caught up. They were not added back to the configuration: {refusal}")?)
        }
        Err(error) => {
            Err(error).context("the other survivors are not in the configuration; use `quorate ensemble members add`")
        }
    }
}
