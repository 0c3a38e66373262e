use kube::Client;
use kube::runtime::events::Recorder;

use crate::metrics::Metrics;
use crate::nodes::Nodes;

/// What every controller shares.
pub struct Context {
    pub client: Client,
    pub nodes: Nodes,
    pub events: Recorder,
    pub metrics: Metrics,
    /// The image that new clusters run by default.
    pub image: String,
    /// The namespace that the operator runs in.
    pub namespace: String,
}
