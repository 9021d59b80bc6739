-- Argo CD's health check for every kind of quorate.io. It gets `obj`, and no string library.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function get(type)
  return conditions[type] or {}
end

local function result(health, condition)
  return { status = health, message = (condition.reason or "") .. ": " .. (condition.message or "") }
end

-- Nil once the controller has seen this spec.
local function waiting(condition)
  local seen = condition.observedGeneration or status.observedGeneration
  if condition.status == nil or (seen ~= nil and seen ~= obj.metadata.generation) then
    return { status = "Progressing", message = "Waiting for Quorate's controller to see this spec" }
  end
end

local function cluster()
  local available, progressing, degraded, ready = get("Available"), get("Progressing"), get("Degraded"), get("Ready")
  -- Neither an edit nor a pause hides an outage.
  if available.status == "False" and degraded.status == "True" then
    return result("Degraded", available)
  elseif available.status == "Unknown" then
    return result(available.reason == "Adopting" and "Progressing" or "Unknown", available)
  elseif waiting(ready) then
    return waiting(ready)
  elseif get("Secured").status == "False" and get("Secured").reason ~= "Plaintext" then
    return result("Degraded", get("Secured"))
  elseif progressing.status == "True" then
    return result("Progressing", progressing)
  elseif degraded.status == "True" then
    return result("Degraded", degraded)
  elseif progressing.reason == "Paused" then
    return result("Suspended", progressing)
  elseif ready.status == "True" then
    return result("Healthy", ready)
  elseif ready.reason == "Dormant" or ready.reason == "WaitingForWindow" then
    return result("Suspended", ready)
  end
  local transient = { PodPending = true, CertificatePending = true, RollQueued = true, Terminating = true }
  return result(transient[ready.reason] and "Progressing" or "Degraded", ready)
end

-- Covers only its Pod. The member's health is in its cluster's status.
local function member()
  local provisioned = get("Provisioned")
  local healths = {
    Running = "Healthy", Dormant = "Suspended", Retired = "Suspended", Reserved = "Progressing",
    PodPending = "Progressing", PodTerminating = "Progressing", Seeding = "Progressing", Seeded = "Progressing",
  }
  return waiting(provisioned) or result(healths[provisioned.reason] or "Degraded", provisioned)
end

local function request()
  local ready = get("Ready")
  local healths = { Complete = "Healthy", Failed = "Degraded", Refused = "Degraded" }
  return waiting(ready) or result(ready.reason == "InvalidObject" and "Unknown" or healths[status.phase] or "Progressing", ready)
end

local function user()
  local ready = get("Ready")
  -- Argo CD may create a user before its cluster, in the same sync.
  local healths = {
    AccessGranted = "Healthy", OwnCertificateNeeded = "Healthy", Paused = "Suspended", Unreachable = "Unknown",
    InvalidObject = "Unknown", Updating = "Progressing", ClusterMissing = "Progressing", EnablingAuth = "Progressing",
    CertificatePending = "Progressing", Terminating = "Progressing",
  }
  return waiting(ready) or result(healths[ready.reason] or "Degraded", ready)
end

local function broker()
  local ready, stable, quiesced = get("Ready"), get("Stable"), get("Quiesced")
  local is_idle = quiesced.status == "True" or quiesced.reason == "Paused"
  if status.phase == "Stuck" or stable.reason == "DecommissionBlocked" then
    return result("Degraded", stable)
  elseif status.phase == "Decommissioned" then
    return result("Suspended", quiesced)
  elseif ready.status == "Unknown" and (status.phase == "Running" or ready.reason == "InvalidObject") then
    return result("Unknown", ready)
  elseif status.phase == "Running" and ready.status == "False" and (is_idle or ready.reason == "QuorumLost") then
    return result("Degraded", ready)
  elseif waiting(stable) then
    return waiting(stable)
  elseif quiesced.reason == "Paused" then
    return result("Suspended", quiesced)
  end
  return result(stable.status == "True" and "Healthy" or "Progressing", stable)
end

local checks = {
  EtcdCluster = cluster, BrokerCluster = cluster, EtcdMember = member, EtcdUser = user,
  EtcdSnapshot = request, EtcdRecovery = request, Broker = broker,
}
return checks[obj.kind]()
