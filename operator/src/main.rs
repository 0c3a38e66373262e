//! The Kubernetes operator for quorate.
//!
//! Each reconcile of a cluster reads the live state (`observe`), chooses one step from that and the spec (`plan`), and
//! makes the step's calls (`execute`). Whatever must be remembered is in the `record`, so the operator may be killed
//! between any two calls.
//!
//! | To change | Go to |
//! |---|---|
//! | A step: anything that adds, removes, restarts or reconfigures members | `plan`, whose comment lists what to add |
//! | The requests behind a restart that keeps connections | `in_place` |
//! | A field of a custom resource | `api`, then run `make crds` |
//! | What a StatefulSet, Service, Job or `zoo.cfg` contains | `resources` |
//! | Users, certificates, Services or volume sizes, which need no restart | `sync` |
//! | A cluster's status and conditions | `report` |
//! | Taking over from Apache ZooKeeper | `migration` |
//! | What is deleted with a cluster | `deletion` |
//! | When a member leaves the Services because its node has gone dark | `endpoints` |
//! | When a cluster is reconciled | `controller` for watches, `reconcile` for polling |
//! | CoordinationBackups, CoordinationRestores and CoordinationTenants, which have their own controllers | `backup`, `restore`, `tenant` |

mod api;
mod backup;
mod cluster;
mod conditions;
mod context;
mod controller;
mod deletion;
mod diagnosis;
mod digest;
mod endpoints;
mod error;
mod events;
mod execute;
mod finalizer;
mod in_place;
mod install;
mod memory;
mod metrics;
mod migration;
mod nodes;
mod objects;
mod observe;
mod plan;
mod platform;
mod pods;
mod reconcile;
mod record;
mod report;
mod resources;
mod restore;
mod summary;
mod sync;
mod tenant;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use clap::{Parser, ValueEnum};
use futures_util::StreamExt;
use kube::runtime::events::{Recorder, Reporter};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};
use tracing_subscriber::EnvFilter;

use crate::context::Context;
use crate::metrics::Metrics;
use crate::nodes::Nodes;

type Failure = Box<dyn std::error::Error>;

/// Runs CoordinationClusters on Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The image that new clusters run unless their spec names one
    #[arg(long)]
    image: String,
    /// Manage only this namespace [default: all]
    #[arg(long)]
    watch_namespace: Option<String>,
    /// Apply the CRDs, and admission policies that keep them and this namespace from being deleted with the operator
    #[arg(long)]
    install_definitions: bool,
    /// The Lease, in the operator's own namespace, that makes one replica the active one
    #[arg(long, default_value = "quorate-operator")]
    lease: String,
    /// This replica's name in the Lease and in Events
    #[arg(long, env = "HOSTNAME")]
    identity: String,
    /// The port of /metrics and /livez
    #[arg(long, default_value_t = 8080)]
    http_port: u16,
    /// The form of log lines; QUORATE_LOG sets their level
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

// One thread is plenty, and keeps memory the same on a node with many cores.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_env("QUORATE_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(false);
    match arguments.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().init(),
    }
    sync::pki::provider().install_default().expect("no provider has been installed yet");

    match Box::pin(run(arguments)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("quorate-operator: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = kube::Client::try_default().await.map_err(|cause| format!("cannot find Kubernetes: {cause}"))?;
    if arguments.install_definitions {
        install::apply_definitions(&client).await.map_err(|cause| format!("cannot apply the CRDs: {cause}"))?;
    }
    let metrics = Metrics::new();
    serve_http(arguments.http_port, metrics.clone()).await?;

    let namespace = client.default_namespace().to_owned();
    let lease = LeaseManagerBuilder::new(client.clone(), &arguments.lease)
        .with_namespace(&namespace)
        .with_identity(&arguments.identity)
        .with_duration(15)
        .with_grace(5)
        .build()
        .await
        .map_err(|cause| format!("cannot use the Lease {}: {cause}", arguments.lease))?;
    let (mut is_leader, election) = lease.watch().await;

    let (nodes, node_errors) = Nodes::watch(client.clone());
    tokio::spawn(node_errors.for_each(async |error| warn!(%error, "cannot watch nodes")));
    let reporter = Reporter { controller: objects::FIELD_MANAGER.into(), instance: Some(arguments.identity) };
    let events = Recorder::new(client.clone(), reporter);
    let context = Arc::new(Context { client, nodes, events, metrics, image: arguments.image, namespace });

    let lead = async {
        is_leader.wait_for(|is_leader| *is_leader).await?;
        info!("holding the Lease");
        context.metrics.leader.set(1);
        if arguments.install_definitions {
            // Again, since a replica of an earlier release may have started in between.
            install::apply_definitions(&context.client).await?;
            tokio::spawn(install::apply_policies(context.client.clone(), context.namespace.clone()));
        }
        context.nodes.loaded().await;
        tokio::select! {
            () = controller::run(context.clone(), arguments.watch_namespace.as_deref()) => Err("the watches ended".into()),
            () = backup::controller::run(context.clone(), arguments.watch_namespace.as_deref()) => Err("the watches ended".into()),
            () = restore::controller::run(context.clone(), arguments.watch_namespace.as_deref()) => Err("the watches ended".into()),
            () = tenant::run(context.clone(), arguments.watch_namespace.as_deref()) => Err("the watches ended".into()),
            _ = is_leader.wait_for(|is_leader| !*is_leader) => Err("lost the Lease".into()),
        }
    };
    // Any step may be cut short, so there is nothing to finish before stopping.
    let outcome: Result<(), Failure> = tokio::select! {
        outcome = lead => outcome,
        () = endpoints::run(&context, arguments.watch_namespace.as_deref()) => Err("the watches ended".into()),
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    // Releasing the Lease only spares the next replica a wait for it to expire.
    drop(is_leader);
    let _ = tokio::time::timeout(Duration::from_secs(5), election).await;
    outcome
}

async fn serve_http(port: u16, metrics: Metrics) -> Result<(), Failure> {
    let addresses = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
    let listener =
        TcpListener::bind(&addresses[..]).await.map_err(|cause| format!("cannot open port {port}: {cause}"))?;
    let routes = Router::new()
        .route("/livez", get(|| async { "ok\n" }))
        .route("/metrics", get(move || std::future::ready(metrics.render())));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
