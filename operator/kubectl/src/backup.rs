use anyhow::anyhow;
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};
use quorate_shell::{Exit, output};
use serde::Deserialize;
use serde_json::json;

use crate::cluster::Name;
use crate::kubernetes::{Kubernetes, custom_resource, explain};
use crate::resource;
use crate::waiting::{Progress, Waiting};

const KIND: &str = "CoordinationBackup";

#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    cluster: Name,
    /// Take no backup, but test the newest by restoring it into scratch space
    #[arg(long)]
    drill: bool,
    /// The name of the CoordinationBackup [default: the cluster's, with a random suffix]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

impl Backup {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        if cluster.spec.backup.is_none() {
            return Err(Exit::Conflict.because(format!("{} has nowhere to keep one; set spec.backup", cluster.name)));
        }
        let (action, done) = if self.drill { ("Drill", "Proved") } else { ("Backup", "Took") };
        let mut request = DynamicObject::new("", &custom_resource(KIND))
            .data(json!({"spec": {"cluster": cluster.name, "action": action}}));
        request.metadata.generate_name = self.name.is_none().then(|| format!("{}-", cluster.name));
        request.metadata.name = self.name;
        let backups = kubernetes.custom_api(KIND);
        let name = backups.create(&PostParams::default(), &request).await.map_err(explain)?.name_any();
        output::remark(format!("Created {KIND} {name}."));
        let poll = async || {
            let backup = backups.get(&name).await.map_err(explain)?;
            let field = |key: &str| backup.data["status"][key].as_str();
            match field("phase") {
                Some("Succeeded") => {
                    let details = Option::deserialize(&backup.data["status"]["backup"])?;
                    let details =
                        details.map_or("the backup".to_owned(), |details| format!("backup {}", describe(&details)));
                    Ok(Progress::Done(format!("{done} {details}.")))
                }
                Some("Failed") => Err(anyhow!("{name} failed: {}", field("message").unwrap_or("no cause given"))),
                phase => Ok(Progress::Pending(field("message").or(phase).map(String::from))),
            }
        };
        self.waiting.until(poll).await
    }
}

pub fn describe(backup: &resource::Backup) -> String {
    let resource::Backup { id, time, zxid, nodes, bytes } = backup;
    format!("{id}: {nodes} znodes in {bytes} bytes, as of {time} and zxid {zxid}")
}
