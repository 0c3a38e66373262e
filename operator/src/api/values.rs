//! Checks that the values schema of the chart quorate-cluster matches the resources that it declares.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::generated::{NOTICE, assert_current};
use super::{CoordinationCluster, CoordinationTenant};

fn spec_of<K: CustomResourceExt>() -> Value {
    plain(&json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
}

/// Plain JSON Schema, which unlike the API server's refuses a misspelt field rather than drop it.
fn plain(schema: &Value) -> Value {
    const KEPT: [&str; 10] =
        ["type", "enum", "required", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
    let mut result = json!({});
    for (key, value) in schema.as_object().into_iter().flatten() {
        match key.as_str() {
            "properties" => {
                result[key] = value.as_object().unwrap().iter().map(|(name, field)| (name, plain(field))).collect();
                result["additionalProperties"] = false.into();
            }
            "items" | "additionalProperties" => result[key] = plain(value),
            kept if KEPT.contains(&kept) => result[key] = value.clone(),
            _ => {}
        }
    }
    result
}

#[test]
fn the_cluster_charts_schema_is_current() {
    let mut tenant = spec_of::<CoordinationTenant>();
    // The chart fills in the cluster.
    let cluster = tenant["properties"].as_object_mut().unwrap().remove("cluster").unwrap();
    tenant["required"].as_array_mut().unwrap().retain(|name| name != "cluster");
    tenant["properties"]["namespace"] = cluster["properties"]["namespace"].clone();
    // Null takes away a tenant that an earlier values file gave.
    tenant["type"] = json!(["object", "null"]);

    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": NOTICE,
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "global": {"type": "object"},
            "enabled": {"type": "boolean", "description": "For a parent chart's condition."},
            "name": {"type": "string", "maxLength": 40},
            "labels": texts,
            "annotations": texts,
            "cluster": spec_of::<CoordinationCluster>(),
            "tenants": {"type": "object", "additionalProperties": tenant},
        },
    });
    assert_current("charts/quorate-cluster/values.schema.json", &format!("{schema:#}\n"));
}
