//! `quorate tenant`: managing tenants without Kubernetes.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, Subcommand};
use quorate_admin::{Client, Credential, DeclareTenant, Limit, LimitAction, Measure, TenantReport, reader_name};
use quorate_cli::{Members, list, say, table};

#[derive(Args)]
pub struct Tenant {
    #[command(flatten)]
    members: Members,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show every tenant, with its root and its usage
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one tenant, and its usage against each limit
    Show {
        /// The tenant
        name: String,
    },
    /// Create a tenant, or change what is given here and leave the rest
    Declare(Box<Declare>),
    /// Revoke a tenant's credentials. Its data stays, for superusers alone, until it is declared again
    Remove {
        /// The tenant
        name: String,
        /// Delete its root and all below it too
        #[arg(long)]
        delete_data: bool,
        /// Act for the program that manages it
        #[arg(long, default_value = "", hide_default_value = true)]
        manager: String,
    },
}

#[derive(Args)]
struct Declare {
    /// Also its user name
    name: String,
    /// A new tenant needs one, and it cannot change
    #[arg(long, value_name = "PATH")]
    root: Option<String>,
    /// Whom to ask about it
    #[arg(long)]
    owner: Option<String>,
    /// What it is for
    #[arg(long)]
    purpose: Option<String>,
    /// The passwords to accept, one on each line. To rotate, list the old and the new, and later only the new
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The same for the user NAME_reader, who can only read
    #[arg(long, value_name = "FILE")]
    reader_password_file: Option<PathBuf>,
    /// A client certificate's subject that counts as the tenant. Repeat it for more, or give "" for none
    #[arg(long)]
    subject: Option<Vec<String>>,
    /// The same for its reader
    #[arg(long, value_name = "SUBJECT")]
    reader_subject: Option<Vec<String>>,
    /// A Kerberos principal that counts as the tenant: NAME@REALM, NAME/HOST@REALM or NAME/*@REALM. Repeat it for more,
    /// or give "" for none
    #[arg(long)]
    principal: Option<Vec<String>>,
    /// The same for its reader
    #[arg(long, value_name = "PRINCIPAL")]
    reader_principal: Option<Vec<String>>,
    /// The only networks from which its credentials count, or "" for all
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',')]
    allow: Option<Vec<String>>,
    /// MEASURE=MAX refuses, MEASURE=MAX:warn only warns, and MEASURE=none lifts the limit. The measures are nodes,
    /// bytes, bytesPerNode, depth, children, watches, connections and requestsPerSecond
    #[arg(long, value_name = "MEASURE=MAX,...", value_delimiter = ',', value_parser = parse_limit)]
    limit: Vec<(Measure, Option<Limit>)>,
    /// Take a root that already holds data, which its present users then lose
    #[arg(long)]
    adopt: bool,
}

impl Tenant {
    pub async fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::List { json } => {
                let tenants = gather(&self.members).await?.1;
                if json {
                    return Ok(say!("{}", serde_json::to_string_pretty(&quorate_admin::Tenants { tenants })?)?);
                }
                let rows = tenants.into_iter().map(|TenantReport { tenant, removed, usage, .. }| {
                    let state = if removed { "removed" } else { "active" }.into();
                    let [nodes, bytes, watches, connections] =
                        [usage.nodes, usage.bytes, usage.watches, usage.connections].map(|count| count.to_string());
                    [tenant.name, tenant.root, state, nodes, bytes, watches, connections, tenant.owner, tenant.purpose]
                });
                Ok(table(
                    ["NAME", "ROOT", "STATE", "NODES", "BYTES", "WATCHES", "CONNECTIONS", "OWNER", "PURPOSE"],
                    rows,
                )?)
            }
            Action::Show { name } => show(&find(gather(&self.members).await?.1, &name)?),
            Action::Declare(declare) => declare.run(&self.members).await,
            Action::Remove { name, delete_data, manager } => {
                let (client, tenants) = gather(&self.members).await?;
                let root = find(tenants, &name)?.tenant.root;
                client.remove_tenant(&name, &manager, delete_data).await?;
                let outcome = if delete_data { "is deleted" } else { "is kept, for superusers alone" };
                Ok(say!("Tenant {name} is removed. The data under {root} {outcome}.")?)
            }
        }
    }
}

impl Declare {
    async fn run(self, members: &Members) -> anyhow::Result<()> {
        let (client, tenants) = gather(members).await?;
        let present = find(tenants, &self.name).ok();
        ensure!(present.is_some() || self.root.is_some(), "a new tenant needs --root");
        let mut tenant = present.map(|report| report.tenant).unwrap_or_default();
        (tenant.name, tenant.manager) = (self.name, String::new());
        for (field, given) in
            [(&mut tenant.root, self.root), (&mut tenant.owner, self.owner), (&mut tenant.purpose, self.purpose)]
        {
            given.into_iter().for_each(|given| *field = given);
        }
        for (field, given) in [
            (&mut tenant.subjects, self.subject),
            (&mut tenant.reader_subjects, self.reader_subject),
            (&mut tenant.principals, self.principal),
            (&mut tenant.reader_principals, self.reader_principal),
            (&mut tenant.allowed_networks, self.allow),
        ] {
            given.into_iter().for_each(|given| *field = given.into_iter().filter(|item| !item.is_empty()).collect());
        }
        for (measure, limit) in self.limit {
            match limit {
                Some(limit) => tenant.limits.insert(measure, limit),
                None => tenant.limits.remove(&measure),
            };
        }
        let request = DeclareTenant {
            credentials: self.password_file.map(|file| credentials(&tenant.name, file)).transpose()?,
            reader_credentials: self
                .reader_password_file
                .map(|file| credentials(&reader_name(&tenant.name), file))
                .transpose()?,
            adopt: self.adopt,
            tenant,
        };
        client.declare_tenant(&request).await?;

        let TenantReport { tenant, passwords, .. } = find(client.tenants().await?.tenants, &request.tenant.name)?;
        ensure!(
            (&tenant.principals, &tenant.reader_principals)
                == (&request.tenant.principals, &request.tenant.reader_principals),
            "the tenant is declared, but without those principals; upgrade the members if they run the first release"
        );
        say!("Tenant {} has the root {}.", tenant.name, tenant.root)?;
        if passwords == 0 && tenant.subjects.is_empty() && tenant.principals.is_empty() {
            say!("Nobody can write there until it has a --password-file, a --subject or a --principal.")?;
        }
        Ok(())
    }
}

