# For `promtool test rules`. Each alert fires for the node `bad` alone, and is silent at another time.
rule_files: [../../charts/gracecap/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gracecap", node="bad"}', values: 0x30}
      - {series: 'up{job="gracecap", node="restarted"}', values: 1 0x5 1x24}
      - {series: 'up{job="other", node="good"}', values: 0x30}
    alert_rule_test:
      - {alertname: GracecapDown, eval_time: 9m}
      - alertname: GracecapDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning, job: gracecap}
            exp_annotations:
              summary: "The agent on bad cannot be scraped."
              description: Its node may be unprotected. Read the pod's previous log, and look for a NetworkPolicy. See GracecapDown in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_ready{node="bad"}', values: 0x30}
      - {series: 'gracecap_ready{node="slow"}', values: 0x5 1x24}
    alert_rule_test:
      - {alertname: GracecapNotReady, eval_time: 9m}
      - alertname: GracecapNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "The agent on bad is not ready, so the node is not protected."
              description: It cannot read memory, list pods or kill. Its /readyz names what is missing. See GracecapNotReady in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_taint_held{node="bad"}', values: 1x30}
      - {series: 'gracecap_taint_wait_seconds{node="bad"}', values: 0+60x30}
      - {series: 'gracecap_taint_held{node="released"}', values: 0x30}
      - {series: 'gracecap_taint_wait_seconds{node="released"}', values: 900x30}
    alert_rule_test:
      - {alertname: GracecapTaintHeld, eval_time: 9m}
      - alertname: GracecapTaintHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "bad has had its startup taint for over 10 minutes."
              description: No ordinary pod can land there. gracecap status names the blocker. See GracecapTaintHeld in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_taint_writes_total{node="bad", result="failed"}', values: 0+2x30}
      - {series: 'gracecap_taint_writes_total{node="once", result="failed"}', values: 0 1x29}
      - {series: 'gracecap_taint_writes_total{node="busy", result="raced"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: GracecapTaintWritesFailing, eval_time: 4m}
      - alertname: GracecapTaintWritesFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {node: bad, severity: critical, result: failed}
            exp_annotations:
              summary: "The agent cannot change the taints of bad."
              description: The API server refuses or fails the patch, so the node stays unusable. The log has its answer. See GracecapTaintWritesFailing in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_api_errors_total{node="bad", operation="watch", code="403"}', values: 0+2x30}
      - {series: 'gracecap_api_errors_total{node="brief", operation="watch", code="500"}', values: 0 5 9x28}
    alert_rule_test:
      - {alertname: GracecapApiErrors, eval_time: 14m}
      - alertname: GracecapApiErrors
        eval_time: 17m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning, operation: watch, code: "403"}
            exp_annotations:
              summary: "The agent on bad keeps getting 403 for watch."
              description: Known drains are still ended, but new deletions may go unseen. See GracecapApiErrors in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_settings_source{node="bad", source="none"}', values: 1x30}
      - {series: 'gracecap_settings_source{node="good", source="none"}', values: 0x30}
      - {series: 'gracecap_settings_source{node="good", source="configz"}', values: 1x30}
    alert_rule_test:
      - {alertname: GracecapNoKubeletSettings, eval_time: 14m}
      - alertname: GracecapNoKubeletSettings
        eval_time: 16m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning, source: none}
            exp_annotations:
              summary: "The agent on bad has found no kubelet settings."
              description: Only the agent's own thresholds apply. Mount the folder of the kubelet's settings. See GracecapNoKubeletSettings in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_settings_stale{node="bad"}', values: 1x30}
      - {series: 'gracecap_settings_stale{node="brief"}', values: 1x3 0x26}
    alert_rule_test:
      - {alertname: GracecapSettingsStale, eval_time: 14m}
      - alertname: GracecapSettingsStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "The agent on bad cannot read the kubelet's settings again."
              description: The last good settings are in use. The log names the file or the request. See GracecapSettingsStale in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_victims_stuck_total{node="bad"}', values: 0 0 1x28}
      - {series: 'gracecap_victims_stuck_total{node="restarted"}', values: 3 3 0x28}
    alert_rule_test:
      - {alertname: GracecapVictimStuck, eval_time: 20m}
      - alertname: GracecapVictimStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "A killed pod on bad did not exit or release what it held."
              description: The VictimStuck Event names the pod, and gracecap status says what holds it. See GracecapVictimStuck in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_deadline_lag_seconds_sum{node="bad"}', values: 0 0 9x28}
      - {series: 'gracecap_deadline_lag_seconds_count{node="bad"}', values: 0 0 1x28}
      - {series: 'gracecap_deadline_lag_seconds_sum{node="busy"}', values: 0 0 9x28}
      - {series: 'gracecap_deadline_lag_seconds_count{node="busy"}', values: 0 0 20x28}
      - {series: 'gracecap_deadline_lag_seconds_sum{node="idle"}', values: 0x30}
      - {series: 'gracecap_deadline_lag_seconds_count{node="idle"}', values: 0x30}
    alert_rule_test:
      - {alertname: GracecapKillsLate, eval_time: 20m}
      - alertname: GracecapKillsLate
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "Pods on bad outlived their deadline by over 5 s on average."
              description: The node may be thrashing, or the agent may have a CPU limit. See GracecapKillsLate in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_impasses_total{node="bad"}', values: 0 0 1x28}
      - {series: 'gracecap_cannot_help{node="bad"}', values: 0 0 1 0x27}
      - {series: 'gracecap_impasses_total{node="good"}', values: 3x30}
    alert_rule_test:
      - {alertname: GracecapCannotHelp, eval_time: 20m}
      - alertname: GracecapCannotHelp
        eval_time: 5m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "bad is short, and the agent cannot help."
              description: Healthy pods may be evicted. The CannotHelp Event on the Node names the pod and the reason. See GracecapCannotHelp in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_longest_overdue_seconds{node="bad"}', values: 0+60x10 0x19}
      - {series: 'gracecap_longest_overdue_seconds{node="slow"}', values: 0 0 0 60 120 170 0x24}
    alert_rule_test:
      - {alertname: GracecapPodStuck, eval_time: 12m}
      - alertname: GracecapPodStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {node: bad, severity: warning}
            exp_annotations:
              summary: "A pod on bad is still terminating over 3 minutes after its grace period."
              description: The StuckTerminating Event on the pod says what holds it, and what to do. See GracecapPodStuck in docs/troubleshooting.md.

  - interval: 1m
    input_series:
      - {series: 'gracecap_kills_total{node="bad", rule="protect", signal="memory.available"}', values: 0 0 1x28}
      - {series: 'gracecap_kills_total{node="bad", rule="unblock", signal="memory.available"}', values: 0x30}
      - {series: 'gracecap_namespace_kills_total{node="bad", pod_namespace="shop", rule="protect", signal="memory.available"}', values: _ _ 1x28}
      - {series: 'gracecap_kills_total{node="again", rule="limit", signal="none"}', values: 1x24 2x5}
      - {series: 'gracecap_namespace_kills_total{node="again", pod_namespace="db", rule="limit", signal="none"}', values: 1x24 2x5}
    alert_rule_test:
      - {alertname: GracecapPodKilled, eval_time: 20m}
      - alertname: GracecapPodKilled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: bad, pod_namespace: shop, severity: info, rule: protect, signal: memory.available}
            exp_annotations:
              summary: "A terminating pod of shop on bad was ended early (protect, memory.available)."
              description: It did not finish draining. The PodGracePeriodCapped Event on its workload has the cause. See GracecapPodKilled in docs/troubleshooting.md.
      - alertname: GracecapPodKilled
        eval_time: 27m
        exp_alerts:
          - exp_labels: {node: again, pod_namespace: db, severity: info, rule: limit, signal: none}
            exp_annotations:
              summary: "A terminating pod of db on again was ended early (limit, none)."
              description: It did not finish draining. The PodGracePeriodCapped Event on its workload has the cause. See GracecapPodKilled in docs/troubleshooting.md.
