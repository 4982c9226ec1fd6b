{{- /* Settings go in the environment, not in flags, so that `kubectl exec … status` has them too. */ -}}
{{- define "gracecap.env" -}}
{{- $values := .Values -}}
{{- $settings := include "gracecap.settings" . | fromJson -}}
{{- $env := dict
  "GRACECAP_LISTEN" $settings.listen
  "GRACECAP_LOG_FORMAT" $values.logFormat
  "GRACECAP_TAINT" (join "," $settings.taints)
  "GRACECAP_WAIT_FOR" (join "," $settings.gates)
  "GRACECAP_GATE_SETTLE" $values.gateSettle
  "GRACECAP_TAINT_TIMEOUT" $values.taintTimeout
  "GRACECAP_ON_TAINT_TIMEOUT" $values.onTaintTimeout
  "GRACECAP_RESTORE_TAINT" (ternary "true" "" $settings.restore)
  "GRACECAP_RESTORE_TAINT_AFTER" $values.restoreTaintAfter
  "GRACECAP_TAINT_EVICTION_BACKSTOP" (ternary "true" "" $settings.backstop)
  "GRACECAP_DRY_RUN" (ternary "true" "" $settings.dryRun)
  "GRACECAP_EXCLUDE_NAMESPACE" (join "," $settings.excludeNamespaces)
  "GRACECAP_ENFORCE_NAMESPACE" (join "," $settings.enforceNamespaces)
  "GRACECAP_EXCLUDE_SELECTOR" (join ";" $values.excludeSelector)
  "GRACECAP_EXPECT_CONFINEMENT" (ternary "true" "" $settings.confined)
  "GRACECAP_NO_PRESSURE" (ternary "" "true" $settings.pressure) -}}
{{- if $settings.pressure -}}
{{- $env = merge $env (dict
  "GRACECAP_HOST_ROOT" "/host"
  "GRACECAP_ACT_AHEAD" (ternary "false" "" (eq (toString $values.actAhead) "false"))
  "GRACECAP_INCLUDE_STOPPING_PODS" (ternary "false" "" (eq (toString $values.includeStoppingPods) "false"))
  "GRACECAP_PROTECT_HEALTHY_PODS" (ternary "" "false" $values.protectHealthyPods)
  "GRACECAP_ENFORCE_OVERDUE" (ternary "true" "" $values.enforceOverdue)
  "GRACECAP_REAL_TIME" (ternary "true" "" $settings.realTime)
  "GRACECAP_LAST_CALL_LEAD" $values.lastCallLead
  "GRACECAP_MIN_MEM_AVAILABLE" (include "gracecap.text" $values.minMemAvailable)
  "GRACECAP_EVICTION_HARD" $values.evictionHard
  "GRACECAP_EVICTION_SOFT" $values.evictionSoft
  "GRACECAP_EVICTION_SOFT_GRACE_PERIOD" $values.evictionSoftGracePeriod
  "GRACECAP_EVICTION_MINIMUM_RECLAIM" $values.evictionMinimumReclaim
  "GRACECAP_EVICTION_MAX_POD_GRACE_PERIOD" (include "gracecap.text" $values.evictionMaxPodGracePeriod)) -}}
{{- end -}}

{{- $reserved := dict
  "GRACECAP_TAINT" "taints"
  "GRACECAP_WAIT_FOR" "waitFor"
  "GRACECAP_RESTORE_TAINT" "restoreTaint"
  "GRACECAP_TAINT_EVICTION_BACKSTOP" "taintEvictionBackstop"
  "GRACECAP_NO_PRESSURE" "pressure.enabled"
  "GRACECAP_DRY_RUN" "dryRun"
  "GRACECAP_REAL_TIME" "realTime"
  "GRACECAP_LISTEN" "port" -}}
{{- range $values.extraEnv -}}
  {{- if hasKey $reserved .name -}}
    {{- fail (printf "extraEnv: the chart must know %s; set the value %s instead" .name (get $reserved .name)) -}}
  {{- end -}}
  {{- $_ := unset $env .name -}}
{{- end -}}

- name: GRACECAP_NODE_NAME
  valueFrom:
    fieldRef:
      fieldPath: spec.nodeName
{{- range $name, $value := $env }}
{{- if $value }}
- name: {{ $name }}
  value: {{ $value | quote }}
{{- end }}
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- /* A string as it is, and a whole number in digits: Helm would print 20260101 as 2.0260101e+07. */ -}}
{{- define "gracecap.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ int64 . }}{{ end -}}
{{- end -}}
