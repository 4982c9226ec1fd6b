# A Prometheus rule file. It expects job="gracecap" and a `node` label, as the chart's PodMonitor sets them.
# docs/troubleshooting.md has an entry for each alert.
groups:
  - name: gracecap
    rules:
      - alert: GracecapDown
        expr: up{job="gracecap"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} cannot be scraped.
          description: Its node may be unprotected. Read the pod's previous log, and look for a NetworkPolicy. See GracecapDown in docs/troubleshooting.md.
      - alert: GracecapNotReady
        expr: gracecap_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} is not ready, so the node is not protected.
          description: It cannot read memory, list pods or kill. Its /readyz names what is missing. See GracecapNotReady in docs/troubleshooting.md.
      - alert: GracecapTaintHeld
        expr: gracecap_taint_wait_seconds > 600 and gracecap_taint_held == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has had its startup taint for over 10 minutes."
          description: No ordinary pod can land there. gracecap status names the blocker. See GracecapTaintHeld in docs/troubleshooting.md.
      - alert: GracecapTaintWritesFailing
        expr: increase(gracecap_taint_writes_total{result="failed"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The agent cannot change the taints of {{ $labels.node }}.
          description: The API server refuses or fails the patch, so the node stays unusable. The log has its answer. See GracecapTaintWritesFailing in docs/troubleshooting.md.
      - alert: GracecapApiErrors
        expr: increase(gracecap_api_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} keeps getting {{ $labels.code }} for {{ $labels.operation }}.
          description: Known drains are still ended, but new deletions may go unseen. See GracecapApiErrors in docs/troubleshooting.md.
      - alert: GracecapNoKubeletSettings
        expr: gracecap_settings_source{source="none"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has found no kubelet settings.
          description: Only the agent's own thresholds apply. Mount the folder of the kubelet's settings. See GracecapNoKubeletSettings in docs/troubleshooting.md.
      - alert: GracecapSettingsStale
        expr: gracecap_settings_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} cannot read the kubelet's settings again.
          description: The last good settings are in use. The log names the file or the request. See GracecapSettingsStale in docs/troubleshooting.md.
      - alert: GracecapVictimStuck
        expr: increase(gracecap_victims_stuck_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A killed pod on {{ $labels.node }} did not exit or release what it held.
          description: The VictimStuck Event names the pod, and gracecap status says what holds it. See GracecapVictimStuck in docs/troubleshooting.md.
      - alert: GracecapKillsLate
        expr: increase(gracecap_deadline_lag_seconds_sum[15m]) / increase(gracecap_deadline_lag_seconds_count[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Pods on {{ $labels.node }} outlived their deadline by over 5 s on average.
          description: The node may be thrashing, or the agent may have a CPU limit. See GracecapKillsLate in docs/troubleshooting.md.
      - alert: GracecapCannotHelp
        expr: gracecap_cannot_help == 1 or increase(gracecap_impasses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is short, and the agent cannot help."
          description: Healthy pods may be evicted. The CannotHelp Event on the Node names the pod and the reason. See GracecapCannotHelp in docs/troubleshooting.md.
      - alert: GracecapPodStuck
        expr: gracecap_longest_overdue_seconds > 180
        labels: {severity: warning}
        annotations:
          summary: A pod on {{ $labels.node }} is still terminating over 3 minutes after its grace period.
          description: The StuckTerminating Event on the pod says what holds it, and what to do. See GracecapPodStuck in docs/troubleshooting.md.
      - alert: GracecapPodKilled
        # A namespace's series begins at 1, which `increase` misses. The last line tells that from a gap in the scrapes.
        expr: >-
          (increase(gracecap_namespace_kills_total[15m]) > 0
          or (gracecap_namespace_kills_total > 0 unless gracecap_namespace_kills_total offset 15m))
          and on (node, rule, signal) increase(gracecap_kills_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: A terminating pod of {{ $labels.pod_namespace }} on {{ $labels.node }} was ended early ({{ $labels.rule }}, {{ $labels.signal }}).
          description: It did not finish draining. The PodGracePeriodCapped Event on its workload has the cause. See GracecapPodKilled in docs/troubleshooting.md.
