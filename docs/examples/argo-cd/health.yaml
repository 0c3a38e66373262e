# Adds health checks for clusters, tenants and restores to Argo CD. Apply it with:
#
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file docs/examples/argo-cd/health.yaml
data:
  resource.customizations.health.quorate.dev_CoordinationCluster: &health |
    local needs_a_person = {
      InvalidSpec = true, BadInput = true, NameTaken = true, QuorumLost = true, DataLost = true,
      SeveralEnsembles = true, RolloutStalled = true, NotRestored = true, PodRefused = true,
      ResizeFailed = true, CopyNeedsUpgrade = true,
      ApacheUnreachable = true, CutOverFailed = true, ApacheLeadsAgain = true,
      Conflict = true, NamespaceNotAllowed = true, ClusterInvalid = true,
    }
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        local status = "Progressing"
        if obj.spec.paused or condition.reason == "ClusterPaused" or condition.reason == "MigrationAborted" then
          status = "Suspended"
        elseif condition.status == "True" then
          status = "Healthy"
        elseif needs_a_person[condition.reason] then
          status = "Degraded"
        end
        return {status = status, message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for the operator"}
  resource.customizations.health.quorate.dev_CoordinationTenant: *health
  resource.customizations.health.quorate.dev_CoordinationRestore: |
    local health = {Succeeded = "Healthy", Failed = "Degraded", AwaitingApproval = "Suspended"}
    local status = obj.status or {}
    return {status = health[status.phase or ""] or "Progressing", message = status.message}
