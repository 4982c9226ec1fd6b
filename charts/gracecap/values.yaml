## Image

image:
  # Where you pushed the image. Required: none is published.
  repository: ""
  # Empty means the chart's `appVersion`.
  tag: ""
  # `sha256:…`; pins the image whatever the tag points to.
  digest: ""
  # `Always`, `IfNotPresent` or `Never`.
  pullPolicy: IfNotPresent
# Such as `[{name: registry-login}]`.
imagePullSecrets: []

## Capping

pressure:
  # `false` runs the taint job alone: as a non-root user, with no access to the host.
  enabled: true
  # Host directories to read. They must hold the kubelet's settings and root directory, the pod logs and the runtime's root directory.
  hostPaths: [/var/lib, /var/log/pods, /etc]
  # Add `CAP_SYS_PTRACE`, so that files which a terminating pod has deleted but keeps open count against it.
  countDeletedFiles: false
# Log, count and emit Events, but neither delete nor signal. The taint is still removed.
dryRun: false
# Act only in these namespaces, and treat the others as in a dry run. Empty means all.
enforceNamespaces: []
# Act a margin above a hard threshold, so that the kubelet never sees it crossed.
actAhead: true
# End a terminating pod before the kubelet evicts healthy pods in its place.
protectHealthyPods: true
# Let a terminating pod that is neither stateful nor reserved be ended in place of a healthy one, though something else caused the shortage.
standIns: false
# A label selector, or a list of them, for pods that count as stateless although a StatefulSet owns them or they mount a claim.
statelessSelector: ""
# Count every pod as stateless. A database may then be ended while it saves.
allPodsStateless: false
# Also end a pod that nobody has deleted, if its status proves that the kubelet is stopping it, as at `activeDeadlineSeconds`.
includeStoppingPods: true
# End any pod whose shortened grace period has run out, pressure or not.
enforceOverdue: false
# Watch and kill at real-time priority while a terminating pod is at risk, so that busy processors cannot delay that. Adds `CAP_SYS_NICE`.
realTime: true
# How long before its foreseen kill a pod gets the signal that it has asked for; `0s` sends none. Empty means the agent's default.
lastCallLead: ""
# Namespaces whose pods are never capped.
excludeNamespaces: []
# A label selector for pods that are never capped, or a list of them.
excludeSelector: ""
# The agent's own hard threshold on `MemAvailable`; `0` disables it. Empty means the agent's default.
minMemAvailable: ""
# Replaces the kubelet's hard thresholds, such as `memory.available<200Mi`. Empty follows each node's kubelet.
evictionHard: ""
# Likewise for soft thresholds.
evictionSoft: ""
# Likewise for their periods, such as `memory.available=1m`.
evictionSoftGracePeriod: ""
# Likewise for minimum reclaim, such as `nodefs.available=1Gi`.
evictionMinimumReclaim: ""
# Likewise for the cap, in seconds.
evictionMaxPodGracePeriod: ""

## Startup taint

# Taints to remove, each `KEY` or `KEY:EFFECT`. Empty means `startup-taint.cluster-autoscaler.kubernetes.io/gracecap`.
taints: []
# Gates that must be open first: `csi-driver=NAME[:allocatable]`, `daemonset=NAMESPACE/NAME[:always]`, `condition=TYPE[=STATUS]`, `no-taint=KEY`.
waitFor: []
# How long the gates must stay open, such as `5s`. Empty means the agent's default.
gateSettle: ""
# How long a taint may be held before a Warning on the Node. Empty means the agent's default.
taintTimeout: ""
# What happens to the taint then: `keep` or `remove`.
onTaintTimeout: keep
# Put the taint back, as `NoSchedule`, while a gate is shut again.
restoreTaint: false
# How long a gate must be shut before that. Empty means the agent's default.
restoreTaintAfter: ""
# Delete pods that the taint-eviction controller has missed. Lets the agent delete any pod of its node.
taintEvictionBackstop: false

## Process

# `text` or `json`.
logFormat: text
# Where probes and metrics are served, on IPv4 and IPv6.
port: 9847
# More flags for `gracecap run`. RBAC, the admission policy and the probes follow them.
extraArgs: []
# More environment variables, as in a container's `env`.
extraEnv: []

## Permissions

serviceAccount:
  # `false` uses an existing account, given by `name`.
  create: true
  # Empty means the DaemonSet's name.
  name: ""
  # Annotations on the account.
  annotations: {}
rbac:
  # Create the ClusterRole and its binding.
  create: true
admissionPolicy:
  # Confine each agent to its own node. Left out before Kubernetes 1.30.
  enabled: true
  # Match the service account by its name alone, so that Kustomize can move the rendered manifests to another namespace.
  anyNamespace: false
# Add what GKE needs: a ResourceQuota for critical pods, and `/home/kubernetes`. Also on when the server's version or its APIs say GKE.
gke: false

## DaemonSet

# The name of every object. Empty derives it from the release's name.
fullnameOverride: ""
# Labels on every object.
commonLabels: {}
# Annotations on the DaemonSet.
annotations: {}
# Labels on the pods.
podLabels: {}
# Annotations on the pods.
podAnnotations: {}
# No memory limit: reclaim inside the agent's own cgroup would slow a kill.
resources: {requests: {cpu: 50m, memory: 32Mi}}
# Keeps the kubelet from evicting the agent, and the kernel from choosing it first.
priorityClassName: system-node-critical
# Must cover every node that boots with the taint.
nodeSelector: {kubernetes.io/os: linux}
# As in a pod's spec.
affinity: {}
# Want no pod on Fargate or virtual-kubelet nodes, which cannot run one. This is added to `affinity`.
skipVirtualNodes: true
# The agent's own taints are tolerated whatever is set here.
tolerations: [{operator: Exists}]
# Lets the agent start before the pod network does. `port` must then be free on each node.
hostNetwork: false
# Merged over the container's security context, for `seLinuxOptions` or `appArmorProfile`.
securityContext: {}
# `maxSurge` must stay 0: two agents on one node would each choose a victim.
updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}
# Timing of the probe of `/readyz`.
readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 12}
# Timing of the probe of `/healthz`. Five minutes, since a thrashing node fails probes just when the agent is needed.
livenessProbe: {periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 10}
# More volumes, such as a CA for the kubelet's certificate.
extraVolumes: []
# Where to mount them.
extraVolumeMounts: []

## Monitoring

podMonitor:
  # Create a PodMonitor. Needs the Prometheus Operator.
  enabled: false
  # Labels that your Prometheus selects by.
  labels: {}
  # Time between scrapes.
  interval: 30s
prometheusRule:
  # Create a PrometheusRule with the alerts. Needs the Prometheus Operator.
  enabled: false
  # Labels that your Prometheus selects by.
  labels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
dashboard:
  # Create a ConfigMap with the Grafana dashboard.
  enabled: false
  # Labels that Grafana's sidecar selects by.
  labels: {grafana_dashboard: "1"}
  # Where to put it, since Grafana's sidecar searches only its own namespace by default. Empty means the release's.
  namespace: ""
