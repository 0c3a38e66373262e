//! `kubectl quorate restore`: makes a CoordinationRestore, or approves one, and follows it.

use anyhow::{Context, anyhow};
use clap::ArgGroup;
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use quorate_admin::{SubtreeNode, SubtreeReport};
use quorate_shell::{Exit, output};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cluster::{Cluster, Name};
use crate::kubernetes::{Kubernetes, custom_resource, explain};
use crate::moment::Moment;
use crate::waiting::{Progress, Waiting};

const KIND: &str = "CoordinationRestore";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("request").required(true).args(["subtree", "approve"])))]
#[command(group(ArgGroup::new("when").multiple(true).args(["time", "zxid", "backup"])))]
pub struct Restore {
    #[command(flatten)]
    cluster: Name,
    /// Show how this subtree differs from its state at that moment, and with --yes put it back
    #[arg(long, value_name = "PATH", value_parser = parse_path, requires = "when")]
    subtree: Option<String>,
    #[command(flatten)]
    moment: Moment,
    /// Also undo what was changed or created in the subtree since
    #[arg(long)]
    revert_newer: bool,
    /// Make the changes, without showing them first
    #[arg(long)]
    yes: bool,
    /// The name of the CoordinationRestore [default: the cluster's, with a random suffix]
    #[arg(long)]
    name: Option<String>,
    /// Make exactly the changes that this CoordinationRestore has shown
    #[arg(long, value_name = "NAME", conflicts_with_all = ["when", "revert_newer", "yes", "name"])]
    approve: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    waiting: Waiting,
}

fn parse_path(text: &str) -> Result<String, &'static str> {
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(char::is_control);
    let is_path = text == "/" || text.strip_prefix('/').is_some_and(|names| names.split('/').all(is_name));
    is_path.then(|| text.to_owned()).ok_or("write a node's full path, such as /config, with no slash at its end")
}

/// A CoordinationRestore's name and status.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    name: String,
    phase: String,
    message: Option<String>,
    failure: Option<String>,
    plan: Option<Plan>,
    approval: Option<String>,
    made: Option<u64>,
    job: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Plan {
    backup: String,
    zxid: String,
    to_change: u64,
    kept: u64,
    unchanged: u64,
    nodes: Vec<SubtreeNode>,
}

impl Status {
    fn of(object: &DynamicObject) -> anyhow::Result<Self> {
        let status = Option::<Self>::deserialize(&object.data["status"]);
        let status = status.with_context(|| format!("cannot read the status of {}", object.name_any()))?;
        Ok(Self { name: object.name_any(), ..status.unwrap_or(Self { phase: "Pending".into(), ..Self::default() }) })
    }

    fn is_final(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    fn outcome(&self) -> anyhow::Result<()> {
        let message = format!("{} failed: {}", self.name, self.message.as_deref().unwrap_or("no cause given"));
        let exit = match self.failure.as_deref() {
            _ if self.phase != "Failed" => return Ok(()),
            Some("Invalid") => Exit::Usage,
            Some("Unreachable") => Exit::Unreachable,
            Some("NotAllowed") => Exit::Denied,
            Some("NotFound") => Exit::NotFound,
            Some("Conflict") => Exit::Conflict,
            Some("OutcomeUnknown") => Exit::Unknown,
            _ => return Err(anyhow!(message)),
        };
        Err(exit.because(message))
    }
}

impl Restore {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let (cluster, api) = (self.cluster.read(kubernetes).await?, kubernetes.custom_api(KIND));
        check_restorable(&cluster)?;
        let object = match &self.approve {
            Some(name) => approve_plan(&api, &cluster, name).await?,
            None => self.create(&api, &cluster).await?,
        };
        let (name, is_approved) = (object.name_any(), self.yes || self.approve.is_some());
        let poll = async || {
            let now = api.get_opt(&name).await.map_err(explain)?.filter(|now| now.uid() == object.uid());
            let exit = if is_approved { Exit::Unknown } else { Exit::NotFound };
            let now = now.ok_or_else(|| exit.because(format!("{KIND} {name} was deleted before it finished")))?;
            let status = Status::of(&now)?;
            let is_current =
                now.data["status"]["conditions"][0]["observedGeneration"] == json!(now.metadata.generation);
            Ok(match status.phase.as_str() {
                _ if status.is_final() => Progress::Done(status),
                "AwaitingApproval" if is_current => Progress::Done(status),
                "AwaitingApproval" => Progress::Pending(None),
                _ => Progress::Pending(status.message),
            })
        };
        let Some(status) = self.waiting.for_value(poll).await? else {
            return if self.json { output::json(&json!(Status::of(&object)?)) } else { Ok(()) };
        };
        let shown = if self.json { output::json(&json!(status)) } else { show(&status, &cluster) };
        if is_approved && !status.is_final() {
            return Err(Exit::Conflict.because(status.message.unwrap_or_default()));
        }
        status.outcome().and(shown)
    }