/// The tenants as the most advanced member has them, with the usage summed over all members.
async fn gather(members: &Members) -> anyhow::Result<(Client, Vec<TenantReport>)> {
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    for report in members.statuses_most_advanced_first().await? {
        let answer = async {
            let (client, status) = report?;
            anyhow::Ok((status.ensemble, client.tenants().await?.tenants, client))
        };
        match answer.await {
            Ok(answer) => answers.push(answer),
            Err(error) => failures.push(error.to_string()),
        }
    }
    let mut answers = answers.into_iter();
    let (ensemble, mut tenants, client) = answers.next().ok_or_else(|| anyhow!("{}", failures.join("; ")))?;
    failures.iter().for_each(|failure| eprintln!("quorate: a member's usage is left out: {failure}"));
    for (others_ensemble, others, _) in answers {
        ensure!(others_ensemble == ensemble, "these members belong to different ensembles; name the members of one");
        for other in others {
            let Ok(index) = tenants.binary_search_by(|report| report.tenant.name.cmp(&other.tenant.name)) else {
                continue;
            };
            let (sum, other) = (&mut tenants[index].usage, other.usage);
            sum.watches += other.watches;
            sum.connections += other.connections;
            sum.requests += other.requests;
            for (sum, other) in [(&mut sum.refused, other.refused), (&mut sum.warned, other.warned)] {
                other.into_iter().for_each(|(measure, count)| *sum.entry(measure).or_default() += count);
            }
        }
    }
    Ok((client, tenants))
}

fn find(tenants: Vec<TenantReport>, name: &str) -> anyhow::Result<TenantReport> {
    let found = tenants.into_iter().find(|report| report.tenant.name == name);
    found.with_context(|| format!("there is no tenant {name:?}; see `quorate tenant list`"))
}

fn show(report: &TenantReport) -> anyhow::Result<()> {
    let TenantReport { tenant, usage, .. } = report;
    let networks = if tenant.allowed_networks.is_empty() { "all".into() } else { list(&tenant.allowed_networks) };
    let facts = [
        ("Root", tenant.root.clone()),
        ("State", if report.removed { "removed" } else { "active" }.into()),
        ("Owner", tenant.owner.clone()),
        ("Purpose", tenant.purpose.clone()),
        ("Manager", tenant.manager.clone()),
        ("Passwords", format!("{}, and {} to read", report.passwords, report.reader_passwords)),
        ("Subjects", tenant.subjects.join("; ")),
        ("Reader's subjects", tenant.reader_subjects.join("; ")),
        ("Principals", tenant.principals.join("; ")),
        ("Reader's principals", tenant.reader_principals.join("; ")),
        ("Networks", networks),
        ("Requests", usage.requests.to_string()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    table(["Name", &tenant.name], facts.map(|(key, value)| [key.into(), value]))?;
    say!("")?;
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let rows = Measure::ALL.into_iter().map(|measure| {
        let limit = tenant.limits.get(&measure);
        let action = limit.map_or("-", |limit| if limit.action == LimitAction::Warn { "warn" } else { "refuse" });
        let [refused, warned] = [&usage.refused, &usage.warned].map(|counts| number(counts.get(&measure).copied()));
        [
            measure.name().into(),
            number(usage.of(measure)),
            number(limit.map(|limit| limit.max)),
            action.into(),
            refused,
            warned,
        ]
    });
    Ok(table(["MEASURE", "USED", "LIMIT", "ACTION", "REFUSED", "WARNED"], rows)?)
}

fn credentials(user: &str, file: PathBuf) -> anyhow::Result<Vec<Credential>> {
    let text = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let hashes = |password: &str| {
        // Clients disagree on how to encode anything else.
        ensure!(
            password.bytes().all(|byte| byte.is_ascii_graphic()),
            "a password in {} holds a space, or is not ASCII",
            file.display()
        );
        Ok(Credential::new(user, password.as_bytes()))
    };
    text.lines().filter(|line| !line.is_empty()).map(hashes).collect()
}

fn parse_limit(text: &str) -> Result<(Measure, Option<Limit>), String> {
    let (name, value) = text.split_once('=').ok_or("write it as nodes=1000, nodes=1000:warn or nodes=none")?;
    let measure = Measure::ALL.into_iter().find(|measure| measure.name() == name);
    let measure = measure.ok_or_else(|| format!("the measures are {}", Measure::ALL.map(Measure::name).join(", ")))?;
    let (max, action) = match value.split_once(':') {
        None if value == "none" => return Ok((measure, None)),
        None => (value, LimitAction::Refuse),
        Some((max, "refuse")) => (max, LimitAction::Refuse),
        Some((max, "warn")) => (max, LimitAction::Warn),
        Some(_) => return Err("the action is refuse or warn".into()),
    };
    Ok((measure, Some(Limit { max: max.parse().map_err(|_| format!("{max:?} is not a whole number"))?, action })))
}