    async fn create(&self, api: &Api<DynamicObject>, cluster: &Cluster) -> anyhow::Result<DynamicObject> {
        let Moment { time, zxid, backup } = &self.moment;
        let to = json!({"time": time, "zxid": zxid, "backup": backup});
        let spec = json!({"cluster": cluster.name, "path": self.subtree, "to": to, "revertNewer": self.revert_newer});
        let mut request = DynamicObject::new("", &custom_resource(KIND)).data(json!({"spec": spec}));
        request.metadata.generate_name = self.name.is_none().then(|| format!("{}-", cluster.name));
        request.metadata.name.clone_from(&self.name);
        let created = api.create(&PostParams::default(), &request).await.map_err(explain)?;
        output::remark(format!("Created {KIND} {}.", created.name_any()));
        if self.yes { set_approval(api, &created, created.uid()).await } else { Ok(created) }
    }
}

/// The operator would wait instead, which suits GitOps but not a person.
fn check_restorable(cluster: &Cluster) -> anyhow::Result<()> {
    let name = &cluster.name;
    if cluster.spec.backup.is_none() {
        return Err(Exit::Conflict.because(format!("{name} has no spec.backup, and so no backups to restore from")));
    }
    if cluster.spec.paused {
        return Err(Exit::Conflict.because(format!("{name} is paused; set spec.paused to false first")));
    }
    if !cluster.status.conditions.iter().any(|it| it.kind == "Available" && it.status == "True") {
        return Err(Exit::Unreachable.because(format!("{name} does not serve; see `kubectl quorate status {name}`")));
    }
    Ok(())
}

/// One that is approved already is left as it is, so that the command can be repeated.
async fn approve_plan(api: &Api<DynamicObject>, cluster: &Cluster, name: &str) -> anyhow::Result<DynamicObject> {
    let object = api.get(name).await.map_err(explain)?;
    if object.data["spec"]["cluster"] != cluster.name.as_str() {
        return Err(Exit::Conflict.because(format!("{KIND} {name} is not of the cluster {}", cluster.name)));
    }
    let status = Status::of(&object)?;
    match status.approval {
        Some(approval) => set_approval(api, &object, Some(approval)).await,
        None if status.is_final() || object.data["spec"]["approval"].is_string() => Ok(object),
        None => Err(Exit::Conflict.because(format!("{name} has no plan to approve yet"))),
    }
}

async fn set_approval(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    approval: Option<String>,
) -> anyhow::Result<DynamicObject> {
    let parameters = PatchParams { field_manager: Some("kubectl-quorate".to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "spec": {"approval": approval}}));
    api.patch(&object.name_any(), &parameters, &patch).await.map_err(|error| match explain(error) {
        error if Exit::of(&error) == Some(Exit::Unreachable) => {
            Exit::Unknown.because(format!("{} may or may not be approved: {error}", object.name_any()))
        }
        error => error,
    })
}

fn show(status: &Status, cluster: &Cluster) -> anyhow::Result<()> {
    let Some(Plan { backup, zxid, to_change, kept, unchanged, nodes }) = &status.plan else { return Ok(()) };
    let flags = &cluster.kubernetes.flags;
    output::line(format!("Read backup {backup} and the archived log through {zxid}."))?;
    nodes.iter().try_for_each(|node| output::line(node.to_string()))?;
    let more = (to_change + kept).saturating_sub(nodes.len() as u64);
    if let Some(job) = status.job.as_ref().filter(|_| more > 0) {
        output::line(format!("... and {more} more, which this lists: kubectl logs job/{job} {flags}"))?;
    }
    let counts = SubtreeReport { to_change: *to_change, kept: *kept, unchanged: *unchanged, ..Default::default() };
    output::line(counts.summary())?;
    match status.phase.as_str() {
        "AwaitingApproval" => output::line(format!(
            "Nothing was changed. To go ahead: kubectl quorate restore {} --approve {} {flags}",
            cluster.name, status.name
        )),
        "Succeeded" => output::line(format!("{}.", status.message.as_deref().unwrap_or("Done"))),
        _ => Ok(()),
    }
}
